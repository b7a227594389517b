"""Counts of single threads, which the kernel reports as each that inherited an event ends."""

import fcntl
import mmap
import os
import struct
from collections.abc import Iterator

from flopscope.backends.hardware import Task
from flopscope.backends.perf import syscall

# Room for 819 records between two reads. Threads beyond that lose their row, but not their count.
RING_BYTES = max(32 << 10, mmap.PAGESIZE)
# In `struct perf_event_mmap_page`.
DATA_HEAD_OFFSET = 1024
DATA_TAIL_OFFSET = 1032
POSITION = struct.Struct("@Q")
# type, misc, size.
HEADER = struct.Struct("=IHH")
RECORD_READ = 8
# pid, tid, and a READING.
READ_BODY = struct.Struct("=IIQQQ")


class ExitLog:
    """The PERF_RECORD_READs of one event that was opened with INHERIT_STAT.

    An inherited event cannot be mapped, so it writes to the ring of a dummy on the same thread.
    Events never share a ring: the kernel keeps the writers of one event apart, but not of two.
    """

    def __init__(self, event: int, tid: int) -> None:
        holder = syscall.open_event(syscall.DUMMY, syscall.DISABLED, tid)
        try:
            self._ring = mmap.mmap(holder, mmap.PAGESIZE + RING_BYTES)
            fcntl.ioctl(event, syscall.IOC_SET_OUTPUT, holder)
        finally:
            # The mapping keeps the dummy open.
            os.close(holder)

    def drain(self) -> Iterator[tuple[Task, list[int]]]:
        """Each thread that has ended since the last call, with its reading."""
        (head,) = POSITION.unpack_from(self._ring, DATA_HEAD_OFFSET)
        (tail,) = POSITION.unpack_from(self._ring, DATA_TAIL_OFFSET)
        if head == tail:
            return
        start = tail % RING_BYTES
        data = (self._ring[mmap.PAGESIZE :] * 2)[start : start + head - tail]
        POSITION.pack_into(self._ring, DATA_TAIL_OFFSET, head)
        offset = 0
        while offset < len(data):
            kind, _, size = HEADER.unpack_from(data, offset)
            if kind == RECORD_READ:
                pid, tid, *reading = READ_BODY.unpack_from(data, offset + HEADER.size)
                yield Task(pid, tid), reading
            offset += size or len(data)

    def close(self) -> None:
        self._ring.close()
