"""Kernel machines, f(x) = Σ αᵢk(xᵢ, x), as linear functions of whitened features.

Pivoted Cholesky gives K = ΦΦᵀ on the training rows. Its pivots are the anchors, whose own rows of
Φ form a triangle L, and φ(x) = L⁻¹k(anchors, x). Then |θ| is the kernel's norm of f, and gradient
descent on θ is gradient descent on f. Features past the rank of K are zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.cost import BLOCK, CALL, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.distributions.base import Distribution, Population, Rows, Sample
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import Score
from risksweep_workers.models.base import (
    Best,
    Family,
    IfOffCentre,
    Model,
    Predictions,
    Shape,
    Thetas,
)
from risksweep_workers.models.features import Features
from risksweep_workers.models.kernels.best import best_in_span
from risksweep_workers.models.kernels.functions import KERNELS, Kernel
from risksweep_workers.models.kernels.ridge import Ridge, is_ridge
from risksweep_workers.settings import OneOf, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class KernelMachine(Model):
    """f(x) = Σ αᵢ k(xᵢ, x) over the training rows, penalised by its RKHS norm."""

    kernel: Annotated[Kernel, OneOf(KERNELS, "gaussian")]
    intercept: IfOffCentre

    linear_in_theta = True
    adapts = True

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Whitened:
        return Whitened(self, population, seeds, sample)

    def draw_for(
        self, cells: Sequence[Cell], population: Population, seeds: Sequence[int], sample: Sample
    ) -> Family:
        if all(map(self.nests_in_n, cells)):
            return Ridge(self.kernel, self.intercept, population, seeds, sample)
        return self.draw(population, seeds, sample)

    def nests_in_n(self, cell: Cell) -> bool:
        return is_ridge(self.kernel, cell)

    def width(self, shape: Shape) -> int:
        return shape.n + self.intercept

    def size(self, shape: Shape) -> int:
        return self.width(shape) * shape.outputs

    def n_params(self, shape: Shape) -> int:
        """An intercept adds none, since the α of a minimiser then sum to zero."""
        return shape.n * shape.outputs

    def intercepts(self, shape: Shape) -> int:
        return self.intercept * shape.outputs

    def canonical(self, data: Distribution) -> Self:
        return replace(self, kernel=self.kernel.canonical(data.d))

    def refusal(self, cell: Cell) -> Refusal | None:
        if not cell.penalty.quadratic:
            reason = "depends on a basis, and a kernel has none of its own; use l2"
            return Refusal("penalty", f"{cell.settings['penalty']} {reason}")
        return None

    def lift_cost(self, shape: Shape) -> float:
        return shape.n * self.kernel.seconds(shape.d)

    def draw_cost(self, shape: Shape) -> Cost:
        n = shape.n
        calls = 40 * (1 + 4 * n**2 / BLOCK)
        seconds = 20 * CALL + n**3 * FLOP + 10 * n**2 * ELEMENT
        return Cost(calls * CALL, seconds, kept=8 * n * (n + shape.d), scratch=24 * n**2)


class Whitened(Features):
    def __init__(
        self, model: KernelMachine, population: Population, seeds: Sequence[int], sample: Sample
    ) -> None:
        super().__init__(population, seeds, sample.y.shape[1], model.intercept)
        self.kernel, (x, _) = model.kernel, sample
        self.n = n = x.shape[1]
        # K is symmetric, and only its upper triangle is filled in or read.
        gram = x.new_zeros(len(x), n, n)
        for rows in blocks(n, 4 * len(x) * n):
            gram[:, rows, rows.start :] = self.kernel(x[:, rows], x[:, rows.start :])
        factor, order, ranks = _pivoted_cholesky(gram)

        most, seed = max(*ranks, 1), torch.arange(len(x), device=x.device)[:, None]
        self.lifted = x.new_ones(len(x), n, self.intercept + n)
        self.lifted[seed, order, self.intercept :] = factor
        self.anchors = x[seed, order[:, :most]]
        self.spare = x.new_tensor(ranks)[:, None] <= torch.arange(most, device=x.device)
        # Past a seed's own rank the triangle is the identity, and what it solves for is dropped.
        self.triangle = factor[:, :most, :most].masked_fill_(self.spare[:, :, None], 0)
        self.triangle.diagonal(dim1=-2, dim2=-1).masked_fill_(self.spare, 1)

    def lift_sample(self, x: Rows) -> Tensor:
        return self.lifted

    def features(self, x: Rows) -> Tensor:
        phi = torch.linalg.solve_triangular(self.triangle, self._similarity(x), upper=False)
        return pad(phi.mT.masked_fill_(self.spare[:, None], 0), (0, self.n - phi.shape[1]))

    def predictor(self, theta: Thetas) -> Callable[[Rows], Predictions]:
        """Solve for α = L⁻ᵀθ once, so that a new row needs only its kernel values."""
        weights = self.weights(theta).flatten(1, 2)
        within = weights[..., self.intercept : self.intercept + self.spare.shape[1]]
        within = within.masked_fill(self.spare[:, None], 0)
        alpha = torch.linalg.solve_triangular(self.triangle, within, upper=False, left=False)

        def predict(x: Rows) -> Predictions:
            pieces = blocks(x.shape[1], 4 * self.spare.numel())
            scores = torch.cat([matmul(alpha, self._similarity(x[:, rows])) for rows in pieces], -1)
            if self.intercept:
                scores += weights[..., :1]
            return torch.unflatten(scores, 1, (-1, self.outputs))

        return predict

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return best_in_span(self, self.kernel.span, len(models), score)

    def _similarity(self, x: Rows) -> Annotated[Tensor, "seed anchor n"]:
        return self.kernel(self.anchors, x.expand(len(self.seeds), -1, -1))


def _pivoted_cholesky(
    gram: Annotated[Tensor, "seed n n"],
) -> tuple[Annotated[Tensor, "seed n n"], Annotated[Tensor, "seed n"], list[int]]:
    """Factor K[order, order] = LLᵀ from K's upper triangle, which is overwritten.

    Returns L, the order and the ranks. It stops once the anchors explain every row's own variance
    up to rounding. torch has no such routine, so LAPACK's serves every device.
    """
    n, matrices = gram.shape[-1], gram.cpu().numpy()
    orders, ranks = [], []
    for matrix in matrices:
        sd = np.sqrt(matrix.diagonal())
        inverse = 1 / np.where(sd > 0, sd, 1)
        matrix *= inverse
        matrix *= inverse[:, None]
        # An exact diagonal keeps rounding from choosing the first pivot.
        np.fill_diagonal(matrix, sd > 0)
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, (n + 16) * EPS, lower=1, overwrite_a=1)
        factor[:, rank:] = 0
        factor *= sd[pivots - 1, None]
        orders.append(pivots.astype(np.int64) - 1)
        ranks.append(int(rank))
    factors = torch.from_numpy(matrices).to(gram.device).mT.tril_()
    return factors, torch.from_numpy(np.stack(orders)).to(gram.device), ranks
