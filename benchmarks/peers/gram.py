"""What the NumPy ridge peers share: the smaller Gram matrix of each (n, m), built by updates."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Annotated

import numpy as np

from benchmarks.workload import Array, Cell

# From (G, b, shifts) to (G + shift·I)⁻¹b, for each shift.
ShiftedSolves = Callable[[Array, Array, Array], Annotated[Array, "shift k"]]


def by_gram(solves: ShiftedSolves, phi: Array, y: Array, cells: Sequence[Cell]) -> Array:
    """θ = (AᵀA + n·lam)⁻¹Aᵀy = Aᵀ(AAᵀ + n·lam)⁻¹y, for A = phi[:n, :m]."""
    theta = np.zeros((len(cells), phi.shape[1]))
    in_order = sorted(range(len(cells)), key=cells.__getitem__)
    for n, same_n in groupby(in_order, lambda i: cells[i].n):
        a, labels = phi[:n], y[:n]
        # Every AᵀA is a leading block of the largest, and AAᵀ grows by the new columns alone.
        tall, wide, summed = a[:, :n].T @ a[:, :n], np.zeros((n, n)), 0
        for m, same_m in groupby(same_n, lambda i: cells[i].m):
            some = list(same_m)
            shifts = n * np.array([cells[i].lam for i in some])
            if m <= n:
                theta[some, :m] = solves(tall[:m, :m], labels @ a[:, :m], shifts)
            else:
                wide += a[:, summed:m] @ a[:, summed:m].T
                summed = m
                theta[some, :m] = solves(wide, labels, shifts) @ a[:, :m]
    return theta
