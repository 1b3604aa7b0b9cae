"""The training data and hypothesis class that a stack of seeds shares among its cells."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, DRAW, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Model, Thetas

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


def widest(cells: Sequence["Cell"]) -> Model:
    return max((cell.model for cell in cells), key=lambda model: model.m)


def prediction_seconds(model: Model, d: int) -> float:
    """The cost of one predictor's loss at one lifted row."""
    return 2 * model.n_params(d) * FLOP + (4 + 2 * model.units) * ELEMENT


class Trial:
    """Drawn once, at the largest n and m. Each cell uses a prefix."""

    def __init__(self, cells: Sequence["Cell"], seeds: Sequence[int], device: torch.device) -> None:
        self.seeds, self.device = seeds, device
        self.data, self.loss, self.penalty = cells[0].data, cells[0].loss, cells[0].penalty
        self.model = widest(cells)
        self.population = self.data.population(device)
        self.family = self.model.draw(self.population, seeds)
        x, self.y = self.data.sample(self.population, seeds, max(cell.n for cell in cells))
        self.lifted = self.family.lift(x)

    @staticmethod
    def cost(cells: Sequence["Cell"]) -> Cost:
        model, d, n = widest(cells), cells[0].data.d, max(cell.n for cell in cells)
        seconds = 20 * CALL + n * ((d + 1) * DRAW + model.lift_cost(d))
        width = model.width(d)
        return Cost(50 * CALL, seconds, 8 * (n * (d + width + 1) + 4 * d), 8 * n * width)

    def column(self, values: Sequence[float]) -> Annotated[Tensor, "job"]:
        return torch.tensor(values, dtype=torch.float64, device=self.device)

    def train_risk(self, theta: Thetas, cells: Sequence["Cell"]) -> Annotated[Tensor, "seed job"]:
        """R̂(θ), each on its own cell's n rows."""
        risk = theta.new_zeros(theta.shape[:2])
        for n, jobs in positions(cell.n for cell in cells).items():
            these = theta[:, jobs, : max(cells[job].n_params for job in jobs)]
            for rows in blocks(n, len(self.seeds) * len(jobs) * self.model.units):
                score = self.family.predict(self.lifted[:, rows], these)
                risk[:, jobs] += self.loss.value(score, self.y[:, None, rows]).sum(-1) / n
        return risk

    def penalised(self, theta: Thetas, cells: Sequence["Cell"]) -> Thetas:
        """The weights that penalties and norms see: all but the intercept, in the model's units."""
        gain = self.column([cell.model.gain for cell in cells])
        return theta[..., self.model.intercept :] / gain[:, None]

    def penalty_term(self, theta: Thetas, cells: Sequence["Cell"]) -> Annotated[Tensor, "seed job"]:
        """lam·penalty(θ)."""
        lam = self.column([cell.lam for cell in cells])
        return lam * self.penalty.value(self.penalised(theta, cells))
