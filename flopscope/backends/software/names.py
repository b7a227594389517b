"""Function names as people write them, and names for JIT code."""

import bisect
import ctypes
import functools
import re

_MOST_NAMES = 3

_FORTRAN_MODULE_PROCEDURE = re.compile(r"__(\w+)_MOD_(.+)")


def demangled(symbol: str) -> str:
    if match := _FORTRAN_MODULE_PROCEDURE.fullmatch(symbol):
        return "::".join(match.groups())
    runtime = _cxx_runtime() if symbol.startswith("_Z") else None
    if runtime is None:
        return symbol
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    address = demangle(symbol.encode(), None, None, None)
    if not address:
        return symbol
    name = ctypes.string_at(address).decode(errors="backslashreplace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return name


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None


class PerfMap:
    """/tmp/perf-PID.map, where a JIT compiler lists its code as "start size name" in hex."""

    def __init__(self, pid: int) -> None:
        try:
            with open(f"/tmp/perf-{pid}.map", errors="backslashreplace") as file:
                rows = re.findall(
                    r"^(?:0x)?([0-9a-f]+) (?:0x)?([0-9a-f]+) (.+)$", file.read(), re.M | re.I
                )
        except OSError:
            rows = []
        # The map has no times, so code at an address that was used again goes by all its names.
        self._entries: dict[int, list[tuple[int, str]]] = {}
        for start, size, name in rows:
            self._entries.setdefault(int(start, 16), []).append((int(size, 16), name))
        self._starts = sorted(self._entries)

    def name(self, address: int) -> str | None:
        index = bisect.bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        start = self._starts[index]
        names = [*dict.fromkeys(n for size, n in self._entries[start] if address < start + size)]
        more = ["others"] * (len(names) > _MOST_NAMES)
        return " or ".join(names[:_MOST_NAMES] + more) or None
