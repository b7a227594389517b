"""Bench profiles compare by rate, since a ceiling's work grows with the number of cores."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from flopscope.summary import BenchmarkRow, Summary


def named(summary: Summary) -> Iterator[tuple[str, BenchmarkRow]]:
    """A workload goes by its name alone, unless one process ran it on several cards."""
    several = not summary.ranks and len({row.device for row in summary.benchmarks}) > 1
    for row in summary.benchmarks:
        yield (f"{row.name} ({row.device})" if several else row.name), row


def speedups(repeats: Sequence[Summary], baseline: Sequence[Summary]) -> dict[str, float]:
    """For each workload that passed on both sides."""
    before = _rates(baseline)
    return {name: rate / before[name] for name, rate in _rates(repeats).items() if name in before}


def _rates(repeats: Sequence[Summary]) -> dict[str, float]:
    """By the formula, or in bytes where it has no FLOPs. Ranks add up; repeats give a median."""
    found: dict[str, list[float]] = defaultdict(list)
    for repeat in repeats:
        together: dict[str, float] = defaultdict(float)
        for name, row in named(repeat):
            work = row.expected_flops or row.bytes_moved or 0
            if row.passed and work > 0 and row.seconds and row.seconds > 0:
                together[name] += work / row.seconds
        for name, rate in together.items():
            found[name].append(rate)
    return {name: statistics.median(rates) for name, rates in found.items()}
