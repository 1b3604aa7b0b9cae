"""What the ridge peers share: features once per seed, and one pass over the test set."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from benchmarks.peers import draws
from benchmarks.workload import Array, Cell, Risks, Workload

# From one seed's features and labels to each cell's θ, padded with zeros.
Solve = Callable[[Array, Array, Sequence[Cell]], Annotated[Array, "cell m"]]

# Test features are made this many rows at a time, so that they are used while in the cache.
TEST_ROWS = 250


def ridge_risks(
    solve: Solve, workload: Workload, cells: Sequence[Cell], seeds: Sequence[int]
) -> Risks:
    widths = np.array([cell.m for cell in cells])
    by_width = {m: np.flatnonzero(widths == m) for m in np.unique(widths)}
    squares = np.zeros((len(seeds), len(cells)))
    for total, seed in zip(squares, seeds, strict=True):
        w = draws.feature_weights(workload, seed, widths.max())
        x, y = draws.training_set(workload, seed, max(cell.n for cell in cells))
        theta = solve(_features(x, w), y, cells)

        thetas = {m: theta[some, :m] for m, some in by_width.items()}
        x, y = draws.held_out_set(workload, seed)
        for start in range(0, len(y), TEST_ROWS):
            rows = slice(start, start + TEST_ROWS)
            phi = _features(x[rows], w)
            for m, some in by_width.items():
                error = thetas[m] @ phi[:, :m].T - y[rows]
                total[some] += np.vecdot(error, error)
    return squares / (2 * workload.n_test)


def _features(x: Array, w: Array) -> Array:
    z = x @ w.T
    return np.maximum(z, 0, out=z)
