"""Kernel ridge regression in its own coefficients: (K + n·lam)α = y − b, with Σα = 0 if b is free.

It needs no features, and α for fewer rows is a prefix, so one K and one pass over the test set
serve every n. θ is b, then α.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.shifted import solve_shifted
from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Population, Rows, Sample
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Score
from risksweep_workers.models.base import Best, Model, PerJob, Predictions, Rule, Thetas
from risksweep_workers.models.kernels.functions import Kernel, Radial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# Where k(x, x) = 1, the condition number is below 1 / lam. So this leaves α ten digits.
LEAST_LAM = 1e-6


def is_ridge(kernel: Kernel, cell: Cell) -> bool:
    firm = all(each.lam >= LEAST_LAM for each in cell.candidates)
    return isinstance(kernel, Radial) and cell.solver.minimises and cell.loss.quadratic and firm


class Ridge(Rule):
    """A lifted row is its kernel values at the training rows."""

    def __init__(
        self,
        kernel: Kernel,
        intercept: bool,
        population: Population,
        seeds: Sequence[int],
        sample: Sample,
    ) -> None:
        super().__init__(population, seeds, sample.y.shape[1])
        self.kernel, self.intercept, (self.x, self.y) = kernel, intercept, sample
        self.gram = self.lift(self.x)

    def lift(self, x: Rows) -> Annotated[Tensor, "seed row n"]:
        lifted = x.new_empty(len(self.x), x.shape[1], self.x.shape[1])
        for rows in self._blocks(x):
            lifted[:, rows] = self._similarity(x[:, rows])
        return lifted

    def lift_sample(self, x: Rows) -> Tensor:
        return self.gram

    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        theta = self.population.zeros(len(self.seeds), len(cells), max(c.size for c in cells))
        weights = self.weights(theta)
        for n, jobs in positions(cell.n for cell in cells).items():
            y, shifts = self.y[..., :n], [n * cells[job].lam for job in jobs]
            if not self.intercept:
                weights[:, jobs, :, :n] = solve_shifted(self.gram, y, shifts)
                continue
            level = y.mean(-1, keepdim=True)  # taken out first, as it would cost digits
            both = solve_shifted(self.gram, torch.cat([y - level, y[:, :1] * 0 + 1], 1), shifts)
            of_y, of_ones = both[:, :, :-1], both[:, :, -1:]
            b = of_y.sum(-1, keepdim=True) / of_ones.sum(-1, keepdim=True)
            weights[:, jobs, :, : 1 + n] = torch.cat([level[:, None] + b, of_y - b * of_ones], -1)
        return theta, {"converged": torch.ones_like(theta[..., 0])}

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        weights = self.weights(theta).flatten(1, 2)
        alpha = weights[..., self.intercept :]
        scores = matmul(alpha, lifted[..., : alpha.shape[-1]].mT)
        if self.intercept:
            scores += weights[..., :1]
        return torch.unflatten(scores, 1, (-1, self.outputs))

    def predictor(self, theta: Thetas) -> Callable[[Rows], Predictions]:
        return lambda x: torch.cat(
            [self.predict(self._similarity(x[:, rows]), theta) for rows in self._blocks(x)], -1
        )

    def in_norm(self, weights: Thetas) -> Thetas:
        """α, stretched to the length √(αᵀKα)."""
        alpha = self.weights(weights).flatten(1, 2)
        n = alpha.shape[-1]
        squares = (matmul(alpha, self.gram[:, :n, :n]) * alpha).sum(-1).view(*weights.shape[:2], -1)
        stretch = squares.sum(-1).clamp_(min=0) / weights.square().sum(-1)
        return weights * stretch.nan_to_num_(0).sqrt_()[..., None]

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.dense(len(models), score)

    def _similarity(self, x: Rows) -> Annotated[Tensor, "seed row n"]:
        return self.kernel(x.expand(len(self.x), -1, -1), self.x)

    def _blocks(self, x: Rows) -> Sequence[slice]:
        return blocks(x.shape[1], 4 * len(self.x) * self.x.shape[1])
