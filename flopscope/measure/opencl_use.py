"""Whether a process gives work to a GPU through OpenCL, which no GPU counter of ours sees."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from flopscope.system import procfs

if TYPE_CHECKING:
    from flopscope.symbols.elf import Section

# Where none of these exists, no process need be looked at.
GPU_FILES = ("/dev/nvidia-uvm", "/dev/dri", "/dev/dxg")

# Intel's and Mesa's. AMD's own goes through /dev/kfd, as all of ROCm does.
_DRM_DRIVER = re.compile(r"/lib(igdrcl|RusticlOpenCL|MesaOpenCL)[^/\n]*\.so")
# A client's time on each of a GPU's engines (the kernel's drm-usage-stats.rst).
_ENGINE_USE = re.compile(r"^drm-(?:engine-(?!capacity-)|cycles-)\S+:\s*(\d+)", re.MULTILINE)
# These offer the calls below, and make none until a program does.
_LOADER_OR_DRIVER = re.compile(
    r"/lib(OpenCL|nvidia-|cuda\.|pocl|igdrcl|intelocl|RusticlOpenCL|MesaOpenCL|amdocl|hsa-runtime)"
    r"[^/]*$"
)
_MAPPED_CODE = re.compile(r"^\S+ ..x. \S+ \S+ \S+ +(/(?!memfd:|dev/).*)$", re.MULTILINE)
_LISTING = b"clGetPlatformIDs"
# The last is how HIP and OpenMP reach an AMD GPU.
_LAUNCHING = (b"clEnqueueNDRangeKernel", b"clEnqueueTask", b"hsa_queue_create")
_CHUNK_BYTES = 1 << 22


def possible() -> bool:
    return any(map(os.path.exists, GPU_FILES))


def seen_in(pid: int) -> bool:
    """Listing OpenCL's devices loads every driver, so a driver alone shows nothing."""
    maps = procfs.maps(pid)
    # Only a context on a card maps the second.
    if "/libnvidia-opencl.so" in maps and "/nvidia-uvm" in maps:
        return not only_lists_devices(maps)
    if not _DRM_DRIVER.search(maps):
        return False
    if not any(path.startswith(GPU_FILES[1:]) for path in procfs.open_paths(pid)):
        return False
    use = _ENGINE_USE.findall(_descriptors(pid))
    # Older kernels do not say whether a GPU that is open has done anything.
    return any(map(int, use)) if use else not only_lists_devices(maps)


def only_lists_devices(maps: str) -> bool:
    """Whether some mapped code asks OpenCL for its devices, as hwloc does, and none launches."""
    paths = set(_MAPPED_CODE.findall(maps))
    lists = False
    for path in paths:
        if not _LOADER_OR_DRIVER.search(path):
            try:
                calls = _calls_named(path)
            except (OSError, ValueError):
                return False
            if calls.intersection(_LAUNCHING):
                return False
            lists |= _LISTING in calls
    return lists


@functools.cache
def _calls_named(path: str) -> frozenset[bytes]:
    """Among the file's imports, or among the strings that it could give to dlsym."""
    from flopscope.symbols.elf import ElfFile

    with contextlib.ExitStack() as files:
        elf = ElfFile(os.fsencode(path), files)
        return frozenset(
            name for section in (".dynstr", ".rodata") for name in _names_in(elf.section(section))
        )


def _names_in(section: "Section") -> Iterator[bytes]:
    overlap = max(map(len, _LAUNCHING)) + 1
    for offset in range(0, section.size, _CHUNK_BYTES):
        chunk = section.read(offset, _CHUNK_BYTES + overlap)
        # Clang, which drivers load, has one at the end of a sentence.
        yield from (
            name
            for name in (_LISTING, *_LAUNCHING)
            if name in chunk and chunk.count(name + b"\0") > chunk.count(b" " + name + b"\0")
        )


def _descriptors(pid: int) -> str:
    return "\n".join(map(procfs.read_text, glob.glob(f"/proc/{pid}/fdinfo/*")))
