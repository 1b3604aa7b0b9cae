"""Adam: SGD in which each parameter's step is divided by the running size of its gradient."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from risksweep_workers.settings import Positive
from risksweep_workers.solvers.descent import Memory
from risksweep_workers.solvers.sgd import StochasticGradientDescent
from risksweep_workers.solvers.stacks import Stack
from risksweep_workers.solvers.updates import Adaptive, Runs, Update
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

EPSILON = 1e-8  # of the loss's mean slope at the zero predictor
STRIDE = 0.1


@dataclass(frozen=True, kw_only=True)
class Adam(StochasticGradientDescent):
    """As `torch.optim.Adam`, except that the default rate and ε follow the labels' scale."""

    momentum: Memory = 0.9  # β₁
    beta2: Memory = 0.999
    epsilon: Positive | None = None

    def stable_rate(self, cell: Cell, curvature: Tensor, idle: Tensor) -> Tensor:
        """A step moves all p entries by about lr, and so can cost ½·curvature·p·lr².

        This rate holds that to STRIDE² of the zero predictor's risk.
        """
        return STRIDE * (2 * idle / (cell.size * curvature)).sqrt()

    def passes(self, cell: Cell) -> int:
        return super().passes(cell) + 6

    def update(self, trial: Trial, stack: Stack, runs: Runs, batch: int) -> Update:
        y = trial.y[stack.seeds]
        slopes = trial.loss.gradient(torch.zeros_like(y), y).abs().sum(-2)
        slope = torch.stack([slopes[:, : run.n].mean(-1, keepdim=True) for run in stack.runs])
        epsilon = EPSILON * torch.where(slope > 0, slope, 1)
        if self.epsilon:
            epsilon.fill_(self.epsilon)
        # Rounded to zero, ε would turn a zero gradient into 0 / 0.
        epsilon = epsilon.to(runs.theta.dtype).clamp_(min=torch.finfo(runs.theta.dtype).tiny ** 0.5)
        return Adaptive(runs, batch, self.momentum, self.beta2, epsilon)
