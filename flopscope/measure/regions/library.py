"""The functions of native/markers/host.c and python.c."""

import ctypes
import os
import struct
import time
from collections.abc import Callable

from flopscope import paths

NOT_LAUNCHED = -1
SOURCE_NONE, SOURCE_SOFTWARE, SOURCE_PERF = range(3)
PROCESS_SCOPE = 0
FAULT_PARTIAL, FAULT_UNCOUNTED, THREAD_SCOPE_COVERED, THREAD_SCOPE_ALONE = 1, 2, 4, 8

# The start of a `struct reading`: nanoseconds and faults.
READING = struct.Struct("=QQ")


_PYTHON_API = (
    "PyBytes_FromStringAndSize",
    "PyBytes_AsStringAndSize",
    "PyLong_FromLong",
    "PyLong_AsLong",
    "PyErr_BadArgument",
)

# Takes a name, a scope and the handle of the parent's pass, or 0. Returns this pass's handle.
Enter = Callable[[bytes, int, int], int]


class Markers:
    """Raises OSError where the library was not built. Calls keep the interpreter lock."""

    def __init__(self) -> None:
        library = ctypes.PyDLL(os.path.join(paths.LIB, "libflopscope.so"))
        self.join = library.flopscope_host_join
        self.location = library.flopscope_host_location
        self.location.restype = ctypes.c_char_p
        self.use = library.flopscope_host_use
        self.use_gpu = library.flopscope_host_use_gpu
        self.mute = library.flopscope_host_mute
        self.unmute = library.flopscope_host_unmute
        self.declare = library.flopscope_host_declare

        api = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in _PYTHON_API]
        library.flopscope_python_use((ctypes.c_void_p * len(api))(*api))
        built_in = ctypes.pythonapi["PyCFunction_NewEx"]
        built_in.restype = ctypes.py_object
        self.enter: Enter = built_in(library.flopscope_python_enter, None, None)
        self.leave: Callable[[int], bytes] = built_in(library.flopscope_python_leave, None, None)
        self.records: Callable[[], bytes] = built_in(library.flopscope_python_records, None, None)


# Where there is no library, a pass is only timed, and its handle is the time at which it began.


def enter_timed(name: bytes, scope: int, parent: int) -> int:
    return time.monotonic_ns()


def leave_timed(handle: int) -> bytes:
    return READING.pack(time.monotonic_ns() - handle, FAULT_UNCOUNTED)
