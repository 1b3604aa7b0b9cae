"""How many workers one driver can feed.

The real driver runs a benchmark's grid over 1,000 slots on a real Ray, and stores every row. The
slots are shared out among two processes, which answer at once with rows computed beforehand. So
the driver's CPU time is its own cost, and the cores that it can feed are

    (the seconds that one core would compute for) / (the driver's CPU seconds).
"""

import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.workload import read_spec
from risksweep.api import request
from risksweep_orchestrator import pipeline
from risksweep_orchestrator.execute.calls import Call, Worker, compute
from risksweep_orchestrator.execute.driver import Driver
from risksweep_orchestrator.execute.local_ray import local_ray
from risksweep_orchestrator.plan.backlog import Backlog, Offer
from risksweep_orchestrator.plan.plan import Plan
from risksweep_workers.columns import COLUMNS

SLOTS = 1000
SEEDS = {"descent": 10_000, "nets": 150_000, "tiny": 50_000}


class Throughput(NamedTuple):
    batches: int
    jobs: int
    core_seconds: float
    driver_seconds: float

    def columns(self) -> dict[str, str]:
        return {
            "Jobs a batch": f"{self.jobs / self.batches:,.0f}",
            "A batch on a core, s": f"{self.core_seconds / self.batches:.2f}",
            "Driver per batch, ms": f"{1e3 * self.driver_seconds / self.batches:.2f}",
            "Batches/s": f"{self.batches / self.driver_seconds:,.0f}",
            "Rows/s": f"{self.jobs / self.driver_seconds:,.0f}",
            "Cores it can feed": f"{self.core_seconds / self.driver_seconds:,.0f}",
        }


def measure(share: float = 1) -> dict[str, Throughput]:
    with local_ray(cpus=2):
        return {name: _measure(name, int(share * seeds)) for name, seeds in SEEDS.items()}


def _measure(name: str, seeds: int) -> Throughput:
    from risksweep_orchestrator.execute.ray_pool import RayPool

    with TemporaryDirectory() as out:
        spec = read_spec(name, {"grid.seeds": seeds})
        plan = pipeline.plan(request(spec, Path(out), "ray", "cpu", ()))
        samples, core_seconds = _samples(plan)
        driver, pool = Driver(plan), RayPool("cpu", print)
        with closing(pool):
            pool.fleet = _crowded(samples)
            while pool.fleet.ready[False] < SLOTS:
                pool.fleet.survey()
                pool.fleet.resize(SLOTS)
                pool.collect()
            start = time.process_time()
            driver.run(pool, lambda: None)
            seconds = time.process_time() - start
        assert (driver.progress.done, driver.progress.failures) == (plan.schedule.jobs, {})
    return Throughput(plan.schedule.batches, plan.schedule.jobs, core_seconds, seconds)


def _samples(plan: Plan) -> tuple[dict[Any, Any], float]:
    """Really compute one stack of each lot. Return their rows, and the time for the whole grid."""
    backlog, worker, samples, seconds = Backlog(plan.schedule), Worker(gpu=False), {}, 0.0
    per_seed = {}
    while task := backlog.take(Offer()):
        if (key := task.lot.cells[0]) not in samples:
            for seeds in ([0], task.seeds[: task.stack].tolist()):  # the first warms up
                start = time.process_time()
                samples[key] = worker.make(Call(compute, (task.batch, {}), (seeds, task.stack)))
                per_seed[key] = (time.process_time() - start) / len(seeds)
        seconds += per_seed[key] * len(task.seeds)
    return samples, seconds


def _crowded(samples: dict[Any, Any]) -> Any:
    """A fleet that has `SLOTS` slots on two actors."""
    import ray

    from risksweep_orchestrator.execute.fleet import Fleet
    from risksweep_orchestrator.execute.parcels import RayWorker

    metrics = {name for name, column in COLUMNS.items() if column.metric and column.kind is float}

    class Replay(RayWorker):
        def make(self, call: Call) -> Any:
            cells, seeds = call.shared[0].cells, call.arguments[0]
            rows = len(cells) * len(seeds)
            columns = {name: np.resize(values, rows) for name, values in samples[cells[0]].items()}
            for name in metrics & columns.keys():  # repeats would be quicker to compress
                columns[name] *= np.random.uniform(0.9, 1.1, rows)
            return columns | {"seed": np.repeat(seeds, len(cells))}

    actors = [ray.remote(Replay).remote(False) for _ in range(2)]

    class Crowded(Fleet):
        def _node(self, found: dict[str, Any]) -> Any:
            node = super()._node(found)
            node.places[False], node.memory = SLOTS, 2**50
            return node

        def resize(self, wanted: int) -> list[Any]:
            super().resize(wanted)
            return []  # to close one slot would end the actor of many

    fleet = Crowded("cpu", print)
    fleet._actors = mock.Mock()
    fleet._actors.options().remote.side_effect = lambda _: actors[len(fleet.slots) % 2]
    return fleet
