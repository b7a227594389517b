"""What counting costs a CUDA program, beside Nsight Compute. Needs a card, nvcc and PyTorch.

Usage: gpu_overhead.py [ROUNDS]
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_table

from flopscope import tables

PROGRAMS = Path(__file__).parent.parent / "tests/gpu/programs"
RUN = [Path(sys.executable).parent / "flopscope", "run", "-q", "-o", "/dev/null"]
PREFIXES = {"native": [], "flopscope run": RUN, "--backend software": [*RUN, "--backend=software"]}
NCU_MODES = {
    "ncu, kernel replay": ["--profile-from-start=off"],
    "ncu, range replay": ["--replay-mode=range"],
    "ncu, application range replay": ["--replay-mode=app-range"],
}


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


def measure(prefix, kernels):
    """Seconds for each workload. Those of whole processes include start-up."""
    seconds = {}
    for name, command in {
        "one kernel, whole process": [kernels, "fma32"],
        "PyTorch, whole process": [sys.executable, "-c", "import torch; torch.ones(1).cuda() * 2"],
    }.items():
        began = time.perf_counter()
        output_of(*prefix, *command).check_returncode()
        seconds[name] = time.perf_counter() - began
    big, small = output_of(*prefix, kernels, "big:240", "small:100000").stdout.split()
    seconds |= {"240 big kernels": float(big), "100,000 empty kernels": float(small)}
    return seconds | json.loads(output_of(*prefix, sys.executable, __file__, "--torch").stdout)


def torch_workloads(under_ncu):
    sys.path.insert(0, str(PROGRAMS))
    import torch
    from transformer import trainer

    def each(function, count):
        began = time.perf_counter()
        for _ in range(count):
            function()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    step, small = trainer(), torch.ones(8, device="cuda")
    each(step, 3)
    if under_ncu:

        def profiled():
            with torch.cuda.profiler.profile():
                step()

        return {"training step": each(profiled, 1)}
    # Long enough to include the saves, which come every 3 s.
    seconds = {"training step": each(step, 400), "tiny PyTorch op": each(small.neg_, 50_000)}

    import flopscope

    def in_region():
        with flopscope.region("tiny"):
            small.neg_()

    each(in_region, 2)
    return seconds | {"tiny op in a region": each(in_region, 256)}


def ncu_rows(step):
    metrics = ",".join(tables.load("gh100").sets["fast"].events)
    ncu = ["ncu", "--clock-control=none", "--cache-control=none", f"--metrics={metrics}"]
    for name, options in NCU_MODES.items():
        lines = output_of(*ncu, *options, sys.executable, __file__, "--ncu").stdout.splitlines()
        if errors := [line for line in lines if line.startswith("==ERROR==")]:
            yield name, "fails", errors[0]
        else:
            seconds = next(json.loads(line) for line in lines if line[:1] == "{")["training step"]
            yield name, f"{seconds * 1e3:,.1f}", f"{seconds / step:,.1f}"


def main(rounds):
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder) / "kernels"
        output_of("nvcc", "-arch=native", PROGRAMS / "kernels.cu", "-o", kernels).check_returncode()
        runs = [{n: measure(p, kernels) for n, p in PREFIXES.items()} for _ in range(rounds)]

    def median(variant, workload):
        return statistics.median(run[variant][workload] for run in runs)

    print_table(
        ["milliseconds", *PREFIXES],
        [
            [workload, *(f"{median(variant, workload) * 1e3:,.4g}" for variant in PREFIXES)]
            for workload in runs[0]["native"]
        ],
    )
    if shutil.which("ncu"):
        print()
        rows = list(ncu_rows(median("flopscope run", "training step")))
        print_table(["same metrics", "training step, ms", "times flopscope run's"], rows)


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "3"
    if argument in ("--torch", "--ncu"):
        print(json.dumps(torch_workloads(under_ncu=argument == "--ncu")))
    else:
        main(int(argument))
