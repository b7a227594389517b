"""What counting costs a CUDA program, beside Nsight Compute. Needs a card, nvcc and PyTorch.

Usage: gpu_overhead.py [ROUNDS]
"""

import json
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_table

PROGRAMS = Path(__file__).parent.parent / "tests/backends/gpu/programs"
RUN = [Path(sys.executable).parent / "flopscope", "run", "-q", "-o", "/dev/null"]
# One second on an H200.
STENCIL = ("stencil64", 5600)
TRAINING_STEPS = 300
# Each with the training steps that it profiles, and its metrics: a range cannot be patched.
NCU_MODES = {
    "ncu, kernel replay": ("--profile-from-start=off", 1, "sampled"),
    "ncu, range replay": ("--replay-mode=range", 10, "fast"),
}
NCU_LAUNCHES = 30


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


def result_of(command, start):
    """The line of its output that starts so. None if ncu failed."""
    lines = output_of(*command).stdout.splitlines()
    if errors := [line for line in lines if line.startswith("==ERROR==")]:
        print(*errors, sep="\n", file=sys.stderr)
        return None
    return next(line for line in lines if line.startswith(start))


def measure(prefix, kernels, solvers):
    """Seconds for each workload."""
    began = time.monotonic()
    first, small = output_of(*prefix, kernels, "fma32", "clock", "small:100000").stdout.split()
    seconds = {
        "start to first kernel, nvcc": float(first) - began,
        "100,000 empty kernels": float(small),
        "stencil": stencil_seconds(prefix, solvers, *STENCIL),
        "stencil, from its second launch": stencil_seconds(prefix, solvers, *STENCIL, warm_up=1),
        "stencil in a graph": stencil_seconds(prefix, solvers, "graph64", STENCIL[1]),
    }
    began = time.monotonic()
    of_torch = json.loads(output_of(*prefix, sys.executable, __file__, "--torch").stdout)
    starts = {f"start to {name}, PyTorch": at - began for name, at in of_torch.pop("clock").items()}
    return seconds | starts | of_torch


def stencil_seconds(prefix, solvers, name, launches, warm_up=10):
    """Scaled to STENCIL's launches."""
    line = result_of([*prefix, solvers, name, launches, warm_up], tuple(string.digits))
    return line and float(line.split()[1]) * STENCIL[1] / (launches - warm_up)


def torch_workloads(ncu_steps=None):
    sys.path.insert(0, str(PROGRAMS))
    import torch
    from transformer import trainer

    def each(function, count):
        began = time.perf_counter()
        for _ in range(count):
            function()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    small = torch.ones(8, device="cuda")
    torch.cuda.synchronize()
    clock = {"first kernel": time.monotonic()}
    step = trainer()
    each(step, 3)
    clock["third step"] = time.monotonic()
    if ncu_steps:

        def profiled(function, count):
            with torch.cuda.profiler.profile():
                for _ in range(count):
                    function()

        # ncu's own start is left out, as flopscope's is.
        each(lambda: profiled(small.neg_, 1), 1)
        return {"training step": each(lambda: profiled(step, ncu_steps), 1) / ncu_steps}
    # Long enough to include a save, which comes every 3 s.
    seconds = {"training step": each(step, TRAINING_STEPS)}
    seconds["tiny PyTorch op"] = each(small.neg_, 30_000)

    import flopscope

    def in_region():
        with flopscope.region("tiny"):
            small.neg_()

    each(in_region, 100)
    return seconds | {"tiny op in a region": each(in_region, 2000), "clock": clock}


def ncu_seconds(solvers):
    """For the stencil and a training step, with the metrics that flopscope reads."""
    from flopscope.tables.load import load_table

    for name, (option, steps, chosen) in NCU_MODES.items():
        metrics = ",".join(load_table("gh100").sets[chosen].events)
        ncu = ["ncu", "--clock-control=none", "--cache-control=none", f"--metrics={metrics}"]
        stencil = stencil_seconds([*ncu, option], solvers, STENCIL[0], NCU_LAUNCHES)
        line = result_of([*ncu, option, sys.executable, __file__, "--ncu", steps], "{")
        yield name, stencil, line and json.loads(line)["training step"]


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def main(rounds):
    runs = {"native": [], "flopscope run": []}
    with tempfile.TemporaryDirectory() as folder:
        kernels, solvers = Path(folder) / "kernels", Path(folder) / "solvers"
        for program in (kernels, solvers):
            source = PROGRAMS / f"{program.name}.cu"
            output_of("nvcc", "-arch=native", source, "-o", program).check_returncode()
        for name in [*runs] * rounds:
            runs[name].append(measure([] if name == "native" else RUN, kernels, solvers))
            print(name, runs[name][-1], file=sys.stderr)
        native, counted = (
            {workload: statistics.median(run[workload] for run in own) for workload in own[0]}
            for own in runs.values()
        )
        print_table(
            ["milliseconds", *runs, "ratio"],
            [
                [
                    name,
                    milliseconds(time),
                    milliseconds(counted[name]),
                    f"{counted[name] / time:.3f}",
                ]
                for name, time in native.items()
            ],
        )
        others = [("--gpu exact", stencil_seconds([*RUN, "--gpu=exact"], solvers, *STENCIL), None)]
        for other in ncu_seconds(solvers) if shutil.which("ncu") else ():
            print(other, file=sys.stderr)
            others.append(other)

    def ratio(seconds, workload):
        return f"{seconds / native[workload]:,.1f}" if seconds else "-"

    print()
    print_table(
        ["times native", "stencil", "training step"],
        [[name, ratio(a, "stencil"), ratio(b, "training step")] for name, a, b in others],
    )


if __name__ == "__main__":
    first, *rest = sys.argv[1:] or ["5"]
    if first in ("--torch", "--ncu"):
        print(json.dumps(torch_workloads(*map(int, rest))))
    else:
        main(int(first))
