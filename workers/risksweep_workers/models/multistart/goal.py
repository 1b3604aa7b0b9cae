"""The population risk, as a search sees it: on reference rows, with others kept for choosing."""

from collections.abc import Callable
from typing import Annotated, Protocol

import torch
from torch import Tensor

from risksweep_workers.cost import DRAW, FLOP, blocks
from risksweep_workers.distributions.base import Measure, Population, Rows
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import CrossEntropy, Loss, Score, Square
from risksweep_workers.models.base import Gradient, Predictions, Thetas
from risksweep_workers.models.multistart.objectives import Rescaled
from risksweep_workers.streams import Purpose, Streams

Candidates = Annotated[Tensor, "candidate p"]
Weights = Annotated[Tensor, "width column"]

CHOOSING_SHARE = 8  # one row in this many
WIDEST_WHITENED = 1025  # wider rows are only scaled, column by column


class Differentiable(Protocol):
    """What a search needs of a `Trainable`."""

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions: ...

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient: ...


class Goal:
    def __init__(
        self,
        population: Population,
        score: Score,
        lift: Callable[[Rows], Tensor],
        rows: int,
        scalable: bool,
    ) -> None:
        """A `scalable` class holds every multiple of its members, and is searched in `unit`s."""
        self.population, self.score = population, score
        streams, lifted, truths = Streams([0], Purpose.REFERENCE, population.device), [], []
        for block in blocks(rows, max(population.d, 256)):
            x, y = population.draw(streams, block.stop - block.start)
            lifted.append(lift(x)[0].float().cpu())
            truths.append(y[0].cpu())
        self.lifted, truth = torch.cat(lifted), torch.cat(truths, dim=-1)
        self.held = rows // CHOOSING_SHARE
        self.exact_truth = truth[:, : self.held]

        # A score that cannot be descended has the logistic loss stand in, until `improve` refines.
        loss = score if isinstance(score, Loss) else CrossEntropy()
        self.surrogate, self.unit, size = population.labels.conditional(loss), 1.0, 1.0
        if score.regression:
            size = max(float(truth.square().mean().sqrt()), 1e-150 if scalable else 1.0)
            self.unit = size if scalable else 1.0
            one = truth.new_ones(1, 1)
            slope = float(self.surrogate.gradient(size * one, 0 * one))
            self.surrogate = Rescaled(self.surrogate, size, self.unit / size, slope)
            if score.quadratic and self.unit == size:
                self.surrogate = Square()
        self.truth = (truth / size).float()
        self.height = size / self.unit  # of the labels, in the units that the class is searched in

    @property
    def fitting(self) -> tuple[Annotated[Tensor, "n width"], Annotated[Tensor, "output n"]]:
        return self.lifted[self.held :], self.truth[:, self.held :]

    def whiten(self) -> Callable[[Weights], Weights]:
        """Give the rows unit second moments. Return what turns weights on them into old ones."""
        some = self.lifted[: 16 * WIDEST_WHITENED].double()
        size = some.square().mean(0).sqrt_()
        scale = torch.where(size > 0, 1 / size, 0)
        if len(size) > WIDEST_WHITENED:
            self.lifted *= scale.float()
            return scale[:, None].mul
        some *= scale
        values, vectors = torch.linalg.eigh(matmul(some.T, some) / len(some))
        # Weaker directions are lost in the rows' rounding.
        gain = torch.where(values > 1e-11 * values[-1], values.rsqrt(), 0)
        change: Tensor = scale[:, None] * matmul(vectors * gain, vectors.T)
        for block in blocks(len(self.lifted), len(size)):
            self.lifted[block] = matmul(self.lifted[block].double(), change)
        return change.matmul

    def scores(self, net: Differentiable, theta: Candidates) -> Annotated[Tensor, "job output n"]:
        """Predictions on the rows kept for choosing."""
        parts = [
            net.predict(self.lifted[None, block].to(theta.dtype), theta[None])[0]
            for block in blocks(self.held, 64 * len(theta))
        ]
        return torch.cat(parts, dim=-1)

    def least(self, net: Differentiable, theta: Candidates) -> Annotated[Tensor, "p"]:
        """The candidate of least surrogate risk."""
        risks = self.surrogate.value(self.scores(net, theta), self.truth[:, : self.held]).mean(-1)
        return theta[risks.nan_to_num(torch.inf).argmin()]

    def excesses(self, net: Differentiable, theta: Candidates) -> Annotated[Tensor, "candidate n"]:
        """The excess in the score itself, on each row kept for choosing."""
        scores = self.scores(net, theta).double() * self.unit
        return self.population.pointwise(Measure(self.score), scores, self.exact_truth)


class Record:
    """The best θ so far. It yields only to a clear gain, so that luck cannot worsen the bound."""

    def __init__(self, theta: Tensor, excesses: Annotated[Tensor, "n"]) -> None:
        self.theta, self.excesses = theta, excesses

    def challenge(self, theta: Tensor, excesses: Annotated[Tensor, "n"]) -> bool:
        """Offer another θ, and say whether it was taken."""
        gain = self.excesses - excesses
        gain /= gain.abs().max()  # or its square could overflow
        if taken := bool(gain.mean() > gain.std() / len(gain) ** 0.5):
            self.theta, self.excesses = theta, excesses
        return taken


def goal_seconds(rows: int, d: int, width: int, lift_seconds: float) -> float:
    whitened = width * (width <= WIDEST_WHITENED)
    return rows * (d * DRAW + lift_seconds + 3 * whitened**2 * FLOP) + 20 * whitened**3 * FLOP
