"""What all solvers that move θ from a starting point share.

They work in the model's own units: its gain is on the rows, and joins θ only on the way out.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.models.base import Thetas
from risksweep_workers.settings import NonNegative
from risksweep_workers.solvers.base import Solver
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Steps = Annotated[int, Ge(0), Le(10**9)]
Lifted = Annotated[Tensor, "seed n width"]


@dataclass(frozen=True, kw_only=True)
class Iterative(Solver):
    init_scale: NonNegative | None = None

    def start(self, trial: Trial, cell: Cell) -> Annotated[Tensor, "seed 1 p"]:
        """The family's own start times `init_scale`; N(0, init_scale²) for a model linear in θ."""
        if self.init_scale and cell.model.linear_in_theta:
            start = Streams(trial.seeds, Purpose.INITIAL_WEIGHTS, trial.device).normal(cell.size)
        else:
            start = trial.trainable.start(cell.size)
        factor = 1 if self.init_scale is None else self.init_scale
        return trial.trainable.scaled(start[:, None], factor)


def design(trial: Trial, cell: Cell, n: int) -> Lifted:
    """The first n training rows, as the cell's own model sees them."""
    return as_seen(trial.lifted[:, :n], cell)


def as_seen(lifted: Lifted, cell: Cell) -> Lifted:
    """Cut a family's lifted rows to the cell's width, and apply its gain."""
    lifted = lifted[..., : cell.model.width(cell.shape)]
    if cell.model.gain != 1:
        lifted = lifted.clone()
        lifted[..., bool(cell.model.intercepts(cell.shape)) :] *= cell.model.gain
    return lifted


def with_gain(theta: Thetas, cell: Cell) -> Thetas:
    """θ as the family takes it."""
    if cell.model.gain != 1:
        theta = theta.clone()
        theta[..., cell.model.intercepts(cell.shape) :] *= cell.model.gain
    return theta


def is_quadratic(cell: Cell) -> bool:
    """Whether the objective is a quadratic function of θ."""
    smooth = cell.penalty.quadratic or not cell.lam
    return cell.model.linear_in_theta and cell.loss.quadratic and smooth


def is_isotropic(cell: Cell) -> bool:
    """Whether a quadratic penalty adds a multiple of I to the Hessian, and keeps its axes."""
    return not (cell.lam and (cell.penalty.weighted or cell.model.intercepts(cell.shape)))


def soft_threshold(values: Tensor, threshold: Tensor) -> Tensor:
    """Move each value towards zero by `threshold`, in place. One that gets there is exactly 0."""
    return values.sub_(torch.clamp(values, -threshold, threshold))
