"""A 64-bit, little-endian ELF file's segments, sections and symbols.

Bytes are read as they are needed and never mapped: a mapped file that a build overwrites would end
flopscope with SIGBUS.
"""

import contextlib
import functools
import logging
import os
import stat
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_LOG = logging.getLogger(__name__)

_MAGIC = b"\x7fELF\x02\x01"
# Where the segments and the sections are; how many of each; which section holds the names.
_HEADER = struct.Struct("<32xQQ8xH2xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<IIQQQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_COMPRESSION = struct.Struct("<I4xQ8x")
_GNU_COMPRESSION = struct.Struct(">4xQ")
_NOTE = struct.Struct("<II4x")
_NO_BITS = 8
_IS_COMPRESSED = 0x800
_ZLIB = 1
_SEE_FIRST_SECTION = 0xFFFF
_STRING_BYTES = 512

LOAD = 1
UNWIND_TABLE = 0x6474E550
# Of a symbol's info.
TYPE_BITS = 0xF
FUNCTION = 2


@contextlib.contextmanager
def tolerating_damage(what: object) -> Iterator[None]:
    """A damaged file can raise nearly anything, and must cost only its names."""
    try:
        yield
    except Exception as error:
        _LOG.info("cannot read all the names in %s: %r", what, error)


def decoded(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def string_at(data: bytes, offset: int) -> bytes:
    return data[offset : data.index(0, offset)]


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class Section:
    """Its contents, uncompressed. One that the file lacks is empty."""

    def __init__(
        self, elf: "ElfFile", name: bytes, flags: int, address: int, offset: int, size: int
    ) -> None:
        self.address = address
        self._elf, self._offset, self._stored = elf, offset, size
        self._gnu_compressed = name.startswith(b".zdebug")
        self._compressed = bool(flags & _IS_COMPRESSED) or self._gnu_compressed

    def __bool__(self) -> bool:
        return self._stored > 0

    @property
    def size(self) -> int:
        return len(self.data) if self._compressed else self._stored

    @functools.cached_property
    def data(self) -> bytes:
        stored = self._elf.read(self._offset, self._stored)
        if not self._compressed:
            return stored
        # Failure is cached too, or each later read would unpack the section again.
        with tolerating_damage(self._elf.path):
            return _unpacked(stored, self._gnu_compressed)
        return b""

    def read(self, offset: int, size: int) -> bytes:
        if self._compressed:
            return self.data[offset : offset + size]
        return self._elf.read(self._offset + offset, min(size, self._stored - offset))

    def string(self, offset: int) -> bytes:
        size = _STRING_BYTES
        while 0 not in (chunk := self.read(offset, size)) and len(chunk) == size:
            size *= 8
        return string_at(chunk, 0)


def _unpacked(stored: bytes, gnu_style: bool) -> bytes:
    if gnu_style:
        [size], method = _GNU_COMPRESSION.unpack_from(stored), _ZLIB
    else:
        method, size = _COMPRESSION.unpack_from(stored)
    packed = memoryview(stored)[(_GNU_COMPRESSION if gnu_style else _COMPRESSION).size :]
    if method == _ZLIB:
        # Told the size, it fills one buffer, where it would otherwise join many.
        return zlib.decompress(packed, bufsize=size)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.decompress(packed)


class ElfFile:
    """Open until `files` is closed. Raises OSError or ValueError for what is not such a file.

    `part` is where it lies in a larger file, such as a process's memory.
    """

    def __init__(self, path: bytes, files: contextlib.ExitStack, part: range | None = None) -> None:
        self.path = path
        # A name from a file's contents may be a pipe's or a device's, which opening would disturb.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("not a plain file")
        self._descriptor = os.open(path, os.O_RDONLY)
        files.callback(os.close, self._descriptor)
        part = range(os.fstat(self._descriptor).st_size) if part is None else part
        self._start, self.size = part.start, len(part)
        header = self.read(0, _HEADER.size)
        if not header.startswith(_MAGIC) or len(header) < _HEADER.size:
            raise ValueError("not a 64-bit, little-endian ELF file")
        segments_at, sections_at, segment_count, section_count, names = _HEADER.unpack(header)
        self.segments = [Segment(*row) for row in self._table(_SEGMENT, segments_at, segment_count)]
        # By the numbers that symbols give.
        self.section_addresses: list[int] = []
        self._sections: dict[bytes, Section] = {}
        with tolerating_damage(path):
            if sections_at:
                self._read_sections(sections_at, section_count, names)

    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes, where the file ends."""
        size = min(size, self.size - offset)
        return os.pread(self._descriptor, size, self._start + offset) if size > 0 else b""

    def section(self, name: str) -> Section:
        return self._sections.get(name.encode()) or Section(self, b"", 0, 0, 0, 0)

    def symbols(self) -> tuple[bytes, Iterator[tuple[int, int, int, int, int]]]:
        """The names; and each symbol's offset in those, info, section, value and size."""
        table, names = (".symtab", ".strtab") if self.section(".symtab") else (".dynsym", ".dynstr")
        return self.section(names).data + b"\0", _SYMBOL.iter_unpack(self.section(table).data)

    def build_id(self) -> bytes:
        note = self.section(".note.gnu.build-id").data
        if len(note) < _NOTE.size:
            return b""
        name_size, size = _NOTE.unpack_from(note)
        return note[_NOTE.size + name_size :][:size]

    def _table(self, row: struct.Struct, offset: int, count: int) -> list[tuple[int, ...]]:
        table = self.read(offset, count * row.size)
        return list(row.iter_unpack(table[: len(table) - len(table) % row.size]))

    def _read_sections(self, at: int, count: int, names_index: int) -> None:
        [(*_, long_count, long_index)] = self._table(_SECTION, at, 1)
        rows = self._table(_SECTION, at, count or long_count)
        names = self.read(
            *rows[long_index if names_index == _SEE_FIRST_SECTION else names_index][4:6]
        )
        for name_at, kind, flags, address, offset, size, _link in rows:
            self.section_addresses.append(address)
            if kind != _NO_BITS:
                name = string_at(names, name_at)
                section = Section(self, name, flags, address, offset, size)
                self._sections[name.replace(b".zdebug", b".debug")] = section
