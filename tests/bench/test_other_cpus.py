"""The kernels of CPUs that are not here, under QEMU: chosen by the CPU's features, and right."""

import platform
import subprocess
from functools import cache
from pathlib import Path

import pytest
from support import ROOT, need_program

KERNELS = ROOT / "flopscope/native/kernels"
NARROW = {"fp64-scalar x1", "fp64-128 x2", "fp32-scalar x1", "fp32-128 x4", "triad 128"}
SSE = NARROW | {"triad 128, streaming"}
AVX = SSE | {"fp64-256 x4", "fp32-256 x8"}
HALF = NARROW | {"fp16-scalar x1", "fp16-128 x8"}

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from x86-64")


def sve(bits):
    wide = {f"fp{size}-sve x{bits // size}" for size in (16, 32, 64)}
    return HALF | wide | {"triad sve", "triad sve, streaming"}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @cache
    def built(compiler, source):
        program = tmp_path_factory.mktemp("kernels") / "list"
        sources = [Path(__file__).with_name("list_kernels.c"), KERNELS / source, f"-I{KERNELS}"]
        flags = ["-O3", "-static", "-Wall", "-Wextra", "-Werror", "-o", program]
        subprocess.run([need_program(compiler), *sources, *flags], check=True)
        return program

    return built


@pytest.mark.parametrize(
    ("isa", "source", "cpu", "offered"),
    [
        ("x86_64", "x86_64.c", "Nehalem", SSE),
        ("x86_64", "x86_64.c", "SandyBridge", AVX),
        ("x86_64", "x86_64.c", "Haswell", AVX | {"triad 256", "triad 256, streaming"}),
        ("aarch64", "aarch64.c", "cortex-a57", NARROW),
        ("aarch64", "aarch64.c", "neoverse-n1", HALF),
        ("aarch64", "aarch64.c", "max,sve-default-vector-length=16", sve(128)),
        ("aarch64", "aarch64.c", "a64fx", sve(512)),
        ("aarch64", "aarch64.c", "max,sve-default-vector-length=256", sve(2048)),
        ("aarch64", "portable.c", "cortex-a57", {"fp64-128 x2", "fp32-128 x4", "triad 128"}),
    ],
)
def test_kernels(build, isa, source, cpu, offered):
    command = [need_program(f"qemu-{isa}"), "-cpu", cpu, build(f"{isa}-linux-gnu-gcc", source)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert set(lines) == {f"{name}:0" for name in offered}
