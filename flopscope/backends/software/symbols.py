"""Names and source lines for the code in an ELF file."""

import bisect
import contextlib
import functools
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

# name, info, other, section, value, size. pyelftools takes 40 us to parse each one.
_SYMBOL = struct.Struct("<IBBHQQ")
_TYPE_BITS = 0xF
_CODE_TYPES = {0, 2, 10}  # no type (assembly), function, indirect function
_BINDING_SHIFT = 4
# Version 1; a pc-relative pointer, a 32-bit count, and 32-bit entries relative to the header.
_UNWIND_TABLE_FORMAT = b"\x01\x1b\x03\x3b"
_UNWIND_TABLE_AT = 12
_UNWIND_ENTRY = struct.Struct("<ii")
_DEBUG_FOLDER = "/usr/lib/debug/.build-id"


class Line(NamedTuple):
    file: str
    number: int


class Module:
    """A file that is gone, or is not ELF, gives no names and no lines."""

    def __init__(self, path: bytes) -> None:
        self._debug_path = path
        self._segments: list[tuple[int, int, int]] = []
        self._symbols: list[tuple[int, int, int, int]] = []
        self._names = b""
        self._function_starts: list[int] = []
        self._line_tables: dict[int, list[tuple[int, Line | None]]] = {}
        self.debug_bytes = 0
        with _reading(path) as elf:
            if elf:
                self._read(elf)

    def address(self, offset: int) -> int:
        """The address by which the file's symbols, and objdump, know this offset."""
        for start, size, address in self._segments:
            if start <= offset < start + size:
                return address + offset - start
        return offset

    def symbol(self, address: int) -> str | None:
        index = bisect.bisect_right(self._symbols, address, key=lambda symbol: symbol[0]) - 1
        if index < 0:
            return None
        start, size, _, name_at = self._symbols[index]
        # A symbol with no size reaches as far as the unwind table lets it.
        if address >= start + size and (size or self.function_start(address, start) > start):
            return None
        return self._names[name_at : self._names.find(b"\0", name_at)].decode(
            errors="backslashreplace"
        )

    def function_start(self, address: int, otherwise: int) -> int:
        """By the unwind table, which stripping leaves."""
        index = bisect.bisect_right(self._function_starts, address) - 1
        return self._function_starts[index] if index >= 0 else otherwise

    def lines(self, offsets: list[int]) -> dict[int, Line]:
        found = {}
        with _reading(self._debug_path) as elf:
            dwarf = elf and elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            ranges = dwarf and dwarf.get_aranges()
            for offset in offsets if dwarf else ():
                address = self.address(offset)
                units = (
                    [ranges.cu_offset_at_addr(address)]
                    if ranges
                    else [unit.cu_offset for unit in dwarf.iter_CUs()]
                )
                for unit in units:
                    if line := unit is not None and self._line_at(dwarf, unit, address):
                        found[offset] = line
                        break
        return found

    def _line_at(self, dwarf: Any, unit: int, address: int) -> Line | None:
        if unit not in self._line_tables:
            self._line_tables[unit] = _line_table(dwarf, dwarf.get_CU_at(unit))
        table = self._line_tables[unit]
        index = bisect.bisect_right(table, address, key=lambda row: row[0]) - 1
        return table[index][1] if index >= 0 else None

    def _read(self, elf: Any) -> None:
        for segment in elf.iter_segments():
            if segment["p_type"] == "PT_LOAD":
                self._segments.append(
                    (segment["p_offset"], segment["p_filesz"], segment["p_vaddr"])
                )
            elif segment["p_type"] == "PT_GNU_EH_FRAME":
                self._function_starts = _function_starts(segment.data(), segment["p_vaddr"])
        separate = _separate_debug_file(elf)
        self._debug_path = separate or self._debug_path
        with _reading(separate) if separate else contextlib.nullcontext(elf) as full:
            if full:
                self._read_symbols(full)

    def _read_symbols(self, elf: Any) -> None:
        lines = elf.get_section_by_name(".debug_line")
        self.debug_bytes = lines.data_size if lines else 0
        table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
        if table is None:
            return
        self._names = table.stringtable.data()
        # Of several at one address, the last is used: the largest, and then a global one.
        self._symbols = sorted(
            (value, size, info >> _BINDING_SHIFT, name_at)
            for name_at, info, _, section, value, size in _SYMBOL.iter_unpack(table.data())
            if section and info & _TYPE_BITS in _CODE_TYPES and self._names[name_at] not in b"\0$."
        )


@functools.cache
def module_at(path: bytes, version: bytes | None) -> Module:
    """`version` only keeps the cache from answering for an earlier file."""
    return Module(path)


@contextlib.contextmanager
def _reading(path: bytes) -> Iterator[Any]:
    """The file, or None. A damaged one can raise nearly anything, and costs only its names."""
    with contextlib.ExitStack() as stack, contextlib.suppress(Exception):
        try:
            elf = ELFFile(stack.enter_context(open(path, "rb")))
        except Exception:
            elf = None
        yield elf


def _separate_debug_file(elf: Any) -> bytes | None:
    for segment in elf.iter_segments("PT_NOTE"):
        for note in segment.iter_notes():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                path = f"{_DEBUG_FOLDER}/{note['n_desc'][:2]}/{note['n_desc'][2:]}.debug"
                return path.encode() if os.path.exists(path) else None
    return None


def _function_starts(header: bytes, address: int) -> list[int]:
    if not header.startswith(_UNWIND_TABLE_FORMAT):
        return []
    count = int.from_bytes(header[_UNWIND_TABLE_AT - 4 : _UNWIND_TABLE_AT], "little")
    table = header[_UNWIND_TABLE_AT : _UNWIND_TABLE_AT + count * _UNWIND_ENTRY.size]
    return [address + start for start, _ in _UNWIND_ENTRY.iter_unpack(table)]


def _line_table(dwarf: Any, unit: Any) -> list[tuple[int, Line | None]]:
    program = dwarf.line_program_for_CU(unit)
    if program is None:
        return []
    # DWARF 5 numbers files and folders from 0, and lists the compiler's own folder.
    first = 0 if program["version"] >= 5 else 1
    folders = [b""] * first + list(program["include_directory"])
    files = [""] * first + [
        os.path.join(folders[file.dir_index], file.name).decode(errors="backslashreplace")
        for file in program["file_entry"]
    ]
    states = (entry.state for entry in program.get_entries() if entry.state)
    rows = [
        (
            state.address,
            Line(files[state.file], state.line) if state.line and not state.end_sequence else None,
        )
        for state in states
    ]
    return sorted(rows, key=lambda row: (row[0], row[1] is not None))
