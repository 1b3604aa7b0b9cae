"""Full-batch gradient descent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, FLOP, Cost
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.descent import Descent, Minibatch, length_of, smaller_gram
from risksweep_workers.solvers.iterative import Steps, design, is_isotropic, is_quadratic
from risksweep_workers.solvers.stacks import Stack
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Descent):
    """θ ← θ − lr·∇F(θ), on all n rows."""

    steps: Steps

    fuses = frozenset({"lam", "lr", "steps"})

    def length(self, cell: Cell) -> int:
        return self.steps

    def batch_size(self, cell: Cell) -> int:
        return cell.n

    def smoothness(self, design: Tensor) -> Tensor:
        """The largest eigenvalue of AᵀA / n."""
        eigenvalues: Tensor = torch.linalg.eigvalsh(smaller_gram(design))
        return eigenvalues[:, -1]

    def stable_rate(self, cell: Cell, curvature: Tensor, idle: Tensor) -> Tensor:
        # On a quadratic, momentum only widens the stable range: to 2(1 + momentum) / curvature.
        return 1 / curvature if is_quadratic(cell) else super().stable_rate(cell, curvature, idle)

    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        return repeat((lifted[None], y[None]))

    def cost(self, cells: Sequence[Cell]) -> Cost:
        return _filter_cost(cells) if self._filters(cells) else super().cost(cells)

    def train(self, trial: Trial, cells: Sequence[Cell], lr: PerJob, start: Thetas) -> Thetas:
        if not self._filters(cells):
            return super().train(trial, cells, lr, start)
        n, lam = cells[0].n, trial.column([cell.lam for cell in cells])
        steps = trial.column([length_of(cell) for cell in cells])
        a, y = design(trial, cells[0], n), trial.y[..., :n]
        if self.init_scale:
            y = y - trial.family.predict(a, start)[:, 0]
        return start + spectral_filter(a, y, lam, lr, steps)

    def _filters(self, cells: Sequence[Cell]) -> bool:
        """Whether one eigendecomposition gives every iterate, and sooner than taking the steps."""
        return (
            all(is_quadratic(cell) and is_isotropic(cell) for cell in cells)
            and self.schedule.constant
            and not self.momentum
            and cells[0].dtype == "float64"
            # Without a penalty, a run from θ₀ is one from zero on θ₀'s residuals.
            and not (self.init_scale and any(cell.lam for cell in cells))
            and _filter_cost(cells).per_seed < super().cost(cells).per_seed
        )


def spectral_filter(
    a: Annotated[Tensor, "seed n p"],
    y: Annotated[Tensor, "seed output n"],
    lam: Annotated[Tensor, "job"],
    lr: PerJob,
    steps: Annotated[Tensor, "job"],
) -> Thetas:
    """GD from zero on ridge regression: θₜ = gₜ(AᵀA/n + lam)·Aᵀy/n.

    Here gₜ(h) = [1 − (1 − lr·h)ᵗ] / h, which is lr·t at h = 0.
    """
    _, n, p = a.shape
    values, vectors = torch.linalg.eigh(smaller_gram(a))
    h = values.clamp(min=0)[:, None] + lam[:, None]
    rate, t = lr[..., None], steps[:, None]
    shrink = rate * h
    # For small lr·h the plain power would round to 1.
    learnt = torch.where(shrink < 1, -torch.expm1(t * torch.log1p(-shrink)), 1 - (1 - shrink) ** t)
    gain = torch.where(h > 0, learnt / h, rate * t)

    along = matmul(y / n if p > n else matmul(y, a) / n, vectors)[:, None]
    # An unstable direction that the labels never excite stays at zero, though its gain overflows.
    scaled = torch.where(along == 0, 0, along * gain[:, :, None])
    filtered = matmul(scaled.flatten(1, 2), vectors.mT)
    weights = matmul(filtered, a) if p > n else filtered
    return torch.unflatten(weights, 1, scaled.shape[1:3]).mT.flatten(2)


def _filter_cost(cells: Sequence[Cell]) -> Cost:
    n, p, width = cells[0].n, cells[0].size, cells[0].model.width(cells[0].shape)
    k = min(n, width)
    flops = n * width * k + 8 * k**3 + len(cells) * k * (2 * p + 2000)
    return Cost(60 * CALL, flops * FLOP + 3e-8 * k**2, 8 * len(cells) * p, 8 * (5 * k**2 + n * p))
