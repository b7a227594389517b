"""The three ways in which `perf stat` prints a count: plain, -x and -j.

The layouts are those of Linux's tools/perf/util/stat-display.c. perf prints numbers in the user's
locale in all three, even where that breaks the CSV or the JSON. Timestamps always have a point.
"""

import csv
import re
from collections.abc import Callable

from flopscope.importers.text import GROUP_MARKS, number

# The interval's end, the CPU or thread, the count, the event, the cgroup, the percentage running.
Row = tuple[str | None, str | None, str, str, str | None, str | None]
Parser = Callable[[str], Row | None]

_FIELDS = ("stamp", "place", "value", "event", "cgroup", "percent")
_FEWEST_SEPARATORS = 4
_NO_COUNT = r"<not (?:counted|supported)>"
# A socket, die, cache, core or node, which is followed by its number of CPUs.
_CPU_GROUP = r"(?:S\d+(?:-[A-Z]+\d+)*|N\d+)"
PLAIN_PERCENT = r"[(\[] ?(?P<percent>\d+[.,]\d\d)%[)\]]"

_PLAIN = re.compile(
    r"\s*+(?:(?P<stamp>\d+\.\d{9})\s++)?"
    rf"(?:(?P<place>CPU\d+|{_CPU_GROUP}\s+\d+|\S.{{0,15}}?-\d+)\s++)??"
    rf"(?P<value>\d+(?:[.,{GROUP_MARKS}]\d+)*|{_NO_COUNT})\s++"
    r"(?:(?:msec|ns|Joules|MiB)\s++)?"
    r"(?P<event>[A-Za-z_]\S*+)"
    r"(?:\s++(?P<cgroup>[^\s#(\[]\S*+))?"
    rf"(?:[^%]*+$|.*{PLAIN_PERCENT}|.*)",
    re.IGNORECASE,
)


def plain(line: str) -> Row | None:
    found = _PLAIN.match(line)
    return found.group(*_FIELDS) if found else None  # type: ignore[return-value]


def separated(separator: str) -> Parser:
    """The parser for `perf stat -x SEPARATOR`."""
    s = re.escape(separator)
    pattern = re.compile(
        rf" *+(?:(?P<stamp>\d+\.\d+|summary){s} *+)?"
        rf"(?:(?P<place>CPU\d+|{_CPU_GROUP}{s}\d+|[^{s}]+-\d+){s} *+)??"
        rf"(?P<value>\d+(?:[.,]\d+)?|{_NO_COUNT}) *+{s}"
        rf" *+(?:[A-Za-z][^{s}]*+)?{s} *+"
        # The terms of `cpu/event=0xc7,umask=0x1/` are not quoted.
        rf"(?P<event>[A-Za-z_](?:\w*+/[^/]*+/)?[^{s}\s]*+) *+"
        rf"(?:{s}(?P<cgroup>(?!\s*[\d.]+%?{s})[^{s}%]*+))??"
        rf"(?:{s} *+\d+(?:[.,]\d+)?%)?"
        rf"{s} *+[\d.]+ *+{s} *+(?P<percent>\d+[.,]\d\d(?![\d.])|\d+(?:[.,]\d)?(?=[{s}\s]))",
        re.IGNORECASE,
    )

    def parse(line: str) -> Row | None:
        found = None if '"' in line else pattern.match(line)
        if not found and line.count(separator) >= _FEWEST_SEPARATORS:
            found = pattern.match(_as_perf_wrote_it(line, separator))
        return found.group(*_FIELDS) if found else None  # type: ignore[return-value]

    return parse


def _as_perf_wrote_it(line: str, separator: str) -> str:
    """Without a spreadsheet's quotes, groups of digits and exponents."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line
    for at, cell in enumerate(cells):
        if not re.fullmatch(r"\d+(\.\d+)?", cell) and (value := number(cell)) is not None:
            cells[at] = f"{value.normalize():f}"
    return separator.join(cells) + "\n" * line.endswith("\n")


_JSON_MEMBER = re.compile(
    r'"([\w-]++)" *+: *+"?((?<=")[^"]*+|\d++(?:[.,]\d++)?+(?:[eE][+-]?\d++)?)'
)
_JSON_PLACES = ("thread", "cpu", "core", "cache", "cluster", "die", "socket", "node")


def json(line: str) -> Row | None:
    members = dict(_JSON_MEMBER.findall(line))
    if not ("counter-value" in members and "event" in members and "pcnt-running" in members):
        return None
    if not line.endswith("\n") and not line.rstrip().endswith("}"):
        return None
    place = None
    for key in _JSON_PLACES:
        place = place or members.get(key)
    return (
        members.get("interval") or members.get("timestamp"),
        place,
        members["counter-value"].removesuffix(".000000"),
        members["event"].replace("\\/", "/"),
        members.get("cgroup"),
        members["pcnt-running"],
    )


_PARSERS = [json, *map(separated, ",;\t|:")]


def resembles_machine_readable(line: str) -> bool:
    return '"counter-value"' in line or max(map(line.count, ",;\t")) >= _FEWEST_SEPARATORS


def machine_readable(line: str) -> Parser | None:
    """The parser that reads `line`, if it is a count from -x or -j."""
    return next((parse for parse in _PARSERS if parse(line)), None)
