"""The tables that likwid-perfctr and likwid-mpirun print, boxed or as CSV (-O)."""

import csv
import re
from dataclasses import dataclass, field
from decimal import Decimal

from flopscope.importers import saved_text
from flopscope.importers.reading import IsEvent

BANNER = re.compile(r"""\s*"?CPU (name|type|clock):(.*)""", re.IGNORECASE)
# `HWThread 3` or `Core 3`, and likwid-mpirun's `host:rank:3`.
THREAD = re.compile(
    r"(?:(?:HWThread|Core) *|[^:]+:(?P<rank>\d{1,7}):)(?P<number>\d{1,6})", re.IGNORECASE | re.ASCII
)
_BOXED_TITLE = re.compile(
    r"\s*(?:Region (?P<region>.*), )?Group(?: (?P<group>\d+):|: (?P<job_group>\d+)\s*$)",
    re.IGNORECASE,
)
_JOB_REGION = re.compile(r"\s*Region: (.*)", re.IGNORECASE)
_CSV_TITLE = re.compile(
    r"""\s*"?TABLE *"?(?P<separator>[,;\t])[\s"]*"""
    r"""(?:Region (?P<region>.*?)[ "]*(?P=separator)[\s"]*)?"""
    r"Group (?P<group>\d+) (?P<kind>[\w ]+).*?(?P=separator)[ \"]*"
    r"(?P<rows>\d+(?:[.,]\d+)?(?:E\+?\d+)?)[\"\s,;]*$",
    re.IGNORECASE,
)
_CSV_COUNT = re.compile(r'"?(\w+)[" ]*[,;\t][" ]*(?:PMC|FIXC)\d', re.IGNORECASE)
_NO_VALUE = {"", "-", "nil", "nan", "-nan", "inf", "-inf"}
_RUNTIMES = {"rdtscruntimes", "runtimerdtscs"}
_CALLS = {"callcount", "regioncalls"}


@dataclass
class GroupTables:
    """One group of events in one region. Values go by the hardware thread's label."""

    line: int
    region: str | None
    group: str
    # Under likwid-mpirun, a `Region:` line is a title only if the table gives calls.
    region_if_called: str | None = None
    threads: list[str] = field(default_factory=list)
    events: dict[str, dict[str, int | None]] = field(default_factory=dict)
    runtimes: dict[str, Decimal] = field(default_factory=dict)
    calls: int | None = None

    @property
    def seconds(self) -> float:
        """Of the slowest thread, or 0 where no time is given."""
        return float(max(self.runtimes.values(), default=0))


class LikwidParser:
    """Both layouts are titles followed by the same tables, each known by its first cell."""

    def __init__(self, lines: saved_text.Lines, is_event: IsEvent) -> None:
        self.banner: dict[str, str] = {}
        self.blocks: list[GroupTables] = []
        self._lines = lines
        self._is_event = is_event
        self._header: list[str] = []
        self._separator = ","
        # Rows that the title of a CSV table promised and that have not come yet.
        self._rows_due = 0
        # A program may print what looks like a title, so it counts only if a table follows.
        self._title: GroupTables | None = None

    def read(self) -> None:
        lines = self._lines
        # A box has three rules: above its header, below it, and at its end.
        rules, in_box, announced = 0, False, False
        above = ""
        for line in lines.from_current():
            line = line.replace("\xa0", " ")
            stripped = line.strip()
            if stripped.startswith("+-"):
                rules += 1
                in_box = in_box and rules < 2
            elif in_box and stripped and not stripped[0] == stripped[-1] == "|":
                if lines.unterminated:
                    raise lines.cut_off("inside a table")
                raise lines.error(f"{saved_text.excerpt(line)} is not a table's row; mend the line")
            elif stripped.startswith("|"):
                cells = [cell.strip() for cell in stripped.strip("|").split("|")]
                if self._begins_table(cells):
                    rules, in_box, announced = 0, True, False
                elif in_box:
                    self._row(cells)
            elif title := _CSV_TITLE.match(line):
                self._refuse_short_table()
                self._separator = title["separator"]
                self._rows_due = saved_text.count(title["rows"]) or 0
                self._header, self._title, announced = [], None, False
                if title["kind"].strip().lower() == "raw":
                    self.blocks.append(GroupTables(lines.number, title["region"], title["group"]))
            elif title := _BOXED_TITLE.match(line):
                group = title["group"] or title["job_group"]
                self._title = GroupTables(lines.number, title["region"], group)
                if title["job_group"] and (region := _JOB_REGION.match(above)):
                    self._title.region_if_called = region[1]
            elif banner := BANNER.match(line):
                self.banner.setdefault(banner[1].lower(), banner[2].strip('" \t\r,;'))
                announced = True
            elif self._rows_due and stripped.strip(",;"):
                self._csv_row(stripped)
            elif (first := _CSV_COUNT.match(stripped)) and self._is_event(first[1]):
                raise lines.error("this count is outside any table; copy the file again")
            elif stripped:
                self._title = None
            above = stripped or above
        if in_box or self._rows_due:
            raise lines.cut_off("inside a table")
        if announced or self._title or not self.blocks or not self.blocks[-1].threads:
            raise lines.cut_off("before a table of events")

    def _refuse_short_table(self) -> None:
        if self._rows_due:
            raise self._lines.error(
                f"the table above lacks {self._rows_due} of the rows that its title promises; "
                "copy the file again"
            )

    def _csv_row(self, line: str) -> None:
        try:
            row = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))
        except csv.Error as error:
            raise self._lines.error(f"this is not valid CSV ({error}); export it again") from None
        cells = [cell.strip() for cell in row]
        if self._begins_table(cells):
            return
        self._row(cells)
        if self._header and saved_text.label(self._header[0]) != "regioninfo":
            self._rows_due -= 1
            # The last count of a file without a final line break may have lost digits.
            if (
                self._lines.unterminated
                and saved_text.label(self._header[0]) == "event"
                and cells[-1]
            ):
                raise self._lines.cut_off("inside a table")

    def _begins_table(self, cells: list[str]) -> bool:
        kind = saved_text.label(cells[0])
        if kind not in ("regioninfo", "event", "metric"):
            return False
        self._header = [cell for cell in cells if cell]
        if any(re.match(r"GPU ?\d", cell, re.IGNORECASE) for cell in cells):
            raise self._lines.error(
                "LIKWID's GPU tables are not read; import ncu's or rocprof's CSV instead"
            )
        title, self._title = self._title, None
        if not (threads := self._threads()):
            return True
        if title or not self.blocks:
            self.blocks.append(title or GroupTables(self._lines.number, None, "1"))
        block = self.blocks[-1]
        if block.threads and kind != "metric":
            raise self._lines.error(
                "this table has no title that names its region or group, so its counts cannot "
                "be placed; give the output of likwid-perfctr or likwid-mpirun as it was printed"
            )
        if kind == "event":
            block.threads = list(dict.fromkeys(threads))
        return True

    def _threads(self) -> list[str]:
        """The header's columns, if each is a hardware thread."""
        columns = [cell for cell in self._header[1:] if saved_text.label(cell) != "counter"]
        return columns if all(map(THREAD.fullmatch, columns)) else []

    def _row(self, cells: list[str]) -> None:
        header, name = self._header, cells[0]
        if len(cells) < len(header) and self._lines.unterminated:
            raise self._lines.cut_off("inside a table")
        label = saved_text.label(name)
        is_count = bool(header) and saved_text.label(header[0]) == "event" and self._is_event(name)
        if not (is_count or label in _RUNTIMES or label in _CALLS):
            return
        # STAT tables repeat the threads' sums, and others are the program's.
        if not (threads := self._threads()):
            if is_count and "sum" not in map(saved_text.label, header):
                raise self._lines.error(
                    f"the columns {saved_text.excerpt(', '.join(header))} are not hardware "
                    "threads; give LIKWID's output as it was printed, or type event,count"
                )
            return
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise self._lines.error(
                "the cells of this row do not match the header's; copy the file again"
            )
        # With several groups, likwid-mpirun repeats each thread's column.
        values: dict[str, str] = {}
        for thread, cell in zip(threads, cells[len(header) - len(threads) :], strict=False):
            if values.setdefault(thread, cell) != cell:
                raise self._lines.error(f"{thread!r} has two columns that differ; keep one")
        block = self.blocks[-1]
        if is_count:
            block.events.setdefault(name, {t: self._count(cell) for t, cell in values.items()})
        elif label in _CALLS:
            block.calls = sum(self._count(cell) or 0 for cell in values.values())
            block.region = block.region or block.region_if_called
        else:
            for thread, cell in values.items():
                # The time is printed twice, with different rounding.
                if time := saved_text.decimal(cell):
                    both = block.runtimes.get(thread, time), time
                    block.runtimes[thread] = max(both, key=lambda t: len(t.as_tuple().digits))

    def _count(self, cell: str) -> int | None:
        # A difference that wrapped is printed as 2**64, rounded either way.
        value = saved_text.number(cell)
        if value is None and cell.lower() not in _NO_VALUE:
            raise self._lines.error(f"{saved_text.excerpt(cell)} is not a count; mend the line")
        return None if value is None else round(value)
