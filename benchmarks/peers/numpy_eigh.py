"""Expert NumPy: one `eigh` of the smaller Gram matrix per (n, m), which serves every lam."""

from functools import partial

import numpy as np

from benchmarks.peers.gram import by_gram
from benchmarks.peers.random_features import ridge_risks
from benchmarks.workload import Array


def solves(gram: Array, right: Array, shifts: Array) -> Array:
    # The features have full rank, so the spectrum needs no cut-off where the shift is zero.
    values, vectors = np.linalg.eigh(gram)
    solutions: Array = (right @ vectors / (values + shifts[:, None])) @ vectors.T
    return solutions


risks = partial(ridge_risks, partial(by_gram, solves))
