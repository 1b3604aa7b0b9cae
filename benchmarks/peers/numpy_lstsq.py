"""NumPy's `lstsq` once per job, with the data drawn once per seed."""

from collections.abc import Sequence

import numpy as np

from benchmarks.peers import draws
from benchmarks.workload import Cell, Risks, Workload


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    squares = np.empty((len(seeds), len(cells)))
    theta = np.zeros((len(cells), workload.d))
    # One buffer for all seeds: a fresh one would cost more in page faults than in arithmetic.
    error = np.empty((len(cells), workload.n_test))
    for total, seed in zip(squares, seeds, strict=True):
        x, y = draws.training_set(workload, seed, max(cell.n for cell in cells))
        for row, (n, m, _, _) in zip(theta, cells, strict=True):
            row[:m] = np.linalg.lstsq(x[:n, :m], y[:n])[0]
        x, y = draws.held_out_set(workload, seed)
        np.matmul(theta, x.T, out=error)
        error -= y
        np.vecdot(error, error, out=total)
    return squares / (2 * workload.n_test)
