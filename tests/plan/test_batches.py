"""However a grid is cut, every missing job is in exactly one batch."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from risksweep_orchestrator.plan.backlog import Backlog, Offer
from risksweep_orchestrator.plan.batches import Schedule
from risksweep_workers.jobs import jobs_cost
from support import plan, spec

FEATURES = {"model": "random_features", "solver": "exact"}
MIXED = spec(
    grid={"n": [50, 3000], "m": [10, 500, 2500], "d": [4, 6], "seeds": 9},
    algorithms={
        "ridge": FEATURES | {"lam": [0, 1]},
        "gd": FEATURES | {"solver": "gd", "steps": [10, 1000]},
        "net": {"model": "two_layer", "solver": "sgd", "lr": 0.1, "steps": 10**5, "m": [4, 8]},
    },
)


def drain(schedule):
    backlog = Backlog(schedule)
    backlog.release()
    return list(iter(lambda: backlog.take(Offer()), None))


@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(1, 200), st.integers(30, 36), st.floats(0.1, 1), st.integers(0, 99))
def test_each_missing_job_once(slots, log_memory, share, seed):
    grid = plan(MIXED).grid
    lacking = np.random.default_rng(seed).random((len(grid.rows), 9)) < share
    missing = {row: np.flatnonzero(some) for row, some in enumerate(lacking) if some.any()}

    schedule = Schedule(grid, missing, slots, 2**log_memory)
    tasks = drain(schedule)
    found = Counter((row, s) for task in tasks for row in task.lot.rows for s in task.batch.seeds)
    assert found == Counter(map(tuple, np.argwhere(lacking).tolist()))
    assert (schedule.jobs, schedule.batches) == (lacking.sum(), len(tasks))
    lots = list(dict.fromkeys(task.lot for task in tasks))
    assert [lot.rows for lot in lots] == [cut.block.rows for cut in schedule.cuts]
    seconds = [cut.batch_seconds for cut in schedule.cuts]
    assert seconds == sorted(seconds, reverse=True)
    for task in tasks:
        assert len({cell.sharing() for cell in task.batch.cells}) == 1
        assert task.batch.stack * jobs_cost(task.batch.cells, True).memory <= 2**log_memory


@pytest.mark.parametrize("slots", [1, 2, 500])
def test_each_best_in_class_is_found_once(slots):
    planned = plan(MIXED)
    missing = dict.fromkeys(range(len(planned.grid.rows)), np.arange(9))
    classes = Counter(
        (cell.data, cell.model, seed)
        for task in drain(Schedule(planned.grid, missing, slots, 2**42))
        for cell in {cell.model: cell for cell in task.batch.cells}.values()
        for seed in task.batch.seeds
        if cell.model.linear_in_theta
    )
    assert list(classes.values()) == [1] * (2 * 3 * 9)
    assert len(planned.searches) == 2 * 2


def test_a_million_small_jobs_make_few_batches():
    grid = {"n": {"linear": [40, 420], "step": 20}, "m": [2, 4, 8, 16, 32], "d": 32}
    schedule = plan(spec(grid=grid | {"seeds": 10_000})).schedule
    assert schedule.jobs == 10**6
    assert 2 <= schedule.batches <= 2000


def test_auto_starts_processes_only_when_they_repay(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.setattr("risksweep_orchestrator.plan.machine.CAN_FORK", True)
    middling, long = ({"overrides": {"grid.seeds": seeds}} for seeds in (10**5, 10**6))
    assert plan(spec()).executor == "inline"
    assert plan(spec(), **middling).executor == "fork"
    assert plan(spec(grid={"n": 900, "d": 90}), **long).executor == "ray"
    assert plan(spec(), executor="ray").executor == "ray"
    assert plan(MIXED, executor="inline").executor == "inline"
    monkeypatch.setattr("risksweep_orchestrator.plan.machine.CAN_FORK", False)
    assert plan(MIXED).executor == "ray"
