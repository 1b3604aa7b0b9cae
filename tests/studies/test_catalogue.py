"""Every study plans as it stands, and can be found."""

from pathlib import Path

import pytest

from risksweep.studies import studies, summary
from support import plan

DOCS = Path(__file__).parents[2] / "docs"
GALLERY = (DOCS / "studies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", studies())
def test_a_study_plans_under_its_own_name_and_is_in_the_gallery(name):
    assert studies()[name].read_text(encoding="utf-8").startswith(f"# {summary(studies()[name])}\n")
    assert len(f"# {summary(studies()[name])}") < 80
    manifest = plan(name).snapshot.manifest
    assert manifest.name == name
    assert not [note for note in manifest.notes if "ignored" in note]
    assert f"`{name}`" in GALLERY
