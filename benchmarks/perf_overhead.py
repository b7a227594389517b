"""How much the perf backend slows a program, and how long `flopscope run true` takes with it.

Copies of a workload, with and without perf, take turns at slices of a few milliseconds, so the
machine's noise falls on all alike. What flopscope's own process takes is measured apart.

Without a PMU, eight software events stand in. They are inherited, switched and read like hardware
events, but cost no writes to the counters' registers. Usage: perf_overhead.py [ROUNDS]
"""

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
WORKLOADS = {
    "compute": "arithmetic, 1 thread",
    "threads": "arithmetic, 2 threads",
    "switches": "100 round trips between 2 threads",
    "births": "20 threads started and joined",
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


def median_slices(commands: dict[str, list[object]], rounds: int) -> list[float]:
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with ExitStack() as running:
        variants = {}
        for name, command in commands.items():
            process = subprocess.Popen(list(map(str, command)), bufsize=0, **pipes)
            variants[name] = partial(slice_seconds, running.enter_context(process))
        return list(interleaved(variants, rounds).values())


def share_of_a_core(run: list[object]) -> float:
    """flopscope's own CPU time in mid-run, which a program that fills every core would lose."""
    with subprocess.Popen([*map(str, run), "-q", "sleep", "9"]) as process:
        # What clock_getcpuclockid(3) gives.
        clock = ~process.pid << 3 | 2
        time.sleep(3)
        before = time.clock_gettime(clock)
        time.sleep(5)
        return (time.clock_gettime(clock) - before) / 5


def main(folder: Path, rounds: int) -> None:
    program = folder / "workloads"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-O3", "-pthread", source, "-o", program], check=True)
    run = [FLOPSCOPE, "run", "-o", folder / "p.json", "--backend", "perf", *table_options(folder)]
    ways = {"alone": [], "again": [], "perf": [*run, "-q"]}
    rows = []
    for workload, title in WORKLOADS.items():
        commands = {way: [*ways[way], program, workload] for way in ways}
        alone, *others = median_slices(commands, rounds)
        rows.append(
            [title, f"{alone * 1e3:.2f}", *(f"{seconds / alone:.3f}" for seconds in others)]
        )
    print_table(["Workload", "Alone, ms", "Alone again", "With perf"], rows)

    plain, timeline = share_of_a_core(run), share_of_a_core([*run, "--interval", 0.1])
    print(
        f"\nflopscope's own share of one core: {plain:.2%}, or {timeline:.2%} with --interval 0.1"
    )

    commands = {"python": [sys.executable, "-c", "pass"], "run": [*run, "true"]}
    starts = {name: partial(wall_seconds, command) for name, command in commands.items()}
    python, flopscope = interleaved(starts).values()
    print(
        f"\n`flopscope run --backend perf true`: {flopscope * 1e3:.0f} ms,"
        f" {flopscope / python:.1f} times `python -c pass`"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), rounds=int(sys.argv[1]) if sys.argv[1:] else 400)
