"""Full-batch gradient descent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, FLOP, Cost
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import Thetas
from risksweep_workers.solvers.descent import (
    Descent,
    Minibatch,
    Rates,
    Stack,
    Steps,
    design,
    length_of,
    smaller_gram,
)
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Descent):
    steps: Steps

    fuses = frozenset({"lam", "lr", "steps"})

    def length(self, cell: "Cell") -> int:
        return self.steps

    def batch_size(self, cell: "Cell") -> int:
        return cell.n

    def smoothness(self, design: Tensor) -> Tensor:
        """The largest eigenvalue of AᵀA / n."""
        eigenvalues: Tensor = torch.linalg.eigvalsh(smaller_gram(design))
        return eigenvalues[:, -1]

    def minibatches(
        self, trial: Trial, lifted: Tensor, y: Tensor, stack: Stack
    ) -> Iterator[Minibatch]:
        return repeat((lifted[None], y[None]))

    def cost(self, cells: Sequence["Cell"]) -> Cost:
        return _filter_cost(cells) if self._filters(cells) else super().cost(cells)

    def train(self, trial: Trial, cells: Sequence["Cell"], lr: Rates, start: Thetas) -> Thetas:
        if not self._filters(cells):
            return super().train(trial, cells, lr, start)
        n, lam = cells[0].n, trial.column([cell.lam for cell in cells])
        steps = trial.column([length_of(cell) for cell in cells])
        return spectral_filter(design(trial, cells[0], n), trial.y[:, 0, :n], lam, lr, steps)

    def _filters(self, cells: Sequence["Cell"]) -> bool:
        """Whether one eigendecomposition gives every iterate, and sooner than taking the steps."""
        cell = cells[0]
        return (
            cell.model.linear_in_theta
            and cell.loss.quadratic
            and cell.penalty.quadratic
            and cell.dtype == "float64"
            # A penalty that spares the intercept does not commute with AᵀA.
            and not (cell.model.intercepts(cell.shape) and any(cell.lam for cell in cells))
            and _filter_cost(cells).per_seed < super().cost(cells).per_seed
        )


def spectral_filter(
    a: Annotated[Tensor, "seed n p"],
    y: Annotated[Tensor, "seed n"],
    lam: Annotated[Tensor, "job"],
    lr: Rates,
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

    right = y[:, None] / n if p > n else matmul(y[:, None], a) / n
    along = matmul(right, vectors)
    # An unstable direction that the labels never excite stays at zero, though its gain overflows.
    filtered = matmul(torch.where(along == 0, 0, along * gain), vectors.mT)
    return matmul(filtered, a) if p > n else filtered


def _filter_cost(cells: Sequence["Cell"]) -> Cost:
    n, p = cells[0].n, cells[0].size
    k = min(n, p)
    flops = n * p * k + 8 * k**3 + len(cells) * k * (2 * p + 2000)
    return Cost(60 * CALL, flops * FLOP + 3e-8 * k**2, 8 * len(cells) * p, 8 * (5 * k**2 + n * p))
