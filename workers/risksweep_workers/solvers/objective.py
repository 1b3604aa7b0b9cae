"""The objective on fixed rows and its derivatives, for a stack of seeds and penalties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.systems import weighted_gram
from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss, PerRow, Scores
from risksweep_workers.models.base import PerJob, Thetas, Trainable
from risksweep_workers.solvers.iterative import Lifted, design
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Where = tuple[slice, slice] | tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Objective:
    """F(θ) = the mean loss + ½Σ ridge·θ² + Σ lasso·|θ|. Its methods leave the last term out."""

    family: Trainable
    loss: Loss
    lifted: Lifted
    y: Annotated[Tensor, "seed output n"]
    ridge: Thetas
    lasso: Thetas | None
    units: int  # how many values a prediction holds for one row

    @staticmethod
    def on(
        trial: Trial, cell: Cell, lams: Sequence[float], loss: Loss, lifted: Lifted, y: Scores
    ) -> Objective:
        lam, weights = trial.column(lams)[:, None], trial.penalty_weights(cell.size)[:, None]
        ridge = lam * weights.square() * trial.penalty.quadratic
        lasso = lam * weights if any(lams) and not trial.penalty.quadratic else None
        units = max(cell.model.units, cell.data.outputs)
        return Objective(trial.trainable, loss, lifted, y, ridge, lasso, units)

    @staticmethod
    def empirical(trial: Trial, cell: Cell, lams: Sequence[float]) -> Objective:
        rows = design(trial, cell, cell.n).contiguous(), trial.y[..., : cell.n]
        return Objective.on(trial, cell, lams, trial.loss, *rows)

    @staticmethod
    def cost(cell: Cell, rows: int, runs: int, passes: float) -> Cost:
        """The cost of this many gradients."""
        p, width = cell.size, cell.model.width(cell.shape)
        values = 4 * cell.model.units + 12 * cell.data.outputs
        one = rows * (4 * p * FLOP + (width + values) * ELEMENT) + 10 * p * ELEMENT
        return Cost(
            40 * CALL * passes,
            one * runs * passes,
            scratch=8 * (2 * rows * width + 256 * runs * values),
        )

    def part(self, wanted: Annotated[Tensor, "seed job"]) -> tuple[Objective, Where]:
        """Leave out the seeds and runs of which none is wanted, and say where the rest lie."""
        if wanted.all():
            return self, (slice(None), slice(None))
        seeds, runs = wanted.any(1).nonzero()[:, 0], wanted.any(0).nonzero()[:, 0]
        whole, where = len(seeds) == len(self.y), (seeds[:, None], runs)
        lifted, y = (self.lifted, self.y) if whole else (self.lifted[seeds], self.y[seeds])
        lasso = None if self.lasso is None else self.lasso[where]
        return replace(self, lifted=lifted, y=y, ridge=self.ridge[where], lasso=lasso), where

    def pieces(self, values: int) -> Iterator[tuple[Lifted, Annotated[Tensor, "seed 1 output n"]]]:
        """Cut the rows into blocks, given how many values a row needs in each run."""
        for rows in blocks(self.y.shape[-1], self.ridge[..., 0].numel() * values):
            yield self.lifted[:, rows], self.y[:, None, :, rows]

    def value(self, theta: Thetas) -> PerJob:
        total = theta.new_zeros(theta.shape[:2])
        for lifted, y in self.pieces(self.units):
            total += self.loss.value(self.family.predict(lifted, theta), y).sum(-1)
        return total / self.y.shape[-1] + (self.ridge * theta * theta).sum(-1) / 2

    def gradient(self, theta: Thetas) -> Thetas:
        total, block = self.ridge * theta, theta.new_empty(theta.shape)
        differentiate = self.family.gradient(theta, self.loss, block)
        for lifted, y in self.pieces(self.units):
            differentiate(lifted[:, None], y)
            total.add_(block, alpha=1 / self.y.shape[-1])
        return total

    def gauss_newton(self, theta: Thetas, linear: bool) -> Annotated[Tensor, "seed job p p"]:
        """The mean of Jᵀℓ″J, plus the ridge, where J = ∂f/∂θ. If f is `linear`, the Hessian."""
        (_, outputs, n), p = self.y.shape, theta.shape[-1]
        total = theta.new_zeros(*theta.shape, p)
        # Each block adds a whole matrix, so it should hold enough rows to repay that.
        for lifted, y in self.pieces(min(p * outputs, 64)):
            bends = self.loss.hessian(self.family.predict(lifted, theta), y)
            if linear:
                rows = lifted.repeat_interleave(theta.shape[1], dim=0)
                # That matrix keeps each output's weights together, and θ keeps each feature's.
                gram = weighted_gram(rows, bends.flatten(0, 1)).view(
                    -1, *[outputs, p // outputs] * 2
                )
                total += gram.permute(0, 2, 1, 4, 3).reshape(total.shape)
            else:
                jacobian = self._jacobian(theta, lifted)
                bent = torch.einsum("sjkln,sjlnp->sjknp", bends, jacobian)
                total += matmul(jacobian.flatten(2, 3).mT, bent.flatten(2, 3))
        return total / n + torch.diag_embed(self.ridge)

    def _jacobian(self, theta: Thetas, lifted: Lifted) -> Annotated[Tensor, "seed job output n p"]:
        picks = torch.eye(self.y.shape[1], dtype=theta.dtype, device=theta.device)[..., None]
        rows, shape = lifted[:, :, None], (*lifted.shape[:2], -1, -1)
        each = [
            batch_gradients(self.family, Pairing(), theta, rows, y.expand(shape)) for y in picks
        ]
        return torch.stack(each, dim=2)


class Pairing(Loss):
    """⟨y, score⟩. With a one-hot y, its gradient in θ is that of one output."""

    def value(self, score: Scores, y: Scores) -> PerRow:
        return (score * y).sum(-2)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return torch.zeros_like(score).add_(y)


def batch_gradients(
    family: Trainable,
    loss: Loss,
    theta: Thetas,
    lifted: Annotated[Tensor, "seed batch row width"],
    y: Annotated[Tensor, "seed batch output row"],
) -> Annotated[Tensor, "seed job batch p"]:
    """The sum of the gradients over each of several batches."""
    out = theta.new_empty(*theta.shape[:2], lifted.shape[1], theta.shape[-1])
    family.gradient(theta[:, :, None].expand_as(out), loss, out)(lifted[:, None], y[:, None])
    return out
