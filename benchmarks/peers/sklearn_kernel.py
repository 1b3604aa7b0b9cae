"""scikit-learn's `KernelRidge`, on a kernel that is computed once for every n and lam."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.peers import draws
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.peers.random_features import TEST_ROWS
from benchmarks.workload import Array, Workload


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = draws.training_set(workload, seed, axes.n[-1])
    kernel = partial(rbf_kernel, gamma=0.5 / workload.d)
    gram, alpha = kernel(x), np.zeros((len(axes.n) * len(axes.lam), len(x)))
    for row, (n, lam) in zip(alpha, product(axes.n, axes.lam), strict=True):
        row[:n] = KernelRidge(n * lam, kernel="precomputed").fit(gram[:n, :n], y[:n]).dual_coef_
    test, target = draws.held_out_targets(workload, seed)
    blocks = np.split(test, range(TEST_ROWS, len(test), TEST_ROWS))
    scores = np.hstack([alpha @ kernel(x, block) for block in blocks])
    return draws.square_risk(workload, scores - target)


risks = partial(each_seed, one)
