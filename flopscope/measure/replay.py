"""Giving two runs of a command the same standard input."""

import contextlib
import os
import select
import stat
import threading
from collections.abc import Iterator

_CHUNK_BYTES = 1 << 16


class RepeatedInput:
    """A file is rewound. What comes through a pipe is kept, and sent again."""

    def __init__(self) -> None:
        # False once input has gone by that could not be kept.
        self.intact = True
        self._offset: int | None = None
        self._kept = None
        try:
            mode = os.fstat(0).st_mode if os.get_inheritable(0) else 0
        except OSError:
            return
        if stat.S_ISREG(mode):
            self._offset = os.lseek(0, 0, os.SEEK_CUR)
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            import tempfile

            self._kept = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def close(self) -> None:
        if self._kept:
            self._kept.close()

    @contextlib.contextmanager
    def for_one_run(self) -> Iterator[int | None]:
        """The descriptor that the run should read, or None for flopscope's own stdin."""
        if self._kept is None:
            if self._offset is not None:
                os.lseek(0, self._offset, os.SEEK_SET)
            yield None
            return
        reading, writing = os.pipe()
        over, announce_over = os.pipe()
        os.set_blocking(writing, False)
        feeder = threading.Thread(target=self._feed, args=(self._kept.fileno(), writing, over))
        feeder.start()
        try:
            yield reading
        finally:
            os.write(announce_over, b"!")
            feeder.join()
            for descriptor in (reading, over, announce_over):
                os.close(descriptor)

    def _feed(self, kept: int, pipe: int, over: int) -> None:
        sent = 0
        try:
            while chunk := os.pread(kept, _CHUNK_BYTES, sent) or self._read_more(kept, over):
                sent += len(chunk)
                while chunk:
                    if not _ready(pipe, select.POLLOUT, over):
                        return
                    chunk = chunk[os.write(pipe, chunk) :]
        finally:
            os.close(pipe)

    def _read_more(self, kept: int, over: int) -> bytes:
        chunk = os.read(0, _CHUNK_BYTES) if _ready(0, select.POLLIN, over) else b""
        try:
            self.intact = self.intact and os.write(kept, chunk) == len(chunk)
        except OSError:
            self.intact = False
        return chunk


def _ready(descriptor: int, event: int, over: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, event)
    poll.register(over, select.POLLIN)
    return over not in dict(poll.poll())
