"""A plan's events, open on one thread."""

import fcntl
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from flopscope.backends.hardware import Counters, Task, Totals
from flopscope.backends.perf import syscall
from flopscope.backends.perf.exits import ExitLog
from flopscope.backends.perf.plan import Group

# Further threads that end go into the row without an id.
MAX_ROWS = 10_000

Reading = Sequence[int]


class PerfCounters(Counters):
    """Events are read one by one: a group read of inherited events fails on old kernels, and on
    new ones while a thread is being born or is ending."""

    def __init__(self, groups: list[Group], task: Task, *, at_exec: bool, details: bool) -> None:
        self._task = task
        self._logs: dict[int, ExitLog] = {}
        self._ended: dict[Task, dict[int, Reading]] = defaultdict(dict)
        waiting = syscall.DISABLED | (syscall.ENABLE_ON_EXEC if at_exec else 0)
        inherited = syscall.INHERIT | (syscall.INHERIT_STAT if details else 0)
        with ExitStack() as held:
            # Not inherited, so its time is the thread's alone. That also keeps the kernel from
            # swapping this thread's events with a child's when it switches between them.
            self._clock = syscall.open_event(syscall.DUMMY, waiting, task.tid)
            held.callback(os.close, self._clock)
            self._groups = [
                held.enter_context(_opened(group, task.tid, inherited, waiting)) for group in groups
            ]
            if details:
                # Locked memory may run out, which costs only the rows.
                with suppress(OSError):
                    for event in self._events():
                        self._logs[event] = ExitLog(event, task.tid)
                        held.callback(self._logs[event].close)
            self._held = held.pop_all()

    def start(self) -> None:
        for leader in (self._clock, *(group[0] for group in self._groups)):
            fcntl.ioctl(leader, syscall.IOC_ENABLE, 0)

    def read(self) -> Totals:
        for event, log in self._logs.items():
            for task, reading in log.drain():
                if task in self._ended or len(self._ended) < MAX_ROWS:
                    earlier = self._ended[task].get(event, (0, 0, 0))
                    self._ended[task][event] = [
                        a + b for a, b in zip(earlier, reading, strict=True)
                    ]
        return self._totals({event: syscall.read_event(event) for event in self._events()})

    def split(self) -> dict[Task | None, Totals]:
        rest = self.read()
        rows: dict[Task | None, Totals] = {}
        for task, readings in self._ended.items():
            if len(readings) == len(self._events()) and task != self._task:
                rows[task] = self._totals(readings)
                rest = [whole - part for whole, part in zip(rest, rows[task], strict=True)]
        # The clock starts first and stops last. More time than it shows is some other thread's.
        _, own_time, _ = syscall.read_event(self._clock)
        rows[self._task if rest[0] <= own_time else None] = rest
        return rows

    def stop(self) -> None:
        for leader in (*(group[0] for group in self._groups), self._clock):
            fcntl.ioctl(leader, syscall.IOC_DISABLE, 0)

    def close(self) -> None:
        self._held.close()

    def _events(self) -> list[int]:
        return [event for group in self._groups for event in group]

    def _totals(self, readings: dict[int, Reading]) -> Totals:
        totals: list[int] = []
        for group in self._groups:
            _, enabled, running = readings[group[0]]
            totals += [enabled, running, *(readings[event][0] for event in group)]
        return totals


@contextmanager
def pinned_here(group: Group) -> Iterator[list[int]]:
    """A group that counts the calling thread all the time, or else cannot be read."""
    with _opened(group, 0, 0, syscall.DISABLED | syscall.PINNED) as events:
        fcntl.ioctl(events[0], syscall.IOC_ENABLE, 0)
        yield events


@contextmanager
def _opened(group: Group, tid: int, flags: int, leader_flags: int) -> Iterator[list[int]]:
    leader, *members = group.values()
    events = [syscall.open_event(leader, flags | leader_flags, tid)]
    try:
        for member in members:
            events.append(syscall.open_event(member, flags, tid, leader=events[0]))
        yield events
    finally:
        for event in reversed(events):
            os.close(event)
