"""A folder that release 0.1.0 wrote still opens, reports and resumes.

Never write `format-1` again: it stands for the folders on users' disks. A new format gets a folder
of its own beside it.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import risksweep
from risksweep.cli import app
from risksweep_workers import columns
from support import stored_rows, sweep

RELEASED = Path(__file__).with_name("format-1")
ITS_NUMERICS, ITS_JOBS = 1, 36


@pytest.fixture(autouse=True)
def copied(in_empty_folder):
    shutil.copytree(RELEASED, "out")


def test_it_opens_with_the_values_that_were_stored():
    results = risksweep.load("out").results
    stored = stored_rows(RELEASED)
    first, second = (t.set_index(["cell", "seed"]).sort_index() for t in (results, stored))
    shared = ["n", "status", "risk", "estimation", "lam_chosen"]
    pd.testing.assert_frame_equal(first[shared], second[shared])
    assert results.groupby("algorithm").size().to_dict() == {"gd": 18, "ols": 9, "ridge": 9}
    assert (results.n == 4 * results.ratio).all()


def test_it_is_reported_on():
    outcome = CliRunner().invoke(app, ["report", "out"], catch_exceptions=False)
    assert outcome.exit_code == 0
    assert "36 stored (9 diverged)" in Path("out/report.html").read_text()
    curves = pd.read_parquet("out/curves.parquet").set_index("cell")
    medians = stored_rows(RELEASED).groupby("cell").risk.median()
    ordinary = curves[curves.diverged == 0]
    assert len(ordinary) == 9
    np.testing.assert_allclose(ordinary.risk_median, medians[ordinary.index])


@pytest.mark.parametrize("later_by", [0, 1])
def test_it_is_extended_and_its_rows_serve_until_the_numerics_change(monkeypatch, later_by):
    monkeypatch.setattr(columns, "NUMERICS_VERSION", columns.NUMERICS_VERSION + later_by)
    reused = ITS_JOBS if columns.NUMERICS_VERSION == ITS_NUMERICS else 0
    results = sweep("out/resolved.yaml", out="out", set={"grid.seeds": 4}).results
    assert len(results) == 48
    assert (results.host == "example").sum() == reused
    assert len(stored_rows("out")) == ITS_JOBS + 48 - reused
    for part in RELEASED.glob("parts/*"):
        assert Path("out/parts", part.name).read_bytes() == part.read_bytes()

    # Old rows beside new ones must be what this release would compute.
    fresh = sweep("out/resolved.yaml").results
    message = "results have changed; raise NUMERICS_VERSION"
    for name in ("risk", "train_risk", "estimation"):
        np.testing.assert_allclose(results[name], fresh[name], 1e-8, 1e-12, err_msg=message)
