"""Counts another process, by starting it through the loader or by attaching to it."""

import os
from collections import Counter

from flopscope import text
from flopscope.backends import Backend, Launch, Meter, sampling
from flopscope.backends.sampling.stacks import FEWEST_WORTH_NAMING, Stacks
from flopscope.backends.software import binaries, gaps, shapes
from flopscope.backends.software.call_nodes import sampling_mode
from flopscope.backends.software.functions import functions_of, note_unnamed, processes_of
from flopscope.backends.software.guardian import Guardian
from flopscope.backends.software.images import CodeSite, Images
from flopscope.backends.software.python_notes import notes_on_python
from flopscope.backends.software.record import DamagedRecord, OwnedRecord
from flopscope.backends.software.release import release
from flopscope.backends.software.timing import sampling_with, waiting_bytes
from flopscope.backends.software.unnamed import places_of
from flopscope.errors import BackendUnavailable
from flopscope.profile.stored import Sample, Sampling, StoredProfile
from flopscope.system import memfd

LOADER_VARIABLE = b"FLOPSCOPE_COUNTER"
DAMAGED = (
    "The program wrote over the counter's memory, so there is no count; check it for stray writes."
)


class SoftwareBackend(Backend):
    name = shapes.NAME

    def __init__(self, *, count_bytes: bool = False) -> None:
        if reason := binaries.unavailable_reason():
            raise BackendUnavailable(reason)
        self._record = OwnedRecord(count_bytes=count_bytes)
        # Started just before a process is given the record. No sooner: a program that only asks
        # whether it can count itself must get no child, nor have its signals blocked for one.
        self._guardian: Guardian | None = None
        self._images = Images(self._record)
        self._shapes = shapes.Shapes(self._record.session)
        self._damaged = False
        self._unseen: list[str] = []
        self._filled_sites: Counter[CodeSite] = Counter()

    def prepare(self, launch: Launch) -> None:
        self._begin()
        session = self._record.path.encode()
        order = b"::::%d:%s%s" % (len(session), session, os.fsencode(launch.executable))
        launch.environment[LOADER_VARIABLE] = order
        launch.executable = binaries.LOADER

    def _begin(self) -> None:
        if sampling.is_wanted():
            self._record.session.sampling = sampling_mode()
        self._guardian = Guardian(self._record.fd)

    def yield_to_cuda(self) -> bool:
        self._record.session.yields_to_cuda = True
        return True

    def follow_python(self) -> None:
        self._record.session.follows_python = True

    def meter(self) -> Meter:
        return Meter("software", self._shapes.decode)

    def attach(self, *pids: int) -> None:
        from flopscope.backends.software.descendants import take_over_families

        self._begin()
        try:
            self._unseen = take_over_families(pids, self._record)
        except BackendUnavailable:
            self.stop()
            raise
        # Those that were taken over first have been counted since, and the clock starts only now.
        self._refresh()
        self._images.count_from_here()

    def sample(self, sample: Sample) -> None:
        self._refresh()
        sample.counts = self._shapes.counts(self._images.totals().items())
        for image in self._images.live:
            if image.has_new_generated_code():
                from flopscope.symbols import jit_objects

                jit_objects.remember(image.header.pid)

    def fill(self, profile: StoredProfile) -> None:
        self.fill_unnamed(profile)
        self.name_functions(profile, with_lines=True)

    def fill_unnamed(self, profile: StoredProfile) -> None:
        """As of the last sample, so that the parts of one profile agree."""
        session = self._record.session
        notes = gaps.notes_on(session)
        if images := self._images.ended_in_loops():
            notes.append(gaps.note_on_loops(images))
        if session.exec_error:
            notes.append(f"A program could not be started: {os.strerror(session.exec_error)}.")
        try:
            work = self._images.work()
        except DamagedRecord:
            self._damaged = True
        if not self._damaged:
            profile.counts = self._shapes.counts(self._images.totals().items())
            profile.processes = processes_of(work, self._shapes)
            profile.functions = places_of(work.sites, self._shapes)
            self._filled_sites = work.sites
            if session.count_bytes:
                profile.waiting_bytes = waiting_bytes(work.sites, self._shapes)
            if session.sampling:
                profile.sampling = Sampling(clock="timer")
            if threads := session.unsampled_threads:
                profile.notes.append(
                    f"The time of {text.plural(threads, 'thread')} is missing, for lack of a timer "
                    "or of memory; see `ulimit -i` and `ulimit -v`."
                )
        for note in self._unseen:
            profile.miss_cpu_work(note)
        profile.cpu = self._shapes.source(whole=not notes)
        if self._damaged or not self._images.any_seen:
            profile.cpu.quality = "unavailable"
        profile.notes += notes_on_python(session)
        profile.notes += notes + self._shapes.notes() + [DAMAGED] * self._damaged

    def name_functions(self, profile: StoredProfile, *, with_lines: bool) -> None:
        if self._damaged:
            return
        # First, since it looks up all that the functions need as well.
        if profile.sampling:
            profile.sampling = None
            with sampling.sparing_the_counts(profile):
                stacks, sites = self._images.stacks(), self._filled_sites
                if profile.functions or stacks.samples.total() >= FEWEST_WORTH_NAMING:
                    profile.sampling = sampling_with(sites, stacks, self._shapes, with_lines)
        profile.functions = functions_of(self._filled_sites, self._shapes, with_lines)
        note_unnamed(profile)

    def retime(self, profile: StoredProfile, uncounted: Stacks) -> None:
        with sampling.sparing_the_counts(profile):
            uncounted.merge(self._images.stacks(), with_time=False)
            profile.sampling = sampling_with(self._filled_sites, uncounted, self._shapes, True)
            profile.sampling.uncounted = True

    def is_starting(self) -> bool:
        return not self._images.any_seen

    def start_error(self) -> int:
        return 0 if self._images.any_seen else int(self._record.session.exec_error)

    def stop(self) -> None:
        self._refresh()
        with memfd.past_soft_limit():
            release(self._record, self._images.live)

    def close(self) -> None:
        self._record.session.released = True
        if self._guardian:
            self._guardian.dismiss()
        self._record.close()

    def _refresh(self) -> None:
        try:
            self._images.refresh()
        except DamagedRecord:
            self._damaged = True
