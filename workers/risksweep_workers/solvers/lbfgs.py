"""Limited-memory BFGS."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.linalg import EPS
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.line_search import Point
from risksweep_workers.solvers.objective import Objective
from risksweep_workers.solvers.second_order import Directions, Mask, SecondOrder, length_of

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class LBFGS(SecondOrder):
    """Limited-memory BFGS, with a line search."""

    history: Annotated[int, Ge(1), Le(1000)] = 10  # how many steps it remembers

    most_steps = 5000

    def directions(self, objective: Objective, root_rates: Tensor, cell: Cell) -> Directions:
        return Secants(objective, root_rates, self.history)

    def cost(self, cells: Sequence[Cell]) -> Cost:
        cell, runs = cells[0], len({cell.lam for cell in cells})
        usual = 30 + 4 * min(cell.n, cell.size) if cell.model.units == 1 else self.most_steps
        steps, held = min(usual, max(map(length_of, cells))), runs * (self.history + 8) * cell.size
        fixed, kept = 6 * self.history * CALL * steps, 8 * len(cells) * cell.size + 16 * held
        cost = Cost(fixed, 8 * held * ELEMENT * steps, kept)
        return cost + Objective.cost(cell, cell.n, runs, 3 + 2 * steps)


class Secants(Directions):
    """−B⁻¹∇F, where B agrees with the latest steps s and the changes y in ∇F that they made."""

    def __init__(self, objective: Objective, root_rates: Tensor, history: int) -> None:
        super().__init__(objective, root_rates)
        self.pairs: deque[tuple[Thetas, Thetas, Thetas]] = deque(maxlen=history)  # s, y, 1 / ⟨s,y⟩
        self.scale: Tensor | None = None

    def propose(self, here: Point, going: Mask) -> Thetas:
        if self.scale is None:
            self.scale = 1 / self.guess(here)[..., None]
        q, shares = -here.gradient, []
        for s, y, rho in reversed(self.pairs):
            shares.append(rho * _dot(s, q))
            q.addcmul_(y, shares[-1], value=-1)
        q *= self.scale * self.root_rates.square()
        for s, y, rho in self.pairs:
            q.addcmul_(s, shares.pop() - rho * _dot(y, q))
        return q

    def learn(self, here: Point, there: Point, step: PerJob) -> None:
        s, y = there.theta - here.theta, there.gradient - here.gradient
        bend, scaled = _dot(s, y), self.root_rates * y
        # A pair along which F is not seen to curve upwards gets no weight.
        sound = bend > EPS * _dot(s.abs(), y.abs())
        self.pairs.append((s, y, torch.where(sound, 1 / bend, 0)))
        assert self.scale is not None
        self.scale = torch.where(sound, bend / _dot(scaled, scaled), self.scale)


def _dot(a: Thetas, b: Thetas) -> Annotated[Tensor, "seed job 1"]:
    return (a * b).sum(-1, keepdim=True)
