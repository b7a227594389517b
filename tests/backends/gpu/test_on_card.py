"""Programs of known work on a real card. The tensor figures are for Hopper's table."""

import ctypes.util
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from support import FLOPSCOPE, flopscope, summary_of

from flopscope.backends import gpu

pytestmark = pytest.mark.skipif(
    not (gpu.has_driver() and ctypes.util.find_library("cuda")), reason="no NVIDIA card"
)

PROGRAMS = Path(__file__).parent / "programs"
OPERATIONS = 2**30
MATMUL = 2 * 4096**3
# programs/transformer.py. For each token: 12 W^2 weights, and two products with every other token.
LAYERS, BATCH, LENGTH, WIDTH = 4, 8, 1024, 1024
TRAINING_STEP = 3 * LAYERS * BATCH * LENGTH * 2 * (12 * WIDTH**2 + 2 * LENGTH * WIDTH)


def compiled(name, tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    program = tmp_path_factory.mktemp(name) / name
    subprocess.run(["nvcc", "-arch=native", PROGRAMS / f"{name}.cu", "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return compiled("kernels", tmp_path_factory)


@pytest.fixture(scope="module")
def solvers(tmp_path_factory):
    return compiled("solvers", tmp_path_factory)


@pytest.fixture
def run(tmp_path):
    def run(*command, status=0, **variables):
        done = flopscope("run", "-o", tmp_path / "run.json", *command, env=os.environ | variables)
        assert done.returncode == status, done.stderr
        return summary_of(tmp_path / "run.json") | {"stdout": done.stdout}

    return run


def python_with(module, *arguments):
    if not importlib.util.find_spec(module):
        pytest.skip(f"no {module}")
    return [sys.executable, *arguments]


def gpu_work(summary):
    """The figures that libraries.py prints."""
    return json.loads(summary["stdout"])


@cache
def is_hopper():
    return any("gh100" in finding.detail for finding in gpu.diagnose())


def need_hopper():
    if not is_hopper():
        pytest.skip("not a Hopper card")


def assert_holds(name, figures, truth, rel=0.02):
    low, high = figures["flops_low"], figures["flops_high"]
    print(f"{name}: {figures['flops'] / truth:.4f} ({low / truth:.3f} to {high / truth:.3f})")
    assert figures["flops"] == pytest.approx(truth, rel=rel)
    assert low <= truth <= high


@pytest.mark.parametrize(
    "name", ["stencil64", "stencil32", "graph64", "graph32", "argument", "data", "cycle"]
)
def test_simulation_kernels_are_right_by_default(run, solvers, name):
    summary = run(solvers, name, 2000)
    truth, _, checksum = summary["stdout"].split()
    [card] = summary["gpus"]
    assert_holds(name, card, int(truth))
    assert list(card["by_precision"]) == ["fp32" if "32" in name else "fp64"]
    [kernel] = (row for row in summary["functions"] if row["device"] == "gpu")
    assert (kernel["calls"], kernel["flops"]) == (2000, card["flops"])
    if "graph" in name:
        assert checksum == subprocess.check_output([solvers, name, "2000"], text=True).split()[2]
    if name == "stencil64":
        assert card["bytes_loaded"] == pytest.approx(2000 * 8 * 6144**2, rel=0.02)


def test_launches_without_a_pattern_have_a_range_that_holds(run, solvers):
    summary = run(solvers, "erratic", 4000)
    assert_holds("erratic", summary["gpus"][0], int(summary["stdout"].split()[0]), rel=0.5)


def test_an_integer_kernel_reads_zero(run, solvers):
    [card] = run(solvers, "transpose", 200)["gpus"]
    assert (card["flops"], card["quality"]) == (0, "exact")


def test_fast_mode_invents_no_fp32(run, solvers):
    need_hopper()
    [card] = run("--gpu", "fast", solvers, "stencil64", 100)["gpus"]
    print("fast stencil64:", card["by_precision"])
    assert "fp32" not in card["by_precision"]


def test_two_ranks_on_one_card(solvers, tmp_path):
    command = [FLOPSCOPE, "run", "-o", tmp_path / "job", solvers, "stencil64", "4000"]
    job = os.environ | {"OMPI_COMM_WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(command, env=job | {"OMPI_COMM_WORLD_RANK": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    truths = [int(rank.communicate()[0].split()[0]) for rank in ranks]
    for card, truth in zip(summary_of(tmp_path / "job")["gpus"], truths, strict=True):
        assert_holds("a rank of two", card, truth, rel=0.03)


@pytest.mark.parametrize(
    ("module", "name", "rounds", "exact_rounds"),
    [
        ("cupy", "conjugate_gradients", 500, 2),
        ("cupy", "triangular_solves", 100, 2),
        ("cupy", "fft", 300, 2),
        ("torch", "attention", 300, 2),
    ],
)
def test_library_code_agrees_with_exact_mode(run, module, name, rounds, exact_rounds):
    command = python_with(module, PROGRAMS / "libraries.py", name)
    truth = gpu_work(run("--gpu", "exact", *command, exact_rounds))
    sampled = gpu_work(run(*command, rounds))
    assert_holds(name, sampled, truth["flops"] * rounds // exact_rounds)
    assert sampled["by_precision"].keys() == truth["by_precision"].keys()


def test_training_agrees_with_exact_mode_in_a_graph_too(run):
    need_hopper()
    command = python_with("torch", PROGRAMS / "libraries.py")
    truth = gpu_work(run("--gpu", "exact", *command, "training", 1))
    assert truth["by_precision"]["bf16"] == pytest.approx(TRAINING_STEP, rel=1e-9)
    for name in ("training", "captured_training"):
        sampled = gpu_work(run(*command, name, 100))
        assert_holds(name, sampled, 100 * truth["flops"])
        assert sampled["by_precision"]["bf16"] == pytest.approx(100 * TRAINING_STEP, rel=0.02)


@pytest.mark.parametrize("mode", ["sampled", "exact"])
def test_each_operation_of_a_short_program_is_counted(run, kernels, mode):
    steps = ("add32", "mul32", "fma32", "masked32", "add64", "mul64", "fma64", "masked64")
    [card] = run("--gpu", mode, kernels, *steps)["gpus"]
    assert card["by_precision"] == {"fp32": 5 * OPERATIONS, "fp64": 5 * OPERATIONS}
    assert card["by_operation"] == {"add": 2**31, "mul": 2**31, "fma": 6 * OPERATIONS}
    assert card["quality"] == "exact"


def test_exact_mode_bounds_packed_halves(run, kernels):
    [card] = run("--gpu", "exact", kernels, "half")["gpus"]
    assert 1 <= card["by_precision"]["fp16"] / (4 * OPERATIONS) < 1.01
    assert card["quality"] == "upper_bound"


@pytest.mark.parametrize("mode", ["sampled", "exact"])
def test_one_matrix_instruction_counts_as_its_arithmetic(run, kernels, mode):
    need_hopper()
    [card] = run("--gpu", mode, kernels, "mma")["gpus"]
    assert card["by_width"]["matrix"] == 2 * 16 * 8 * 8


def test_exact_mode_runs_graphs_and_nccl_kernels_once(run, kernels):
    summary = run("--gpu", "exact", kernels, "add64", "graph", "nccl", "add64")
    assert summary["gpus"][0]["by_precision"]["fp64"] == pytest.approx(14 * OPERATIONS, rel=1e-3)
    assert summary["gpus"][0]["quality"] == "partial"


@pytest.mark.parametrize("mode", ["sampled", "fast"])
def test_graphs_streams_resets_children_and_exits_are_followed(run, kernels, mode):
    steps = ("fma64", "graph", "stream", "stream", "reset", "fma64", f"shell:{kernels} fma64")
    [card] = run("--gpu", mode, kernels, *steps, "fma64", "_exit")["gpus"]
    assert 1 <= card["by_precision"]["fp64"] / (12 * 2 * OPERATIONS) < 1.001
    assert card["quality"] in (["upper_bound"] if mode == "fast" else ["exact", "estimated"])
    assert card["joules"] > 10


def test_dram_bytes(run, kernels):
    [card] = run("--gpu", "fast", kernels, "vector")["gpus"]
    assert card["bytes_loaded"] == pytest.approx(2 * 4 * 2**26, rel=0.02)


def test_a_save_neither_hangs_a_waiting_kernel_nor_is_lost_in_a_crash(run, kernels):
    assert run(kernels, "fma64", "handshake")["gpus"][0]["by_precision"]["fp64"] >= 2**31
    [card] = run(kernels, "fma64", "sleep:3500", "fma64", "crash", status=134)["gpus"]
    assert card["by_precision"]["fp64"] == pytest.approx(2**31, rel=1e-3)
    assert card["quality"] == "partial"


def test_kernels_that_come_to_wait_for_the_host_or_a_later_kernel_do_not_hang(run, kernels):
    [card] = run(kernels, "fma64", "late_flags")["gpus"]
    assert card["flops_high"] >= 2**31 + 100


def test_a_cooperative_kernel_that_fills_the_card_is_counted(run, kernels):
    summary = run(kernels, "cooperate")
    assert_holds("cooperative", summary["gpus"][0], int(summary["stdout"]))


def test_one_launch_of_a_kernel_with_atomic_updates_is_exact(run, kernels):
    [card] = run(kernels, "swap")["gpus"]
    assert (card["flops"], card["quality"]) == (1024 * 256, "exact")


def test_the_software_counter_counts_beside_cuda(run, kernels):
    summary = run("--backend", "software", kernels, "fma64")
    assert summary["gpus"][0]["by_precision"]["fp64"] == pytest.approx(2**31, rel=1e-3)
    assert summary["cpu"]["quality"] == "exact"


def test_without_cupti_nvml_estimates(run, kernels):
    need_hopper()
    summary = run(kernels, "steady:2", FLOPSCOPE_CUPTI="/nowhere")
    assert summary["gpus"][0]["quality"] == "estimated"
    rate = float(summary["stdout"].split()[-1])
    assert summary["gpus"][0]["flops"] == pytest.approx(2 * rate, rel=0.1)


FP64_PRODUCTS = """
import torch
a = torch.ones(4096, 4096, dtype=torch.float64, device="cuda")
for _ in range(1000):
    a @ a
torch.cuda.synchronize()
"""


def test_nvml_estimates_fp64_tensor_work(run):
    need_hopper()
    command = python_with("torch", "-c", FP64_PRODUCTS)
    [card] = run("env", "-u", "CUDA_INJECTION64_PATH", *command)["gpus"]
    assert card["quality"] == "estimated"
    # The process is noticed up to a second into its 2.5 s of work.
    assert 0.4 < card["by_width"]["matrix"] / (1000 * MATMUL) < 1.1
    assert card["flops"] == pytest.approx(card["by_width"]["matrix"], rel=0.1)


def test_a_process_without_the_launchers_folder_is_noticed(run, kernels):
    summary = run("env", "-u", "FLOPSCOPE_GPU", kernels, "steady:2.5")
    assert summary["gpus"][0]["quality"] in ("estimated", "unavailable")
    assert "without flopscope's variables" in " ".join(summary["notes"])


def test_attach_estimates_the_rate(kernels, tmp_path):
    with subprocess.Popen([kernels, "steady:5"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        done = flopscope("attach", process.pid, "--duration", 2, "-o", tmp_path / "attach.json")
        rate = float(process.communicate()[0])
    assert (done.returncode, process.returncode) == (0, 0), done.stderr
    [card] = summary_of(tmp_path / "attach.json")["gpus"]
    assert card["quality"] == "estimated"
    assert card["mflops"] * 1e6 == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize("mode", ["sampled", "fast"])
def test_matrix_products_and_a_training_step(run, mode):
    need_hopper()
    summary = run("--gpu", mode, *python_with("torch", PROGRAMS / "matmuls.py"))
    regions = {region["path"]: region for region in summary["regions"]}
    for precision in ("fp64", "tf32", "bf16", "fp16"):
        assert regions[precision]["by_width"]["matrix"] == MATMUL
        assert regions[precision]["by_precision"][precision] >= MATMUL
    assert regions["step"]["by_precision"]["bf16"] == pytest.approx(TRAINING_STEP, rel=1e-9)
    assert regions["odd"]["by_width"]["matrix"] == pytest.approx(2 * 1024**3, rel=0.03)
    flagged = any("one pass cannot count" in note for note in summary["notes"])
    assert flagged == (mode == "fast")


def test_regions_without_the_launcher():
    need_hopper()
    command = python_with("torch", PROGRAMS / "matmuls.py")
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    passes = {
        name: (int(flops), float(seconds))
        for name, flops, _, seconds in map(str.split, lines.splitlines())
    }
    print(passes)
    assert passes["bf16"][0] == pytest.approx(MATMUL, rel=1e-3)
    assert passes["odd"][0] == pytest.approx(2 * 1024**3, rel=0.1)
    # No region ends before its kernel has, though it does not wait for it.
    assert passes["fp64"][0] / passes["fp64"][1] < 132 * 256 * 2e9


REGION_TIMES = """
import time, torch, flopscope
a = torch.ones(8192, 8192, dtype=torch.float64, device="cuda")
def products():
    for _ in range(20):
        a @ a
with flopscope.region("warm"):
    products()
torch.cuda.synchronize()
began = time.perf_counter()
products()
torch.cuda.synchronize()
alone = time.perf_counter() - began
with flopscope.region("outlasted") as outlasted:
    time.sleep(alone)
    products()
with flopscope.region("queued") as queued:
    products()
    torch.cuda.synchronize()
print(outlasted.seconds / alone, queued.seconds / alone)
"""


def test_a_region_lasts_until_its_kernels_end_and_not_while_earlier_ones_run():
    command = python_with("torch", "-c", REGION_TIMES)
    ratios = list(map(float, subprocess.check_output(command, timeout=120).split()))
    assert ratios == pytest.approx([2, 1], rel=0.25)


STREAMS = """
import time, torch, flopscope
streams = [torch.cuda.Stream() for _ in range(4)]
def rounds(count):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for stream in streams * count:
        with torch.cuda.stream(stream), flopscope.region(f"rounds of {count}"):
            torch.cuda._sleep(10_000_000)
    torch.cuda.synchronize()
    return time.perf_counter() - began
rounds(20)
print(rounds(200))
"""


def test_a_region_whose_calls_run_in_several_streams_at_once_has_their_time_once(run):
    summary = run(*python_with("torch", "-c", STREAMS))
    assert summary["regions"][1]["seconds"] == pytest.approx(float(summary["stdout"]), rel=0.25)


LATE_START = """
import multiprocessing, torch, flopscope
def work():
    with flopscope.region("worker"):
        pass
with flopscope.region("all") as region:
    a = torch.ones(4096, 4096, dtype=torch.float64, device="cuda")
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    a @ a
print(worker.exitcode, region.flops)
"""


def test_a_region_that_cuda_starts_in_and_forked_workers():
    command = python_with("torch", "-c", LATE_START)
    status, flops = map(int, subprocess.check_output(command, timeout=120).split())
    assert (status, flops) == (0, pytest.approx(MATMUL, rel=0.01))


PRODUCTS = {
    "cupy": "import cupy; a = cupy.ones((4096, 4096)); (a @ a).get()",
    "jax": "import jax; a = jax.numpy.ones((4096, 4096), 'bfloat16'); (a @ a).block_until_ready()",
}


@pytest.mark.parametrize("module", PRODUCTS)
def test_other_frameworks(run, module):
    need_hopper()
    summary = run(*python_with(module, "-c", PRODUCTS[module]))
    # JAX times several kernels before it picks one.
    assert summary["gpus"][0]["by_width"]["matrix"] >= MATMUL


TORCH_PROFILER = """
import torch
a = torch.ones(4096, 4096, dtype=torch.half, device="cuda")
a @ a
with torch.profiler.profile() as profile:
    (a @ a).cpu()
print(sum(event.device_type.name == "CUDA" for event in profile.events()))
"""


def test_torchs_own_profiler_keeps_working(run):
    summary = run(*python_with("torch", "-c", TORCH_PROFILER))
    assert int(summary["stdout"]) > 0
    assert summary["gpus"][0]["quality"] == "partial"
