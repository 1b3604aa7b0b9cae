"""A Cholesky solve per job, on shared Gram matrices. Six of them cost less than an `eigh`."""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv

from benchmarks.peers import numpy_eigh
from benchmarks.peers.gram import by_gram
from benchmarks.peers.random_features import ridge_risks
from benchmarks.workload import Array


def solves(gram: Array, right: Array, shifts: Array) -> Array:
    solutions = np.empty((len(shifts), len(right)))
    shifted = np.empty(gram.shape)
    for solution, shift in zip(solutions, shifts, strict=True):
        shifted[:] = gram
        shifted.flat[:: len(gram) + 1] += shift
        # The transpose is the same matrix in Fortran order, which LAPACK takes without a copy.
        _, solution[:], indefinite = dposv(shifted.T, right, lower=True, overwrite_a=True)
        if indefinite:  # by rounding, at m = n
            return numpy_eigh.solves(gram, right, shifts)
    return solutions


risks = partial(ridge_risks, partial(by_gram, solves))
