"""Every format, as people save it, cut it off and damage it."""

import contextlib
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from importers import tool_outputs as tools

from flopscope.errors import InputError
from flopscope.importers import import_file
from flopscope.profile import storage

INTEL = tools.example_counts(tools.INTEL)
LIKWID = [tools.example_counts(tools.LIKWID_INTEL)] * 2
LAUNCHES = [("k", 0, tools.ncu_metrics(tools.example_counts(tools.NVIDIA)))] * 2
DISPATCHES = [("k", 0, 1000, tools.example_counts(tools.AMD))] * 2

# Each file, and the table that it needs.
FILES = {
    "perf": (tools.perf_run("plain", INTEL, locale="en_US"), "cascadelake"),
    "perf -x": (tools.perf_run(",", INTEL), "cascadelake"),
    "perf -j": (tools.perf_run("json", INTEL), "cascadelake"),
    "perf -I": (tools.perf_intervals("plain", [INTEL] * 2), "cascadelake"),
    "perf -I -x": (tools.perf_intervals(",", [INTEL] * 2, percent=33.33), "cascadelake"),
    "likwid": (tools.likwid_banner() + tools.likwid_group("boxed", LIKWID, region="a"), None),
    "likwid -O": (tools.likwid_banner() + tools.likwid_group("csv", LIKWID), None),
    "papi": (tools.papi_file([tools.papi_record("a", 10**9, PAPI_FP_OPS=1234)]), None),
    "ncu": (tools.ncu_file(LAUNCHES), None),
    "ncu raw": (tools.ncu_file(LAUNCHES, "raw"), None),
    "rocprof": (tools.rocprof_file(1, DISPATCHES), "gfx90a"),
    "rocprofv3": (tools.rocprof_file(3, DISPATCHES), "gfx90a"),
    "typed": (tools.typed_file(INTEL), "cascadelake"),
}
PROGRAM_OUTPUT = 'Solving, "quickly\n  1000 iterations\n5 output.txt\nstep,1,0.5\n| a | b |\n{\n'
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text.lstrip("\n"),
    "program output": lambda text: PROGRAM_OUTPUT + text,
    "the program's own CSV": lambda text: "name,value\ncells,4\n" + text,
    "the command pasted": lambda text: f"$ perf stat -e {','.join(INTEL)} ./solve\n{text}",
    "Latin-1 output": lambda text: "Größe 5\n".encode("latin-1") + text.encode(),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no final line break": lambda text: text.rstrip(),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
SPREADSHEET = {
    "upper case": str.upper,
    "lower case": str.lower,
    "semicolons": lambda text: text.replace('","', '";"') if '"ID"' in text else _with(text, ";"),
    "tabs": lambda text: text.replace('","', '"\t"') if '"ID"' in text else _with(text, "\t"),
}
CSV_FILES = ["perf -x", "likwid -O", "ncu", "ncu raw", "rocprof", "rocprofv3", "typed"]


def _with(text, separator):
    return text.replace(",", separator)


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, way) for name in FILES for way in SAVED]
    + [(name, way) for name in CSV_FILES for way in SPREADSHEET],
)
def test_a_saved_file_gives_the_clean_files_result(imported, name, way):
    text, table = FILES[name]
    clean = imported(text, table).total
    assert clean.mflops
    assert imported((SAVED | SPREADSHEET)[way](text), table).total == clean


@pytest.mark.parametrize("name", [name for name in FILES if name != "typed"])
def test_a_file_cut_inside_a_line_is_refused_or_has_lost_no_count(imported, name):
    """A cut at the end of a line can leave a valid, shorter file. Any other must be noticed."""
    text, table = FILES[name]
    whole = imported(text, table).total.flops
    for end in range(1, len(text), 1 + len(text) // 70):
        line_end = text.index("\n", len(text[:end].rstrip(" {") or " ") - 1) + 1
        with contextlib.suppress(InputError):
            flops = imported(text[:end], table).total.flops
            if flops != whole:
                assert flops == imported(text[:line_end], table).total.flops, text[:end][-80:]


@pytest.mark.parametrize(
    ("name", "lines_lost"),
    [
        *[("perf", 8), ("perf -I", 2), ("perf -I -x", 1), ("likwid", 25), ("likwid -O", 18)],
        *[("papi", 2), ("ncu", 1), ("rocprofv3", 3)],
    ],
)
def test_a_file_cut_between_lines_is_refused(refusal, name, lines_lost):
    text, table = FILES[name]
    assert "cut off" in refusal("".join(text.splitlines(keepends=True)[:-lines_lost]), table)


@settings(tools.seeded, max_examples=300)
@given(
    name=st.sampled_from(list(FILES)),
    where=st.floats(0, 1),
    lost=st.integers(0, 40),
    put=st.sampled_from(["", "\n", ",", '"', "|", "-", "\0", "9" * 5000, "e999", "\u0663", "nan"]),
)
def test_damage_gives_a_profile_or_one_line(imported, tmp_path, name, where, lost, put):
    text, table = FILES[name]
    at = int(where * len(text))
    try:
        profile = imported(text[:at] + put + text[at + lost :], table).profile
    except InputError as error:
        assert len(str(error).splitlines()) == 1
        assert len(str(error)) < 600
    else:
        storage.save(profile, tmp_path / "profile.json")
        assert storage.load(tmp_path / "profile.json") == profile


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"Dear reader,\nthere are 3 apples.\n", "no counts were found"),
        (b'{"results": [1, 2]}\n', "no counts were found"),
        (b"PERFILE2h\0\0\0", "perf record"),
        (b"\x7fELF\2\1\1\0", "not UTF-8 text"),
        (FILES["typed"][0].encode("utf-16"), "not UTF-8 text"),
        (gzip.compress(b"event,count", mtime=0), "compressed"),
        (b'{"format":1}', "already a flopscope profile"),
        (b"event,count\n", "no floating-point event"),
        (tools.perf_run("plain", {"cycles": 5}), "no floating-point event"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_foreign_files(refusal, content, cause):
    assert cause in refusal(content)


def test_an_oversized_file_is_refused(tmp_path):
    path = tmp_path / "huge.txt"
    with path.open("w") as file:
        file.write(FILES["perf"][0])
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="limit of 1 GiB"):
        import_file(str(path), table="cascadelake")


@pytest.mark.parametrize("count", ['"1,234,000"', "1.234E+06", "1 234 000", "1234000.0"])
def test_perfs_csv_after_a_spreadsheet(imported, count):
    text, table = FILES["perf -I -x"]
    assert imported(text.replace("1234000", count), table).total == imported(text, table).total


@pytest.mark.parametrize("rows", ["9E+00", "9.00E+00", "9.00", '"9,00"'])
def test_a_likwid_titles_number_of_rows_after_a_spreadsheet(imported, rows):
    text = FILES["likwid -O"][0].replace("FLOPS_DP,9,", f"FLOPS_DP,{rows},")
    assert rows in text
    assert imported(text).total.flops == tools.flops_of(tools.LIKWID_INTEL, *LIKWID)


@pytest.mark.parametrize(
    ("name", "good", "bad", "cause"),
    [
        ("perf -I -x", "1234000", "#DIV/0!", "line 1: cannot read the count"),
        ("perf -j", "100.00", "null", "line 1: cannot read the count"),
        ("perf -j", "100.00", '"n/a"', "line 1: the percentage"),
        ("likwid -O", "Group 1 Raw,", "", "line 9: this count is outside any table"),
    ],
)
def test_a_damaged_first_row_is_not_taken_for_program_output(refusal, name, good, bad, cause):
    text, table = FILES[name]
    assert cause in refusal(text.replace(good, bad, 1), table)


def test_a_spreadsheets_total_is_not_another_dispatch(imported):
    text, table = FILES["rocprof"]
    total = "Total,,,,," + "5," * 19 + "5\n"
    assert imported(text + total, table).total == imported(text, table).total
