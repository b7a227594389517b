"""The examples, built by the commands that they give, count what they say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import FLOPSCOPE, ROOT, need_program

EXAMPLES = ROOT / "examples/regions"


@pytest.mark.parametrize(
    "source, flops",
    [
        ("stencil.c", dict.fromkeys(["solve", "solve/sweep"], 100 * 4 * 510 * 510)),
        ("horner.cpp", {"horner": 2 * 1000 * 1000}),
        ("saxpy.f90", {"saxpy": 100 * 2 * 1_000_000}),
    ],
)
def test_a_compiled_example(software, source, flops):
    shutil.copy(EXAMPLES / source, software.folder)
    command = re.search(r"(\S+) -O2 .*", (EXAMPLES / source).read_text())
    need_program(command[1])
    variables = os.environ | {
        "PATH": f"{Path(FLOPSCOPE).parent}:{os.environ['PATH']}",
        "OMP_NUM_THREADS": "2",
        "OMP_WAIT_POLICY": "passive",
    }
    subprocess.run(command[0], shell=True, check=True, cwd=software.folder, env=variables)
    assert software.launch(software.folder / Path(source).stem, env=variables).flops == flops


def test_the_python_example(software):
    command = [sys.executable, EXAMPLES / "least_squares.py"]
    output = subprocess.check_output(command, env=os.environ | software.variables, text=True)
    share = re.search(r"([\d.]+)% of the 360,000,000 expected", output)
    assert 50 <= float(share[1]) < 60
