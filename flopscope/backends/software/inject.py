"""Gets the counter into a running process.

One thread is stopped by ptrace for a moment, and sent to a few instructions in the spare end of the
vDSO. They map the counter, which takes over the other threads from inside. Redirecting the thread
is a single ptrace call, and what follows needs no help, so the target survives flopscope's death at
any point.
"""

import contextlib
import ctypes
import errno
import mmap
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from flopscope.backends.software import binaries, gaps, resident
from flopscope.backends.software.layout import Attachment, Gap
from flopscope.backends.software.preconditions import (
    require_reachable,
    require_room,
    status_of,
    why_refused,
)
from flopscope.backends.software.record import Record
from flopscope.errors import BackendUnavailable
from flopscope.system import procfs

_DETACH, _GETREGSET, _SETREGSET = 17, 0x4204, 0x4205
_GETSIGMASK, _SETSIGMASK = 0x420A, 0x420B
_GENERAL_REGISTERS = 1
_WAIT_ANY_THREAD = 0x40000000
_BUFFER_BYTES = 1024
_ELF_64_BIT = b"\x7fELF\x02"
_ANSWER_SECONDS = 10
_POLL_SECONDS = 0.001
_BUSY_SECONDS = 0.02
_LETTING_GO_SECONDS = 2
_Buffer = ctypes.Array[ctypes.c_char]


class _Vector(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("length", ctypes.c_size_t))


def inject(pid: int, record: Record) -> None:
    try:
        require_reachable(pid)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while (answer := _ask(pid, record)) == Attachment.BUSY and time.monotonic() < deadline:
            time.sleep(_BUSY_SECONDS)
    except PermissionError:
        raise BackendUnavailable(why_refused(pid)) from None
    except (FileNotFoundError, ProcessLookupError, ChildProcessError):
        raise BackendUnavailable(f"process {pid} has ended; check the pid") from None
    if answer != Attachment.COUNTING:
        why = "it did not load the counter; use `flopscope run`"
        if answer == Attachment.REFUSED:
            why = gaps.REASONS[Gap(record.session.refusal)]
        raise BackendUnavailable(f"the software counter cannot start counting process {pid}: {why}")


def _ask(pid: int, record: Record) -> int:
    """One try. Returns an Attachment."""
    if record.is_mapped_by(pid):
        return Attachment.COUNTING
    _await_earlier_count(pid)
    with _held_open() as files, contextlib.ExitStack() as later:
        require_room(pid, files[0])
        tid = _thread_to_stop(pid)
        request = _observe(tid)
        record.session.attached = Attachment.NONE
        # Until it is stopped it could exec, so nothing about its memory is known before.
        try:
            with _stopped(tid, request):
                if record.is_mapped_by(pid):
                    return Attachment.COUNTING
                # Under proc_mem.force_override=ptrace, only the traced thread's can write code.
                memory = later.enter_context(open(f"/proc/{tid}/mem", "r+b", buffering=0)).fileno()
                address, length = _redirect(tid, memory, request, [*files, record.path.encode()])
        except BlockingIOError:
            return Attachment.BUSY
        except (FileNotFoundError, ProcessLookupError, ChildProcessError, PermissionError):
            if tid == pid or not procfs.has_ended(tid):
                raise
            return Attachment.BUSY
        answer = _await_answer(pid, record)
        # Only now is it certain that the thread will not come back through the bootstrap.
        if answer == Attachment.COUNTING:
            # Under proc_mem.force_override=ptrace the write fails, and the code lies there unused.
            with contextlib.suppress(OSError):
                os.pwrite(memory, bytes(length), address)
        return answer


def _await_earlier_count(pid: int) -> None:
    """A process that is asleep lets go only as it is taken over again."""
    deadline = time.monotonic() + _LETTING_GO_SECONDS
    while resident.dismiss_earlier_count(pid) and time.monotonic() < deadline:
        time.sleep(_BUSY_SECONDS)
        if status_of(pid)["State"][0] == "S":
            break


def _thread_to_stop(pid: int) -> int:
    """If possible, one at which no signal for the process is aimed: not the main thread, nor a
    parent. While that is traced, the kernel keeps even an ignored signal, and wakes another thread
    for it, which cuts its call short."""
    request = ctypes.create_string_buffer(_BUFFER_BYTES)
    for tid in procfs.threads(pid):
        with contextlib.suppress(OSError):
            if (
                tid != pid
                and not procfs.read_text(f"/proc/{pid}/task/{tid}/children")
                and not status_of(tid)["Name"].startswith("iou-")
                and not binaries.library().flopscope_observe(request, tid)
            ):
                return tid
    return pid


def _observe(pid: int) -> _Buffer:
    """A request that says what the thread is waiting for, once it can be stopped unharmed."""
    request = ctypes.create_string_buffer(_BUFFER_BYTES)
    deadline = time.monotonic() + _ANSWER_SECONDS
    while binaries.library().flopscope_observe(request, pid):
        if time.monotonic() > deadline:
            raise BackendUnavailable(
                f"process {pid} is blocked in a write that stopping it would cut short; try later"
            )
        time.sleep(_POLL_SECONDS)
    return request


def _redirect(pid: int, memory: int, request: _Buffer, paths: list[bytes]) -> tuple[int, int]:
    """Send the stopped thread to the bootstrap. Returns where that was put, and its length."""
    address, code = _room_for_bootstrap(pid)
    registers, request_at = ctypes.create_string_buffer(_BUFFER_BYTES), ctypes.c_uint64()
    vector = _Vector(ctypes.addressof(registers), _BUFFER_BYTES)
    _ptrace(_GETREGSET, pid, _GENERAL_REGISTERS, ctypes.addressof(vector))
    mask, all_signals = ctypes.c_uint64(), ctypes.c_uint64(-1)
    _ptrace(_GETSIGMASK, pid, ctypes.sizeof(mask), ctypes.addressof(mask))
    request_bytes = binaries.library().flopscope_plan_injection(
        request,
        ctypes.byref(request_at),
        registers,
        ctypes.c_uint64(address),
        ctypes.c_uint64(resident.entry_point(pid)),
        mask,
        pid,
        ctypes.c_size_t(mmap.PAGESIZE),
        *paths,
    )
    if not request_at.value:
        raise BackendUnavailable(
            f"process {pid} uses SME or a shadow stack, or has no room on its stack; "
            "use --backend perf on a machine with hardware counters"
        )
    os.pwrite(memory, code, address)
    os.pwrite(memory, request.raw[:request_bytes], request_at.value)
    _ptrace(_SETREGSET, pid, _GENERAL_REGISTERS, ctypes.addressof(vector))
    # Or a signal that came during the stop would be handled at once, and not end the thread's call.
    _ptrace(_SETSIGMASK, pid, ctypes.sizeof(all_signals), ctypes.addressof(all_signals))
    return address, len(code)


def _room_for_bootstrap(pid: int) -> tuple[int, bytes]:
    """Where in the process its code can go, and that code."""
    buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
    length = binaries.library().flopscope_bootstrap(buffer)
    address, code = _vdso_end(pid) - length, buffer.raw[:length]
    with open(f"/proc/{pid}/exe", "rb") as program, open(f"/proc/{pid}/mem", "rb") as memory:
        if program.read(len(_ELF_64_BIT)) != _ELF_64_BIT:
            raise BackendUnavailable(
                f"process {pid} is not a 64-bit program; "
                "use --backend perf on a machine with hardware counters"
            )
        # An earlier flopscope may have been killed before it could clear its copy.
        if os.pread(memory.fileno(), length, address) not in (bytes(length), code):
            raise BackendUnavailable(f"process {pid} has no room in its vDSO; use `flopscope run`")
    return address, code


def _await_answer(pid: int, record: Record) -> int:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while record.session.attached == Attachment.NONE and time.monotonic() < deadline:
        if procfs.has_ended(pid) and record.session.attached == Attachment.NONE:
            raise ProcessLookupError
        time.sleep(_POLL_SECONDS)
    return int(record.session.attached)


@contextlib.contextmanager
def _held_open() -> Iterator[list[bytes]]:
    """Short names for the library and the loader: the request goes on the target's stack."""
    with open(binaries.LIBRARY, "rb") as library, open(binaries.LOADER, "rb") as loader:
        yield [b"/proc/%d/fd/%d" % (os.getpid(), file.fileno()) for file in (library, loader)]


@contextlib.contextmanager
def _stopped(tid: int, request: _Buffer) -> Iterator[None]:
    """Raises BlockingIOError if the thread has just begun a call that the stop would cut short."""
    try:
        error = -binaries.library().flopscope_stop(request, tid)
        while error == errno.EINTR:
            error = -binaries.library().flopscope_stop(None, tid)
        if error:
            raise OSError(error, os.strerror(error))
        yield
    finally:
        try:
            _ptrace(_DETACH, tid)
        except ProcessLookupError:
            with contextlib.suppress(OSError):
                _pass_on_if_ended(tid)


def _pass_on_if_ended(tid: int) -> None:
    """Its parent, or another thread's exec, waits until its tracer has reaped it."""
    status = status_of(tid)
    is_traced = status["TracerPid"] == str(threading.get_native_id())
    is_own_child = (status["Tgid"], status["PPid"]) == (str(tid), str(os.getpid()))
    if is_traced and not is_own_child and os.WIFSTOPPED(os.waitpid(tid, _WAIT_ANY_THREAD)[1]):
        # Ctrl-C came before the stop did.
        _ptrace(_DETACH, tid)


def _ptrace(request: int, tid: int, address: int = 0, data: int = 0) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.ptrace(request, tid, ctypes.c_void_p(address), ctypes.c_void_p(data)) == -1:
        code = ctypes.get_errno() or errno.EPERM
        raise OSError(code, os.strerror(code))


def _vdso_end(pid: int) -> int:
    for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
        if line.endswith(b" [vdso]"):
            return int(line.split()[0].split(b"-")[1], 16)
    raise BackendUnavailable(f"process {pid} has no vDSO; start it with `flopscope run`")
