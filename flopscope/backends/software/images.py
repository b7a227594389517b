"""Reading the record's images: totals by shape, for each thread and each place in the code."""

import functools
import itertools
import mmap
import operator
import os
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from ctypes import sizeof
from dataclasses import dataclass, field
from typing import NamedTuple

from flopscope.backends.sampling.stacks import Stacks
from flopscope.backends.software import layout
from flopscope.backends.software.call_nodes import add_nodes
from flopscope.backends.software.record import DamagedRecord, Record
from flopscope.symbols.addresses import VDSO, Code, is_on_disk
from flopscope.system import memfd

# By shape.
Totals = Counter[int]
_COUNTER_BYTES = 8
_PATH_BYTES = 4096
_TERM = struct.Struct("HH")
_ENDED_TOTAL = struct.Struct("Qq")
# An image's `ended`, once only its header is left, followed by `log_bytes` of _ENDED_TOTALs.
_SUMMED = 2
_SUMMED_IN_LOOP = 3


class CodeSite(NamedTuple):
    """Straight-line code at an offset in a file; or, with no path, at an address in a process."""

    path: bytes
    # As native/counter/layout.h defines it, from when the file was mapped.
    version: bytes
    offset: int
    pid: int
    # Each counted instruction's distance from the start, and its shape.
    terms: tuple[tuple[int, int], ...]

    @property
    def code(self) -> Code:
        return Code(self.path, self.version, self.pid)


@dataclass
class CountedWork:
    """What some images have done."""

    # By (pid, tid). A tid of None is for threads that could not be told apart.
    threads: dict[tuple[int, int | None], Totals] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    # Passes through each site.
    sites: Counter[CodeSite] = field(default_factory=Counter)
    names: dict[int, bytes] = field(default_factory=dict)

    def add(self, other: "CountedWork") -> None:
        for thread, totals in other.threads.items():
            self.threads[thread].update(totals)
        self.sites.update(other.sites)
        self.names.update(other.names)

    def take_off(self, earlier: "CountedWork") -> None:
        for thread, totals in self.threads.items():
            totals -= earlier.threads.get(thread, Counter())
        self.sites -= earlier.sites


class _Earlier(NamedTuple):
    totals: Totals
    work: CountedWork
    stacks: Stacks


@dataclass
class _ThreadReading:
    header: layout.ThreadRecord
    counters: "array[int]" = field(default_factory=lambda: array("q"))
    totals: Totals = field(default_factory=Counter)


@functools.cache
def _pid_namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


class ImageReader:
    """One process, from a fork or exec to the next. Each refresh reads only what has changed."""

    def __init__(self, record: Record, offset: int) -> None:
        self._record = record
        self.offset = offset
        self.header = record.part(layout.Image, offset)
        self.threads: dict[int, _ThreadReading] = {}
        self._sites: dict[int, CodeSite] = {}
        self._sites_asked_about = 0
        self._paths: dict[int, tuple[bytes, bytes]] = {}
        self._passes: Counter[int] = Counter()
        # It had ended before the last refresh began, so that one saw its last count.
        self.finished = False
        # A thread has stopped for good in a tight loop, whose last passes are counted nowhere.
        self.ended_in_loop = False

    def sum(self) -> Totals:
        """As of the last refresh, unless the launcher has discarded the image since that began."""
        header = self._record.part(layout.Image, self.offset)
        if header.ended in (_SUMMED, _SUMMED_IN_LOOP):
            self.finished = True
            self.ended_in_loop = header.ended == _SUMMED_IN_LOOP
            kept = self._record.read(self.offset + sizeof(header), header.log_bytes)
            return Counter(dict(_ENDED_TOTAL.iter_unpack(kept)))
        totals: Totals = Counter()
        for part in self.totals():
            totals.update(part)
        return totals

    def has_new_generated_code(self) -> bool:
        """Since this was last asked."""
        fresh = itertools.islice(self._sites.values(), self._sites_asked_about, None)
        self._sites_asked_about = len(self._sites)
        return any(not site.path for site in fresh)

    def thread_states(self) -> set[int]:
        newest = self._record.part(layout.Image, self.offset).newest_thread
        return {thread.state for _, thread in self._record.chain(layout.ThreadRecord, newest)}

    def refresh(self) -> None:
        self.finished = bool(self.header.ended) or self._was_killed()
        self.header = self._record.part(layout.Image, self.offset)
        if self.header.site_count > self.header.site_capacity:
            raise DamagedRecord
        for offset, header in self._record.chain(layout.ThreadRecord, self.header.newest_thread):
            thread_record = self.threads.setdefault(offset, _ThreadReading(header))
            thread_record.header = header
            self._read_counters(offset, thread_record)
        self.ended_in_loop = (self.finished or bool(self.header.ended)) and self.is_in_loop()

    def is_in_loop(self) -> bool:
        return any(thread.header.loop_step for thread in self.threads.values())

    def totals(self) -> Iterator[Totals]:
        return (thread_record.totals for thread_record in self.threads.values())

    def work(self) -> CountedWork:
        work = CountedWork(names={self.header.pid: self.header.name} if self.threads else {})
        unlogged = {
            offset: thread_record.totals.copy() for offset, thread_record in self.threads.items()
        }
        logged = set()
        for ended, totals in self._ended_threads():
            work.threads[ended.pid, ended.tid].update(totals)
            unlogged.get(ended.thread_record, Counter()).subtract(totals)
            logged.add((ended.thread_record, ended.tid))
        for offset, totals in unlogged.items():
            header = self.threads[offset].header
            pid, tid = (self.header.pid, None) if header.mixed else (header.pid, header.tid)
            if any(totals.values()) or (tid and (offset, tid) not in logged):
                work.threads[pid, tid].update(totals)

        for index, passes in self._passes.items():
            work.sites[self._site(index)] += passes
        return work

    def add_samples(self, stacks: Stacks) -> None:
        @functools.cache
        def code_at(at: int) -> Code:
            path, version = self._path(at)
            # Of the memory that has a name and no file, little but the vDSO ever runs.
            return Code(path, version) if path else VDSO if at else Code(b"", pid=self.header.pid)

        def site_at(index: int) -> tuple[Code, int, tuple[tuple[int, int], ...]]:
            site = self._site(index)
            return site.code, site.offset, site.terms

        size = sizeof(layout.NodeRecord)
        first = self.offset + self.header.nodes_at + size
        nodes = self._record.read(first, self.header.node_count * size)
        add_nodes(stacks, nodes, code_at, site_at, self._passes)

    def discard(self) -> None:
        kept = self._leave_sum() if self._record.session.has_regions else 0
        self._record.discard(self.offset + kept, self.header.size - kept)
        for offset, thread_record in self.threads.items():
            used = sizeof(layout.ThreadRecord) + len(thread_record.counters) * _COUNTER_BYTES
            self._record.discard(offset, used + -used % mmap.PAGESIZE)

    def _leave_sum(self) -> int:
        """For an ancestor's region that has yet to read it. Returns the bytes to keep."""
        totals = b"".join(itertools.starmap(_ENDED_TOTAL.pack, self.sum().items()))
        ended = _SUMMED_IN_LOOP if self.ended_in_loop else _SUMMED
        with memfd.past_soft_limit():
            for at, data in (
                (sizeof(layout.Image), totals),
                (layout.Image.log_bytes.offset, struct.pack("I", len(totals))),
                (layout.Image.ended.offset, struct.pack("I", ended)),
            ):
                os.pwrite(self._record.fd, data, self.offset + at)
        kept = sizeof(layout.Image) + len(totals)
        return kept + -kept % mmap.PAGESIZE

    def _was_killed(self) -> bool:
        """Such a process cannot say that it has ended."""
        if self.header.pid_namespace != _pid_namespace():
            return False
        try:
            os.kill(self.header.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def _read_counters(self, offset: int, thread_record: _ThreadReading) -> None:
        now = array(
            "q",
            self._record.read(
                offset + sizeof(layout.ThreadRecord), self.header.site_count * _COUNTER_BYTES
            ),
        )
        before = thread_record.counters
        before.extend(itertools.repeat(0, len(now) - len(before)))
        if now != before:
            for index in itertools.compress(itertools.count(), map(operator.ne, now, before)):
                change = now[index] - before[index]
                self._passes[index] += change
                for _, shape in self._site(index).terms:
                    thread_record.totals[shape] += change
        thread_record.counters = now

    def _site(self, index: int) -> CodeSite:
        if index not in self._sites:
            at = self.offset + self.header.sites_at + index * sizeof(layout.Site)
            site = self._record.part(layout.Site, at)
            terms = self._record.read(
                self.offset + self.header.terms_at + site.first_term * _TERM.size,
                site.term_count * _TERM.size,
            )
            path, version = self._path(site.path)
            offset, pid = (site.file_offset, 0) if path else (site.address, self.header.pid)
            self._sites[index] = CodeSite(
                path, version, offset, pid, tuple(_TERM.iter_unpack(terms))
            )
        return self._sites[index]

    def _path(self, at: int) -> tuple[bytes, bytes]:
        """With its version. Both are empty for memory that is not a file's."""
        if at not in self._paths:
            path = self._record.read(self.offset + self.header.paths_at + at, _PATH_BYTES)
            name, _, rest = path.partition(b"\0")
            self._paths[at] = (name, rest.partition(b"\0")[0]) if is_on_disk(name) else (b"", b"")
        return self._paths[at]

    def _ended_threads(self) -> Iterator[tuple[layout.EndedThread, dict[int, int]]]:
        log = self._record.read(self.offset + self.header.log_at, self.header.log_bytes)
        at = 0
        while at + sizeof(layout.EndedThread) <= len(log):
            ended = layout.EndedThread.from_buffer_copy(log, at)
            start = at + sizeof(layout.EndedThread)
            at = start + ended.total_count * _ENDED_TOTAL.size
            if at > len(log):
                raise DamagedRecord
            yield ended, dict(_ENDED_TOTAL.iter_unpack(log[start:at]))


class Images:
    """Every image of a run. Those that have ended are added up and their memory is given back."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._newest = 0
        self.live: list[ImageReader] = []
        self._retired = CountedWork()
        self._retired_totals: Totals = Counter()
        self._retired_stacks = Stacks("timer")
        self._retired_in_loops: list[layout.Image] = []
        self._earlier: _Earlier | None = None
        self.any_seen = False

    def count_from_here(self) -> None:
        """Leave out what had been done by the last refresh."""
        self._earlier = _Earlier(self.totals(), self.work(), self.stacks())

    def refresh(self) -> None:
        newest = self._record.session.newest_image
        fresh = [offset for offset, _ in self._record.chain(layout.Image, newest, self._newest)]
        self._newest = newest
        self.any_seen |= bool(fresh)
        self.live += [ImageReader(self._record, offset) for offset in reversed(fresh)]
        for image in self.live:
            image.refresh()
        for image in self.live:
            if image.finished:
                self._retired.add(image.work())
                for totals in image.totals():
                    self._retired_totals.update(totals)
                image.add_samples(self._retired_stacks)
                if image.ended_in_loop:
                    self._retired_in_loops.append(image.header)
                image.discard()
        self.live = [image for image in self.live if not image.finished]

    def ended_in_loops(self) -> list[layout.Image]:
        """One that was let go has left its loops, so any that has not is dead, if not reaped."""
        released = self._record.session.released
        dead = [image.header for image in self.live if released and image.is_in_loop()]
        return self._retired_in_loops + dead

    def totals(self) -> Totals:
        totals = self._retired_totals.copy()
        for image in self.live:
            for part in image.totals():
                totals.update(part)
        return totals - self._earlier.totals if self._earlier else totals

    def work(self) -> CountedWork:
        work = CountedWork()
        work.add(self._retired)
        for image in self.live:
            work.add(image.work())
        if self._earlier:
            work.take_off(self._earlier.work)
        return work

    def stacks(self) -> Stacks:
        stacks = Stacks("timer")
        stacks.merge(self._retired_stacks)
        for image in self.live:
            image.add_samples(stacks)
        if self._earlier:
            stacks.take_off_time(self._earlier.stacks)
        return stacks
