"""What all of a run's processes did on each card, and the profile's record of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from flopscope.backends.gpu.bridge_plan import chip_tables
from flopscope.backends.gpu.causes import cause_of
from flopscope.backends.gpu.chip_metrics import MATRIX, SCALAR, ChipMetrics, Kind
from flopscope.backends.gpu.extrapolation import Extrapolation, KernelWork
from flopscope.backends.gpu.ledger import Account, Card, Ledger, Problem
from flopscope.profile.counts import add_counts
from flopscope.profile.stored import Counts, Function, Gpu, Source
from flopscope.tables.schema import Quality

SLOW_NOTE = (
    "--gpu exact counts every launch, so the program was far slower than usual. "
    "--retime gives its true rate."
)
POLLING_NOTE = (
    "Kernels that wait in a loop for memory to change are only bounded, since counting could hang "
    "them: {kernels}. If their blocks wait only for each other, --gpu exact counts them."
)
_NAME_WIDTH = 60
GRAPH_NOTE = (
    "Some CUDA graphs could not be split into kernels, so they were counted as under --gpu fast, "
    "and are in no kernel's row."
)


class ProcessWork:
    """One ledger, with its samples carried over to the launches between them."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.by_card = {
            card.uuid: Extrapolation(ledger, device, chip_tables()[card.chip])
            for device, card in ledger.cards.items()
            if card.chip in chip_tables()
        }
        self.total = self.counts(ledger.total)

    def counts(self, account: Account) -> dict[str, Counts]:
        """By UUID."""
        found = {uuid: card.counts(account) for uuid, card in self.by_card.items()}
        return {uuid: counts for uuid, counts in found.items() if counts}

    def region(self, account: Account, *, ended: bool = False) -> dict[int, Counts]:
        """By index. A card that was not wholly counted has an entry: it may have had work."""
        ledger = self.ledger
        doubtful = ledger.problems or (ended and ledger.unsaved)
        unknown = {c.uuid: Counts() for c in ledger.cards.values() if doubtful or c.problems}
        return {index_of(uuid): counts for uuid, counts in (unknown | self.counts(account)).items()}


@dataclass
class CardUsage:
    card: Card
    # NVML's, as nvidia-smi shows it.
    index: int
    processes: list[ProcessWork] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    counted: bool = False
    counts: Counts = field(default_factory=Counts)

    @property
    def exact(self) -> bool:
        return any(process.ledger.mode == "exact" for process in self.processes)

    @property
    def has_stand_ins(self) -> bool:
        return any(name.startswith((SCALAR, MATRIX)) for name in self.counts.events)

    def gpu(self) -> Gpu:
        table = chip_tables().get(self.card.chip)
        if table and self.has_stand_ins:
            table = ChipMetrics.of(table).table_with_stand_ins()
        quality: Quality = "partial" if self.problems else "exact"
        return Gpu(
            index=self.index,
            name=self.card.name,
            uuid=self.card.uuid,
            source=Source(
                backend="cupti",
                table=table,
                quality=quality if self.counted and table else "unavailable",
                timing="instrumented" if self.counted and self.exact else "direct",
            ),
            counts=self.counts,
            multiprocessors=self.card.multiprocessors,
        )

    def kernels(self, origin: float, region: int | None = None) -> list[Function]:
        """Of the whole run, or of one region. `origin` is time 0 by the monotonic clock."""
        from flopscope.symbols.spelling import demangled

        parts: dict[str, list[KernelWork]] = {}
        for card, account in self._accounts(region):
            for kernel in card.kernels(account):
                parts.setdefault(demangled(kernel.name), []).append(kernel)
        return [
            Function(
                name=name,
                module=f"gpu{self.index}",
                counts=add_counts(kernel.counts for kernel in kernels),
                calls=sum(kernel.calls for kernel in kernels),
                first_entered=max(min(kernel.first_began for kernel in kernels) - origin, 0),
                last_left=max(max(kernel.last_ended for kernel in kernels) - origin, 0),
            )
            for name, kernels in parts.items()
        ]

    def notes(self, outcome: str | None = None, region: int | None = None) -> list[str]:
        outcome = outcome or ("is only partly counted" if self.counted else "is not counted")
        problems = self.problems or [
            Problem("communicates" if kinds & Kind.COMMUNICATES else "unsampled")
            for card, account in self._accounts(region)
            for kinds in card.uncounted_kinds(account)
        ]
        notes = [f"GPU {self.index} {outcome}: {cause_of(p, self.card.chip)}." for p in problems]
        if self.counted and self.exact:
            notes += [SLOW_NOTE, GRAPH_NOTE] if self.has_stand_ins else [SLOW_NOTE]
        return list(dict.fromkeys(notes + self._polling_notes(region)))

    def _polling_notes(self, region: int | None) -> list[str]:
        from flopscope.symbols.spelling import demangled, shortened

        accounts = () if self.exact or not self.has_stand_ins else self._accounts(region)
        names = {name for card, account in accounts for name in card.polling_kernels(account)}
        if not names:
            return []
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        return [POLLING_NOTE.format(kernels=shortened(demangled(min(names)), _NAME_WIDTH) + more)]

    def _accounts(self, region: int | None) -> Iterator[tuple[Extrapolation, Account]]:
        for process in self.processes:
            if card := process.by_card.get(self.card.uuid):
                ledger = process.ledger
                yield (
                    card,
                    ledger.total if region is None else ledger.regions.get(region, Account()),
                )


def usages(processes: Iterable[ProcessWork], *, ended: bool = False) -> dict[str, CardUsage]:
    """By UUID. Once the run has `ended`, work that was not saved is lost."""
    found: dict[str, CardUsage] = {}
    for process in processes:
        ledger = process.ledger
        for card in ledger.cards.values():
            usage = found.setdefault(card.uuid, CardUsage(card, index_of(card.uuid)))
            usage.card = card if card.chip else usage.card
            usage.processes.append(process)
            counts = process.total.get(card.uuid, Counts())
            # Kernels without arithmetic need no counters.
            usage.counted |= card.counted or bool(counts.events and not card.problems)
            is_lost = ended and ledger.unsaved and (card.counted or not card.problems)
            lost = [Problem("unsaved")] if is_lost else []
            problems = (*usage.problems, *ledger.problems, *card.problems, *lost)
            usage.problems = list(dict.fromkeys(problems))
            usage.counts = add_counts([usage.counts, counts])
    return dict(sorted(found.items(), key=lambda item: item[1].index))


class RegionCounts(Mapping[int, dict[int, Counts]]):
    """By the markers' region numbers, then by index.

    It also answers for a region that began after the ledger was written, whose work is unknown
    if the process was not wholly counted.
    """

    def __init__(self, process: ProcessWork, *, ended: bool = False) -> None:
        self._process = process
        self._regions = process.ledger.regions
        self._ended = ended

    def __getitem__(self, region: int) -> dict[int, Counts]:
        return self._process.region(self._regions.get(region, Account()), ended=self._ended)

    def __iter__(self) -> Iterator[int]:
        return iter(self._regions)

    def __len__(self) -> int:
        return len(self._regions)


def unseen(ledgers: Iterable[Ledger]) -> list[str]:
    """For processes that started CUDA, where not even their cards are known."""
    problems = (problem for ledger in ledgers if not ledger.cards for problem in ledger.problems)
    return [f"GPU work is not counted: {cause_of(problem)}." for problem in dict.fromkeys(problems)]


_indices: dict[str, int] = {}


def index_of(uuid: str) -> int:
    """NVML's index. A card that NVML does not list, such as a MIG instance, gets the next free."""
    if uuid not in _indices:
        from flopscope.backends.gpu import nvml

        _indices.update((known, device.index) for known, device in nvml.devices().items())
        _indices.setdefault(uuid, max(_indices.values(), default=-1) + 1)
    return _indices[uuid]
