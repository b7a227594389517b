"""The three ways in which `perf stat` prints a count: plain, -x and -j.

The layouts are those of Linux's tools/perf/util/stat-display.c. perf prints numbers in the user's
locale in all three, even where that breaks the CSV or the JSON. Timestamps always have a point.
"""

import re
from collections.abc import Callable

from flopscope.importers.text import GROUP_MARKS

# The interval's end, the CPU or thread, the count, the event, the cgroup, the percentage running.
Row = tuple[str | None, str | None, str, str, str | None, str | None]
Parser = Callable[[str], Row | None]

_FIELDS = ("stamp", "place", "value", "event", "cgroup", "percent")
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
        rf"{s} *+\d+ *+{s} *+(?P<percent>\d+[.,]\d\d(?![\d.])|\d+(?:[.,]\d)?(?=[{s}\s]))",
        re.IGNORECASE,
    )

    def parse(line: str) -> Row | None:
        found = pattern.match(line.replace('"', ""))
        return found.group(*_FIELDS) if found else None  # type: ignore[return-value]

    return parse


_JSON_MEMBER = re.compile(r'"([\w-]++)" *+: *+"?((?<=")[^"]*+|\d++(?:[.,]\d++)?)')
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


def machine_readable(line: str) -> Parser | None:
    """The parser that reads `line`, if it is a count from -x or -j."""
    return next((parse for parse in _PARSERS if parse(line)), None)
