"""A GPU table's metrics, sorted by what they count and by when they can be read."""

from enum import IntFlag

from msgspec.structs import replace

from flopscope.tables.schema import Event, EventSet, Table


class Kind(IntFlag):
    """What a kernel's code holds, and what a metric counts. native/cupti/common.h has each."""

    ARITHMETIC = 1 << 0
    MMA_FP16 = 1 << 1
    MMA_BF16 = 1 << 2
    MMA_TF32 = 1 << 3
    MMA_FP64 = 1 << 4
    MMA_FP8 = 1 << 5
    WARPGROUP_MMA = 1 << 6
    TRAFFIC = 1 << 7
    TENSOR_SIGN = 1 << 8
    HALF_ARITHMETIC = 1 << 9
    MAY_WAIT = 1 << 10
    COMMUNICATES = 1 << 11
    UNREAD = 1 << 12
    LAUNCHES = 1 << 13
    POLLS = 1 << 14
    POLLS_HOST = 1 << 15

    TENSOR = MMA_FP16 | MMA_BF16 | MMA_TF32 | MMA_FP64 | MMA_FP8 | WARPGROUP_MMA


# Where a kernel's own metrics could not be read, the fast set's stand in: for its work outside the
# tensor cores, or for that inside. Their counts are kept apart under these prefixes.
SCALAR, MATRIX = "scalar:", "matrix:"

_MMA_KINDS = {
    "fp16": Kind.MMA_FP16,
    "bf16": Kind.MMA_BF16,
    "tf32": Kind.MMA_TF32,
    "fp64": Kind.MMA_FP64,
    "fp8": Kind.MMA_FP8,
}


class ChipMetrics:
    @staticmethod
    def of(table: Table) -> "ChipMetrics":
        if ChipMetrics not in table.memo:
            table.memo[ChipMetrics] = ChipMetrics(table)
        metrics: ChipMetrics = table.memo[ChipMetrics]
        return metrics

    def __init__(self, table: Table) -> None:
        self.table = table
        fast, exact, pm_sampling = (
            table.sets.get(name, EventSet(events=[])) for name in ("fast", "exact", "sampling")
        )
        sampled = table.sets.get("sampled", exact)
        self._fast = fast
        events = table.events
        # By mode, the metrics that give FLOPs exactly.
        self.precise = {
            mode: [name for name in chosen.events if events[name].measures == "flops"]
            for mode, chosen in (("sampled", sampled), ("exact", exact))
        }
        self.bytes = [name for name in fast.events if events[name].measures != "flops"]
        self.stand_ins = {prefix: self._stand_ins(prefix) for prefix in (SCALAR, MATRIX)}

        self.kinds = dict.fromkeys(
            fast.events + sampled.events + exact.events + pm_sampling.events, Kind(0)
        )
        for name in self.precise["sampled"] + self.precise["exact"]:
            self.kinds[name] = _precise_kinds(name, events[name])
        for name in fast.events:
            is_scalar = name in self.stand_ins[SCALAR] and events[name].width != "matrix"
            self.kinds[name] |= (
                Kind.TRAFFIC if is_scalar or name in self.bytes else Kind.TENSOR_SIGN
            )
        rotating = fast.events + sampled.events
        without_tensor = Kind.ARITHMETIC | Kind.TRAFFIC
        # In the order of common.h's `enum set`.
        self.sets = [
            fast.events,
            exact.events,
            [name for name in exact.events if self.kinds[name] & Kind.ARITHMETIC],
            [name for name in rotating if self.kinds[name] & without_tensor],
            rotating,
            pm_sampling.events,
        ]

    def _stand_ins(self, prefix: str) -> dict[str, float]:
        """Each with the most FLOPs by which one count can move the figure."""
        weights = {
            name: event.weight
            for name in self._fast.events
            if (event := self.table.events[name]).weight and event.measures == "flops"
            if _prefix_of(event.width) == prefix
        }
        for term in self._fast.terms:
            if _prefix_of(term.width) == prefix:
                weights = {name: abs(by) for name, by in term.factors.items()} | weights
        return weights

    def table_with_stand_ins(self) -> Table:
        """Its precise sets also weigh the fast set's events, under their prefixes."""
        events = {}
        for prefix, names in self.stand_ins.items():
            for name in names:
                event = self.table.events[name]
                belongs = _prefix_of(event.width) == prefix
                events[prefix + name] = event if belongs else replace(event, weight=None)
        terms = [
            replace(
                term, factors={_prefix_of(term.width) + n: by for n, by in term.factors.items()}
            )
            for term in self._fast.terms
        ]
        sets = {
            name: replace(chosen, extras=[*chosen.extras, *events], terms=chosen.terms + terms)
            for name, chosen in self.table.sets.items()
            if name in self.precise
        }
        return replace(self.table, events=self.table.events | events, sets=self.table.sets | sets)


def _prefix_of(width: str) -> str:
    return MATRIX if width == "matrix" else SCALAR


def _precise_kinds(name: str, event: Event) -> Kind:
    if event.width != "matrix":
        return Kind.ARITHMETIC
    if "gmma" in name:
        return Kind.WARPGROUP_MMA
    kinds = _MMA_KINDS.get(event.precision, Kind.TENSOR)
    # Only a metric that names one instruction leaves out the warpgroup's.
    return kinds if "_op_" in name or kinds == Kind.MMA_FP64 else kinds | Kind.WARPGROUP_MMA
