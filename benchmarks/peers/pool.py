"""Running a peer under joblib, with a process per core and one BLAS thread in each."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor

from benchmarks.peers import load
from benchmarks.workload import Cell, Measurement, Risks, Workload

Task = tuple[list[int], list[int]]  # seeds, and positions in the workload's cells
Split = Callable[[Workload, int], list[Task]]

_warmed: set[str] = set()


def by_seed(workload: Workload, cores: int) -> list[Task]:
    """Few enough tasks that dispatching them takes no time from the workers."""
    chunks = np.array_split(range(workload.seeds), min(workload.seeds, 16 * cores))
    return [(chunk.tolist(), list(range(len(workload.cells)))) for chunk in chunks]


def by_shape(workload: Workload, cores: int) -> list[Task]:
    """A task per (n, m), the widest first so that the cores finish together."""
    shapes = [(cell.m, cell.n) for cell in workload.cells]
    return [
        (list(range(workload.seeds)), [i for i, other in enumerate(shapes) if other == shape])
        for shape in sorted(set(shapes), reverse=True)
    ]


def measure(split: Split, peer: str, workload: Workload, cores: int) -> Measurement:
    """The peer's time is the sum of its tasks' times, divided by the cores.

    That leaves out start-up, dispatch and any idle tail, which weigh more on a share of the seeds
    than on all of them. Each omission favours the peer.
    """
    tasks = split(workload, cores)
    with parallel_config("loky", inner_max_num_threads=1):
        done = Parallel(cores, batch_size=1)(
            delayed(_timed)(peer, workload, [workload.cells[i] for i in cells], seeds)
            for seeds, cells in tasks
        )
    get_reusable_executor(reuse=True).shutdown()  # leave nothing beside the next measurement

    risks = np.full((workload.seeds, len(workload.cells)), np.nan)
    for task, (values, _) in zip(tasks, done, strict=True):
        risks[np.ix_(*task)] = values
    return Measurement(risks, risks.size, sum(seconds for _, seconds in done) / cores)


def _timed(
    peer: str, workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]
) -> tuple[Risks, float]:
    risks = load(peer)
    if peer not in _warmed:  # libraries put off some of their start-up until the first call
        risks(replace(workload, steps=2), [min(cells)], seeds[:1])
        _warmed.add(peer)
    start = time.perf_counter()
    return risks(workload, cells, seeds), time.perf_counter() - start
