"""scikit-learn's `LogisticRegression`, warm-started from the largest penalty down."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.peers import mixture
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload

TOLERANCES = {2: 1e-6, 10: 1e-5}  # by the number of classes
CONVERGED = {2: 1e-11, 10: 1e-10}  # which lbfgs, the faster at those, cannot reach


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = mixture.training_set(workload, seed, axes.n[-1])
    theta = np.zeros((len(axes.n), len(axes.lam), workload.classes, workload.d))
    for path, n in zip(theta, axes.n, strict=True):
        model = LogisticRegression(
            solver="newton-cg" if workload.converge else "lbfgs",
            tol=(CONVERGED if workload.converge else TOLERANCES)[workload.classes],
            max_iter=10_000,
            fit_intercept=False,
            warm_start=True,
        )
        for weights, lam in zip(path[::-1], axes.lam[::-1], strict=True):
            model.alpha = n * lam
            weights[:] = model.fit(x[:n], y[:n]).coef_
    theta = theta.reshape(-1, *theta.shape[2:])
    if workload.classes > 2:
        return mixture.cross_entropy(workload, seed, theta)
    return mixture.margin_risk(workload, lambda margin: np.logaddexp(0, -margin), theta[:, 0])


risks = partial(each_seed, one)
