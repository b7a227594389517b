import json
import os

import pytest
from importers.tool_outputs import (
    AMD,
    INTEL,
    example_counts,
    flops_of,
    likwid_banner,
    likwid_group,
    papi_file,
    papi_record,
    perf_run,
    rocprof_file,
)
from support import flopscope, summary_of

COUNTS = example_counts(INTEL)
TEXT = perf_run("plain", COUNTS)


def imported_as(path, text, *options):
    path.write_text(text)
    profile = path.with_suffix(".out.json")
    done = flopscope("import", path, "-o", profile, *options)
    assert done.returncode == 0, done.stderr
    return profile


def test_from_a_pipe_to_a_report(tmp_path):
    profile = tmp_path / "dane.json"
    options = ("--table", "ruby", "--seconds", 4, "--label", os.fsdecode(b"caf\xe9"))
    done = flopscope("import", "-", "-o", profile, *options, input=TEXT)
    assert done.returncode == 0, done.stderr
    assert "MFLOPS" in done.stderr
    summary = summary_of(profile)
    assert summary["total"]["mflops"] == flops_of(INTEL, COUNTS) / 4e6
    assert summary["label"] == "caf\\xe9"
    assert (summary["command"], summary["machine"]["table"]) == (["./solve", "100"], "cascadelake")


def test_one_saxpy_on_two_chips_differs_in_the_native_count_alone(tmp_path):
    """LIKWID.jl's published readings of a SAXPY of 1e8 elements."""
    intel = {
        "FP_ARITH_INST_RETIRED_SCALAR_SINGLE": 111,
        "FP_ARITH_INST_RETIRED_256B_PACKED_SINGLE": 25_000_000,
    }
    first = likwid_banner() + likwid_group("boxed", [intel], 0.090796, "saxpy")
    second = "cpu,EPYC 7402\nRETIRED_SSE_AVX_FLOPS_ALL,200000400\nseconds,0.058149\n"
    profiles = [
        imported_as(tmp_path / "intel.txt", first, "--label", "intel"),
        imported_as(tmp_path / "amd.csv", second, "--label", "amd"),
    ]
    a, b = json.loads(flopscope("compare", "--format", "json", *profiles).stdout)["runs"]
    assert (a["label"], a["native_count"], a["flops"]) == ("intel", 25_000_111, 200_000_111)
    assert (b["label"], b["native_count"], b["flops"]) == ("amd", 200_000_400, 200_000_400)
    assert b["speedup"] == pytest.approx(1.56, abs=0.005)


def test_a_gpu_profile_reports_its_total(tmp_path):
    counts = dict.fromkeys(AMD, 0) | {"SQ_INSTS_VALU_FMA_F64": 1000}
    text = rocprof_file(3, [("axpy", 2, 1000, counts)])
    summary = summary_of(imported_as(tmp_path / "counters.csv", text, "--table", "tioga"))
    assert (summary["total"]["flops"], summary["total"]["quality"]) == (128_000, "measured")
    assert summary["gpus"][0]["mflops"] == pytest.approx(128_000)


def test_papis_ranks_merge_into_a_job(tmp_path):
    profiles = [
        imported_as(
            tmp_path / f"rank_00000{rank}.json",
            papi_file([papi_record("solve", (1 + rank) * 10**9, PAPI_FP_OPS=10**6)]),
        )
        for rank in range(2)
    ]
    total = summary_of(*profiles)["total"]
    assert (total["flops"], total["seconds"]) == (2 * 10**6, 2)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("perf.txt -o old.json", 1, "--table"),
        ("absent.txt -o old.json", 1, "No such file"),
        ("perf.txt -o perf.txt --table zen3", 1, "would replace an input"),
        ("perf.txt -o old.json --table cascadelake --seconds nan", 2, "not a time"),
    ],
)
def test_a_failure_is_one_line_and_loses_nothing(tmp_path, arguments, status, cause):
    files = {"perf.txt": TEXT, "old.json": "old"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = flopscope("import", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, 1)
    assert cause in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
