"""Building for another ISA."""

import subprocess

import pytest
from aarch64.arm import configure
from elftools.elf.elffile import ELFFile
from support import need_program


@pytest.mark.parametrize("name", ["flopscope-loader", "libflopscope-counter.so"])
def test_the_counter_needs_no_relocating(name, lib):
    with open(lib / name, "rb") as file:
        elf = ELFFile(file)
        assert elf["e_machine"] == "EM_AARCH64"
        assert not any(section.num_relocations() for section in elf.iter_sections("SHT_RELA"))


def test_an_isa_with_no_counter_builds_the_rest(tmp_path):
    """With this machine's compiler: it is the processor's name that decides what is built."""
    configure(tmp_path, "ppc64le", need_program("gcc"))
    subprocess.run(["cmake", "--build", tmp_path, "-j2"], check=True)
    built = [path.name for path in (tmp_path / "lib").iterdir()]
    assert any(name.startswith("libflopscope.so") for name in built)
    assert not any("loader" in name or "counter" in name for name in built)
