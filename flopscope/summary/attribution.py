"""Where the work was: functions, source lines, processes, and the events that were read."""

from collections.abc import Iterable
from typing import Literal

from flopscope import formula
from flopscope.counts import scaled_count
from flopscope.normalise import form_flops, normalise
from flopscope.profile import Counts, Function, Profile, Source
from flopscope.summary.rows import EventRow, FunctionRow, LineRow, ProcessRow, ThreadRow
from flopscope.summary.sums import plus


class Functions:
    """Summed over processes, ranks and GPUs."""

    def __init__(self) -> None:
        self._functions: dict[tuple[str, str], FunctionRow] = {}
        self._lines: dict[tuple[str, str, str, int], LineRow] = {}

    def add(self, profile: Profile) -> None:
        if profile.cpu:
            self._add(profile.cpu, profile.functions, "cpu")
        for gpu in profile.gpus:
            self._add(gpu.source, gpu.kernels, "gpu")

    def rows(self) -> tuple[list[FunctionRow], list[LineRow]]:
        """Each with the most FLOPs first. CPU code that did none is left out."""
        lines = sorted(self._lines.items(), key=lambda item: -(item[1].flops or 0))
        for key, line in reversed(lines):
            function = self._functions[key[:2]]
            function.file, function.line = line.file, line.line
        functions = [row for row in self._functions.values() if row.flops or row.device == "gpu"]
        functions.sort(key=lambda row: -(row.flops or 0))
        return functions, [line for _, line in lines if line.flops]

    def _add(
        self, source: Source, functions: Iterable[Function], device: Literal["cpu", "gpu"]
    ) -> None:
        for function in functions:
            figures = normalise(source, function.counts, None)
            key = function.name, function.module
            if key not in self._functions:
                self._functions[key] = FunctionRow(name=key[0], module=key[1], device=device)
            row = self._functions[key]
            row.flops = plus(row.flops, figures.flops)
            row.native_count = plus(row.native_count, figures.native_count)
            if function.file and function.line:
                place = LineRow(file=function.file, line=function.line, function=function.name)
                line = self._lines.setdefault((*key, function.file, function.line), place)
                line.flops = plus(line.flops, figures.flops)


def processes(profile: Profile, rank: int | None) -> list[ProcessRow]:
    def flops(counts: Counts) -> int | None:
        return normalise(profile.cpu, counts, None).flops if profile.cpu else None

    return [
        ProcessRow(
            pid=process.pid,
            name=process.name,
            rank=rank,
            host=profile.machine.host,
            flops=flops(process.counts),
            threads=[ThreadRow(tid=t.tid, flops=flops(t.counts)) for t in process.threads],
        )
        for process in profile.processes
    ]


class Events:
    """Raw counts summed over ranks, each with its least coverage."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], EventRow] = {}

    def add(self, device: str, source: Source, counts: Counts) -> None:
        flops = _flops_by_event(source, counts)
        for name, count in counts.events.items():
            if (device, name) not in self._rows:
                self._rows[device, name] = EventRow(device=device, name=name)
            row = self._rows[device, name]
            row.count += count
            row.coverage = min(row.coverage, counts.coverage.get(name, 1))
            row.flops = plus(row.flops, flops.get(name))

    def rows(self) -> list[EventRow]:
        return sorted(self._rows.values(), key=lambda row: (row.device, -(row.flops or 0)))


def _flops_by_event(source: Source, counts: Counts) -> dict[str, int]:
    """Each event's share of the FLOPs, where the figure is a plain sum of shares."""
    flops: dict[str, int] = {}
    if source.quality == "unavailable":
        return flops
    if source.table is None:
        for name, count in counts.events.items():
            form = source.forms.get(name)
            if form and (kind := source.classes.get(form.mnemonic)):
                idle = counts.idle_lanes.get(name, 0) * kind.flops_per_lane
                flops[name] = max(count * form_flops(form, kind) - idle, 0)
        return flops
    chosen = formula.choose(source.table, counts.events)
    if chosen and not chosen.terms and chosen.quality != "unavailable":
        for name, event in chosen.events.items():
            weight = formula.weight_of(event, source.vector_bits or source.table.vector_bits)
            if weight is not None:
                count = counts.events[name] if event.pmu else scaled_count(counts, name)
                flops[name] = round(count * weight)
    return flops
