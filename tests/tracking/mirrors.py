"""Reading a mirror as a user of MLflow would, and checking it against the results."""

import socket
import time

import pandas as pd
import pytest

from risksweep_orchestrator.tracking.mirror import Mirror
from risksweep_orchestrator.tracking.tags import KIND


def runs(client, kind=None, where="", name="small"):
    experiment = client.get_experiment_by_name(name)
    found = client.search_runs([experiment.experiment_id], where) if experiment else []
    return [run for run in found if kind in (None, run.data.tags[KIND])]


def names(found):
    return sorted(run.info.run_name for run in found)


def history(client, run, key):
    points = client.get_metric_history(run.info.run_id, key)
    return sorted((point.step, point.value) for point in points)


def mirror(folder, uri, check=lambda: None):
    """The mirror process's steps, without the seconds that it takes to start."""
    opened = Mirror(folder, uri, str(folder.path))
    warnings = opened.replace_children(check)
    opened.upload_tables()
    opened.upload_report()
    return warnings + opened.finish()


def assert_mirrors(client, out, name="small"):
    """One finished parent, and under it one run for each n, holding the medians along m."""
    results = pd.read_parquet(f"{out}/results.parquet")
    (parent,) = runs(client, "sweep", name=name)
    curves = runs(client, "curve", name=name)
    assert sorted(int(run.data.params["n"]) for run in curves) == sorted(results.n.unique())
    assert {run.info.status for run in [parent, *curves]} == {"FINISHED"}
    for run in curves:
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        jobs = results[results.n == int(run.data.params["n"])]
        for metric in ("risk", "train_risk", "approximation", "estimation"):
            medians = jobs.groupby("m")[metric].median()
            steps, values = zip(*history(client, run, metric), strict=True)
            assert list(steps) == list(medians.index)
            assert list(values) == pytest.approx(list(medians), rel=1e-12, abs=1e-15)
    return parent


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
