"""`flopscope run --python`: native work, charged to the user's lines."""

import glob
import os
import shutil
import subprocess
import sys

import pytest
from support import flopscope, summary_of

from flopscope.backends.software.binaries import unavailable_reason

pytestmark = pytest.mark.skipif(bool(unavailable_reason()), reason=str(unavailable_reason()))

PRODUCTS = """\
import numpy
n = 1000
single, double = numpy.ones((n, n), "f4"), numpy.eye(n) + 1
def größe():
    return [single @ single for _ in range(8)]
größe()
for _ in range(8):
    numpy.linalg.multi_dot([double, double])
"""
NEIGHBOURS = """\
import numpy, os, threading
a, b, c = (numpy.ones((n, n)) for n in (160, 200, 300))
for _ in range(10):
    a @ a
    numpy.dot(b, b)
    c @ c
    c + c
b @ b
a + a
def called_back(_):
    return b @ b
numpy.frompyfunc(called_back, 1, 1)([1, 2, 3])
def in_thread():
    a @ a
thread = threading.Thread(target=in_thread)
thread.start(), thread.join()
if not os.fork():
    c + c
    b + b
    os._exit(0)
os.wait()
"""
BRIEF_CALLS = """\
import numpy
small, large = numpy.ones(64), numpy.ones(1024)
for _ in range(300_000):
    small + small
    large + large
"""
# Any version has ctypes. The wait is for a sample, which finds the interpreter.
THROUGH_CTYPES = """\
import ctypes, time
add = ctypes.CDLL("./adds.so").add
while time.process_time_ns() < 200_000_000: pass
for _ in range(20):
    add(1000)
    add(7000)
"""
# Each loop has several times the calls that can be watched, and all lines use one kernel.
PHASES = """\
import ctypes, time
add = ctypes.CDLL("./adds.so").add
while time.process_time_ns() < 200_000_000: pass
for _ in range(100_000): add(100)
for _ in range(40_000): add(700)
add(50_000)
for _ in range(60_000): add(10)
add(30_000)
"""
# Lines 6 and 8 first differ from the loop before them inside the library.
AFTER_WHILE = """\
import ctypes, time
add = ctypes.CDLL("./adds.so").add_in_parts
while time.process_time_ns() < 200_000_000: pass
def work(i):
    while i < 100_000: add(100); i += 1
    add(500_000)
    while i < 200_000: add(100); i += 1
    add(300_000)
work(0)
"""
NUMPY_AFTER_WHILE = """\
import numpy
small, large, i = numpy.ones(64), numpy.ones(1_000_000), 0
while i < 200_000: small + small; i += 1
large + large
while i < 400_000: small + small; i += 1
large + large
"""
ADDS = """
void add(int n) { volatile double sum = 0; while (n--) sum += 1.5; }
void add_in_parts(int n) { for (; n > 1000; n -= 1000) add(1000); add(n); }
"""
# Line 3 runs on without arithmetic, so that a sample finds it after the last of that.
LOOPS = """\
import copy, functools, itertools, string
def multiply(value):
    for on in itertools.chain(*map(itertools.repeat, (1, 0), [4_000_000] * 2)): on and value * 1.0
multiply(1.0)
nested = functools.reduce(lambda inner, _: [inner], range(200), list(range(20_000)))
for _ in range(10): copy.deepcopy(nested)
for _ in range(500_000): string.Template("")
"""


def python_of(tmp_path, source, *command, **variables):
    (tmp_path / "app.py").write_text(source)
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    done = flopscope("run", "-o", "p.json", *command, "app.py", cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    return summary_of(tmp_path / "p.json"), done.stderr


def other_python(minor):
    installed = glob.glob(os.path.expanduser(f"~/.pyenv/versions/3.{minor}.*/bin/python"))
    return next(iter(installed), None) or shutil.which(f"python3.{minor}")


def python_or_skip(minor):
    python = other_python(minor) if minor else sys.executable
    return python or pytest.skip(f"there is no Python 3.{minor}")


def build_adds(folder):
    build = ["gcc", "-O1", "-shared", "-fPIC", "-xc", "-", "-o", folder / "adds.so"]
    subprocess.run(build, input=ADDS, text=True, check=True)


def flops_by_line(summary):
    return {row["line"]: row["flops"] for row in summary["python"]["lines"]}


every_version = pytest.mark.parametrize(
    "minor", [None, *(pytest.param(n, marks=pytest.mark.long) for n in (11, 12, 13, 14))]
)


def test_a_pools_work_goes_to_the_line_that_caused_it(tmp_path):
    summary, report = python_of(tmp_path, PRODUCTS, OPENBLAS_NUM_THREADS="2")
    lines = {row["line"]: row for row in summary["python"]["lines"] if row["flops"] > 1e9}
    assert {line: row["flops"] for line, row in lines.items()} == pytest.approx(
        {5: 16e9, 8: 16e9}, rel=0.02
    )
    assert "sgemm" in lines[5]["kernel"] and "dgemm" in lines[8]["kernel"]
    assert (
        lines[5]["file"].endswith("app.py") and 0 < lines[5]["seconds"] <= lines[5]["cpu_seconds"]
    )
    totals = {row["name"]: row["total_flops"] for row in summary["python"]["functions"]}
    assert (totals["größe"], totals["<module>"]) == pytest.approx((16e9, 32e9), rel=0.02)
    assert any("größe (app.py:5)" in path["frames"] for path in summary["paths"])
    assert "app.py:8" in report
    shown = flopscope("report", tmp_path / "p.json", "--by", "python", "--filter", "größe").stdout
    assert "app.py:5" in shown and "app.py:8" not in shown


def test_short_lines_that_share_a_kernel_each_get_their_own_work(tmp_path):
    summary, _ = python_of(tmp_path, NEIGHBOURS, OPENBLAS_NUM_THREADS="2")
    a, b, c = (2 * n**3 for n in (160, 200, 300))
    lines = flops_by_line(summary)
    products = {4: 10 * a, 5: 10 * b, 6: 10 * c, 8: b, 11: 3 * b, 14: a}
    assert {line: lines[line] for line in products} == pytest.approx(products, rel=0.02)
    sums = {7: 10 * 300**2, 9: 160**2, 18: 300**2, 19: 200**2}
    assert {line: lines[line] for line in sums} == pytest.approx(sums, rel=0.001)


@pytest.mark.long
def test_calls_too_brief_to_watch_them_all_are_shared_by_work_and_not_by_time(tmp_path):
    lines = flops_by_line(python_of(tmp_path, BRIEF_CALLS)[0])
    assert (lines[4], lines[5]) == pytest.approx((64 * 300_000, 1024 * 300_000), rel=0.1)


@every_version
def test_a_native_call_is_charged_exactly(tmp_path, minor):
    python = python_or_skip(minor)
    build_adds(tmp_path)
    lines = flops_by_line(python_of(tmp_path, THROUGH_CTYPES, "--python", python)[0])
    assert (lines[5], lines[6]) == pytest.approx((20_000, 140_000), rel=0.01)


@every_version
def test_hot_loops_in_turn_and_the_lines_after_them_keep_their_own_work(tmp_path, minor):
    python = python_or_skip(minor)
    build_adds(tmp_path)
    summary, report = python_of(tmp_path, PHASES, "--python", python)
    expected = {4: 100_000 * 100, 5: 40_000 * 700, 6: 50_000, 7: 60_000 * 10, 8: 30_000}
    lines = flops_by_line(summary)
    assert {line: lines.get(line) for line in expected} == pytest.approx(expected, rel=0.02)
    estimated = {row["line"]: row["estimated_flops"] for row in summary["python"]["lines"]}
    assert estimated[6] < 0.01 * lines[6] and estimated[7] > 0.01 * lines[7]
    assert "~ marks" in report
    rows = flopscope("report", tmp_path / "p.json", "--by", "python").stdout.splitlines()
    marked = {n: "~" in next(row for row in rows if f" app.py:{n} " in row) for n in (6, 7)}
    assert marked == {6: False, 7: True}


@every_version
def test_a_call_that_leaves_a_while_loops_path_keeps_its_own_work(tmp_path, minor):
    python = python_or_skip(minor)
    build_adds(tmp_path)
    lines = flops_by_line(python_of(tmp_path, AFTER_WHILE, "--python", python)[0])
    expected = {5: 100_000 * 100, 6: 500_000, 7: 100_000 * 100, 8: 300_000}
    assert {line: lines.get(line) for line in expected} == pytest.approx(expected, rel=0.02)


def test_a_large_array_after_a_while_loop_of_small_ones(tmp_path):
    lines = flops_by_line(python_of(tmp_path, NUMPY_AFTER_WHILE)[0])
    expected = {3: 200_000 * 64, 4: 1_000_000, 5: 200_000 * 64, 6: 1_000_000}
    assert {line: lines.get(line) for line in expected} == pytest.approx(expected, rel=0.02)


@every_version
def test_the_interpreters_own_work_and_a_librarys_time(tmp_path, minor):
    python = python_or_skip(minor)
    summary, _ = python_of(tmp_path, LOOPS, "--python", python)
    lines = {row["line"]: row for row in summary["python"]["lines"]}
    assert lines[3]["flops"] == pytest.approx(4_000_000, rel=0.02)
    assert lines[3]["estimated_flops"] == lines[3]["flops"]
    if not minor:
        page = flopscope("report", tmp_path / "p.json", "--format", "html").stdout
        assert "app.py:3</th>" in page and "&lt;module&gt;" in page
        assert page.count('<section id="python">') == 1
        assert f'data-value="{lines[3]["flops"]}">~' in page
    assert lines[3]["function"] == "multiply" and lines[6]["seconds"] > 0
    assert all(row["file"].endswith("app.py") for row in lines.values())


@pytest.mark.long
def test_an_unknown_version_is_named(tmp_path):
    python = python_or_skip(10)
    summary, report = python_of(tmp_path, LOOPS, "--python", python)
    assert summary["python"] is None and "older than 3.11" in " ".join(report.split())


def test_other_backends_are_refused(tmp_path):
    done = flopscope("run", "--python", "--backend", "off", "true", cwd=tmp_path)
    assert done.returncode == 125 and "needs the software counter" in done.stderr
