"""scikit-learn's `lasso_path`, on a Gram matrix that grows with n where that is faster."""

from functools import partial

import numpy as np
from sklearn.linear_model import lasso_path

from benchmarks.peers import draws
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload

TOLERANCE, CONVERGED = 1e-6, 1e-11


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = draws.training_set(workload, seed, axes.n[-1])
    tolerance = CONVERGED if workload.converge else TOLERANCE
    path = partial(lasso_path, alphas=axes.lam[::-1], tol=tolerance, max_iter=10**5)
    gram, summed, theta = np.zeros((workload.d, workload.d)), 0, []
    for n in axes.n:
        if n > workload.d:
            gram += x[summed:n].T @ x[summed:n]
            summed = n
            found = path(x[:n], y[:n], precompute=gram, Xy=y[:n] @ x[:n], check_input=False)
        else:
            found = path(np.asfortranarray(x[:n]), y[:n], precompute=False, check_input=False)
        theta.append(found[1].T[::-1])
    return draws.linear_risk(workload, np.array(theta))


risks = partial(each_seed, one)
