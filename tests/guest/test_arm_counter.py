"""The software counter's own tests on an AArch64 kernel, for those that qemu-user must skip."""

import shutil

import pytest
from backends.software.arm import PORTABLE_PROGRAMS, cross_build
from guest import linux
from support import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]

PYTEST = "python3 -m pytest -v -p no:cacheprovider --tb=short --timeout=120 -m 'not long'"
RUNNING = "/source/tests/backends/software/running"
COUNTER = f"/{linux.SITE}/flopscope/lib/libflopscope-counter.so"
AS_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
YAMA = "echo {} >/proc/sys/kernel/yama/ptrace_scope"

PROGRAMS = [
    "address_space",
    "busy_calls",
    "deep_stack",
    "deferred_signals",
    "exec",
    "family",
    "held_call",
    "ignored_signals",
    "killed_children",
    "killed_vfork",
    "locked_memory",
    "main_thread_signals",
    "many_threads",
    "passed_over",
    "racing_calls",
    "self_view",
    "short_threads",
    "starting",
    "stress",
    "summoned_exec",
    "waiting",
    "without_ptrace",
    "aarch64/pending_call",
    "aarch64/rseq",
    "aarch64/sleeper",
    "aarch64/vector_state",
]
# A compiler is too slow there, so this one hands out what was built here.
COMPILER = '#!/bin/sh\ncp "${1%.c}" "$3"\n'


def pytest_on(file, words, before=""):
    return f"{before} {PYTEST} {RUNNING}/test_{file}.py -k '{words}'"


SCRIPTS = {
    "hazards": pytest_on("arm_hazards", "needs_a_kernel or restartable or keep"),
    "take-over": pytest_on("take_over", "again_and_again or meanwhile or summons or main_thread"),
    "signals": pytest_on("take_over", "while_attaching or mask_is_kept"),
    "busy-calls": f"{RUNNING}/../programs/busy_calls {COUNTER} library",
    "racing-calls": " && ".join(
        f"{RUNNING}/../programs/racing_calls {COUNTER} {kind}"
        for kind in ("masks", "signals", "batches", "descriptors")
    ),
    "exec": pytest_on("starting", "leaves_nothing or stands_in"),
    "limits": pytest_on("hazards", "memory_limit or killed_as"),
    "families": pytest_on("attach_families", "count_once and ordinary"),
    "stress": pytest_on("stress", "under and without"),
    "yama": "\n".join(
        [
            YAMA.format(1),
            pytest_on("starting", "spawns or (knows and link and ordinary)", AS_USER),
            f"{AS_USER} sleep 600 & pid=$!",
            f"{AS_USER} flopscope attach $pid --backend software --duration 1 2>said || cat said",
            "grep -q 'ptrace_scope is 1' said",
            "kill $pid",
        ]
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Every attach here is under the strictest rule for /proc/PID/mem that allows one."""
    folder = tmp_path_factory.mktemp("guest")
    files, source = folder / "files", folder / "files/source"
    linux.install(
        folder / "build", files, ["counter", "markers", "flopscope_unwind", "flopscope_dwarf"]
    )
    shutil.copytree(ROOT / "tests", source / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", source)
    for name in PROGRAMS:
        program = PORTABLE_PROGRAMS / name
        cross_build(program.with_suffix(".c"), source / program.relative_to(ROOT), "-fexceptions")
    (files / "usr/bin/gcc").write_text(COMPILER)
    (files / "usr/bin/gcc").chmod(0o755)
    return linux.boot(
        linux.system(with_tests=True),
        files,
        SCRIPTS,
        cpu="max,pauth-impdef=on,sme=off,sve-max-vq=2",
        kernel_options="proc_mem.force_override=ptrace",
        seconds=3400,
    )


@pytest.mark.parametrize("name", SCRIPTS)
def test_in_the_guest(name, outcomes):
    outcomes[name].require_success()
    assert "SKIPPED" not in outcomes[name].output
