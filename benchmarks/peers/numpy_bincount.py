"""NumPy's `bincount`, with each row's cell found once for each m, and counts that grow with n."""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers import draws
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = draws.training_set(workload, seed, axes.n[-1])
    test, target = draws.held_out_targets(workload, seed)
    means, out = [y[:n].mean() for n in axes.n], np.empty((len(axes.n), len(axes.m)))
    for column, m in zip(out.T, axes.m, strict=True):
        keys, test_keys, totals, counts = _keys(x, m), _keys(test, m), np.zeros(m), np.zeros(m)
        for i, (start, n) in enumerate(pairwise([0, *axes.n])):
            totals += np.bincount(keys[start:n], y[start:n], m)
            counts += np.bincount(keys[start:n], minlength=m)
            values = np.divide(totals, counts, out=np.full(m, means[i]), where=counts > 0)
            column[i] = draws.square_risk(workload, values.take(test_keys) - target)
    return out


def _keys(x: Array, m: int) -> NDArray[np.int64]:
    d = x.shape[1]
    k = round(m ** (1 / d))
    keys: NDArray[np.int64] = (np.floor(k * x) @ float(k) ** np.arange(d)).astype(np.int64)
    return keys


risks = partial(each_seed, one)
