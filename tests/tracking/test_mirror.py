"""What MLflow holds after a sweep is mirrored, and mirrored again."""

import math
from pathlib import Path

import pandas as pd
import pytest
from mlflow.entities import ViewType

from risksweep_orchestrator import pipeline
from risksweep_orchestrator.store.folder import Folder
from risksweep_orchestrator.tracking import records
from support import spec, sweep
from tracking.mirrors import assert_mirrors, history, mirror, names, runs

LINEAR = {"model": "linear", "solver": "exact"}
DESCENT = {"model": "linear", "solver": "gd"}


@pytest.fixture
def track(uri, monkeypatch):
    monkeypatch.setattr(pipeline, "write_report", lambda tables: None)  # the slow part of a run

    def track(document, **options):
        sweep(document, out="out")
        return mirror(Folder(Path("out")), uri, **options)

    return track


def grid(**changes):
    return spec()["grid"] | changes


def test_a_curve_holds_its_fixed_settings_and_its_medians(track, client):
    assert track(spec()) == []
    assert_mirrors(client, "out")
    assert names(runs(client, "curve")) == ["ols, n = 10", "ols, n = 30"]
    (run,) = runs(client, where="params.n = '10'")
    expected = {"algorithm": "ols", "d": "5", "noise": "0.5", "lam": "0", "seeds": "3"}
    assert run.data.params.items() >= expected.items()
    assert not {"m", "n_params", "cell"} & run.data.params.keys()


def test_a_fractional_axis_is_stepped_by_index(track, client):
    lams = [0.001, 0.5, 2]
    track(spec(grid=grid(n=10, m=5), algorithms={"ridge": LINEAR | {"lam": lams}}))
    (run,) = runs(client, "curve")
    medians = pd.read_parquet("out/results.parquet").groupby("lam").risk.median()
    assert history(client, run, "lam") == list(enumerate(lams))
    assert history(client, run, "risk") == list(enumerate(medians))


def test_points_that_share_a_whole_value_are_stepped_by_index(track, client):
    document = spec(grid={"k": [1, 2, 3], "n": "= 10 + k // 2", "d": 2}, report={"x": "n"})
    track(document)
    (run,) = runs(client, "curve")
    assert history(client, run, "n") == [(0, 10), (1, 11), (2, 11)]


def test_a_search_for_low_risk_finds_nothing_that_diverged(track, client):
    algorithms = {
        "stable": DESCENT | {"lr": 0.25, "steps": [1, 2000]},
        "at once": DESCENT | {"lr": 5, "steps": [1000, 2000]},
        "late": DESCENT | {"lr": 5, "steps": [1, 2000]},
    }
    settings = {"n": 200, "d": 1, "seeds": 3}
    track(spec(data={}, grid=settings, algorithms=algorithms, tracking={"runs": "jobs"}))

    assert names(runs(client, "curve", "metrics.risk < 1e300")) == ["stable"]
    assert names(runs(client, "curve", "metrics.train_risk < 1e300")) == ["stable"]
    assert names(runs(client, "curve", "metrics.diverged > 0")) == ["at once", "late"]
    (late,) = runs(client, "curve", "params.algorithm = 'late'")
    assert late.data.metrics["diverged"] == 3
    assert [step for step, _ in history(client, late, "risk_before_divergence")] == [1]

    assert {run.data.tags["status"] for run in runs(client, "job", "metrics.risk < 1e300")} == {
        "ok"
    }
    assert len(runs(client, "job", "tags.status = 'diverged'")) == 9
    assert runs(client, "sweep")[0].data.metrics["progress/diverged"] == 9
    # MLflow stores an infinity as the largest float.
    values = [value for run in runs(client) for value in run.data.metrics.values()]
    assert all(math.fabs(value) < 1e300 for value in values)


def test_each_job_gets_one_run_on_request(track, client):
    document = spec(grid=grid(n=10, seeds=2))
    track(document | {"tracking": {"runs": "jobs"}})
    track(document | {"tracking": {"runs": "jobs"}})
    results = pd.read_parquet("out/results.parquet")
    expected = [(f"ols, m = {job.m}, seed = {job.seed}", job.risk) for job in results.itertuples()]
    found = [(run.info.run_name, run.data.metrics["risk"]) for run in runs(client, "job")]
    assert sorted(found) == sorted(expected)
    track(document)
    assert runs(client, "job") == []


def test_a_rerun_keeps_what_is_unchanged_and_replaces_the_rest(track, client):
    track(spec())
    before = {run.info.run_name: run.info.run_id for run in runs(client)}
    track(spec(grid=grid(n=[30, 50])))
    assert_mirrors(client, "out")
    kept = [run for run in runs(client) if run.info.run_id in before.values()]
    assert names(kept) == ["ols, n = 30", "small"]
    track(spec(grid=grid(n=[30, 50], seeds=4)))
    assert_mirrors(client, "out")


def test_a_rerun_replaces_the_figures(track, client):
    track(spec())
    figures = Path("out/figures")
    figures.mkdir()
    (figures / "old.svg").touch()
    track(spec())
    (figures / "old.svg").rename(figures / "new.svg")
    track(spec())
    listed = client.list_artifacts(runs(client, "sweep")[0].info.run_id, "figures")
    assert [file.path for file in listed] == ["figures/new.svg"]


def test_an_interrupted_mirror_is_put_right(track, client, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(type(client), "log_batch", interrupt)
        track(spec())
    # A request that was sent twice leaves a twin, of the parent or of the empty child.
    for run in runs(client):
        client.create_run(run.info.experiment_id, tags=run.data.tags)
    assert len(runs(client)) == 4
    track(spec())
    assert_mirrors(client, "out")


def test_runs_of_other_folders_are_left_alone(track, client, uri):
    sweep(spec(), out="other")
    mirror(Folder(Path("other")), uri)
    others = {run.info.run_id for run in runs(client)}
    track(spec(grid=grid(n=10)))
    assert others < {run.info.run_id for run in runs(client)}


def test_what_the_user_deleted_is_rebuilt(track, client):
    track(spec())
    client.delete_run(runs(client, "sweep")[0].info.run_id)
    track(spec())
    parent = assert_mirrors(client, "out")
    client.delete_experiment(parent.info.experiment_id)
    track(spec())
    assert_mirrors(client, "out")
    assert len(client.search_experiments(ViewType.DELETED_ONLY)) == 1


def test_names_stay_text(track, client):
    name, label = "it's 100% `odd`", 'a\' OR "b" = [1], ../é' + "x" * 60
    axes = ["k·k", "k" * 300]  # both are identifiers, and neither is a valid key
    settings = {axes[0]: [0.5, 1.5], axes[1]: [1, 2], "n": f"= 20 * {axes[0]} + {axes[1]}", "d": 2}
    for _ in range(2):
        track(spec(name=name, grid=settings, algorithms={label: LINEAR}))
    curves = runs(client, "curve", name=name)
    assert [run.data.params["algorithm"] for run in curves] == [label, label]
    assert all(len(history(client, run, "risk")) == 2 for run in curves)


def test_the_limits_on_curves_and_points_are_announced(track, client, monkeypatch):
    monkeypatch.setattr(records, "MAX_CURVES", 2)
    monkeypatch.setattr(records, "MAX_POINTS", 3)
    curves, points = track(spec(grid=grid(n=[10, 20, 30], m=[1, 2, 3, 4, 5])))
    assert "2 of the 3 curves" in curves
    assert "at most 3 points" in points
    found = runs(client, "curve")
    assert names(found) == ["ols, n = 10", "ols, n = 30"]
    assert [step for step, _ in history(client, found[0], "risk")] == [1, 3, 5]
