"""The time of a region that does not wait for its kernels."""

import ctypes
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support import build

from flopscope.analysis.summary.kernels import share_of_cpu, true_seconds
from flopscope.profile.stored import Counts, KernelTime

BRIDGE_SOURCE = Path(__file__).parents[3] / "flopscope/native/cupti"


class Pass(NamedTuple):
    entered: int
    left: int
    # Of each launch: when those before it had ended, and when it began and ended.
    kernels: tuple = ()
    # A sample's wait for earlier work, which is taken off as a stall.
    excused: int = 0


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    output = tmp_path_factory.mktemp("visits") / "visits.so"
    flags = "-D_GNU_SOURCE", "-fPIC", "-shared", "-Wl,-Bsymbolic", f"-I{BRIDGE_SOURCE}"
    source = Path(__file__).parent / "mock/set_clock.c"
    return ctypes.CDLL(str(build(source, output, BRIDGE_SOURCE / "visits.c", *flags)))


@pytest.fixture
def visit(library):
    library.forget()
    make = library["pass"]
    make.restype = ctypes.c_void_p
    return lambda *arguments: ctypes.c_void_p(make(*arguments))


CASES = {
    "host work, then a kernel that outlasts it": ([Pass(100, 200, [(0, 200, 300)])], 200),
    "a kernel beside longer host work": ([Pass(100, 400, [(0, 100, 200)])], 300),
    "it synchronises behind earlier work": ([Pass(100, 300, [(200, 200, 300)])], 100),
    "the host is far ahead": ([Pass(100, 101, [(900, 900, 950), (950, 960, 999)])], 99),
    "a sample waited for the earlier work": ([Pass(100, 300, [(200, 200, 300)], 100)], 100),
    "earlier work goes on in another stream": ([Pass(100, 110, [(900, 100, 200)])], 100),
    "it has left, and its kernel waits for a copy": ([Pass(100, 110, [(0, 500, 600)])], 110),
    "it synchronises, and so waits for its copy": ([Pass(100, 600, [(0, 500, 600)])], 500),
    "no kernels": ([Pass(100, 150), Pass(200, 250)], 100),
    "each pass's host work is beside the last one's kernel": (
        [Pass(100, 200, [(0, 200, 300)]), Pass(200, 300, [(300, 300, 400)])],
        300,
    ),
    "passes in two streams": (
        [Pass(100, 101, [(0, 100, 200)]), Pass(101, 102, [(200, 101, 210)])],
        110,
    ),
    "a later pass only waits": ([Pass(100, 101, [(0, 100, 200)]), Pass(101, 250)], 150),
    "later passes are within the kernel's time": (
        [Pass(100, 101, [(0, 100, 200)]), Pass(110, 120), Pass(150, 160)],
        100,
    ),
    "later passes are after it": (
        [Pass(100, 101, [(0, 100, 200)]), Pass(210, 220), Pass(250, 260)],
        120,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_time_of_passes(library, visit, case):
    passes, expected = CASES[case]
    made = [visit(one.entered, one.left, len(one.kernels), one.excused) for one in passes]
    launches = [
        (own, times) for own, one in zip(made, passes, strict=True) for times in one.kernels
    ]
    for own, times in launches:
        library.ran(own, *times)
    on_host = sum(one.left - one.entered - one.excused for one in passes)
    assert on_host + library.extra() == expected
    for own, _ in launches:
        library.drop_mark(own)
    assert (on_host + library.extra(), library.unsettled()) == (expected, 0)


def test_a_mark_that_stays_does_not_keep_every_later_pass(library, visit):
    for start in range(10, 1_000_000, 10):
        own = visit(start, start + 1, 1, 0)
        library.ran(own, 0, start, start + 5)
        if start > 10:
            library.drop_mark(own)
    assert (library.extra(), library.unsettled()) == (4 * 99_999, 0)


@pytest.mark.parametrize(("on_cpu", "seconds"), [(None, 1), (5, 1), (500, 3)])
def test_the_cpus_flops_keep_the_time_in_which_it_may_have_done_them(on_cpu, seconds):
    counts = Counts(kernel_time=KernelTime(seconds=1, extra_seconds=-2))
    assert true_seconds(3, [counts], share_of_cpu(on_cpu, [1000])) == seconds


DADD = "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum"
COUNTED = f"launch:a:{DADD}=1e12"


def lasting(seconds):
    """Such a kernel is never a sample, so the host runs on."""
    return f"launch:ncclDevKernel:nanoseconds={seconds}e9,lingers"


# Load can only lengthen the first. The second would be 1.3 s with the wait.
STEPS = {
    "outlasted": [COUNTED, "sleep:300", lasting(0.3)],
    "earlier": [lasting(1)],
    "queued": [lasting(0.3), "synchronise", COUNTED],
}
IN_PYTHON = f"""
import ctypes, sys, flopscope
step = ctypes.CDLL(sys.argv[1]).step
step(b"use:0")
with flopscope.region("start"):
    step(b"{COUNTED}")
regions = []
for name, steps in {STEPS}.items():
    with flopscope.region(name) as region:
        for one in steps:
            step(one.encode())
    regions.append(region)
print(*(region.seconds for region in regions))
"""


@pytest.mark.long
@pytest.mark.parametrize("launcher", [True, False])
def test_regions_on_a_mock_card(cards, launcher):
    if launcher:
        steps = [s for name, own in STEPS.items() for s in (f"begin:{name}", *own, f"end:{name}")]
        times = [row["seconds"] for row in cards.run("use:0", COUNTED, *steps)["regions"]]
    else:
        command = [sys.executable, "-c", IN_PYTHON, cards.libraries / "steps.so"]
        times = map(float, subprocess.check_output(command, env=cards.environment).split())
    outlasted, earlier, queued = times
    print(outlasted, earlier, queued)
    assert outlasted > 0.59 and earlier >= 1 and 0.3 <= queued < 1


ON_TWO_CARDS = f"""
import ctypes, sys, threading, time, flopscope
step = ctypes.CDLL(sys.argv[1]).step
def launch(card):
    step(b"use:%d" % card)
    step(b"{COUNTED}")
step(b"use:0")
threads = [threading.Thread(target=launch, args=[card]) for card in (0, 1)]
with flopscope.region("first") as region:
    began = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    time.sleep(0.5)
    on_host = time.monotonic() - began
print(on_host, region.seconds)
"""


def test_the_profilers_start_comes_off_a_region_once_however_many_threads_wait_for_it(cards):
    command = [sys.executable, "-c", ON_TWO_CARDS, cards.libraries / "steps.so"]
    output = subprocess.check_output(command, env=cards.environment | {"MOCK_START_SECONDS": "2"})
    on_host, seconds = map(float, output.split())
    assert 0.49 < seconds < on_host - 1
