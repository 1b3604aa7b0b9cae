"""Solve many systems (G[:k, :k] + shift·I) u = r, for leading blocks of one Gram matrix G.

Vectors are rows, one per system, and are zero past their system's size. One right-hand side may
stand for all. Only G's upper triangle is read. Forming G squares the condition number, so each
solver also says where it can be `trusted`.
"""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Annotated, Protocol

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.convex.tridiagonal import TridiagonalForm
from risksweep_workers.linalg import EPS, cholesky, empty, matmul, substitute
from risksweep_workers.streams import Purpose, stream

Grams = Annotated[Tensor, "seed k k"]
Vectors = Annotated[Tensor, "seed system k"]


class Inverse(Protocol):
    @property
    def trusted(self) -> Annotated[Tensor, "seed system"]: ...

    def solve(self, right: Vectors) -> Vectors: ...


def noise_floor(gram: Grams, terms: int) -> Annotated[Tensor, "seed k"]:
    """For each leading block, the level below which an eigenvalue may be rounding error alone.

    `terms` is the number of products summed into each entry.
    """
    return EPS * (8 + math.sqrt(terms)) * gram.diagonal(dim1=-2, dim2=-1).cumsum(-1)


class SharedShift:
    """One Cholesky factor serves every size: its leading blocks factor G's leading blocks."""

    def __init__(self, gram: Grams, terms: int, sizes: list[int], shift: float) -> None:
        k = max(sizes)
        size = torch.tensor(sizes, device=gram.device)
        index = torch.arange(k, device=gram.device)
        self.outside = index >= size[:, None]

        shifted = empty(gram, len(gram), k, k).copy_(gram[:, :k, :k])
        shifted.diagonal(dim1=-2, dim2=-1).add_(shift)
        self.factor, factored = cholesky(shifted)
        if (factored < k).any():
            # Put the identity past a breakdown, so that smaller blocks are still solved.
            broken = index >= factored[:, None]
            self.factor.masked_fill_(broken[:, :, None], 0)
            self.factor.diagonal(dim1=-2, dim2=-1).masked_fill_(broken, 1)

        floor = noise_floor(gram, terms)[:, size - 1]
        clear = shift > floor
        if not clear.all():
            clear |= self._smallest_eigenvalue() > floor
        self.trusted = clear & (size <= factored[:, None])

    def solve(self, right: Vectors) -> Vectors:
        half = substitute(self.factor, right, back=False)
        return substitute(self.factor, torch.where(self.outside, 0, half), back=True)

    def _smallest_eigenvalue(self) -> Annotated[Tensor, "seed system"]:
        """Estimate it by inverse iteration, since singular matrices often factor without error."""
        seeds, k, _ = self.factor.shape
        probe = torch.from_numpy(stream(0, Purpose.REFERENCE).standard_normal(k))
        once = self.solve(probe.to(self.factor.device).expand(seeds, 1, k))
        once /= torch.linalg.vector_norm(once, dim=-1, keepdim=True)
        growth: Tensor = torch.linalg.vector_norm(self.solve(once), dim=-1)
        return 1 / growth


class SharedSize:
    """One eigendecomposition serves every shift. Directions lost in rounding are left at zero."""

    def __init__(self, gram: Grams, terms: int, size: int, shifts: list[float]) -> None:
        values, self.vectors = torch.linalg.eigh(gram[:, :size, :size], UPLO="U")
        shifted = values[:, None] + torch.from_numpy(np.array(shifts)).to(gram.device)[:, None]
        clear = shifted > noise_floor(gram, terms)[:, size - 1, None, None]
        self.gain = torch.where(clear, 1 / shifted, 0)
        self.trusted = clear.all(-1)

    def solve(self, right: Vectors) -> Vectors:
        return matmul(matmul(right, self.vectors) * self.gain, self.vectors.mT)


class Tridiagonal:
    """`SharedSize` for large matrices on the CPU. It stops at G = QTQᵀ, a third of the way."""

    def __init__(self, gram: Grams, terms: int, size: int, shifts: list[float]) -> None:
        self.forms = [TridiagonalForm(matrix[:size, :size]) for matrix in gram]
        self.shifts = np.array(shifts)
        least = gram.new_tensor([form.least_eigenvalue() for form in self.forms])[:, None]
        floor = noise_floor(gram, terms)[:, size - 1, None]
        self.trusted = least + torch.from_numpy(self.shifts) > floor

    def solve(self, right: Vectors) -> Vectors:
        # An untrusted system is solved again elsewhere. Here it must only not break the others.
        shifts = np.where(self.trusted.numpy(), self.shifts, np.inf)
        return torch.stack(list(map(TridiagonalForm.solve, self.forms, shifts, right, strict=True)))


class Joined:
    """The systems of several solvers in turn, which all take vectors of one length."""

    def __init__(self, parts: Sequence[Inverse]) -> None:
        self.parts, self.counts = parts, [part.trusted.shape[1] for part in parts]

    @property
    def trusted(self) -> Annotated[Tensor, "seed system"]:
        return torch.cat([part.trusted for part in self.parts], 1)

    def solve(self, right: Vectors) -> Vectors:
        rights = right.split_with_sizes(self.counts, 1) if right.shape[1] > 1 else repeat(right)
        return torch.cat([part.solve(r) for part, r in zip(self.parts, rights, strict=False)], 1)
