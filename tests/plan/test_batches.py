"""However a grid is cut, every missing job is in exactly one batch."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksweep_orchestrator.plan.backlog import Backlog, Offer
from risksweep_orchestrator.plan.batches import Schedule
from risksweep_workers.jobs import jobs_cost
from support import plan, seeded, spec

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


@seeded(25)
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


OFFERS = st.builds(
    Offer,
    gpu=st.booleans(),
    memory=st.sampled_from([2**16, 2**26, 2**34]),
    last_resort=st.booleans(),
    peers=st.integers(1, 50),
    rivals=st.integers(0, 50),
)


@seeded(40)
@given(st.integers(1, 200), st.lists(st.tuples(OFFERS, st.integers(0, 3)), max_size=30))
def test_each_job_once_whichever_slots_ask_and_whatever_they_hand_back(slots, turns):
    grid = plan(MIXED).grid
    every_seed = dict.fromkeys(range(len(grid.rows)), np.arange(9))
    backlog, found = Backlog(Schedule(grid, every_seed, slots, 2**36)), Counter()
    backlog.release()
    for offer, kept in turns:
        if task := backlog.take(offer):
            found.update(product(task.lot.rows, task.seeds[:kept].tolist()))
            if len(rest := task.seeds[kept:]):
                places = np.arange(len(task.lot.rows))
                for half in np.array_split(places, min(len(places), 2)):
                    backlog.put_back(task.lot.again(rest, half.tolist()))
    for task in iter(lambda: backlog.take(Offer()), None):
        found.update(product(task.lot.rows, task.seeds.tolist()))
    assert found == Counter(product(range(len(grid.rows)), range(9)))
    assert backlog.load.batches == 0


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
