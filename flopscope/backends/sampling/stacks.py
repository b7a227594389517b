"""Samples as a tree of addresses, before any has a name."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Literal, NamedTuple

from flopscope.symbols.addresses import Code

# The frames that there always are: two outermost ones, and flopscope's own runtime.
ROOT, UNKNOWN, OWN = range(3)
# Fewer samples of a program that did no arithmetic say nothing, and its symbols are not read.
FEWEST_WORTH_NAMING = 8


class Frame(NamedTuple):
    """An instruction under one chain of callers."""

    caller: int
    code: Code
    offset: int


class Stacks:
    """Frames are numbered, each after its caller."""

    def __init__(self, clock: Literal["timer", "perf"]) -> None:
        self.clock = clock
        self.frames: dict[Frame, int] = {}
        # By thread and frame.
        self.nanoseconds: Counter[tuple[Hashable, int]] = Counter()
        self.samples: Counter[int] = Counter()
        # The part of each frame's time that was in the operating system.
        self.system_nanoseconds: Counter[int] = Counter()
        # What the backend counted at each frame's instruction, by its own keys.
        self.work: dict[int, Counter[int]] = defaultdict(Counter)
        # The part of that which was counted during a call from the frame's Python line.
        self.exact_work: dict[int, Counter[int]] = defaultdict(Counter)

    def frame(self, caller: int, code: Code, offset: int) -> int:
        return self.frames.setdefault(Frame(caller, code, offset), OWN + 1 + len(self.frames))

    def add_time(self, thread: Hashable, frame: int, nanoseconds: int, samples: int) -> None:
        self.nanoseconds[thread, frame] += nanoseconds
        self.samples[frame] += samples

    def merge(self, other: "Stacks", *, with_time: bool = True) -> None:
        own = {frame: frame for frame in (ROOT, UNKNOWN, OWN)}
        for (caller, code, offset), number in other.frames.items():
            own[number] = self.frame(own[caller], code, offset)
        for frame, work in other.work.items():
            self.work[own[frame]].update(work)
        for frame, work in other.exact_work.items():
            self.exact_work[own[frame]].update(work)
        if with_time:
            self.nanoseconds.update({(t, own[f]): ns for (t, f), ns in other.nanoseconds.items()})
            self.samples.update({own[frame]: count for frame, count in other.samples.items()})
            self.system_nanoseconds.update({own[f]: n for f, n in other.system_nanoseconds.items()})

    def take_off_time(self, earlier: "Stacks") -> None:
        """`earlier` has the first of these same samples."""
        renumbered = Stacks(self.clock)
        renumbered.frames = self.frames
        renumbered.merge(earlier)
        self.nanoseconds -= renumbered.nanoseconds
        self.samples -= renumbered.samples
        self.system_nanoseconds -= renumbered.system_nanoseconds
