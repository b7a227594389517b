"""The functions that an ELF file's symbols and its unwind table mark out."""

import bisect
import struct
from collections import Counter, defaultdict
from typing import NamedTuple

from flopscope.symbols.elf import (
    FUNCTION,
    TYPE_BITS,
    UNWIND_TABLE,
    ElfFile,
    decoded,
    string_at,
    tolerating_damage,
)
from flopscope.symbols.places import Named
from flopscope.symbols.spelling import symbol_name, without_clone_suffix

_CODE_TYPES = {0, FUNCTION, 10}  # also no type (assembly), and indirect functions
_FILE_TYPE = 4
_BINDING_SHIFT = 4
# Version 1; a pc-relative pointer, a 32-bit count, and 32-bit entries relative to the header.
_UNWIND_TABLE_FORMAT = b"\x01\x1b\x03\x3b"
_UNWIND_TABLE_AT = 12
_NO_END = 1 << 64
_UNWIND_ENTRY = struct.Struct("<ii")


class _Symbol(NamedTuple):
    size: int
    name_at: int
    # Empty for a global symbol.
    file: str


class SymbolTable:
    def __init__(self, elf: ElfFile, debug: ElfFile) -> None:
        self._names = b""
        self._symbols: dict[int, list[_Symbol]] = defaultdict(list)
        self._unwound: list[int] = []
        self._named: dict[int, Named] = {}
        self._files_by_name: dict[bytes, set[str]] = defaultdict(set)
        with tolerating_damage(elf.path):
            self._unwound = _unwound_functions(elf)
        with tolerating_damage(debug.path):
            self._read(debug if debug.section(".symtab") else elf)
        self._starts = sorted(self._symbols)

    def function_at(self, address: int) -> range:
        """Its addresses. Stripping leaves the unwind table, which also knows where each starts."""
        unwound, next_unwound = _around(self._unwound, address)
        start, next_symbol = _around(self._starts, address)
        end = min(next_unwound, next_symbol)
        if start is not None:
            size = max(symbol.size for symbol in self._symbols[start])
            if address < start + size:
                return range(start, min(start + size, next_symbol))
            # A symbol with no size reaches as far as the unwind table lets it.
            if not size and (unwound or 0) <= start:
                return range(start, end)
        if unwound is None or unwound in self._symbols:
            return range(address, address + 1)
        return range(unwound, end)

    def named(self, start: int) -> Named | None:
        if start in self._symbols and start not in self._named:
            best = min(self._symbols[start], key=self._obscurity)
            symbol = decoded(self._name(best))
            self._named[start] = Named(symbol_name(symbol), self._file(symbol, best.file) or None)
        return self._named.get(start)

    def _name(self, symbol: _Symbol) -> bytes:
        return string_at(self._names, symbol.name_at).partition(b"@")[0]

    def _obscurity(self, symbol: _Symbol) -> tuple[object, ...]:
        """Of __cbrt, cbrt, cbrtf32x and cbrtf64, people call the one that is plainest."""
        name = self._name(symbol)
        underscores = len(name) - len(name.lstrip(b"_"))
        return -symbol.size, underscores, bool(symbol.file), len(name), name

    def _file(self, symbol: str, file: str) -> str:
        """A clone is always local, but belongs with its function, which may be global."""
        function = without_clone_suffix(symbol)
        if private := symbol.partition(".lto_priv.")[2]:
            return f"#{private.partition('.')[0]}"
        if function == symbol:
            return file
        if not self._files_by_name:
            for symbols in self._symbols.values():
                for other in symbols:
                    self._files_by_name[self._name(other)].add(other.file)
        files = self._files_by_name.get(function.encode(), ())
        return "" if "" in files and file not in files else file

    def _read(self, elf: ElfFile) -> None:
        strings, symbols = elf.symbols()
        self._names = strings
        files: Counter[str] = Counter()
        file = ""
        for name_at, info, section, value, size in symbols:
            kind = info & TYPE_BITS
            if kind == _FILE_TYPE:
                # Local symbols follow their file's, which has no folder and so may repeat.
                file = decoded(string_at(strings, name_at))
                files[file] += 1
                file += f"#{files[file]}" if file and files[file] > 1 else ""
            elif section and kind in _CODE_TYPES and not _is_marker(strings, name_at):
                is_global = info >> _BINDING_SHIFT
                self._symbols[value].append(_Symbol(size, name_at, "" if is_global else file))


def _is_marker(strings: bytes, at: int) -> bool:
    """One with no name, a label of the assembler's, or Arm's mark of where code starts."""
    return strings.startswith((b"\0", b"$", b".L", b".annobin"), at) or at >= len(strings)


def _around(starts: list[int], address: int) -> tuple[int | None, int]:
    """The last start up to it, and the first after it."""
    index = bisect.bisect_right(starts, address)
    return starts[index - 1] if index else None, starts[index] if index < len(starts) else _NO_END


def _unwound_functions(elf: ElfFile) -> list[int]:
    for segment in elf.segments:
        header = elf.read(segment.offset, segment.size) if segment.kind == UNWIND_TABLE else b""
        if header.startswith(_UNWIND_TABLE_FORMAT):
            count = int.from_bytes(header[_UNWIND_TABLE_AT - 4 : _UNWIND_TABLE_AT], "little")
            table = header[_UNWIND_TABLE_AT : _UNWIND_TABLE_AT + count * _UNWIND_ENTRY.size]
            return [segment.address + start for start, _ in _UNWIND_ENTRY.iter_unpack(table)]
    return []
