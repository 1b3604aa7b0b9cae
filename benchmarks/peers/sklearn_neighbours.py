"""scikit-learn's `NearestNeighbors`, asked once for each n, with running means over the ranks."""

from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks.peers import draws
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload

ALGORITHM = "brute"  # at these sizes, its trees take three times as long


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = draws.training_set(workload, seed, axes.n[-1])
    test, target = draws.held_out_targets(workload, seed)
    index, counts = NearestNeighbors(n_neighbors=axes.m[-1], algorithm=ALGORITHM), np.array(axes.m)
    ranked = (index.fit(x[:n]).kneighbors(test, return_distance=False) for n in axes.n)
    means = (y[rows].cumsum(1)[:, counts - 1] / counts for rows in ranked)
    return np.array([draws.square_risk(workload, scores.T - target) for scores in means])


risks = partial(each_seed, one)
