"""Short cuts round `normalise`, which a large job would otherwise call a million times."""

from operator import mul

from msgspec.structs import replace

from flopscope import formula
from flopscope.counts import scaled_count
from flopscope.normalise import form_flops, normalise
from flopscope.profile import Counts, Source


class Reader:
    """The FLOPs in the counts of one source, without their splits or quality."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # For each instruction form, the FLOPs of one execution and of one of its lanes.
        self._weights: dict[str, int] = {}
        self._lane_weights: dict[str, int] = {}
        self._has_forms = source.table is None and source.quality != "unavailable"
        for key, form in source.forms.items() if self._has_forms else ():
            if kind := source.classes.get(form.mnemonic):
                self._weights[key] = max(form_flops(form, kind), 0)
                self._lane_weights[key] = kind.flops_per_lane

    def is_plain(self, counts: Counts) -> bool:
        """Plain counts may be added up first, and normalised once."""
        return (
            self._has_forms
            and not (counts.idle_lanes or counts.idle_instructions)
            and counts.events.keys() <= self._weights.keys()
        )

    def flops(self, counts: Counts) -> int | None:
        if not self.is_plain(counts):
            return normalise(self.source, counts, None).flops
        return sum(map(mul, counts.events.values(), map(self._weights.__getitem__, counts.events)))

    def native_count(self, counts: Counts) -> int | None:
        if not self.is_plain(counts):
            return normalise(self.source, counts, None).native_count
        return sum([count for key, count in counts.events.items() if self._lane_weights[key]])

    def flops_by_event(self, counts: Counts) -> dict[str, int]:
        """Each event's share, where the figure is a plain sum of shares."""
        table = self.source.table
        if table is None or self.source.quality == "unavailable":
            idle = counts.idle_lanes
            return {
                key: max(count * self._weights[key] - idle.get(key, 0) * self._lane_weights[key], 0)
                for key, count in counts.events.items()
                if key in self._weights
            }
        flops = {}
        chosen = formula.choose(table, counts.events)
        if chosen and not chosen.terms and chosen.quality != "unavailable":
            for name, event in chosen.events.items():
                weight = formula.weight_of(event, self.source.vector_bits or table.vector_bits)
                if weight is not None:
                    count = counts.events[name] if event.pmu else scaled_count(counts, name)
                    flops[name] = round(count * weight)
        return flops


class Readers:
    """Every rank's file has its own copy of a source. Ranks that agree share one reader."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str | None], Reader] = {}

    def of(self, source: Source) -> Reader:
        key = source.backend, source.table.name if source.table else None
        reader = self._latest.get(key)
        if reader is None:
            self._latest[key] = Reader(source)
        elif reader.source is not source and reader.source != source:
            # Ranks differ in the forms that they met, but seldom in what a form is.
            known = reader.source
            forms, classes = known.forms | source.forms, known.classes | source.classes
            joint = replace(source, forms=forms, classes=classes)
            if joint != known:
                self._latest[key] = Reader(joint)
        return self._latest[key]
