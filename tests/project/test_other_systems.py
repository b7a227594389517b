"""Reading, importing and comparing need neither Linux nor the native code."""

import subprocess
import sys
from pathlib import Path

import pytest
from made_profiles import profile


@pytest.fixture
def without_linux(tmp_path):
    profile(1000).save(tmp_path / "a.json")
    profile(0, 125).save(tmp_path / "b.json")
    (tmp_path / "counts.csv").write_text("event,count\nfp_ret_sse_avx_ops.all,1000\n")

    def run(*lines):
        command = [sys.executable, Path(__file__).with_name("without_linux.py"), *lines]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [int(status) for status in done.stdout.splitlines()[-1].split()], done.stderr

    return run


def test_profiles_can_be_read(without_linux):
    lines = [
        *(f"report a.json --format {form}" for form in ("table", "json", "csv", "html", "trace")),
        "report a.json --as cascadelake -o /dev/null",
        "import counts.csv --table zen3 --seconds 1 -o c.json",
        "compare a.json b.json c.json",
        "arch list",
        "arch show zen3",
    ]
    statuses, errors = without_linux(*lines)
    assert statuses == [0] * len(lines), errors


def test_measuring_is_refused_in_one_line(without_linux):
    statuses, errors = without_linux("run true", "attach 1", "bench", "doctor")
    assert statuses == [125, 1, 1, 1]
    assert errors.count("needs Linux") == errors.count("\n") == 4
