"""Taking over running threads and letting them go: from inside, by attach, and at a run's end."""

import contextlib
import ctypes
import errno
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from backends.software.attached import attaches_itself, has_cache
from backends.software.counted import (
    assert_unchanged_and_exact,
    compile_program,
    counted,
    uncounted,
    x86_64_only,
)
from support import flopscope, summary_of, wait_until

from flopscope.backends.software import binaries, descendants, inject, preconditions
from flopscope.backends.software.backend import SoftwareBackend
from flopscope.errors import BackendUnavailable
from flopscope.profile.stored import FORMAT, Sample, StoredProfile

KINDS = {"nanosleep", "poll", "select", "epoll_wait", "sigtimedwait", "futex", "recv", "send"}
FLOPS_A_TURN = 3000


def assert_waits_kept_their_time(output, milliseconds):
    """Each is first interrupted half way or later, so starting one over would add half or more."""
    waits = {kind: int(took) for kind, took in map(str.split, output)}
    assert waits.keys() == KINDS
    assert all(milliseconds - 1 <= took < 1.45 * milliseconds for took in waits.values()), waits


def test_a_process_takes_over_its_threads_again_and_again(tmp_path):
    done = uncounted(compile_program("waiting.c", tmp_path), 2000, binaries.LIBRARY)
    assert done.returncode == 0, done.stderr
    assert_waits_kept_their_time(done.stdout.splitlines(), 2000)


@x86_64_only
def test_births_signals_and_cancellations_outlast_take_overs(tmp_path):
    done = uncounted(compile_program("churn.cpp", tmp_path), binaries.LIBRARY, timeout=120)
    assert done.returncode == 0, done.stderr


@x86_64_only
@pytest.mark.parametrize("way", ["library", "syscall", "stack"])
def test_a_call_that_begins_during_a_take_over_stays_whole(way, tmp_path):
    done = uncounted(compile_program("busy_calls.c", tmp_path), binaries.LIBRARY, way, timeout=120)
    assert done.returncode == 0, done.stderr


@x86_64_only
@pytest.mark.parametrize("kind", ["masks", "signals", "batches", "descriptors", "timeouts"])
def test_a_call_that_races_a_take_over_ends_as_it_would_have(kind, tmp_path):
    done = uncounted(
        compile_program("racing_calls.c", tmp_path), binaries.LIBRARY, kind, timeout=120
    )
    assert done.returncode == 0, done.stderr


def test_other_threads_leave_the_signals_of_a_process_to_its_main_thread(tmp_path):
    assert_unchanged_and_exact(tmp_path, compile_program("main_thread_signals.c", tmp_path))


def test_a_sample_on_its_way_does_not_cost_the_main_thread_its_signal(tmp_path):
    run = counted(tmp_path, compile_program("passed_over.c", tmp_path))
    assert run.done.returncode == 0, run.done.stderr


def test_a_timers_signal_waits_for_a_main_thread_that_is_in_the_runtime(tmp_path):
    program = compile_program("main_thread_signals.c", tmp_path)
    assert_unchanged_and_exact(tmp_path, program, "timer")


def test_a_main_thread_keeps_its_signals_as_it_takes_over_and_lets_go(tmp_path):
    done = uncounted(compile_program("main_thread_signals.c", tmp_path), binaries.LIBRARY)
    assert done.returncode == 0, done.stderr


def test_attach_counts_what_is_done_meanwhile(target, tmp_path):
    running = target(4000)
    running.work()
    time.sleep(2)
    descriptors = os.listdir(f"/proc/{running.pid}/fd")
    attached = running.attach()
    for _ in range(5):
        running.work()
    attached.send_signal(signal.SIGINT)
    assert attached.wait() == 0
    running.work()

    total = summary_of(tmp_path / "attached.json")["total"]
    assert (total["flops"], total["quality"]) == (5 * FLOPS_A_TURN, "exact")
    assert not has_cache(running.pid)
    assert os.listdir(f"/proc/{running.pid}/fd") == descriptors
    running.finish()
    assert_waits_kept_their_time(running.waits, 4000)


@attaches_itself
def test_work_done_while_others_are_taken_over_is_left_out(target, monkeypatch):
    """It is done before the clock starts, and would raise the rate."""
    running = target(1)
    running.end_transfers()

    def take_over_slowly(*arguments, real=descendants.take_over_families):
        notes = real(*arguments)
        running.work()
        return notes

    monkeypatch.setattr(descendants, "take_over_families", take_over_slowly)
    profile = StoredProfile(format=FORMAT, command=["waiting"], seconds=1)
    with contextlib.closing(SoftwareBackend()) as backend:
        backend.attach(running.pid)
        running.work()
        backend.stop()
        backend.sample(Sample(seconds=1))
        backend.fill(profile)
    rows = [profile], profile.processes, profile.processes[0].threads, profile.functions
    for parts in rows:
        assert sum(sum(part.counts.events.values()) for part in parts) == FLOPS_A_TURN


def test_a_process_can_be_attached_to_twice(target, tmp_path):
    running = target(1)
    running.end_transfers()
    for turns in (1, 2):
        attached = running.attach()
        for _ in range(turns):
            running.work()
        attached.send_signal(signal.SIGINT)
        assert attached.wait() == 0
        total = summary_of(tmp_path / "attached.json")["total"]
        assert (total["flops"], total["quality"]) == (turns * FLOPS_A_TURN, "exact")
    running.finish()


def test_the_target_outlives_a_killed_flopscope(target):
    running = target(1)
    attached = running.attach()
    attached.kill()
    attached.wait()
    running.work()
    running.finish()


@attaches_itself
def test_attaching_never_harms_a_process_that_keeps_calling_exec(may_attach, tmp_path):
    script = tmp_path / "again"
    script.write_text('#!/bin/sh\nexec "$0"\n')
    script.chmod(0o755)
    for _ in range(15):
        backend = SoftwareBackend()
        with subprocess.Popen([script]) as process:
            try:
                backend.attach(process.pid)
                time.sleep(0.01)
                backend.stop()
                time.sleep(0.01)
                assert process.poll() is None
            finally:
                process.kill()
                backend.close()


@attaches_itself
def test_a_refused_attach_leaves_a_wait_undisturbed(may_attach, monkeypatch):
    if os.uname().machine != "x86_64":
        pytest.skip("only on x86-64 does a tracer see which call it has ended")
    script = """if True:
        import ctypes, os, resource
        libc, event = ctypes.CDLL(None), ctypes.create_string_buffer(b"\\1", 16)
        epoll = libc.epoll_create1(0)
        libc.epoll_ctl(epoll, 1, 0, event)
        resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))
        print(flush=True)
        os._exit(libc.epoll_wait(epoll, event, 1, -1) + 10)
    """
    monkeypatch.setattr(inject, "_ANSWER_SECONDS", 0.2)
    monkeypatch.setattr(inject, "require_room", lambda *_: None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().split()[2] == "S")
        with contextlib.closing(SoftwareBackend()) as backend, pytest.raises(BackendUnavailable):
            backend.attach(process.pid)
    assert process.returncode == 11


@contextlib.contextmanager
def attached_in(call, folder, monkeypatch, while_stopped, earlier_attaches=0):
    def redirect(tid, *arguments, real=inject._redirect):
        while_stopped(tid)
        return real(tid, *arguments)

    monkeypatch.setattr(inject, "_redirect", redirect)
    command = [compile_program("held_call.c", folder), call]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().split()[2] == "S")
            for _ in range(earlier_attaches):
                with contextlib.closing(SoftwareBackend()) as backend:
                    backend.attach(process.pid)
            with contextlib.closing(SoftwareBackend()) as backend:
                backend.attach(process.pid)
                yield process
        finally:
            process.kill()


def send_sample(pid):
    """As the counter's timer sends it."""
    control, from_timer, value = 33, -2, 0x54494D45
    info = struct.pack("iii12xi100x", control, 0, from_timer, value)
    rt_tgsigqueueinfo = {"x86_64": 297, "aarch64": 240}[os.uname().machine]
    assert ctypes.CDLL(None).syscall(rt_tgsigqueueinfo, pid, pid, control, info) == 0


@attaches_itself
def test_a_sample_that_falls_due_while_attaching_ends_no_sleep(may_attach, tmp_path, monkeypatch):
    with attached_in("sleep", tmp_path, monkeypatch, send_sample) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        assert has_cache(process.pid)


@attaches_itself
@pytest.mark.parametrize("call", ["sleep", "futex", "pause", "sigsuspend", "read"])
def test_a_signal_that_comes_while_attaching_ends_the_wait(may_attach, call, tmp_path, monkeypatch):
    with attached_in(call, tmp_path, monkeypatch, lambda pid: os.kill(pid, signal.SIGUSR1)) as held:
        assert held.wait(10) == errno.EINTR


@attaches_itself
@pytest.mark.parametrize("earlier_attaches", [0, 1])
@pytest.mark.parametrize("call", ["sigsuspend", "ppoll", "epoll_pwait"])
def test_a_waits_own_mask_is_kept(may_attach, call, earlier_attaches, tmp_path, monkeypatch):
    def terminate(pid):
        os.kill(pid, signal.SIGTERM)

    with attached_in(call, tmp_path, monkeypatch, terminate, earlier_attaches) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.1)
        if call == "sigsuspend":
            process.send_signal(signal.SIGUSR1)
        else:
            process.stdin.close()
        assert process.wait(10) == -signal.SIGTERM


@attaches_itself
def test_a_mask_is_kept_where_the_tracer_cannot_reach_it(may_attach, tmp_path, monkeypatch):
    def ptrace(request, *arguments, real=inject._ptrace):
        if request not in (inject._GETSIGMASK, inject._SETSIGMASK):
            real(request, *arguments)

    monkeypatch.setattr(inject, "_ptrace", ptrace)
    with attached_in("sigsuspend", tmp_path, monkeypatch, lambda pid: None) as process:
        process.send_signal(signal.SIGUSR1)
        assert process.wait(10) == errno.EINTR


def test_attach_refuses_another_users_process(tmp_path):
    if os.geteuid():
        pytest.skip("only root can start a process as another user")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=12345, cwd="/") as other:
        done = flopscope("attach", other.pid, "--backend", "software", "-o", tmp_path / "p.json")
    assert done.returncode == 1
    assert "owned by another user (uid 12345)" in done.stderr


def test_a_refusal_names_ptrace_scope(tmp_path):
    setting = tmp_path / "ptrace_scope"
    setting.write_text("1\n")
    assert "kernel.yama.ptrace_scope is 1" in preconditions.why_refused(42, setting)


def test_a_child_that_outlives_the_command_is_let_go(tmp_path):
    pid_file = tmp_path / "pid"
    spin = "while :; do :; done"
    counted(tmp_path, "sh", "-c", f"({spin}) >/dev/null 2>&1 & echo $! > {pid_file}; sleep 0.2")
    pid = int(pid_file.read_text())
    try:
        assert not has_cache(pid)
        assert Path(f"/proc/{pid}/stat").read_text().split()[2] == "R"
    finally:
        os.kill(pid, signal.SIGKILL)


@x86_64_only
def test_long_reads_of_memory_devices_stay_whole(tmp_path):
    script = """if True:
        import os, threading, flopscope
        size, lengths = 1 << 24, []
        def read():
            device = os.open("/dev/urandom", os.O_RDONLY)
            for _ in range(10):
                lengths.extend([len(os.read(device, size)), len(os.getrandom(size))])
        with flopscope.region("first"):
            reader = threading.Thread(target=read)
        reader.start()
        while reader.is_alive():
            with flopscope.region("turn"):
                reader.join(0.02)
            reader.join(0.02)
        assert lengths == [size] * 20, lengths
    """
    done = uncounted(
        sys.executable, "-c", script, env=os.environ | {"FLOPSCOPE_BACKEND": "software"}
    )
    assert done.returncode == 0, done.stderr


def test_a_summons_that_is_still_pending_does_not_outlast_an_exec(tmp_path):
    done = uncounted(compile_program("summoned_exec.c", tmp_path, "-ldl"), binaries.LIBRARY)
    assert done.returncode == 0, done.stderr
