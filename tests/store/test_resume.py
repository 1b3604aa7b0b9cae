"""Rerunning or extending a grid computes only what is missing, and loses nothing."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

import risksweep
from risksweep_workers import columns
from support import COMMAND, assert_same_rows, plan, spec, stored_rows, sweep, write_spec

OLS = {"model": "linear", "solver": "exact"}
SGD = {"model": "linear", "solver": "sgd", "lr": [0.01, 0.02], "steps": 20}


def to_run(document):
    return plan(document, out="out").schedule.jobs


def test_extending_runs_only_the_new_jobs():
    sweep(spec(), out="out")
    larger = spec(grid={"n": [10, 20, 30], "m": [2, 5], "d": 5, "seeds": 4})
    extended = sweep(larger, out="out")
    assert len(stored_rows("out")) == 24
    assert_same_rows(extended.results, sweep(larger).results)
    assert_same_rows(pd.read_parquet("out/results.parquet"), extended.results)


def test_the_key_ignores_spelling_order_labels_and_own_axes():
    Path("a.yaml").write_text(
        "data: {noise: 0.001, signal: 1}\n"
        "grid: {n: [10, 30], d: 5, seeds: 2}\n"
        "algorithms: {ols: {model: linear, solver: exact}}"
    )
    Path("b.yaml").write_text(
        "algorithms: {renamed: {solver: exact, lam: -0.0, model: linear, m: 5}}\n"
        "grid: {seeds: [1, 0], k: [6, 2], n: = k * d, d: 5.0}\n"
        "data: {noise: 1e-3}\nloss: {name: square}\ndecompose: false"
    )
    sweep("a.yaml", out="out")
    assert to_run("b.yaml") == 0
    assert set(sweep("b.yaml", out="out").results.algorithm) == {"renamed"}
    assert len(stored_rows("out")) == 4


@pytest.mark.parametrize(
    "change",
    [{"data": {"noise": 0.6}}, {"n_test": 99}, {"closed_form": False}, {"lam": 1e-300}],
    ids=str,
)
def test_a_changed_setting_reruns_its_jobs(change):
    sweep(spec(), out="out")
    assert to_run(spec(**change)) == 12
    assert to_run(spec(data={"noise": [0.5, 0.6]})) == 12


def test_new_numerics_rerun_everything(monkeypatch):
    sweep(spec(), out="out")
    monkeypatch.setattr(columns, "NUMERICS_VERSION", columns.NUMERICS_VERSION + 1)
    assert to_run(spec()) == 12


def test_asking_for_the_decomposition_later():
    plain = sweep(spec(decompose=False), out="out").results
    assert plain.approximation.isna().all()
    assert to_run(spec()) == 12
    assert_same_rows(sweep(spec(), out="out").results, sweep(spec()).results)
    assert to_run(spec(decompose=False)) == 0
    assert_same_rows(sweep(spec(decompose=False), out="out").results, plain)


def test_two_labels_for_one_job_compute_it_once():
    results = sweep(spec(algorithms={"a": OLS, "b": OLS | {"seeds": [2, 9]}}), out="out").results
    assert dict(results.algorithm.value_counts()) == {"a": 12, "b": 8}
    assert len(stored_rows("out")) == 16
    shared = results[results.seed == 2]
    assert list(shared[shared.algorithm == "a"].risk) == list(shared[shared.algorithm == "b"].risk)


def test_columns_of_later_jobs_survive_and_earlier_jobs_stay():
    first = sweep(spec(), out="out")
    both = sweep(spec(algorithms={"ols": OLS, "sgd": SGD}), out="out")
    for results in (both.results, pd.read_parquet("out/results.parquet")):
        assert set(results[results.algorithm == "sgd"].lr) == {0.01, 0.02}
        assert results[results.algorithm == "ols"].lr.isna().all()
    assert set(sweep(spec(algorithms={"sgd": SGD}), out="out").results.algorithm) == {"sgd"}
    assert to_run(spec()) == 0
    assert set(first.results.algorithm) == {"ols"}


def test_a_copied_folder_opens_and_its_resolved_spec_reruns_nothing():
    done = sweep(spec(), out="out", set={"grid.seeds": 2, "grid.n": ["= 2 * d", 30]})
    shutil.copytree("out", "a [copy] *?")
    assert_same_rows(risksweep.load("a [copy] *?").results, done.results)
    assert to_run("out/resolved.yaml") == 0
    assert "torch" in Path("out/resolved.yaml").read_text().splitlines()[0]


def slow(seeds):
    """Three classes, and so at least three batches, of about a second each."""
    network = {"model": "two_layer", "solver": "sgd", "lr": 0.01, "steps": 15_000, "bias": False}
    return spec(grid={"n": 20, "m": [2, 3, 4], "d": 3, "seeds": seeds}, algorithms={"net": network})


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return sweep(slow(3), out=tmp_path_factory.mktemp("unbroken")).results


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_driver_stopped_part_way_resumes(unbroken, sent, status):
    options = ["--out", "out", "--executor", "inline", "--no-tracking"]
    arguments = [*COMMAND, "run", write_spec(slow(2)), *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as driver:
        while not list(Path("out/parts").glob("[0-9]*")) and driver.poll() is None:
            time.sleep(0.01)
        os.kill(driver.pid, sent)
        assert "Traceback" not in driver.communicate()[1]
    assert driver.returncode == status

    kept = len(risksweep.load("out").results)
    assert 0 < kept < 6
    assert to_run(slow(2)) == 6 - kept
    assert_same_rows(sweep(slow(3), out="out").results, unbroken)
    assert len(stored_rows("out")) == 9
