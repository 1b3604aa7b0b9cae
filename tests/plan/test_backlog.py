"""Which slot gets which batch, and how large, on simulated hardware."""

import heapq
from collections import Counter

import pytest

from risksweep_orchestrator.plan.backlog import Backlog, Offer
from support import plan, spec

GIB = 2**30
NETWORK = {"model": "two_layer", "solver": "sgd", "lr": 0.01, "steps": 2000}
TINY = {"model": "linear", "solver": "exact", "n": 50, "d": [2, 3, 4, 5], "seeds": 200_000}
WIDE = NETWORK | {"n": 4096, "d": 64, "m": [1024, 2048], "batch": 256, "seeds": 400}


def backlog_of(**algorithms):
    planned = plan(spec(grid={}, algorithms=algorithms, decompose=False))
    return Backlog(planned.schedule), planned.grid.jobs


def simulate(backlog, cores, gpus, gpu_memory=8 * GIB):
    """Each slot asks again when its batch should end. Return the tasks, and when slots ended."""
    offers = {
        False: Offer(False, 8 * GIB, True, cores, gpus, gpu_memory),
        True: Offer(True, gpu_memory, not cores, gpus, cores, 8 * GIB),
    }
    free = [(0.0, slot, slot >= cores) for slot in range(cores + gpus)]
    tasks, ends = {False: [], True: []}, []
    while free:
        now, slot, gpu = heapq.heappop(free)
        if task := backlog.take(offers[gpu]):
            tasks[gpu].append(task)
            heapq.heappush(free, (now + task.seconds, slot, gpu))
        else:
            ends.append(now)
    assert backlog.load.batches == 0
    return tasks, ends


def jobs(tasks):
    return Counter((row, seed) for t in tasks for row in t.lot.rows for seed in t.seeds.tolist())


def test_each_kind_starts_where_it_is_best_and_neither_waits_for_the_other():
    backlog, count = backlog_of(tiny=TINY | {"seeds": 20_000}, wide=WIDE)
    tasks, ends = simulate(backlog, cores=8, gpus=2)
    made = jobs(tasks[False] + tasks[True])
    assert (len(made), max(made.values())) == (count, 1)
    assert tasks[True][0].lot.cells[0].size > 10**4
    assert tasks[False][0].lot.cells[0].size < 10
    assert any(task.lot.cells[0].size > 10**4 for task in tasks[False]), "then the cores help"
    assert min(ends) > 0.7 * max(ends)
    for cores, gpus in [(8, 0), (0, 2)]:
        alone = simulate(backlog_of(tiny=TINY | {"seeds": 20_000}, wide=WIDE)[0], cores, gpus)[1]
        assert max(ends) < max(alone)


def test_a_gpu_helps_with_work_that_gains_nothing_from_it():
    tasks, ends = simulate(backlog_of(tiny=TINY)[0], cores=2, gpus=1)
    assert tasks[True]
    assert min(ends) > 0.7 * max(ends)


def test_a_core_leaves_a_long_job_to_a_gpu_that_will_finish_sooner():
    tasks, _ = simulate(backlog_of(wide=WIDE | {"seeds": 3, "steps": 10**6})[0], cores=8, gpus=1)
    assert not tasks[False]


@pytest.mark.parametrize("gpu_memory", [GIB // 4, 8 * GIB])
def test_a_gpus_stacks_are_sized_to_its_memory(gpu_memory):
    tasks, _ = simulate(backlog_of(wide=WIDE)[0], cores=0, gpus=1, gpu_memory=gpu_memory)
    assert max(task.memory for task in tasks[True]) <= gpu_memory
    on_cores, _ = simulate(backlog_of(wide=WIDE)[0], cores=1, gpus=0)
    assert tasks[True][0].stack > 5 * on_cores[False][0].stack


def test_what_does_not_fit_a_gpu_goes_to_the_cores():
    backlog, count = backlog_of(wide=WIDE | {"seeds": 3, "steps": 10**6})
    tasks, _ = simulate(backlog, cores=2, gpus=1, gpu_memory=2**10)
    assert len(jobs(tasks[False])) == count


def test_a_full_node_takes_a_small_batch_and_only_the_last_resort_takes_what_fits_nowhere():
    backlog, _ = backlog_of(tiny=TINY | {"d": 2, "seeds": 1}, wide=WIDE | {"m": 1024, "seeds": 1})
    assert backlog.take(Offer(memory=10**6)).lot.cells[0].size == 2
    assert backlog.take(Offer(memory=10**6)) is None
    assert backlog.take(Offer(memory=10**6, last_resort=True)).stack == 1


def test_demand_follows_the_work_that_is_left():
    assert backlog_of(tiny=TINY | {"seeds": 1})[0].demand(cores=True, gpus=True) == (1, 0)
    assert backlog_of(tiny=TINY | {"seeds": 1})[0].demand(cores=False, gpus=True) == (0, 1)
    backlog, _ = backlog_of(wide=WIDE | {"seeds": 20_000})
    cores, gpus = backlog.demand(cores=True, gpus=True)
    assert cores == int(backlog.load.seconds[False] / 120) > 16 * gpus > 0
    assert backlog.demand(cores=True, gpus=False) == (cores, 0)
    simulate(backlog, cores=0, gpus=4)
    assert backlog.demand(cores=True, gpus=True) == (0, 0)
