"""Imports run one way, as docs/architecture.md lists the layers."""

import ast
import re
import subprocess
import sys

from support import ROOT

PACKAGE = ROOT / "flopscope"


def layers():
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("| ")][1:]
    return {name: rank for rank, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}


def imported_by(path):
    tree = ast.parse(path.read_text())
    for node in tree.body if path == PACKAGE / "profile.py" else ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("flopscope."))


def test_no_module_imports_from_a_later_layer():
    rank = layers()
    upward = [
        f"{path.relative_to(ROOT)} imports {imported}"
        for path in PACKAGE.rglob("*.py")
        if not (own := path.relative_to(PACKAGE).with_suffix("").parts[0]).startswith("__")
        for imported in imported_by(path)
        if rank[imported] > rank[own]
    ]
    assert not upward


def test_backends_import_no_report():
    for path in (PACKAGE / "backends").rglob("*.py"):
        assert not {"reports", "comparison", "summary"} & set(imported_by(path)), path


def test_measuring_loads_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "flopscope", "run", "-o", "p.json"]
    done = subprocess.run(
        [*command, sys.executable, "-c", "x = 0.5; x * x"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.M))
    assert done.returncode == 0
    assert "msgspec" in loaded
    assert not loaded & {"pandas", "numpy", "matplotlib"}
