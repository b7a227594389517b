"""The bridge's reading of kernels, against what nvcc makes of known code."""

import ctypes
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, build, need_program

from flopscope.backends.gpu.chip_metrics import Kind

PROGRAMS = Path(__file__).parent / "programs"
FOUND = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint)
EXPECTED = {
    "integers": Kind(0),
    **dict.fromkeys(
        ["add32", "mul32", "fma32", "add64", "mul64", "fma64", "calls"], Kind.ARITHMETIC
    ),
    **dict.fromkeys(["add16", "mul16", "fma16"], Kind.ARITHMETIC | Kind.HALF_ARITHMETIC),
    "mma_fp16": Kind.MMA_FP16,
}
FROM_AMPERE = {"mma_bf16": Kind.MMA_BF16, "mma_tf32": Kind.MMA_TF32, "mma_fp64": Kind.MMA_FP64}
WAITS = {
    "host": Kind.MAY_WAIT | Kind.POLLS | Kind.POLLS_HOST,
    "card": Kind.MAY_WAIT | Kind.POLLS,
    "unclear": Kind.MAY_WAIT,
    "ends": Kind(0),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    output = tmp_path_factory.mktemp("cubin") / "cubin.so"
    first, *rest = (ROOT / f"flopscope/native/cupti/{n}.c" for n in ("cubin", "polling", "sass"))
    library = ctypes.CDLL(build(first, output, *rest, "-shared", "-fPIC"))

    def read(data):
        found = {}
        note = FOUND(lambda name, kinds: found.update({name.decode("latin1"): kinds}))
        library.cubin_read(bytes(data), ctypes.c_size_t(len(data)), note)
        return found

    return read


@pytest.fixture
def compiled(nvidia_wheels, tmp_path):
    nvcc = shutil.which("nvcc") or need_program(nvidia_wheels / "bin/nvcc")

    def compiled(architecture, source="instructions.cu", *options):
        command = [nvcc, f"-arch={architecture}", "-cubin", PROGRAMS / source, *options]
        subprocess.run([*command, "-o", tmp_path / "cubin"], check=True)
        return (tmp_path / "cubin").read_bytes()

    return compiled


def waits(found):
    return {name: Kind(kinds) & WAITS["host"] for name, kinds in found.items()}


def named(source):
    names = re.findall(r"^KERNEL\((\w+)", (PROGRAMS / source).read_text(), re.MULTILINE)
    return {name: WAITS[name.split("_")[0]] for name in names}


def test_turing(read, compiled):
    assert read(compiled("sm_75")) == EXPECTED


def test_hopper(read, compiled):
    cubin = compiled("sm_90a")
    assert read(cubin) == EXPECTED | FROM_AMPERE | {"warpgroup_mma": Kind.WARPGROUP_MMA}


@pytest.mark.parametrize(
    "architecture",
    ["sm_75", "sm_90", *(pytest.param(a, marks=pytest.mark.long) for a in ("sm_80", "sm_120"))],
)
def test_loops_that_poll_are_told_from_those_that_end(read, compiled, architecture):
    assert waits(read(compiled(architecture, "loops.cu"))) == named("loops.cu")


def test_in_a_debug_build_every_loop_that_polls_is_at_least_given_a_trial(read, compiled):
    found = waits(read(compiled("sm_90", "loops.cu", "-G")))
    polling = [name for name, kinds in named("loops.cu").items() if kinds & Kind.POLLS]
    assert polling
    assert [name for name in polling if not found[name]] == []


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("option", ["-rdc=true", "-rdc=false"])
def test_polling_follows_calls(read, compiled, architecture, option):
    assert waits(read(compiled(architecture, "calls.cu", option))) == named("calls.cu")


def test_damaged_files(read, compiled):
    cubin = compiled("sm_90", "calls.cu", "-rdc=true")
    assert read(cubin[: len(cubin) // 2]) == {}
    draw = random.Random(1)
    for _ in range(500):
        damaged = bytearray(cubin)
        for _ in range(50):
            damaged[draw.randrange(len(cubin))] = draw.randrange(256)
        assert len(read(damaged)) < 100


def test_a_kernel_that_launches_others_has_their_work(read, compiled, tmp_path):
    (tmp_path / "nested.cu").write_text("""
        extern "C" __global__ void child(double *x) { *x += 1; }
        extern "C" __global__ void parent(double *x) { child<<<1, 1>>>(x); }
    """)
    found = read(compiled("sm_90", tmp_path / "nested.cu", "-rdc=true"))
    assert found == {"child": Kind.ARITHMETIC, "parent": Kind.ARITHMETIC | Kind.LAUNCHES}


@pytest.mark.long
def test_ampere_and_blackwell(read, compiled):
    assert read(compiled("sm_80")) == EXPECTED | FROM_AMPERE
    assert all(kinds & Kind.UNREAD for kinds in read(compiled("sm_120")).values())
