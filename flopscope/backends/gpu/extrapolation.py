"""One process's counts on one card, with its samples carried over to the launches between them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from flopscope.backends.gpu.chip_metrics import MATRIX, SCALAR, ChipMetrics, Kind
from flopscope.backends.gpu.estimator import Estimate
from flopscope.backends.gpu.forecasts import Forecasts, Launches
from flopscope.backends.gpu.ledger import Account, Ledger, Posting, PostingRole
from flopscope.profile.stored import Counts, KernelTime
from flopscope.tables.schema import Table

# Work that was never counted leaves a figure whole if, even at the card's peak, it is below this
# share of it. Bytes are given if the kernels that lack them took less than their share of the time.
_NEGLIGIBLE_WORK = 0.02
_NEGLIGIBLE_TIME = 0.05
# The hardware counts threads' instructions in lots of 32, and drops the rest at each scheduler that
# a launch uses. That is less than a warp's FMA.
_DROPPED_FLOPS, _SCHEDULERS_EACH = 64, 4


class KernelWork(NamedTuple):
    name: str
    calls: int
    # By the monotonic clock.
    first_began: float
    last_ended: float
    counts: Counts


@dataclass
class _StrataWork:
    """The work of some strata."""

    events: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # FLOPs by which the truth may be less, and more.
    below: float = 0
    above: float = 0
    # By event, the estimates whose sum over all strata is known.
    checked: dict[str, Estimate] = field(default_factory=lambda: defaultdict(Estimate))
    # The most that the work which was never counted can be, and whose it is.
    unseen: float = 0
    uncounted: set[int] = field(default_factory=set)
    # The most that the hardware's counters missed of the work that they stand in for.
    dropped: float = 0
    time: float = 0
    time_without_bytes: float = 0
    # The time while being counted, and the part of `time` that nothing better is known for.
    slowed: float = 0
    still_slowed: float = 0
    has_flops: bool = False


class Extrapolation:
    def __init__(self, ledger: Ledger, device: int, table: Table) -> None:
        self._ledger = ledger
        self._device = device
        self._card = ledger.cards[device]
        self._table = table
        self._metrics = ChipMetrics.of(table)
        self._precise = self._metrics.precise.get(ledger.mode, [])
        self._forecasts = Forecasts(ledger, device, self._metrics)
        self._weights = {name: table.events[name].weight or 0 for name in self._precise} | {
            prefix + name: weight
            for prefix, weights in self._metrics.stand_ins.items()
            for name, weight in weights.items()
        }
        self._whole = self._sum(self._own(ledger.total), is_whole=True)

    def counts(self, account: Account) -> Counts | None:
        """None if it has no work on this card."""
        entries = self._own(account)
        if not entries:
            return None
        work = self._whole if account is self._ledger.total else self._sum(entries)
        counts = self._counts(work)
        if self._ledger.mode != "fast" and account.entries:
            # The account's times are those of all its cards together.
            untraced = work.time - self._traced(entries)
            busy = max(account.busy - work.slowed, 0) + untraced
            counts.kernel_time = KernelTime(
                seconds=min(busy, work.time) / 1e9,
                slowed_seconds=work.still_slowed / 1e9,
                stalled_seconds=account.stalled / 1e9,
            )
            if self._ledger.mode == "sampled" and account is not self._ledger.total:
                # All of a sample whose time was not yet known was taken for a stall.
                counts.kernel_time.extra_seconds = (account.extra + untraced) / 1e9
        return counts

    def kernels(self, account: Account) -> list[KernelWork]:
        strata = self._ledger.strata
        by_kernel = defaultdict(list)
        for entry in self._own(account):
            if entry.role in (PostingRole.COUNTED, PostingRole.TRACED):
                by_kernel[strata[entry.stratum].kernel].append(entry)
        found = []
        for kernel, entries in by_kernel.items():
            work = self._sum(entries)
            counts = self._counts(work)
            counts.kernel_time = KernelTime(
                seconds=work.time / 1e9, slowed_seconds=work.still_slowed / 1e9
            )
            row = KernelWork(
                self._ledger.kernels[kernel].name,
                sum(entry.launches for entry in entries),
                min(strata[entry.stratum].first_began for entry in entries) / 1e9,
                max(strata[entry.stratum].last_ended for entry in entries) / 1e9,
                counts,
            )
            found.append(row)
        return found

    def uncounted_kinds(self, account: Account) -> list[Kind]:
        """Those of the kernels that make its figure partial."""
        work = self._sum(self._own(account))
        margin = self._counts(work).margin
        kernels = work.uncounted if margin and margin[1] is None else ()
        return [Kind(self._ledger.kernels[kernel].kinds) for kernel in kernels]

    def polling_kernels(self, account: Account) -> list[str]:
        """The names of those whose arithmetic is only bounded because they poll."""
        ledger = self._ledger
        strata = (ledger.strata.get(entry.stratum) for entry in self._own(account))
        kernels = (ledger.kernels[stratum.kernel] for stratum in strata if stratum)
        polls = Kind.POLLS | Kind.ARITHMETIC
        return [k.name for k in kernels if k.kinds & (polls | Kind.COMMUNICATES) == polls]

    def _own(self, account: Account) -> list[Posting]:
        return [
            e for e in account.entries if e.device == self._device and e.role != PostingRole.CHECK
        ]

    @staticmethod
    def _traced(entries: Iterable[Posting]) -> int:
        return sum(entry.time for entry in entries)

    def _sum(self, entries: Iterable[Posting], *, is_whole: bool = False) -> _StrataWork:
        work = _StrataWork()
        by_stratum = defaultdict(list)
        for entry in entries:
            if entry.role == PostingRole.STRETCH:
                self._add_stretch(work, entry)
            else:
                by_stratum[entry.stratum].append(entry)
        for number, own in by_stratum.items():
            launches, names = self._forecasts.launches(number, own), self._metrics.bytes
            self._add_stratum(work, launches)
            # The bytes that are left over are the card's, but may be a copy's and no kernel's.
            is_own = is_whole or all(self._forecasts.has_samples(launches, n) for n in names)
            if not (is_own and self._add(work, launches, names)):
                work.time_without_bytes += launches.time
        return work

    def _add_stretch(self, work: _StrataWork, entry: Posting) -> None:
        work.has_flops = True
        for name, count in zip(self._card.named(entry.mask), entry.counts, strict=True):
            prefixes = [prefix for prefix in (SCALAR, MATRIX) if prefix + name in self._weights]
            for prefix in prefixes if self._precise and prefixes else [""]:
                work.events[prefix + name] += count

    def _add_stratum(self, work: _StrataWork, launches: Launches) -> None:
        kinds, metrics = launches.kinds, self._metrics
        work.time += launches.time
        work.slowed += launches.slowed
        work.still_slowed += launches.still_slowed
        work.has_flops |= not kinds & (Kind.ARITHMETIC | Kind.TENSOR)
        for part, prefix, peaks in (
            (Kind.ARITHMETIC, SCALAR, self._table.peak),
            (Kind.TENSOR, MATRIX, self._table.matrix_peak),
        ):
            if not kinds & part:
                continue
            names = [name for name in self._precise if metrics.kinds[name] & kinds & part]
            if part == Kind.ARITHMETIC and not kinds & Kind.HALF_ARITHMETIC:
                names = [name for name in names if self._table.events[name].precision != "fp16"]
            if self._add(work, launches, names):
                work.has_flops = True
            elif self._add(work, launches, list(metrics.stand_ins[prefix]), prefix):
                work.has_flops = True
                work.dropped += self._dropped(launches) if part == Kind.ARITHMETIC else 0
            else:
                cycles = (
                    launches.time * self._card.kilohertz / 1e6 * (self._card.multiprocessors or 0)
                )
                work.unseen += cycles * max(peaks.values(), default=0) or float("inf")
                work.uncounted.add(launches.kernel)

    def _dropped(self, launches: Launches) -> int:
        schedulers = _SCHEDULERS_EACH * (self._card.multiprocessors or 1)
        used = min(self._ledger.strata[launches.stratum].threads or schedulers, schedulers)
        return _DROPPED_FLOPS * used * sum(batch.launches for batch in launches.batches)

    def _add(
        self, work: _StrataWork, launches: Launches, names: list[str], prefix: str = ""
    ) -> bool:
        """All of them or none."""
        amounts = {prefix + name: self._forecasts.amount(launches, name) for name in names}
        known = {name: amount for name, amount in amounts.items() if amount}
        if not names or len(known) < len(names):
            return False
        for name, (unchecked, checked) in known.items():
            weight = self._weights.get(name, 0)
            work.events[name] += unchecked.value + checked.value
            work.below += unchecked.below * weight
            work.above += unchecked.above * weight
            work.checked[name] = work.checked[name].plus(checked)
        return True

    def _counts(self, work: _StrataWork) -> Counts:
        counts = Counts(events=dict.fromkeys(self._precise, 0) if work.has_flops else {})
        has_bytes = work.time_without_bytes <= _NEGLIGIBLE_TIME * work.time
        for name, amount in work.events.items():
            event = self._table.events.get(name)
            if not event or event.measures == "flops":
                counts.events[name] = round(amount)
            elif has_bytes and event.measures != "other":
                setattr(counts, event.measures, round(amount))
        below, above = work.below, work.above
        for name, own in work.checked.items():
            # What these strata lack of a known sum, the others must have too much of.
            whole, weight = self._whole.checked[name], self._weights.get(name, 0)
            below += min(own.below, max(whole.above - own.above, 0)) * weight
            above += min(own.above, max(whole.below - own.below, 0)) * weight
        flops = sum(amount * self._weights.get(name, 0) for name, amount in work.events.items())
        stand_ins = [name for name in work.events if name.startswith(SCALAR)]
        bounded = sum(work.events[name] * self._weights[name] for name in stand_ins)
        if work.dropped > _NEGLIGIBLE_WORK * bounded:
            above += work.dropped
        if work.unseen > _NEGLIGIBLE_WORK * flops:
            counts.margin = round(below), None
        elif round(below) or round(above + work.unseen):
            counts.margin = round(below), round(above + work.unseen)
        return counts
