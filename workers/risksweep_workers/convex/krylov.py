"""Solve (G + shift·I) u = r for many shifts, from one factorisation at a shift between them.

With M = (G + pivot·I)⁻¹, each system is (I + δM) u = Mr, where δ = shift − pivot. These share
their Krylov space if they share r, so one step of Lanczos on M advances conjugate gradients for
all of them. A step takes about k² operations, and a factorisation k³/3.
"""

from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.nested import Grams, SharedShift, Vectors, noise_floor
from risksweep_workers.linalg import EPS

# No shift is further than this factor above the pivot. Below it, G's own spectrum must help.
REACH = 16
STEPS = 100
# Residuals relative to the first Mr. The first solution need not beat the rounding of G, and
# corrections take it to that of the features.
FIRST, CORRECTION = 1024 * EPS, 8 * EPS


class SharedSpace:
    """The first `solve` is of the systems themselves, and any later one is of a correction.

    A system that does not converge is no longer `trusted`.
    """

    def __init__(self, gram: Grams, terms: int, size: int, shifts: list[float]) -> None:
        pivot, shift = max(shifts) / REACH, gram.new_tensor(shifts)
        self.inverse = SharedShift(gram, terms, [size], pivot)
        self.delta = (shift - pivot)[:, None]
        self.trusted = self.inverse.trusted & (shift > noise_floor(gram, terms)[:, size - 1, None])
        self.scale: Annotated[Tensor, "seed system 1"] | None = None

    def solve(self, right: Vectors) -> Vectors:
        """Factor Lanczos's tridiagonal I + δT as it grows, so that no basis need be kept."""
        v = self.inverse.solve(right)
        beta = _unit(v)
        if self.scale is None:
            self.scale, tolerance = beta, FIRST * beta
        else:
            tolerance = CORRECTION * self.scale
        # The residual of each system is `left` times v.
        left, diagonal = beta * self.trusted[..., None], torch.ones_like(self.delta)
        u = v.new_zeros(*self.trusted.shape, v.shape[-1])
        previous, direction = torch.zeros_like(v), torch.zeros_like(u)
        beta, link = torch.zeros_like(beta), torch.zeros_like(left)
        for _ in range(STEPS):
            if not (left.abs() > tolerance).any():
                break
            w = self.inverse.solve(v).addcmul_(previous, beta, value=-1)
            alpha = (w * v).sum(-1, keepdim=True)
            beta = _unit(w.addcmul_(v, alpha, value=-1))
            diagonal = (self.delta * alpha).addcdiv_(link * link, diagonal, value=-1).add_(1)
            direction = torch.addcmul(v, direction, link, value=-1).div_(diagonal)
            u.addcmul_(direction, left)
            link = self.delta * beta
            left = (left * link).div_(diagonal).neg_()
            previous, v = v, w
        self.trusted = self.trusted & (left.abs() <= tolerance)[..., 0]
        return u


def _unit(v: Vectors) -> Annotated[Tensor, "seed system 1"]:
    """Scale v to unit length in place, unless it is zero, and return the length that it had."""
    length: Tensor = torch.linalg.vector_norm(v, dim=-1, keepdim=True)
    v.div_(length.masked_fill(length == 0, 1))
    return length
