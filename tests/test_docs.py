"""The examples in the README and the manual run, page by page, and their links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from expweights.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```", re.DOTALL | re.MULTILINE)
STEP = re.compile(rf"{BLOCK.pattern}|<!-- needs: (?P<packages>.*?) -->", BLOCK.flags)


def run_commands(script):
    for line in script.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        if program == "python3":  # The README's installation, which .ci/run repeats.
            continue
        assert program == "expweights"
        ran = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert ran.exit_code == 0, ran.output


def example_rows():
    tables = (ROOT / "examples").rglob("*.csv")
    return {row for table in tables for row in table.read_text("utf-8").splitlines()}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for step in STEP.finditer(text):
        if step["packages"]:  # Outside CI, a missing package skips the rest of the page.
            for package in step["packages"].split(", "):
                __import__(package) if "CI" in os.environ else pytest.importorskip(package)
        elif step["language"] == "python":
            blank_lines = "\n" * text.count("\n", 0, step.start("code"))
            exec(compile(blank_lines + step["code"], str(page), "exec"), names)
        elif step["language"] == "sh":
            run_commands(step["code"])
        elif step["language"] == "csv":
            assert set(step["code"].splitlines()) <= example_rows()
        else:
            assert step["language"] == "text"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), "run python docs/make_api.py"
