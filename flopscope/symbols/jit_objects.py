"""Names for numba's code, from the list of object files that LLVM keeps for debuggers.

It is in the process's memory, so it has to be read while the process lives. GDB's manual describes
it, under "JIT Compilation Interface".
"""

import contextlib
import functools
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator

from flopscope.symbols.elf import FUNCTION, TYPE_BITS, ElfFile, decoded, string_at
from flopscope.system import procfs

_LIBRARY = re.compile(r"^(\w+)-\w+ \S+ 0+ \S+ \S+ +(/.*libllvmlite\.so)$", re.M)
_DESCRIPTOR = b"__jit_debug_descriptor"
_FIRST_ENTRY_AT = 16
# The next, the previous, and the object's address and size.
_ENTRY = struct.Struct("4Q")
_LARGEST_OBJECT_BYTES = 64 << 20

# Start, size and symbol.
Function = tuple[int, int, str]
# By pid, and then by the object's address and size.
_known: dict[int, dict[tuple[int, int], list[Function]]] = defaultdict(dict)


def remember(pid: int) -> None:
    """Reads what the process has compiled since the last call."""
    library = _LIBRARY.search(procfs.maps(pid))
    if not library:
        return
    memory = b"/proc/%d/mem" % pid
    with (
        contextlib.suppress(OSError, ValueError, OverflowError, IndexError, struct.error),
        open(memory, "rb") as file,
    ):
        read = functools.partial(os.pread, file.fileno())
        descriptor = int(library[1], 16) + _descriptor_in(library[2])
        entry, seen = struct.unpack("Q", read(8, descriptor + _FIRST_ENTRY_AT))[0], set()
        while entry and entry not in seen:
            seen.add(entry)
            entry, _, address, size = _ENTRY.unpack(read(_ENTRY.size, entry))
            if (address, size) not in _known[pid] and size < _LARGEST_OBJECT_BYTES:
                _known[pid][address, size] = list(_functions(memory, address, size))


def functions_of(pid: int) -> list[Function]:
    remember(pid)
    return [function for listed in _known.get(pid, {}).values() for function in listed]


@functools.cache
def _descriptor_in(path: str) -> int:
    with contextlib.ExitStack() as files:
        names, symbols = ElfFile(os.fsencode(path), files).symbols()
    name = names.index(_DESCRIPTOR + b"\0")
    [address] = (value for at, _, _, value, _ in symbols if at == name)
    return address


def _functions(memory: bytes, address: int, length: int) -> Iterator[Function]:
    """LLVM has written into each section's header where it loaded that."""
    with contextlib.ExitStack() as files:
        elf = ElfFile(memory, files, range(address, address + length))
        names, symbols = elf.symbols()
    for name, info, section, value, size in symbols:
        if info & TYPE_BITS == FUNCTION and size:
            yield elf.section_addresses[section] + value, size, decoded(string_at(names, name))
