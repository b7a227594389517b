"""The counter as the counted process itself sees it, for regions."""

import ctypes
import functools
import mmap
import os
import threading
from collections.abc import Sequence

from flopscope.backends.software import gaps, layout, native
from flopscope.backends.software.shapes import Shapes
from flopscope.errors import BackendUnavailable
from flopscope.profile import Counts, Source

# The third argument of the counter's prctl (native/counter/control.h).
_REQUEST_INTERFACE = 0
_REQUEST_SESSION = 1


class Counter:
    """Under `flopscope run` the process is counted throughout. Otherwise it counts itself, and only
    between `take_over` and `let_go`."""

    def __init__(self) -> None:
        self.api = _ask_launcher(_REQUEST_INTERFACE)
        self.launched = bool(self.api)
        if self.launched:
            session = _ask_launcher(_REQUEST_SESSION)
        else:
            if reason := native.unavailable_reason():
                raise BackendUnavailable(reason)
            self._library = native.library()
            _check(self._library.flopscope_prepare(ctypes.c_size_t(mmap.PAGESIZE)))
            self.api = self._library.flopscope_interface()
            session = self._library.flopscope_session()
        self._session = layout.Session.from_address(session)
        self._shapes = Shapes(self._session)
        self._depth = 0
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    @classmethod
    @functools.cache
    def of_this_process(cls) -> "Counter":
        return cls()

    def take_over(self) -> None:
        """Count every thread from here on. Calls nest, from any thread."""
        if self.launched:
            return
        # A KeyboardInterrupt can come as either call returns, so the depth changes first.
        with self._lock:
            self._depth += 1
            try:
                if self._depth == 1:
                    _check(self._library.flopscope_take_over())
            except BaseException:
                self.let_go()
                raise

    def let_go(self) -> None:
        if self.launched:
            return
        with self._lock:
            self._depth = max(self._depth - 1, 0)
            if self._depth == 0:
                self._library.flopscope_let_go()

    def decode(self, totals: Sequence[int]) -> Counts:
        return self._shapes.decode(totals)

    def source(self) -> Source:
        """A gap spoils only the regions that it falls in; the interface's `partial` tells."""
        return self._shapes.source(whole=True)

    def notes(self) -> list[str]:
        return gaps.notes_on(self._session) + self._shapes.notes()

    def _new_lock(self) -> None:
        # A signal handler may open a region while its thread holds this.
        self._lock = threading.RLock()


def _ask_launcher(request: int) -> int:
    answer = ctypes.c_void_p()
    ctypes.CDLL(None).prctl(layout.COUNTER_PRCTL, ctypes.byref(answer), ctypes.c_long(request))
    return answer.value or 0


def _check(gap: int) -> None:
    if gap != layout.GAP_NONE:
        reason = gaps.REASONS[layout.Gap(gap)]
        raise BackendUnavailable(f"the software counter cannot take over this process: {reason}")
