import os
import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from importers.tool_outputs import (
    INTEL,
    LOCALES,
    SCALAR,
    counts_of,
    example_counts,
    flops_of,
    perf_intervals,
    perf_row,
    perf_run,
    seeded,
)
from support import missing, need_program

FORMS = ["plain", ",", ";", "\t", "json"]
COUNTS = example_counts(INTEL)
FLOPS = flops_of(INTEL, COUNTS)
ZEROS = dict.fromkeys(INTEL, 0)
every_form = pytest.mark.parametrize("form", FORMS)


@seeded
@given(
    form=st.sampled_from(FORMS),
    locale=st.sampled_from(list(LOCALES)),
    counts=counts_of(INTEL),
    percent=st.sampled_from([100, 49.97, 3.5]),
    noise=st.sampled_from([None, 0.25, 12.5]),
    spelling=st.sampled_from(["{}", "{}:u", "{}:uk", "cpu/{}/", "cpu/{}/u", "cpu_core/{}:u/"]),
)
def test_any_run_in_any_locale(imported, form, locale, counts, percent, noise, spelling):
    spelt = {spelling.format(name): count for name, count in counts.items()}
    text = perf_run(form, spelt, 1.25, locale, percent=percent, noise=noise)
    total = imported(text, "cascadelake").total
    assert (total.flops, total.native_count) == (flops_of(INTEL, counts), sum(counts.values()))
    assert total.seconds == 1.25
    assert total.quality == ("measured" if percent == 100 else "scaled")


@seeded
@given(
    form=st.sampled_from(FORMS),
    locale=st.sampled_from(list(LOCALES)),
    intervals=st.lists(counts_of(INTEL), min_size=1, max_size=4),
)
def test_any_intervals(imported, form, locale, intervals):
    result = imported(perf_intervals(form, intervals, locale=locale), "cascadelake")
    assert result.total.flops == flops_of(INTEL, *intervals)
    assert result.total.seconds == 0.5 * len(intervals)
    assert [(sample.seconds, result.flops(sample)) for sample in result.profile.timeline] == [
        (0.5 * end, flops_of(INTEL, *intervals[:end])) for end in range(1, len(intervals) + 1)
    ]


def test_a_long_timeline_is_thinned_evenly_and_loses_no_work(imported):
    result = imported(perf_intervals(",", [{SCALAR: 10}] * 9001, step=1), "cascadelake")
    timeline = result.profile.timeline
    assert 1000 <= len(timeline) <= 2001
    assert all(result.flops(sample) == 10 * sample.seconds for sample in timeline)
    assert {b.seconds - a.seconds for a, b in pairwise(timeline[:-1])} == {8}
    assert (timeline[-1].seconds, result.total.flops) == (9001, 90010)


def test_the_tail_of_an_interval_file_is_not_divided_by_the_whole_run(imported):
    text = "".join(perf_row(",", SCALAR, 10**6, stamp=stamp) for stamp in (101, 102, 103, 104))
    assert imported(text, "cascadelake").total.mflops == 1


@every_form
@pytest.mark.parametrize(
    "spelling", ["r10c7", "r5310c7:u", "cpu/event=0xc7,umask=0x10/", "cpu/config=0x10c7/u"]
)
def test_raw_codes(imported, form, spelling):
    assert imported(perf_run(form, {spelling: 1000}), "cascadelake").total.flops == 4000


def test_a_raw_code_is_never_read_under_another_vendors_table(refusal):
    message = refusal(perf_run("plain", {"r10c7": 1000}), "zen3")
    assert "zen3 has none of its events" in message
    assert "--table" in message


@every_form
def test_a_subset_beside_its_whole_is_not_added_twice(imported, form):
    both = COUNTS["fp_arith_inst_retired.scalar_single"] + COUNTS[SCALAR]
    text = perf_run(form, COUNTS | {"fp_arith_inst_retired.scalar": both})
    assert imported(text, "cascadelake").total.flops == FLOPS
    text = perf_run(form, {"fp_ret_sse_avx_ops.all": 900, "fp_ret_sse_avx_ops.mac_flops": 600})
    assert imported(text, "zen3").total.flops == 900


@every_form
def test_one_event_under_several_names_counts_once(imported, form):
    more = {f"{SCALAR}:u": COUNTS[SCALAR], "r01c7": COUNTS[SCALAR]}
    text = perf_run(form, {f"{SCALAR}:k": 5} | COUNTS | more)
    assert imported(text, "cascadelake").total.flops == FLOPS


@every_form
def test_an_event_that_two_groups_read_counts_once(imported, form):
    lines = perf_run(form, COUNTS).splitlines(keepends=True)
    text = "".join(line * (2 if SCALAR in line else 1) for line in lines)
    assert imported(text, "cascadelake").total.flops == FLOPS


@every_form
@pytest.mark.parametrize("absence", ["<not counted>", "<not supported>"])
def test_an_event_without_a_count_is_named_and_is_not_zero(imported, refusal, form, absence):
    result = imported(perf_run(form, COUNTS | {SCALAR: absence}), "cascadelake")
    assert (result.total.flops, result.total.quality) == (FLOPS - COUNTS[SCALAR], "partial")
    assert "scalar_double" in result.notes.lower()
    assert "no count for" in refusal(perf_run(form, dict.fromkeys(INTEL, absence)), "cascadelake")


@every_form
@pytest.mark.parametrize(("percent", "quality"), [(100, "measured"), (0, "partial")])
def test_a_sleeping_interval_is_no_gap_but_a_starved_one_is(imported, form, percent, quality):
    gap = "".join(perf_row(form, e, "<not counted>", stamp=1, percent=percent) for e in INTEL)
    total = imported(perf_intervals(form, [COUNTS]) + gap, "cascadelake").total
    assert (total.flops, total.seconds, total.quality) == (FLOPS, 1, quality)


@every_form
@pytest.mark.parametrize("place", ["CPU{}", "S{}|8", "S0-D0-C{}|2", "N{}|64"])
def test_cpus_and_sockets_are_summed(imported, form, place):
    place = place.replace("|", {"plain": "     ", "json": ""}.get(form, form))
    text = "".join(perf_run(form, COUNTS, place=place.format(n)) for n in range(3))
    if form == "plain":
        text = "".join(line for line in text.splitlines(keepends=True) if "fp_" in line)
    assert imported(text, "cascadelake").total.flops == 3 * FLOPS


@every_form
def test_threads_are_kept(imported, form):
    rows = {"my solver-41": 100, "omp-42": 7000, "idle-43": "<not counted>"}
    text = "".join(perf_row(form, SCALAR, count, place=place) for place, count in rows.items())
    result = imported(text, "cascadelake")
    threads = result.profile.processes[0].threads
    assert {thread.tid: result.flops(thread) for thread in threads} == {41: 100, 42: 7000}
    assert result.total.flops == 7100


def test_the_cpus_of_json_are_not_threads(imported):
    rows = [(event, cpu) for event in (SCALAR, "duration_time") for cpu in "01"]
    text = "".join(perf_row("json", event, 10**9, place=cpu) for event, cpu in rows)
    result = imported(text, "cascadelake")
    assert (result.total.flops, result.total.seconds) == (2 * 10**9, 1)
    assert not result.profile.processes


def test_cgroups_are_summed_unless_one_holds_the_other(imported, refusal):
    rows = "     1.0,500,,{0},{1},300,33.30,,\n     1.0,70,,{0},{2},300,33.30,,\n"
    result = imported(rows.format(SCALAR, "job/a", "job/b"), "cascadelake")
    assert result.total.flops == 570
    assert list(result.profile.counts.coverage.values()) == [pytest.approx(0.333)]
    assert "count twice" in refusal(rows.format(SCALAR, "job", "job/b"), "cascadelake")


def test_a_percentage_after_a_second_metric(imported):
    text = (
        f"   9,000      {SCALAR} #  1.50 GFLOPs\n"
        "                         #  0.20 FLOPc        (25.00%)\n"
    )
    assert list(imported(text, "cascadelake").profile.counts.coverage.values()) == [0.25]


@every_form
def test_time_on_e_cores_is_not_scaled_into_work(imported, form):
    p_cores = {f"cpu_core/{name}/": 0 for name in INTEL if "512" not in name}
    rows = p_cores | {f"cpu_core/{SCALAR}/": 4000}
    text = "".join(perf_row(form, *row, percent=25) for row in rows.items())
    text += perf_row(form, "cpu_atom/cycles/", 10**9, percent=75)
    total = imported(text, "alderlake").total
    assert (total.flops, total.quality) == (1000, "partial")
    assert "E-cores" in imported(text, "skylake").notes


def test_each_interval_is_unscaled_by_its_own_time_on_p_cores(imported):
    event = f"cpu_core/{SCALAR}/"
    text = perf_row(",", event, 1000, stamp=1) + perf_row(",", event, 100_000, stamp=2, percent=1)
    result = imported(text, "alderlake")
    assert result.total.flops == 1000 + 1000
    assert [result.flops(sample) for sample in result.profile.timeline] == [1000, 2000]


def test_each_thread_is_unscaled_by_its_own_time_on_p_cores(imported):
    event = f"cpu_core/{SCALAR}/"
    text = perf_row(",", event, 1000, place="a-1")
    text += perf_row(",", event, 3000, place="b-2", percent=10)
    result = imported(text, "alderlake")
    assert [result.flops(thread) for thread in result.profile.processes[0].threads] == [1000, 300]
    assert result.total.flops == 1300


def test_modifiers_in_capitals(imported):
    text = perf_row(",", f"{SCALAR}:k", 5) + perf_row(",", f"{SCALAR}:u", 1000)
    assert imported(text.upper(), "cascadelake").total.flops == 1000


def test_work_that_the_named_table_cannot_weigh_is_not_dropped_in_silence(imported):
    result = imported(perf_run("plain", COUNTS), "broadwell")
    assert result.total.quality == "partial"
    assert "512b_packed_double" in result.notes


@pytest.mark.parametrize("form", ["plain", ","])
def test_appended_runs_merge_only_if_their_events_differ(imported, refusal, form):
    halves = [{n: c for n, c in COUNTS.items() if kind in n} for kind in ("double", "single")]
    start = "# started on Mon Jan  5 10:00:00 2026\n\n"
    text = start + perf_run(form, halves[0], 1) + start + perf_run(form, halves[1], 2)
    total = imported(text, "cascadelake").total
    assert (total.flops, total.seconds, total.quality) == (FLOPS, 1.5, "measured")
    assert "second run" in refusal(2 * (start + perf_run(form, COUNTS)), "cascadelake")


def test_ranks_that_share_a_file_are_refused(refusal):
    assert "several runs or ranks" in refusal(2 * perf_run(",", COUNTS), "cascadelake")
    text = perf_run(",", COUNTS) + perf_run(",", ZEROS)
    assert "line 10" in refusal(text, "cascadelake")
    assert "time goes back" in refusal(2 * perf_intervals(",", [COUNTS] * 2), "cascadelake")


@pytest.mark.parametrize("percent", [100, 50])
def test_ranks_that_count_one_event_are_refused_too(imported, refusal, percent):
    flops = perf_row(",", "fp_ret_sse_avx_ops.all", 1000, percent=percent)
    cycles = perf_row(",", "cycles", 5000, percent=percent)
    for rank in (flops, flops + cycles):
        assert "several runs or ranks" in refusal(2 * rank, "zen3")
    groups = [flops, cycles, flops]
    assert imported("".join(groups), "zen3").total.flops == 1000
    text = "".join(f"{stamp}.0,{row}" for stamp in (1, 2) for row in groups)
    assert imported(text, "zen3").total.flops == 2000


def test_a_count_that_the_program_wrote_into_is_refused(refusal):
    text = perf_run("plain", COUNTS, locale="en_US").replace("1,234,000", "1,234,0step 7: 00")
    assert "line 4: cannot read the count" in refusal(text, "cascadelake")


def test_without_a_time_the_count_stands(imported):
    text = "".join(perf_row(",", *row) for row in COUNTS.items())
    result = imported(text, "cascadelake")
    assert (result.total.flops, result.total.mflops) == (FLOPS, None)
    assert "--seconds" in result.notes
    assert imported(text, "cascadelake", seconds=4).total.mflops == FLOPS / 4e6


def test_perf_does_not_name_the_chip(refusal):
    message = refusal(perf_run("plain", COUNTS))
    assert "--table" in message
    assert "cascadelake" in message


PAGE_FAULTS = """
[sets.all]
events = ["page-faults"]
[events.page-faults]
weight = 3
type = "software"
config = 2
"""


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = [need_program("localedef"), "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"]
    if subprocess.run(command, capture_output=True).returncode:
        missing("the de_DE locale's source")
    return folder


@pytest.mark.parametrize("locale", ["C", "de_DE.UTF-8"])
@pytest.mark.parametrize(
    "options",
    ["", "-x,", "-x;", "-j", "-r2", "-r2 -x,", "-I20", "-I20 --summary", "-I20 -x, --summary"],
)
def test_the_real_perf(imported, tmp_path, locales, locale, options):
    """Touching 3,000 pages faults at least 3,000 times, and starting Python adds under 2,000."""
    program = (
        "import mmap, time\n"
        "pages = mmap.mmap(-1, 3000 * mmap.PAGESIZE)\n"
        "for at in range(3000): pages[at * mmap.PAGESIZE] = 1\n"
        "time.sleep(0.05)"
    )
    events = ["-e", "task-clock,page-faults,duration_time"]
    command = [need_program("perf"), "stat", *events, *options.split(), sys.executable, "-S"]
    environment = os.environ | {"LOCPATH": str(locales), "LC_ALL": locale}
    done = subprocess.run([*command, "-"], input=b"", capture_output=True, env=environment)
    if done.returncode:
        pytest.skip("perf stat is not allowed to count here")
    (tmp_path / "touch.py").write_text(program)
    (tmp_path / "faults.toml").write_text(PAGE_FAULTS)
    done = subprocess.run([*command, tmp_path / "touch.py"], capture_output=True, env=environment)
    total = imported(done.stderr, str(tmp_path / "faults.toml")).total
    assert 3 * 3000 <= total.flops < 3 * 5000
    assert 0.05 <= total.seconds < 60
