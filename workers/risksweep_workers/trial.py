"""The training data and hypothesis class that a stack of seeds shares among its cells."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.distributions.base import Observed, Sample
from risksweep_workers.grouping import positions
from risksweep_workers.losses import Score
from risksweep_workers.models.base import PerJob, Predictions, Thetas, Trainable

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


class Fitted(NamedTuple):
    """Some jobs' predictions on a block of their training rows."""

    jobs: list[int]
    n: int
    scores: Predictions
    y: Annotated[Tensor, "seed 1 output rows"]


def widest(cells: Sequence[Cell]) -> Cell:
    return max(cells, key=lambda cell: cell.size)


def prediction_seconds(cell: Cell) -> float:
    """The cost of one predictor's loss at one lifted row."""
    touched = cell.model.width(cell.shape) if cell.model.rule else cell.size
    return 2 * touched * FLOP + (4 * cell.data.outputs + 2 * cell.model.units) * ELEMENT


class Trial:
    """Drawn once, at the largest n and m. Each cell uses a prefix."""

    def __init__(
        self,
        cells: Sequence[Cell],
        seeds: Sequence[int],
        device: torch.device,
        replicate: bool = False,
        of: int = 0,
        sample: Sample | None = None,
    ) -> None:
        """`of` is the n of the jobs that these cells are tried for, if they are.

        A `sample` that is already drawn may hold more rows than they need.
        """
        first, n = widest(cells), max(cell.n for cell in cells)
        self.seeds, self.device, self.replicate = seeds, device, replicate
        self.data, self.model, self.size = first.data, first.model, first.size
        self.loss, self.score, self.penalty = first.loss, first.score, first.penalty
        self.intercepts = self.model.intercepts(first.shape)
        self.population = self.data.population(device)
        # Under a score of the user's own, labels cannot be integrated out, and are drawn instead.
        self.tested = Observed(self.population) if self.score.opaque else self.population
        self.split = self.data.split(seeds, device, n, of or n, replicate)
        if self.split:
            sample = self.split.sample
        elif sample:
            sample = Sample(sample.x[:, :n], sample.y[..., :n])
        else:
            sample = self.data.sample(self.population, seeds, n, replicate)
        self.x, self.y = sample
        self.family = self.model.draw_for(cells, self.population, seeds, sample)
        self.lifted = self.family.lift_sample(self.x)

    @staticmethod
    def cost(cells: Sequence[Cell]) -> Cost:
        """Without that of drawing the sample."""
        cell, n = widest(cells), max(cell.n for cell in cells)
        model, shape = cell.model, cell.shape._replace(n=n)
        lifted = 8 * n * model.width(shape)
        cost = Cost(50 * CALL, n * model.lift_cost(shape), lifted, lifted)
        return cost + cell.data.split_cost(n) + model.draw_cost(shape)

    @property
    def trainable(self) -> Trainable:
        assert isinstance(self.family, Trainable)
        return self.family

    def column(self, values: Sequence[float]) -> Annotated[Tensor, "job"]:
        return torch.tensor(values, dtype=torch.float64, device=self.device)

    def fitted(self, theta: Thetas, cells: Sequence[Cell]) -> Iterator[Fitted]:
        """Walk each job over its own cell's n rows."""
        for n, jobs in positions(cell.n for cell in cells).items():
            these = theta[:, jobs, : max(cells[job].size for job in jobs)]
            width = len(self.seeds) * len(jobs) * max(self.model.units, self.data.outputs)
            for rows in blocks(n, width):
                scores = self.family.predict(self.lifted[:, rows], these)
                yield Fitted(jobs, n, scores, self.y[:, None, :, rows])

    def train_risks(
        self, theta: Thetas, cells: Sequence[Cell], *scores: Score
    ) -> dict[Score, PerJob]:
        """R̂(θ) in each of these scores."""
        risks = {score: theta.new_zeros(theta.shape[:2]) for score in scores}
        for jobs, n, predicted, y in self.fitted(theta, cells):
            for score, risk in risks.items():
                risk[:, jobs] += score.value(predicted, y).sum(-1) / n
        return risks

    def objective(self, theta: Thetas, cells: Sequence[Cell]) -> PerJob:
        """F(θ) = R̂(θ) + lam·penalty(θ), in the training loss."""
        return self.train_risks(theta, cells, self.loss)[self.loss] + self.penalty_term(
            theta, cells
        )

    def penalised(self, theta: Thetas, cells: Sequence[Cell]) -> Thetas:
        """The weights that penalties and norms see: all but intercepts, in the model's units."""
        gain = self.column([cell.model.gain for cell in cells])
        return self.family.in_norm(theta[..., self.intercepts :] / gain[:, None])

    def penalty_weights(self, size: int) -> Annotated[Tensor, "seed p"]:
        """The ω of penalty(ω·θ), for the first `size` entries of θ in the model's units."""
        weights = self.population.zeros(len(self.seeds), size) + 1
        if self.penalty.weighted:
            weights *= self.trainable.roughness()[:, :size]
        weights[:, : self.intercepts] = 0
        return weights

    def penalty_term(self, theta: Thetas, cells: Sequence[Cell]) -> PerJob:
        """lam·penalty(θ)."""
        lam = self.column([cell.lam for cell in cells])
        if not any(cell.lam for cell in cells):
            return lam.expand(theta.shape[:2])
        weights = self.penalty_weights(theta.shape[-1])[:, None, self.intercepts :]
        return lam * self.penalty.value(weights * self.penalised(theta, cells))
