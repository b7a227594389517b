"""The default mode on mock cards. Each kernel's counters and time are given."""

import shutil
import subprocess
import sys

import pytest
from support import FLOPSCOPE, summary_of

DADD = "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum"
FADD = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"
HFMA = "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum"
FP64_PIPE = "smsp__thread_inst_executed_pipe_fp64_pred_on.sum"
WGMMA = "sm__ops_path_tensor_op_hgmma_src_bf16_dst_fp32.sum"
MMA = "sm__ops_path_tensor_op_hmma_src_bf16_dst_fp32_sparsity_off.sum"
BYTES = "dram__bytes_read.sum=300,dram__bytes_write.sum=100"
STENCIL = f"{DADD}=1000,{FP64_PIPE}=1000,{BYTES},nanoseconds=10000"
# Enough work that what the hardware's counters drop does not matter.
LARGE = f"{DADD}=1e6,{FP64_PIPE}=1e6,{BYTES},nanoseconds=10000"
# The first few launches are all counted, so the trace never gives their times.
UNTIMED = 0.03


def assert_holds(figures, truth, rel=0.02):
    assert figures["flops"] == pytest.approx(truth, rel=rel)
    assert figures["flops_low"] <= truth <= figures["flops_high"]


def runs(cards):
    """How often kernels ran, and how many of those times patched, and replayed."""
    return tuple(map(int, cards.done.stdout.split()[-3:]))


def test_a_few_launches_of_each_kernel_give_the_count_and_a_row_each(cards):
    steps = (f"launch:stencil:{STENCIL},times=20000", f"launch:transpose:{BYTES},times=20000")
    summary = cards.run("use:0", *steps, "runs")
    [card] = summary["gpus"]
    assert_holds(card, 20_000_000, rel=1e-9)
    assert (card["quality"], list(card["by_precision"])) == ("estimated", ["fp64"])
    assert card["flops_high"] < 1.02 * card["flops_low"]
    assert (card["bytes_loaded"], card["bytes_stored"]) == (12_000_000, 4_000_000)
    total, patched, replayed = runs(cards)
    assert (total, patched < 1000, replayed) == (40_000, True, 0)
    stencil, transpose = (row for row in summary["functions"] if row["device"] == "gpu")
    assert (stencil["name"], stencil["calls"], stencil["flops"]) == ("stencil", 20_000, 20_000_000)
    assert stencil["seconds"] == pytest.approx(0.2, rel=UNTIMED)
    assert stencil["mflops"] == pytest.approx(100, rel=UNTIMED)
    assert stencil["flops_per_byte"] == pytest.approx(2.5)
    # 132 SMs at 1,000 MHz, with 128 FLOPs a cycle.
    assert stencil["share_of_peak"] == pytest.approx(100 / (132 * 128 * 1000), rel=UNTIMED)
    assert (transpose["flops"], transpose["quality"]) == (0, "exact")
    assert card["kernel_seconds"] == pytest.approx(0.22, rel=UNTIMED)
    assert card["kernel_mflops"] == pytest.approx(20 / 0.22, rel=UNTIMED)


def test_a_short_program_is_counted_whole_whatever_its_kernels_need(cards):
    steps = [f"launch:{name}:{metric}=1000,growth=1,times=2" for name, metric in
             (("a", DADD), ("b", WGMMA), ("c", MMA))]  # fmt: skip
    [card] = cards.run("use:0", *steps)["gpus"]
    assert (card["by_precision"], card["quality"]) == ({"fp64": 3000, "bf16": 6000}, "exact")
    assert card["flops_low"] == card["flops_high"] == 9000


@pytest.mark.parametrize(
    ("pattern", "truth"), [("growth=0.1", 5000 + 0.1 * 5000 * 4999 / 2), ("period=4", 5000 * 3.25)]
)
def test_launches_that_differ_are_weighed_by_their_time(cards, pattern, truth):
    [card] = cards.run("use:0", f"launch:solver:{STENCIL},{pattern},times=5000")["gpus"]
    assert_holds(card, 1000 * truth)


def test_the_sum_round_tensor_kernels_corrects_their_samples(cards):
    # The later launches do three times the work in the same time.
    steps = [f"launch:gemm:{WGMMA}={flops},times=3000" for flops in (1000, 3000)]
    [card] = cards.run("use:0", *steps)["gpus"]
    assert_holds(card, 12_000_000, rel=1e-3)


def test_a_copys_bytes_are_the_cards_and_not_those_of_a_kernel_without_a_sample(cards):
    copy = "copy::dram__bytes_write.sum=1e6"
    summary = cards.run("use:0", f"launch:sampled:{BYTES}", copy, f"launch:other:{BYTES}")
    stored = {row["name"]: row["bytes_stored"] for row in summary["functions"]}
    assert stored["sampled"] == 100
    assert stored["other"] in (None, 100)
    assert summary["gpus"][0]["bytes_stored"] >= 200


def test_a_loaded_constant_is_no_half_precision_work(cards):
    steps = (f"launch:plain:{DADD}=10,{HFMA}=5", f"launch:packed:{HFMA}=100,halves")
    assert cards.run("use:0", *steps)["gpus"][0]["by_precision"] == {"fp64": 10, "fp16": 400}


def test_code_that_was_not_seen_is_bounded_at_first_and_counted_later(cards):
    [card] = cards.run("use:0", f"launch:a:{LARGE}", MOCK_NO_CODE="1")["gpus"]
    assert (card["flops"], card["quality"], card["flops_high"]) == (2e6, "upper_bound", 2e6)
    [card] = cards.run("use:0", f"launch:a:{STENCIL},times=1000", MOCK_NO_CODE="1")["gpus"]
    assert_holds(card, 1_000_000)


def test_a_kernel_that_waits_for_the_next_is_never_patched(cards):
    summary = cards.run("use:0", f"launch:b:{STENCIL},waits,stuck", f"launch:a:{STENCIL}", "runs")
    assert runs(cards) == (2, 0, 0)
    assert summary["gpus"][0]["flops_high"] >= 2000


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("halo", "polls_card"),
        ("halo", "polls_host"),
        ("halo", "polls_host,cooperative"),
        ("_ZN7cutlass4haloEv", "polls_host"),
        ("_Z4haloPN6thrust7complexIdEE", "polls_card"),
        ("_ZN4cube4haloIN7cutlass6half_tEEEvv", "polls_card"),
    ],
)
def test_a_kernel_that_waits_only_on_a_later_launch_is_never_patched(cards, name, loop):
    halo = f"launch:{name}:{LARGE},{loop}"
    summary = cards.run("use:0", halo, f"{halo},stuck", halo, f"{halo},times=97", "runs")
    assert runs(cards) == (100, 0, 0)
    [card] = summary["gpus"]
    assert (card["flops"], card["quality"]) == (2e8, "upper_bound")
    assert "counting could hang them: " in " ".join(summary["notes"])


def test_a_bounded_kernel_that_is_too_small_for_the_counters_is_not_exactly_zero(cards):
    [card] = cards.run("use:0", f"launch:halo:{DADD}=31,polls_host,times=100")["gpus"]
    assert card["flops_low"] <= 3100 <= card["flops_high"]


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("_ZN14at_cuda_detail3cub4scanEv", "polls_card"),
        ("triton_spl_sum", "polls_card"),
        ("sweeps", "polls_card,cooperative"),
        ("sum", "waits"),
    ],
)
def test_a_kernel_whose_blocks_wait_only_for_each_other_is_counted(cards, name, loop):
    summary = cards.run("use:0", f"launch:{name}:{STENCIL},{loop},times=1000")
    assert_holds(summary["gpus"][0], 1_000_000)
    assert "could hang" not in " ".join(summary["notes"])


def test_a_cooperative_launch_says_nothing_of_a_kernels_plain_ones(cards):
    halo = f"launch:halo:{LARGE},polls_card"
    cards.run("use:0", f"{halo},cooperative", f"{halo},times=99", "runs")
    assert runs(cards) == (100, 0, 0)


def test_a_maths_librarys_kernel_that_polls_is_counted(cards, tmp_path):
    library = shutil.copy(cards.libraries / "steps.so", tmp_path / "libcusparse.so.12")
    calls = "import ctypes, sys; [ctypes.CDLL(sys.argv[1]).step(s.encode()) for s in sys.argv[2:]]"
    steps = ("use:0", f"launch:solve:{STENCIL},polls_host,times=1000")
    [card] = cards.run("-c", calls, library, *steps, program=sys.executable)["gpus"]
    assert_holds(card, 1_000_000)


def test_a_maths_librarys_kernel_is_known_from_its_capture(cards, tmp_path):
    library = shutil.copy(cards.libraries / "steps.so", tmp_path / "libcusparse.so.12")
    solve = f"solve:{STENCIL},polls_host"
    script = f"""
import ctypes
for step in ("use:0", "capture", "record:{solve}", "instantiate"):
    ctypes.CDLL("{library}").step(step.encode())
ctypes.CDLL("{cards.libraries}/steps.so").step(b"launch:{solve},times=1000")
"""
    [card] = cards.run("-c", script, program=sys.executable)["gpus"]
    assert_holds(card, 1_000_000)


def test_a_kernel_that_launches_others_is_bounded_by_the_hardware(cards):
    # The mock's module has one symbol, so the kernel has the name of the function that it calls.
    [card] = cards.run("use:0", f"launch:cudaLaunchDevice:{LARGE},calls,times=100", "runs")["gpus"]
    assert runs(cards) == (100, 0, 0)
    assert (card["flops"], card["quality"]) == (2e8, "upper_bound")


def test_nccl_is_timed_and_never_counted(cards):
    summary = cards.run("use:0", f"launch:ncclDevKernel:{STENCIL}", f"launch:a:{STENCIL}")
    [card] = summary["gpus"]
    assert (card["flops_low"], card["flops_high"], card["quality"]) == (1000, None, "partial")
    rows = {row["name"]: row for row in summary["functions"]}
    assert (rows["ncclDevKernel"]["calls"], rows["ncclDevKernel"]["flops"]) == (1, None)
    assert rows["a"]["quality"] == "exact"
    assert "NCCL" in " ".join(summary["notes"])


def test_regions_use_the_samples_and_their_time_is_their_kernels(cards):
    light = ("begin:light", f"launch:a:{FADD}=10,nanoseconds=1e8", "end:light")
    heavy = ("begin:heavy", f"launch:a:{FADD}=500,nanoseconds=2e8,times=9", "end:heavy")
    summary = cards.run("use:0", *(*light, *heavy) * 300, "runs")
    first, second = summary["regions"]
    assert first["by_precision"]["fp32"] == 3000
    assert second["by_precision"]["fp32"] == 1_350_000
    assert (first["seconds"], second["seconds"]) == pytest.approx((30, 540), rel=UNTIMED)
    assert runs(cards)[1] < 1000


def test_time_that_streams_share_counts_once_in_a_region_and_in_the_run(cards):
    def call(region, seconds, *more):
        launch = ",".join([f"launch:copy:nanoseconds={seconds}e9", *more])
        return f"begin:{region}", launch, f"end:{region}"

    turn = (*call("a", 4), *call("b", 3, "beside"), *call("a", 2, "beside"), *call("b", 1))
    summary = cards.run("use:0", "launch:first", *turn * 100)
    times = {region["path"]: region["seconds"] for region in summary["regions"]}
    # A sample runs alone, so it shares no time.
    assert times == pytest.approx({"a": 400, "b": 400}, rel=0.05)
    assert summary["gpus"][0]["kernel_seconds"] == pytest.approx(500, rel=0.05)


def test_a_samples_wait_for_earlier_kernels_is_not_its_regions_time(cards):
    queued = "launch:ncclDevKernel:nanoseconds=7e8,lingers"
    steps = (f"launch:a:{FADD}=1", "begin:outer", queued, "begin:short", f"launch:b:{FADD}=1")
    cards.run("use:0", *steps, "end:short", "end:outer")
    regions = {region["path"][-1]: region for region in cards.stored()["regions"]}
    stalled = {
        name: region["gpu_counts"]["0"]["kernel_time"].get("stalled_seconds", 0)
        for name, region in regions.items()
    }
    # The kernel is the outer region's own. Only the time between the two launches is missing.
    assert 0.1 < stalled["short"] - stalled["outer"] <= regions["short"]["seconds"]


BEFORE_ANY_REGION = f"""
import ctypes, sys, flopscope, psutil
step = ctypes.CDLL(sys.argv[1]).step
with flopscope.region("on the cpu"):
    step(b"use:0")
before = psutil.Process().memory_info().rss
step(b"launch:a:{FADD}=1,times=200100")
print(psutil.Process().memory_info().rss - before)
with flopscope.region("work"):
    step(b"launch:ncclDevKernel")
    step(b"launch:a:{FADD}=1")
print(*(kernel.calls for kernel in flopscope.results().gpus[0].kernels))
"""


def test_launches_before_any_regions_own_take_no_memory_and_are_in_no_region(cards):
    command = [sys.executable, "-c", BEFORE_ANY_REGION, cards.libraries / "steps.so"]
    growth, *calls = map(int, subprocess.check_output(command, env=cards.environment).split())
    assert calls == [1, 1]
    # Their records would take 40 MB.
    assert growth < 10_000_000


def test_threads_in_one_region_count_their_work_once(cards):
    summary = cards.run("use:0", f"threads:a:{FADD}=1000")
    assert (
        summary["gpus"][0]["flops"]
        == summary["regions"][0]["by_precision"]["fp32"]
        == 4 * 500 * 1000
    )


def graph(*works, verb="instantiate"):
    return (
        "capture",
        *(f"record:{name}:{work}" for name, work in zip("abc", works, strict=False)),
        verb,
    )


def test_a_graphs_kernels_are_sampled_and_each_runs_once_in_order(cards):
    summary = cards.run("use:0", *graph(f"{STENCIL},say", f"{DADD}=5,say"), "play:2000", "runs")
    assert cards.done.stdout.split()[:-3] == ["a", "b"] * 2000
    assert runs(cards)[1] < 1000
    assert_holds(summary["gpus"][0], 2000 * 1005, rel=1e-9)
    rows = {row["name"]: (row["calls"], row["flops"]) for row in summary["functions"]}
    assert (rows["a"], rows["b"]) == ((2000, 2_000_000), (2000, 10_000))


@pytest.mark.parametrize("mode", ["sampled", "exact"])
def test_an_updated_graph_runs_as_updated(cards, mode):
    steps = (*graph(f"{DADD}=1"), "play:1", "sleep:200", *graph(f"{DADD}=20,say", verb="update"))
    [card] = cards.run("use:0", *steps, "play:1", options=("--gpu", mode))["gpus"]
    assert cards.done.stdout == "a\n"
    assert card["flops_low"] <= 21 <= card["flops_high"]


def nodes(*kinds):
    return ("capture", *(f"record:{kind}" for kind in kinds), "instantiate")


KERNEL = f"a:{LARGE},say"


def test_other_nodes_run_once_in_order_and_a_replaced_kernel_runs_as_replaced(cards):
    first = (*nodes("host", "copy", "event", KERNEL), "play:50", f"replace:b:{FADD}=7,say")
    second = ("destroy", *nodes(f"c:{FADD}=1,say"), "play:1")
    [card] = cards.run("use:0", *first, "play:50", *second)["gpus"]
    before, after = (["host", "copy", "event", name] * 50 for name in "ab")
    assert cards.done.stdout.split() == [*before, *after, "c"]
    assert card["by_precision"] == {"fp64": 50_000_000, "fp32": 351}


BRANCHES = {"MOCK_BRANCHES": "1"}
UNSAFE_APART = {
    "a host node in a branch": (nodes("host", KERNEL), BRANCHES),
    "a host node and a pageable copy": (nodes("host", "copy:pageable", KERNEL), {}),
    "a waiting kernel and a pageable copy": (nodes(KERNEL, "b:waits", "copy:pageable"), {}),
    "a child graph": (nodes("child", KERNEL), {}),
    "a kernel may launch a graph": ((*nodes(KERNEL), "for_the_card"), {}),
    "a branch is given a waiting kernel": (
        (*nodes("b", "c"), "play:1", f"replace:{KERNEL},waits"),
        BRANCHES,
    ),
}


@pytest.mark.parametrize("case", UNSAFE_APART)
def test_a_graph_that_might_run_otherwise_in_parts_stays_whole(cards, case):
    steps, variables = UNSAFE_APART[case]
    [card] = cards.run("use:0", *steps, "play:5", "runs", **variables)["gpus"]
    assert (cards.done.stdout.split().count("a"), runs(cards)[1]) == (5, 0)
    assert card["quality"] in ("upper_bound", "partial")


def test_a_process_that_is_killed_in_its_turn_leaves_the_counters_to_the_next(cards):
    killed = f"shell:{cards.program} use:0 launch:a:{DADD}=1 crash; true"
    [card] = cards.run(killed, "use:0", f"launch:b:{FADD}=20")["gpus"]
    assert (card["by_precision"]["fp32"], card["quality"]) == (20, "partial")


WHOLE_GRAPHS = {
    "a node is disabled": (["disable"], "", {}, "ab"),
    "a node is refused outside its graph": ([], ",refused", {}, "abc"),
    "the driver copies its arguments": ([], "", {"MOCK_COPIED_ARGUMENTS": "1"}, "abc"),
}


@pytest.mark.parametrize("case", WHOLE_GRAPHS)
def test_a_graph_that_cannot_be_taken_apart_runs_as_it_would_and_is_bounded(cards, case):
    steps, fault, variables, order = WHOLE_GRAPHS[case]
    nodes = graph(f"{LARGE},say", f"{LARGE},say{fault}", f"{LARGE},say")
    [card] = cards.run("use:0", *nodes, *steps, "play:3", **variables)["gpus"]
    assert "".join(cards.done.stdout.split()) == order * 3
    assert (card["flops_low"] or 0) <= 3e6 * len(order) <= card["flops_high"] <= 6e6 * len(order)


def test_ranks_that_share_a_card_take_turns_and_count_its_energy_once(cards, tmp_path):
    command = [FLOPSCOPE, "run", "-o", tmp_path / "job", cards.program, "use:0"]
    job = {"OMPI_COMM_WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [*command, f"launch:a:{STENCIL},times=2000,pause=1000"],
            env=cards.environment | job | {"OMPI_COMM_WORLD_RANK": str(rank)},
            stderr=subprocess.DEVNULL,
        )
        for rank in range(2)
    ]
    assert [rank.wait() for rank in ranks] == [0, 0]
    summary = summary_of(tmp_path / "job")
    for card in summary["gpus"]:
        assert_holds(card, 2_000_000, rel=1e-9)
    assert summary["joules"] == max(card["joules"] for card in summary["gpus"])
