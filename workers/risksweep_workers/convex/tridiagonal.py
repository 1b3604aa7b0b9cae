"""G = QTQᵀ for a symmetric G, with T tridiagonal. Each shift of G then costs O(k²) to solve."""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import lapack
from torch import Tensor

Rows = Annotated[Tensor, "system k"]

PANEL = 64  # columns that LAPACK may work on at once


class TridiagonalForm:
    def __init__(self, gram: Annotated[Tensor, "k k"]) -> None:
        """Only G's upper triangle is read."""
        packed, self.diagonal, self.beside, self.scales, _ = lapack.dsytrd(
            gram.numpy().T, lower=1, lwork=PANEL * len(gram)
        )
        # Q leaves the first coordinate alone, and is stored on the rest as QR would store it.
        self.reflectors = np.asfortranarray(packed[1:, :-1])

    def least_eigenvalue(self) -> float:
        """NaN if G is not finite."""
        _, values, _, _, failed = lapack.dstebz(self.diagonal, self.beside, 2, 0, 0, 1, 1, 0, "E")
        return np.nan if failed else float(values[0])

    def solve(self, shifts: NDArray[np.float64], right: Rows) -> Rows:
        """(G + shift)⁻¹r for each shift, where that is positive definite. One r may serve all."""
        k, turned = len(self.diagonal), self._turn(right.numpy(), "T")
        # All systems are the blocks of one long tridiagonal matrix.
        beside = np.tile(np.append(self.beside, 0), len(shifts))[:-1]
        long = np.broadcast_to(turned, (len(shifts), k)).ravel()
        solved = lapack.dptsv((self.diagonal + shifts[:, None]).ravel(), beside, long)[2]
        return torch.from_numpy(self._turn(solved.reshape(-1, k), "N"))

    def _turn(self, rows: NDArray[np.float64], transposed: str) -> NDArray[np.float64]:
        """Qr for each row r, or Qᵀr if `transposed` is "T"."""
        room = PANEL * (len(rows) + PANEL + 1)
        rest = lapack.dormqr("L", transposed, self.reflectors, self.scales, rows[:, 1:].T, room)[0]
        return np.hstack([rows[:, :1], rest.T])
