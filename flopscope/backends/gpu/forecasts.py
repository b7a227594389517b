"""What a metric would have read for launches that it was not read for.

A stratum's own samples say so, or else those of the same kernel elsewhere. Where a range round the
launches gave their sum, that sum corrects the samples, and what is left over goes to the strata
that have none.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from flopscope.backends.gpu.chip_metrics import ChipMetrics, Kind
from flopscope.backends.gpu.estimator import Estimate, Fit, Observation, Population
from flopscope.backends.gpu.ledger import Ledger, Posting, PostingRole, Stratum

# A remainder below this share of a checked sum is the others' error, not unsampled kernels' work.
_NOISE = 0.02
# What another shape of a kernel may be off by, and a rate that is carried beyond a check.
_DOUBT_OF_OTHER_SHAPES = 0.25
_DOUBT_OF_A_RATE = 0.5
_MOST_DONORS = 16


class Batch(NamedTuple):
    """Launches for which the same metrics were read, or checked."""

    launches: int
    time: float
    counts: dict[str, int]
    checked: frozenset[str]


@dataclass
class Launches:
    """Some of one stratum's. Times are nanoseconds, and `time` is the best that is known."""

    stratum: int
    kernel: int
    kinds: Kind
    batches: list[Batch]
    time: float
    slowed: float
    still_slowed: float


class Amount(NamedTuple):
    unchecked: Estimate
    # The part whose sum with the other strata's is known.
    checked: Estimate


class _Correction(NamedTuple):
    factors: dict[int, float]
    # For strata without samples: what was left over, and in how much time.
    remainder: float = 0
    time: float = 0


class Forecasts:
    def __init__(self, ledger: Ledger, device: int, metrics: ChipMetrics) -> None:
        self._ledger = ledger
        self._card = ledger.cards[device]
        self._metrics = metrics
        self._names: dict[int, list[str]] = {}
        self._observations: dict[tuple[int, str], list[Observation]] = defaultdict(list)
        self._donors: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._fits: dict[tuple[int, str], Fit] = {}
        self._corrections: dict[str, _Correction] = {}
        for number, stratum in ledger.strata.items():
            for position, time, mask, counts in stratum.samples if stratum.device == device else ():
                for name, count in zip(self._named(mask), counts, strict=True):
                    if (number, name) not in self._observations:
                        self._donors[stratum.kernel, name].append(number)
                    self._observations[number, name].append(Observation(position, time, count))

        self._sums: dict[str, int] = defaultdict(int)
        self._entries: dict[int, list[Posting]] = defaultdict(list)
        for entry in (entry for entry in ledger.total.entries if entry.device == device):
            if entry.role in (PostingRole.COUNTED, PostingRole.TRACED):
                self._entries[entry.stratum].append(entry)
            # A sum says nothing unless the trace has the same launches.
            elif entry.role == PostingRole.CHECK and ledger.settled and not self._card.problems:
                for name, count in zip(self._named(entry.mask), entry.counts, strict=True):
                    self._sums[name] += count
        self._all = [self.launches(number, entries) for number, entries in self._entries.items()]

    def launches(self, number: int, entries: Sequence[Posting]) -> Launches:
        usual = self._mean_time(number)
        batches = []
        for entry in entries:
            names, traced = self._named(entry.mask), entry.role == PostingRole.TRACED
            batch = Batch(
                entry.launches,
                entry.time or min(usual * entry.launches, entry.slowed),
                {} if traced else dict(zip(names, entry.counts, strict=True)),
                frozenset(self._sums.keys() & names if traced else ()),
            )
            batches.append(batch)
        kernel = self._ledger.strata[number].kernel
        slowed = sum(entry.slowed for entry in entries)
        still_slowed = 0 if usual else slowed
        time = sum(batch.time for batch in batches) + still_slowed
        kinds = Kind(self._ledger.kernels[kernel].kinds)
        return Launches(number, kernel, kinds, batches, time, slowed, still_slowed)

    def amount(self, launches: Launches, name: str) -> Amount | None:
        """None if there is nothing to go by."""
        if not self._can_count(launches, name):
            return Amount(Estimate(), Estimate())
        read = Estimate(sum(batch.counts.get(name, 0) for batch in launches.batches))
        parts = []
        for checked in (False, True):
            count, time = _unread(launches, name, checked)
            part = (
                self._corrected(launches.stratum, name, count, time, checked)
                if count
                else Estimate()
            )
            if part is None:
                return None
            parts.append(part)
        return Amount(read.plus(parts[0]), parts[1])

    def has_samples(self, launches: Launches, name: str) -> bool:
        """Whether its amount would be more than a share of what is left over."""
        return (launches.kernel, name) in self._donors or all(
            name in batch.counts for batch in launches.batches
        )

    def _mean_time(self, number: int) -> float:
        timed = [entry for entry in self._entries.get(number, ()) if entry.time]
        return sum(entry.time for entry in timed) / max(sum(entry.launches for entry in timed), 1)

    def _named(self, mask: int) -> list[str]:
        if mask not in self._names:
            self._names[mask] = self._card.named(mask)
        return self._names[mask]

    def _can_count(self, launches: Launches, name: str) -> bool:
        kinds = self._metrics.kinds[name]
        if name in self._metrics.bytes:
            return True
        if kinds & (Kind.ARITHMETIC | Kind.TRAFFIC):
            return bool(launches.kinds & (Kind.ARITHMETIC | Kind.TENSOR))
        return bool(launches.kinds & (kinds & Kind.TENSOR or Kind.TENSOR))

    def _corrected(
        self, number: int, name: str, count: int, time: float, checked: bool
    ) -> Estimate | None:
        if name not in self._corrections:
            self._corrections[name] = self._correction(name)
        factors, remainder, remainder_time = self._corrections[name]
        estimate = self._predict(number, name, count, time)
        if estimate and not (remainder_time and factors.get(number) == 0):
            return estimate.moved_to(estimate.value * factors.get(number, 1))
        if not remainder_time or number not in factors:
            return None
        value = remainder * time / remainder_time
        if checked:
            return Estimate(value, value, max(remainder - value, 0))
        return Estimate(value, _DOUBT_OF_A_RATE * value, 2 * _DOUBT_OF_A_RATE * value)

    def _correction(self, name: str) -> _Correction:
        """A factor of 0 marks a stratum that shares the remainder."""
        estimates, times = {}, {}
        for launches in self._all if name in self._sums else ():
            count, time = _unread(launches, name, checked=True)
            if count and self._can_count(launches, name):
                times[launches.stratum] = time
                if estimate := self._predict(launches.stratum, name, count, time):
                    estimates[launches.stratum] = estimate
        left = self._sums.get(name, 0) - sum(estimate.value for estimate in estimates.values())
        doubt = sum(estimate.below + estimate.above for estimate in estimates.values())
        sharers = [
            number for number in times if number not in estimates or (left > 0 and not doubt)
        ]
        factors = dict.fromkeys(sharers, 0.0)
        time = sum(times[number] for number in sharers)
        if sharers and left > _NOISE * self._sums[name]:
            return _Correction(factors, left, time)
        # Copies and other processes move bytes too.
        for number, (value, below, above) in estimates.items():
            if value and doubt and name not in self._metrics.bytes:
                factors[number] = max(1 + left * (below + above) / doubt / value, _NOISE)
        return _Correction(factors, 0, time)

    def _predict(self, number: int, name: str, count: int, time: float) -> Estimate | None:
        strata = self._ledger.strata
        stratum = strata[number]
        if (number, name) in self._observations:
            return self._fit(number, name).predict(count, time)
        donors = self._donors.get((stratum.kernel, name), [])
        alike = [donor for donor in donors if strata[donor].shape == stratum.shape]
        nearest = sorted(alike or donors, key=lambda d: abs(strata[d].threads - stratum.threads))
        samples = [
            (strata[donor], max(self._observations[donor, name]))
            for donor in nearest[:_MOST_DONORS]
        ]
        return _borrow(stratum, count, time, samples, bool(alike)) if samples else None

    def _fit(self, number: int, name: str) -> Fit:
        if (number, name) not in self._fits:
            stratum = self._ledger.strata[number]
            everyone = Population(stratum.launches, self._mean_time(number), stratum.time_deviation)
            self._fits[number, name] = Fit(self._observations[number, name], everyone)
        return self._fits[number, name]


def _unread(launches: Launches, name: str, checked: bool) -> tuple[int, float]:
    batches = [
        batch
        for batch in launches.batches
        if name not in batch.counts and (name in batch.checked) == checked
    ]
    return sum(batch.launches for batch in batches), sum(batch.time for batch in batches)


def _borrow(
    stratum: Stratum,
    count: int,
    time: float,
    samples: Sequence[tuple[Stratum, Observation]],
    same_shape: bool,
) -> Estimate:
    """The work goes with the threads or with the time: by whichever the samples agree on."""
    by_threads = [
        seen.amount
        * count
        * (stratum.threads / donor.threads if stratum.threads * donor.threads else 1)
        for donor, seen in samples
    ]
    by_time = [seen.amount * time / seen.time for _, seen in samples if seen.time and time]

    def spread(values: list[float]) -> float:
        return (max(values) - min(values)) / (max(values) or 1)

    prefers_time = by_time and (
        not stratum.threads or (len(by_time) > 1 and spread(by_time) < spread(by_threads))
    )
    value = fmean(by_time if prefers_time else by_threads)
    margin = value * (_NOISE if same_shape else _DOUBT_OF_OTHER_SHAPES)
    rivals = by_threads + by_time
    return Estimate(value, min(value - min(rivals) + margin, value), max(rivals) - value + margin)
