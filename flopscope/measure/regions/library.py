"""The functions of native/markers/host.c."""

import ctypes
import os
import struct
import time

from flopscope import paths

NOT_LAUNCHED = -1
SOURCE_NONE, SOURCE_SOFTWARE, SOURCE_PERF = range(3)
PROCESS, THREAD = range(2)
FAULT_PARTIAL, FAULT_UNCOUNTED, FAULT_MIXED_SCOPES = 1, 2, 4

# The start of a `struct reading`: nanoseconds and faults.
READING = struct.Struct("=QQ")


class Markers:
    """Raises OSError where the library was not built.

    Calls keep the interpreter lock, and take plain ints and bytes with no `argtypes`: either would
    cost more than the marker itself.
    """

    def __init__(self) -> None:
        library = ctypes.PyDLL(os.path.join(paths.LIB, "libflopscope.so"))
        self.join = library.flopscope_host_join
        self.location = library.flopscope_host_location
        self.use = library.flopscope_host_use
        self.use_gpu = library.flopscope_host_use_gpu
        self.mute = library.flopscope_host_mute
        self.unmute = library.flopscope_host_unmute
        self.enter = library.flopscope_host_enter
        self.declare = library.flopscope_host_declare
        self.leave = library.flopscope_host_leave
        self.records = library.flopscope_host_records
        self.location.restype = ctypes.c_char_p
        self.leave.restype = self.records.restype = ctypes.py_object


# Where there is no library, a pass is only timed, and its handle is the time at which it began.


def enter_timed(name: bytes, length: int, scope: int, parent: int) -> int:
    return time.monotonic_ns()


def leave_timed(handle: int) -> bytes:
    return READING.pack(time.monotonic_ns() - handle, FAULT_UNCOUNTED)
