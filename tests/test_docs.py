"""The manual is up to date, and its examples work."""

import re
import runpy
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support import plan

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their examples need files, and their own tests run them.
WITH_FILES = {"code.md", "data.md", "diagnose.md", "clusters.md", "mlflow.md", "architecture.md"}


def blocks(language):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        if page.name not in WITH_FILES
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


def test_the_reference_pages_match_the_declarations():
    for name, text in runpy.run_path(ROOT / "docs/reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run python docs/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_readme_lists_every_page():
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in PAGES[1:])


@pytest.mark.parametrize("text", [b for b in blocks("yaml") if "algorithms:" in b.values[0]])
def test_every_spec_can_be_planned(text):
    assert plan(YAML(typ="safe").load(text)).schedule.jobs


@pytest.mark.parametrize("text", blocks("python"))
def test_every_python_example_runs(text):
    names = {}
    exec(text, names)
    assert (names["sweep"].results.status == "ok").all()
