"""himalaya's ridge paths: one eigendecomposition for each n, with a target for each lam.

It is handed the smaller Gram matrix, which is several times faster than its SVD of the rows.
"""

from collections.abc import Sequence

import numpy as np
from himalaya.kernel_ridge import solve_kernel_ridge_eigenvalues

from benchmarks.peers import draws
from benchmarks.peers.gram import by_gram
from benchmarks.workload import Array, Cell, Risks, Workload


def solves(gram: Array, right: Array, shifts: Array) -> Array:
    targets = np.repeat(right[:, None], len(shifts), axis=1)
    solutions: Array = solve_kernel_ridge_eigenvalues(gram, targets, shifts).T
    return solutions


def risks(workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]) -> Risks:
    n, full = max(cell.n for cell in cells), [cell._replace(m=workload.d) for cell in cells]
    samples = (draws.training_set(workload, seed, n) for seed in seeds)
    return np.array([draws.linear_risk(workload, by_gram(solves, *s, full)) for s in samples])
