"""Bench profiles compare by rate, since a ceiling's work grows with the number of cores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flopscope.normalise import Figures, combine
from flopscope.summary import BenchmarkRow, Summary
from flopscope.summary.sums import known_max, known_sum, mflops


class Workload(NamedTuple):
    """One workload of one repeat, with its ranks added up."""

    counted: Figures
    # By its formula. None where it failed, or the formula has no such work.
    expected_mflops: float | None
    megabytes_per_second: float | None


def of(summary: Summary) -> dict[str, Workload]:
    """A workload goes by its name alone, unless one process ran it on several cards."""
    several = not summary.ranks and len({row.device for row in summary.benchmarks}) > 1
    copies: dict[str, list[BenchmarkRow]] = defaultdict(list)
    for row in summary.benchmarks:
        copies[f"{row.name} ({row.device})" if several else row.name].append(row)
    return {name: _together(rows) for name, rows in copies.items()}


def _together(rows: Sequence[BenchmarkRow]) -> Workload:
    passed = [row for row in rows if row.passed]
    expected = known_sum(mflops(row.expected_flops, row.seconds) for row in passed)
    moved = known_sum(mflops(row.bytes_moved, row.seconds) for row in passed)
    seconds = known_max(row.seconds for row in rows)
    if expected and len(passed) == len(rows) > 1:
        # Each rank repeats at its own pace, so rates add up. This time gives their sum.
        seconds = sum(row.expected_flops for row in rows) / expected / 1e6
    return Workload(combine(rows, seconds), expected or None, moved or None)
