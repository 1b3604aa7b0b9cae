"""scikit-learn's `LinearSVC` on the hinge loss. It has no warm start."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.svm import LinearSVC

from benchmarks.peers import mixture
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload

TOLERANCE = 1e-3


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = mixture.training_set(workload, seed, axes.n[-1])
    model = LinearSVC(
        loss="hinge", tol=TOLERANCE, max_iter=10**6, fit_intercept=False, random_state=0
    )
    theta = []
    for n, lam in product(axes.n, axes.lam):
        model.C = 1 / (n * lam)
        theta.append(model.fit(x[:n], y[:n]).coef_[0])
    return mixture.margin_risk(workload, lambda margin: (1 - margin).clip(0), np.array(theta))


risks = partial(each_seed, one)
