"""The manual's links lead somewhere, and its commands use flags that exist."""

import functools
import re

import pytest
from support import ROOT, flopscope

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = "run|attach|report|compare|import|bench|doctor|config"


@functools.cache
def help_of(command):
    return flopscope(command, "--help").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


def test_commands_use_flags_that_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    # For `run`, only the flags before COMMAND are flopscope's.
    uses = re.findall(rf"flopscope ({COMMANDS})((?: --?[a-z-]+(?: [\w%.:]+)?)+)", text)
    assert len(uses) > 10
    for command, options in uses:
        for flag in re.findall(r"(?<= )--[a-z-]+", options):
            assert flag in help_of(command), f"flopscope {command} {flag}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
