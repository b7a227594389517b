"""How much the perf backend slows a program, and how long `flopscope run true` takes with it.

Copies of a workload take turns, in random order, at slices of a few milliseconds. Each slice is
divided by the plain copy's of the same round, so that drift cancels. A trial is the median of those
ratios for one set of processes; the mean of the trials is given with its 95% confidence interval.
Two controls show what the method resolves: a second plain copy, and one that does 1% more work.
A median misses flopscope's own rare wake-ups, so their CPU time is measured apart and added.

Without a PMU, eight software events stand in. They are inherited, switched and read like hardware
events, but cost no writes to the counters' registers. It takes about 80 s.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from timing import interleaved, print_table, wall_seconds

from flopscope.backends.choose import usable_table
from flopscope.errors import BackendUnavailable

FLOPSCOPE = Path(sys.executable).parent / "flopscope"
PAGE_FAULTS = 2
TARGET = 0.01
TRIALS = 10
# Student's t at 97.5%, for TRIALS - 1 degrees of freedom.
STUDENTS_T = 2.262
TRIAL_SECONDS = {"compute": 1.5, "threads": 2.5, "switches": 0.25, "births": 0.25}
UNITS = 100
WORKLOADS = {
    "compute": "arithmetic, 1 thread",
    "threads": "arithmetic, 2 threads",
    "switches": "100 round trips between 2 threads",
    "births": "100 threads started and joined",
}


def table_options(folder: Path) -> list[object]:
    try:
        print(f"Events: those of {usable_table(None).name}\n")
        return []
    except BackendUnavailable as error:
        print(f"Events: 8 software events, since {str(error).partition(';')[0]}\n")
    names = [f"e{n}" for n in range(8)]
    events = [
        f'events.{n} = {{type = "software", config = {PAGE_FAULTS}, weight = 1}}' for n in names
    ]
    (folder / "standin.toml").write_text("\n".join([f"sets.all.events = {names}", *events]))
    return ["--table", folder / "standin.toml"]


def slice_seconds(process: subprocess.Popen) -> float:
    process.stdin.write(b"\n")
    return float(process.stdout.readline())


def trial(commands: list[list[object]], seconds: float) -> list[float]:
    """The first command's median slice, then each other's median ratio to it."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with ExitStack() as running:
        copies = [
            running.enter_context(subprocess.Popen(list(map(str, command)), bufsize=0, **pipes))
            for command in commands
        ]
        # The first slice waits for the start.
        for copy in copies:
            slice_seconds(copy)
        rounds = []
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            taken = {copy: slice_seconds(copy) for copy in random.sample(copies, len(copies))}
            plain, *others = (taken[copy] for copy in copies)
            rounds.append([plain, *(other / plain for other in others)])
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def slowdown(ratios: tuple[float, ...]) -> tuple[float, float]:
    """The mean, and half the width of its confidence interval."""
    return statistics.mean(ratios) - 1, STUDENTS_T * statistics.stdev(ratios) / TRIALS**0.5


def share_of_a_core(run: list[object]) -> float:
    """flopscope's own CPU time in mid-run, which a program that fills every core would lose."""
    with subprocess.Popen([*map(str, run), "-q", "sleep", "8.5"]) as process:
        # What clock_getcpuclockid(3) gives.
        clock = ~process.pid << 3 | 2
        time.sleep(4)
        before = time.clock_gettime(clock)
        time.sleep(4)
        return (time.clock_gettime(clock) - before) / 4


def main(folder: Path) -> None:
    program = folder / "workloads"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-O3", "-pthread", source, "-o", program], check=True)
    run = [FLOPSCOPE, "run", "-o", folder / "p.json", "--backend", "perf", *table_options(folder)]
    rows, with_perf = [], {}
    for workload, title in WORKLOADS.items():
        alone = [program, workload, UNITS]
        copies = [alone, alone, [program, workload, UNITS + 1], [*run, "-q", *alone]]
        trials = [trial(copies, TRIAL_SECONDS[workload]) for _ in range(TRIALS)]
        seconds, *ratios = zip(*trials, strict=True)
        cells = ["{:+.2%} ± {:.2%}".format(*slowdown(column)) for column in ratios]
        rows.append([title, f"{statistics.median(seconds) * 1e3:.2f}", *cells])
        with_perf[workload] = slowdown(ratios[-1])
    print_table(["Workload", "Alone, ms", "Alone again", "1% more work", "With `perf`"], rows)

    plain, timeline = share_of_a_core(run), share_of_a_core([*run, "--interval", 0.1])
    print(
        f"\nflopscope's own share of one core: {plain:.2%}, or {timeline:.2%} with --interval 0.1"
    )
    most = plain + max(sum(with_perf[workload]) for workload in ("compute", "threads"))
    verdict = "met" if most < TARGET else "NOT SHOWN"
    print(f"Arithmetic is slowed by at most {most:.2%} in all. Under {TARGET:.0%}: {verdict}")

    commands = {"python": [sys.executable, "-c", "pass"], "run": [*run, "true"]}
    starts = {name: partial(wall_seconds, command) for name, command in commands.items()}
    python, flopscope = interleaved(starts).values()
    print(
        f"\n`flopscope run --backend perf true`: {flopscope * 1e3:.0f} ms,"
        f" {flopscope / python:.1f} times `python -c pass`"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
