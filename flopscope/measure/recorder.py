"""The loop that samples backends and saves the profile, whether launched or attached."""

import contextlib
import datetime
import time
from collections.abc import Callable, Sequence

import msgspec

from flopscope import machine, profile_file
from flopscope.backends import Backend
from flopscope.errors import FlopscopeError
from flopscope.measure.redaction import redacted
from flopscope.output import Output
from flopscope.profile import Profile, Sample

# A batch system's KILL takes flopscope too, so this is the most that a run can lose.
SAVE_SECONDS = 60.0
MAX_SAMPLES = 1024

# Backends are sampled often at first, to see something of a short run, and then once a second.
_FIRST_TICK = 0.02
_LONGEST_TICK = 1.0


class Timeline:
    """Samples on a grid. When there are too many, every other one goes and the grid widens."""

    def __init__(self, interval: float) -> None:
        self.samples: list[Sample] = []
        self.due = self._interval = interval

    def offer(self, sample: Sample) -> None:
        if sample.seconds < self.due:
            return
        self.samples.append(sample)
        if len(self.samples) == MAX_SAMPLES:
            del self.samples[::2]
            self._interval *= 2
        self.due = (sample.seconds // self._interval + 1) * self._interval


class Recorder:
    """Call `start`, `watch` and `finish`. `template` holds what no backend knows."""

    def __init__(
        self,
        backends: Sequence[Backend],
        template: Profile,
        output: Output,
        *,
        interval: float | None = None,
        redact: bool = False,
    ) -> None:
        self._backends = backends
        self._template = msgspec.structs.replace(template, machine=machine.describe())
        self._output = output
        self._timeline = Timeline(interval) if interval else None
        self._redact = redact
        self._began = 0.0
        self._save_at = SAVE_SECONDS

    def start(self) -> None:
        """Start the clock."""
        self._template.started = datetime.datetime.now(datetime.UTC).isoformat("T", "milliseconds")
        self._began = time.monotonic()

    def watch(
        self, wait: Callable[[float], bool], observe: Callable[[Sample], None] | None = None
    ) -> None:
        """Sample and save until `wait(seconds)`, which may return early, says that it is over."""
        while not wait(self._pause()):
            sample = self._sample(self._elapsed())
            if self._timeline:
                self._timeline.offer(sample)
            if sample.seconds >= self._save_at:
                self._save_at = sample.seconds + SAVE_SECONDS
                self._save_so_far()
            if observe:
                observe(sample)

    def save_soon(self) -> None:
        """Save as soon as `wait` returns. Any thread may ask."""
        self._save_at = 0.0

    def so_far(self) -> Profile:
        """The profile of a run that is still going."""
        profile = self._fill(self._elapsed())
        profile.complete = False
        return profile

    def finish(self, ended: float | None = None) -> Profile:
        """Stop the backends, and make the profile. `ended` is a `time.monotonic()`, or now."""
        seconds = self._elapsed() if ended is None else ended - self._began
        for backend in self._backends:
            backend.stop()
        return self._fill(seconds)

    def as_saved(self, profile: Profile) -> Profile:
        return redacted(profile) if self._redact else profile

    def save(self, profile: Profile) -> None:
        self._output.write(profile_file.encode(self.as_saved(profile)))

    def save_interim(self, profile: Profile) -> None:
        """Save, if a later save can replace it. That one reports a failure that lasts."""
        if self._output.rewritable:
            with contextlib.suppress(FlopscopeError):
                self.save(profile)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _pause(self) -> float:
        now = self._elapsed()
        tick = min(max(now / 4, _FIRST_TICK), _LONGEST_TICK, self._save_at - now)
        return max(min(tick, self._timeline.due - now) if self._timeline else tick, 0)

    def _sample(self, seconds: float) -> Sample:
        sample = Sample(seconds=seconds)
        for backend in self._backends:
            backend.sample(sample)
        return sample

    def _fill(self, seconds: float) -> Profile:
        last = self._sample(seconds)
        profile = msgspec.convert(msgspec.to_builtins(self._template), Profile)
        profile.seconds = seconds
        if self._timeline:
            earlier = [sample for sample in self._timeline.samples if sample.seconds < seconds]
            profile.timeline = [*earlier, last]
        for backend in self._backends:
            backend.fill(profile)
        return profile

    def _save_so_far(self) -> None:
        profile = self.so_far()
        profile.notes.append(
            f"Saved {profile.seconds:.1f} s into the run, while the program was still going."
        )
        self.save_interim(profile)
