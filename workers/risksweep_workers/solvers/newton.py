"""Newton's method, or Levenberg–Marquardt's for a model that is not linear in θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK, CALL, FLOP, Cost
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.iterative import is_quadratic
from risksweep_workers.solvers.line_search import Point
from risksweep_workers.solvers.objective import Objective
from risksweep_workers.solvers.second_order import Directions, Mask, SecondOrder, length_of

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# A flat direction counts as curved by at least this share of the largest curvature, so that the
# rounding error in the gradient cannot carry θ far along it.
FLATTEST = 1e-6
RELAX = 3  # a full step divides the damping by this


@dataclass(frozen=True, kw_only=True)
class Newton(SecondOrder):
    """Damped Newton steps; Gauss–Newton for a model that is not linear in θ."""

    most_steps = 500

    def directions(self, objective: Objective, root_rates: Tensor, cell: Cell) -> Directions:
        return Damped(objective, root_rates, cell.model.linear_in_theta)

    def cost(self, cells: Sequence[Cell]) -> Cost:
        cell, runs = cells[0], len({cell.lam for cell in cells})
        p, linear = cell.size, cell.model.linear_in_theta
        usual = 1 if is_quadratic(cell) else 15 if cell.model.units == 1 else self.most_steps
        steps, rows = min(usual, max(map(length_of, cells))), cell.n * (linear or cell.data.outputs)
        step = (2 * rows * p**2 + 10 * p**3) * FLOP + 5e-8 * p**2 + 1e-8 * rows * p
        scratch = 8 * runs * (6 * p**2 + 4 * min(cell.n, BLOCK // 64) * p * cell.data.outputs)
        cost = Cost(150 * CALL * steps, runs * steps * step, 8 * len(cells) * p, scratch)
        return cost + Objective.cost(cell, cell.n, runs, 3 + 5 * steps)


class Damped(Directions):
    """−(H + μ)⁻¹∇F, where H is the Gauss–Newton matrix and μ shrinks while full steps succeed.

    For a model linear in θ, H is the Hessian, and μ acts only on the directions where it is flat.
    """

    def __init__(self, objective: Objective, root_rates: Tensor, linear: bool) -> None:
        super().__init__(objective, root_rates)
        self.linear = linear
        self.damping = torch.full_like(objective.ridge[..., 0], torch.nan)

    def propose(self, here: Point, going: Mask) -> Thetas:
        part, where = self.objective.part(going)
        root, wanted = self.root_rates, going[where]
        matrices = part.gauss_newton(here.theta[where], self.linear)[wanted]
        values, vectors = torch.linalg.eigh(matrices.mul_(root).mul_(root[:, None]))
        top, damping = values[:, -1:], self.damping[going][:, None]
        damping = damping.where(~damping.isnan(), top.maximum(self.guess(here)[going][:, None]))
        self.damping[going] = damping[:, 0]

        curved = values > values.shape[-1] * EPS * top
        curvature = values if self.linear else values + damping
        curvature = curvature.where(curved, damping.maximum(FLATTEST * top))
        along = matmul((root * here.gradient[going])[:, None], vectors) / curvature[:, None]
        direction = torch.zeros_like(here.theta)
        direction[going] = -root * matmul(along, vectors.mT)[:, 0]
        return direction

    def learn(self, here: Point, there: Point, step: PerJob) -> None:
        self.damping /= torch.where(step >= 1, RELAX * step, step.clamp(min=0.1))
