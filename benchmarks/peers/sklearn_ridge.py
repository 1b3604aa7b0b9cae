"""scikit-learn's `Ridge`, fitted once per job, with its input checks off."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn import config_context
from sklearn.linear_model import Ridge

from benchmarks.peers.random_features import ridge_risks
from benchmarks.workload import Array, Cell


def solve(phi: Array, y: Array, cells: Sequence[Cell]) -> Array:
    theta = np.zeros((len(cells), phi.shape[1]))
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=LinAlgWarning),  # expected at m = n
    ):
        for row, (n, m, lam, _) in zip(theta, cells, strict=True):
            # Ridge sums the squares, where we take their mean.
            ridge = Ridge(alpha=n * lam, fit_intercept=False, copy_X=False)
            row[:m] = ridge.fit(phi[:n, :m], y[:n]).coef_
    return theta


risks = partial(ridge_risks, solve)
