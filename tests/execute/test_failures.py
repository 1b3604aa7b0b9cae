"""Every job leaves a row, and a failed one is tried again on the next run."""

import pytest
from typer.testing import CliRunner

from risksweep.cli import app
from risksweep_workers.models.networks.model import TwoLayer
from risksweep_workers.trial import Trial
from support import assert_same_rows, spec, stored_rows, sweep, write_spec


def test_each_cause_is_shown_and_the_other_jobs_are_kept(monkeypatch):
    document = spec(grid={"n": 10, "d": 3, "seeds": 6})
    healthy = Trial.__init__

    def faulty(self, cells, seeds, *rest, **named):
        if bad := [seed for seed in seeds if seed % 2]:
            raise RuntimeError(f"seed {bad[0]} is [bold]unlucky")
        healthy(self, cells, seeds, *rest, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Trial, "__init__", faulty)
        options = ["--out", "out", "--executor", "inline", "--no-tracking"]
        outcome = CliRunner().invoke(app, ["run", write_spec(document), *options])
    assert outcome.exit_code == 1
    for seed in (1, 3, 5):
        assert f"failed: RuntimeError: seed {seed} is [bold]unlucky" in outcome.stderr
    rows = stored_rows("out").sort_values("seed")
    assert list(rows.status) == ["ok", "failed"] * 3
    assert list(rows.risk.isna()) == [False, True] * 3

    assert_same_rows(sweep(document, out="out").results, sweep(document).results)
    assert len(stored_rows("out")) == 9


def test_a_failed_search_fails_the_jobs_of_its_class(monkeypatch):
    def search(self, data, score):
        raise MemoryError("no room")

    monkeypatch.setattr(TwoLayer, "search", search)
    network = {"model": "two_layer", "solver": "gd", "lr": 0.1, "steps": 1}
    algorithms = spec()["algorithms"] | {"net": network}
    with pytest.warns(RuntimeWarning, match="12 jobs failed with MemoryError: no room"):
        done = sweep(spec(algorithms=algorithms))
    assert dict(done.curves.groupby("algorithm").failed.sum()) == {"ols": 0, "net": 12}
