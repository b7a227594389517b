"""Sampled times against a program's own CPU clocks, which a loaded machine does not disturb."""

import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from support import FLOPSCOPE, ROOT, build, flopscope, summary_of

from flopscope.backends.hardware import syscall

PROGRAMS = Path(__file__).parent / "programs"
TIMED = PROGRAMS / "timed.c"
# For each round of timed.c.
SCALE_FLOPS = 4 * 6_000_000 * 2
INNER_FLOPS, OUTER_FLOPS = 2 * 2000 * 5000 * 2, 2 * 2000
# Each of a function's stretches can gain or lose a tick of 10 ms at either end.
TICKS = 0.04
# What a thread's exact clock can gain at once, when a host stalls its guest.
STALL = 0.3


def line_of(mark):
    return next(n for n, line in enumerate(TIMED.read_text().splitlines(), 1) if mark in line)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sampled")


@pytest.fixture(scope="module")
def timed(folder):
    return build(TIMED, folder / "timed", "-O2", "-g", "-fomit-frame-pointer", "-pthread")


@pytest.fixture(scope="module")
def denying(folder):
    """Runs its arguments with perf_event_open forbidden."""
    return build(ROOT / "tests/backends/hardware/seccomp.c", folder / "denying")


@pytest.fixture
def perf_events():
    try:
        os.close(syscall.open_event(syscall.DUMMY, 0))
    except OSError as error:
        pytest.skip(f"no perf events here: {error.strerror}")


def run(path, *command, before=()):
    words = [*before, FLOPSCOPE, "run", "-q", "--backend", "software", "-o", path, *command]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return summary_of(path), done.stdout.splitlines()


def by_name(summary):
    return {row["name"]: row for row in summary["functions"]}


def assert_between_clocks(sampled, exact, ticked):
    """When a host stalls its guest, the exact clock can run on, while ticks and perf's stop."""
    _, nearest, _ = sorted([ticked, sampled, exact])
    assert sampled == pytest.approx(nearest, rel=0.1, abs=TICKS), (exact, ticked)


def assert_times_agree(summary, printed):
    exact, ticked = Counter(), Counter()
    for name, exact_seconds, ticked_seconds in map(str.split, printed):
        exact[name] += float(exact_seconds)
        ticked[name] += float(ticked_seconds)
    assert len(exact) == 3
    for name in exact:
        assert_between_clocks(by_name(summary)[name]["cpu_seconds"], exact[name], ticked[name])


@pytest.fixture(scope="module")
def two_threads(folder, timed, denying):
    return run(folder / "two.json", timed, 1, 2, before=[denying])


def test_each_function_has_its_time_with_threads_and_no_perf(two_threads):
    summary, printed = two_threads
    assert_times_agree(summary, printed)
    functions = by_name(summary)
    assert (functions["integers"]["flops"], functions["scale"]["flops"]) == (0, 2 * SCALE_FLOPS)
    scale = functions["scale"]
    assert scale["cpu_mflops"] == pytest.approx(2 * SCALE_FLOPS / scale["cpu_seconds"] / 1e6)
    threads = [map(float, line.split()[1:]) for line in printed if "scale" in line]
    assert_between_clocks(scale["max_thread_seconds"], *map(max, *threads))
    assert scale["mean_thread_seconds"] == pytest.approx(scale["cpu_seconds"] / 2)
    assert functions["[flopscope]"]["cpu_seconds"] == summary["sampling"]["own_seconds"] > 0
    assert functions["now"]["cpu_mflops"] is None


def test_paths_follow_the_counts_and_add_up(two_threads):
    summary, printed = two_threads
    assert sum(row["flops"] for row in summary["paths"]) == summary["total"]["flops"]
    flops, samples, seconds = Counter(), Counter(), Counter()
    for row in summary["paths"]:
        flops[tuple(row["frames"][-3:])] += row["flops"]
        samples[tuple(row["frames"][-3:])] += row["samples"]
        seconds[tuple(row["frames"][-3:])] += row["cpu_seconds"]
    hurried, leisurely = (("work", caller, "scale") for caller in ("hurried", "leisurely"))
    assert samples[leisurely] > 2 * samples[hurried]
    in_scale = by_name(summary)["scale"]["cpu_seconds"]
    ticked = sum(float(line.split()[2]) for line in printed if "scale" in line)
    assert seconds[leisurely] > 0.6 * ticked
    assert seconds[hurried] + seconds[leisurely] == pytest.approx(in_scale, rel=0.1)
    assert flops[hurried] == pytest.approx(SCALE_FLOPS, rel=0.25)
    assert flops[hurried] + flops[leisurely] == 2 * SCALE_FLOPS
    assert by_name(summary)["hurried"]["total_flops"] == flops[hurried]
    assert ["main", "work", "nested"] in [row["frames"][-3:] for row in summary["paths"]]


def test_callers_share_a_function(two_threads, folder):
    table = flopscope("report", folder / "two.json", "--callers", "scale").stdout
    assert "scale < hurried < work < main" in table and "nested" not in table
    assert "No call path" in flopscope("report", folder / "two.json", "--callers", "zz").stdout


def test_loops_have_their_lines_depths_and_exact_counts(two_threads, folder):
    summary, _ = two_threads
    loops = [row for row in summary["loops"] if row["function"] == "nested"]
    assert [(row["line"], row["depth"], row["flops"]) for row in loops] == [
        (line_of("outer"), 1, 2 * (INNER_FLOPS + OUTER_FLOPS)),
        (line_of("inner"), 2, 2 * INNER_FLOPS),
    ]
    nested = by_name(summary)["nested"]["cpu_seconds"]
    assert loops[1]["cpu_seconds"] == pytest.approx(nested, rel=0.1)
    table = flopscope("report", folder / "two.json", "--by", "loop", "--sort", "time", "--top", 1)
    assert f"""timed.c:{line_of("scale's loop")}""" in table.stdout


def test_retime_samples_the_uncounted_run(tmp_path, timed, perf_events):
    summary, printed = run(tmp_path / "p.json", "--retime", "sh", "-c", f"{timed} 1 2; true")
    assert summary["sampling"]["uncounted"] and summary["sampling"]["own_seconds"] == 0
    assert_times_agree(summary, printed[6:])
    [path] = [row for row in summary["paths"] if row["frames"][-3:] == ["main", "work", "nested"]]
    assert path["flops"] == pytest.approx(INNER_FLOPS, rel=0.25) and path["cpu_seconds"] > 0


def test_retime_gives_no_time_to_code_that_went_uncounted(tmp_path, timed, denying, perf_events):
    script = f"{timed} 1; {denying} {timed} 1"
    summary, printed = run(tmp_path / "p.json", "--retime", "sh", "-c", script)
    assert summary["total"]["quality"] == "partial" and not summary["sampling"]["uncounted"]
    assert_times_agree(summary, printed[:3])


def test_retime_without_perf_keeps_the_counted_times(tmp_path, timed, denying):
    summary, printed = run(tmp_path / "p.json", "--retime", timed, 1, before=[denying])
    assert summary["total"]["timing"] == "retimed" and not summary["sampling"]["uncounted"]
    assert any("counted run's" in note for note in summary["notes"])
    assert_times_agree(summary, printed[:3])


def test_the_programs_own_timers_and_calls_are_left_alone(tmp_path):
    program = build(PROGRAMS / "own_timers.c", tmp_path / "own_timers", "-O2", "-pthread")
    summary, printed = run(tmp_path / "p.json", program)
    assert printed == ["undisturbed"]
    assert summary["sampling"]["samples"] > 20


def test_a_signal_that_comes_with_a_sample_does_not_take_its_time(tmp_path):
    program = build(PROGRAMS / "signalled.c", tmp_path / "signalled", "-O2")
    summary, _ = run(tmp_path / "p.json", program)
    main = by_name(summary)["main"]
    assert main["cpu_seconds"] > 0.8 * summary["sampling"]["cpu_seconds"]
    # One for each of its 80 ticks, and a few as it starts.
    assert 70 <= main["samples"] <= summary["sampling"]["samples"] < 140


def test_a_killed_program_keeps_its_samples_and_redaction_covers_them(tmp_path, timed):
    script = f"ulimit -t 1; {timed} 1000; true"
    summary, _ = run(tmp_path / "p.json", "--redact", "sh", "-c", script)
    assert summary["sampling"]["cpu_seconds"] == pytest.approx(1, abs=0.3)
    stored = (tmp_path / "p.json").read_text()
    assert "timed.c" in stored and str(PROGRAMS) not in stored and str(timed) not in stored


def test_waiting_in_openmp_is_apart_from_work(tmp_path, monkeypatch):
    markers = flopscope("config", "--cflags", "--libs").stdout.split()
    program = build(PROGRAMS / "lopsided.c", tmp_path / "lopsided", "-O2", "-fopenmp", *markers)
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    monkeypatch.setenv("GOMP_SPINCOUNT", "infinite")
    summary, [waited] = run(tmp_path / "p.json", "--bytes", program)
    sampled = summary["sampling"]["waiting_seconds"].get("openmp", 0)
    assert sampled == pytest.approx(float(waited), rel=0.1, abs=TICKS)
    assert summary["waiting_bytes"]["openmp"] > 0
    # One addition for a load and a store of 8 bytes each.
    for figures in (summary["total"], summary["regions"][0]):
        assert figures["flops_per_byte"] == pytest.approx(1 / 16, rel=0.01)


@pytest.mark.parametrize("options", [(), ("--retime",)])
def test_page_faults_are_the_operating_systems_time(tmp_path, options):
    if options and os.geteuid():
        pytest.skip("perf shows time in the kernel only to a privileged user")
    program = build(PROGRAMS / "faulting.c", tmp_path / "faulting", "-O2", "-g")
    functions = by_name(run(tmp_path / "p.json", *options, program)[0])
    touch, calculate = functions["touch"], functions["calculate"]
    assert touch["system_seconds"] > 0.5 * touch["cpu_seconds"]
    assert (calculate["system_seconds"] or 0) < 0.2 * calculate["cpu_seconds"]


def attach_for(cpu_seconds, pid, path):
    command = [FLOPSCOPE, "attach", str(pid), "--backend", "software", "-o", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as attach:
        assert "attached to process" in attach.stderr.readline()
        target = psutil.Process(pid)
        until = target.cpu_times().user + cpu_seconds
        while target.cpu_times().user < until:
            time.sleep(0.05)
        attach.send_signal(signal.SIGINT)
        attach.communicate()


def test_attach_samples(tmp_path, timed):
    setting = Path("/proc/sys/kernel/yama/ptrace_scope")
    if setting.exists() and int(setting.read_text()) > (2 if os.geteuid() == 0 else 0):
        pytest.skip("kernel.yama.ptrace_scope forbids attaching")
    with subprocess.Popen([timed, "1000"]) as target:
        try:
            for name in ("first.json", "again.json"):
                attach_for(0.6, target.pid, tmp_path / name)
                summary = summary_of(tmp_path / name)
                sampled = summary["sampling"]["cpu_seconds"]
                assert 0.6 - TICKS < sampled < summary["total"]["seconds"] + STALL
                assert sum(row["flops"] for row in summary["paths"]) == summary["total"]["flops"]
                assert by_name(summary)["work"]["total_cpu_seconds"] > 0.9 * sampled
            assert target.poll() is None
        finally:
            target.send_signal(signal.SIGKILL)


def test_it_can_be_turned_off(tmp_path, timed, monkeypatch):
    monkeypatch.setenv("FLOPSCOPE_SAMPLING", "off")
    summary, _ = run(tmp_path / "p.json", timed, 0)
    assert (summary["sampling"], summary["paths"]) == (None, [])
    monkeypatch.setenv("FLOPSCOPE_SAMPLING", "no")
    assert "set it to on or off" in flopscope("run", "true", cwd=tmp_path).stderr
