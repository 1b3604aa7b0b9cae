"""How a label scatters around the truth E[y|x], and what that does to a loss."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import torch
from annotated_types import Ge, Lt
from torch.nn.functional import one_hot

from risksweep_workers.distributions.noise import NoiseLaw, Normal
from risksweep_workers.distributions.quadrature import panels
from risksweep_workers.distributions.smoothed import Smoothed
from risksweep_workers.losses import Huber, Loss, PerRow, Score, Scores, decode, over_outputs
from risksweep_workers.streams import Streams

Flip = Annotated[float, Ge(0), Lt(0.5)]

# Noise below this share of Huber's delta changes its conditional risk by less than that share.
NEGLIGIBLE = 1e-12


class Labels(ABC):
    @abstractmethod
    def sample(self, truth: Scores, streams: Streams) -> Scores: ...

    @abstractmethod
    def conditional(self, loss: Loss) -> Loss:
        """E[loss | x] up to a constant, as a loss whose label is the truth.

        Minimising it over inputs alone minimises the population risk.
        """

    @abstractmethod
    def excess(self, score: Score, predicted: Scores, truth: Scores) -> PerRow:
        """The conditional risk, less its least value."""

    @abstractmethod
    def target(self, score: Score, truth: Scores) -> Scores:
        """The f⋆ of E ℓ(f, f⋆)."""


@dataclass(frozen=True)
class Additive(Labels):
    """y = truth + scale·Z."""

    scale: float
    law: NoiseLaw = field(default_factory=Normal)

    def sample(self, truth: Scores, streams: Streams) -> Scores:
        return truth + self.scale * self.law.draw(streams, truth.shape[-1])

    def conditional(self, loss: Loss) -> Loss:
        delta = loss.delta if isinstance(loss, Huber) else 0.0
        if loss.quadratic or self.scale <= NEGLIGIBLE * delta:
            return loss
        return Smoothed(self.law, self.scale, delta)

    def least_risk(self, score: Score) -> float:
        """E ℓ(0, scale·Z). Huber's is 2·scale²∫ E max(Z − z, 0) dz, over 0 ≤ z ≤ delta/scale."""
        if self.scale == 0:
            return 0.0
        if score.quadratic:
            return self.scale**2 * self.law.variance / 2
        if not isinstance(score, Huber):
            return 2 * self.scale * float(self.law.overshoot(np.zeros(1))[0])
        end = math.log1p(min(score.delta / self.scale, 1e150))
        z, weights = panels(np.expm1(np.linspace(0, end, 2 + int(2 * end))))
        return 2 * self.scale * (self.scale * float((weights * self.law.overshoot(z)).sum()))

    def excess(self, score: Score, predicted: Scores, truth: Scores) -> PerRow:
        assert isinstance(score, Loss)
        return self.conditional(score).value(predicted, truth)

    def target(self, score: Score, truth: Scores) -> Scores:
        return truth


class Categorical(Labels):
    """y = ±1 with mean `truth`, or one-hot with chances `truth`."""

    def sample(self, truth: Scores, streams: Streams) -> Scores:
        _, outputs, n = truth.shape
        draws = streams.uniform(1, n)
        if outputs == 1:
            return torch.where(2 * draws - 1 < truth, 1.0, -1.0).to(truth.dtype)
        classes = (truth.cumsum(-2)[:, :-1] <= draws).sum(-2)
        return one_hot(classes, outputs).mT.to(truth.dtype)

    def conditional(self, loss: Loss) -> Loss:
        return loss

    def excess(self, score: Score, predicted: Scores, truth: Scores) -> PerRow:
        return score.value(predicted, truth) - score.value(score.bayes_score(truth), truth)

    def least_risk(self, score: Score, truth: Scores) -> PerRow:
        """The conditional risk of the Bayes score."""
        if score.quadratic:
            return (1 - over_outputs(truth.square())) / 2
        return score.value(score.bayes_score(truth), truth)

    def target(self, score: Score, truth: Scores) -> Scores:
        """The Bayes class; for the square loss, the truth itself."""
        return truth if score.quadratic else decode(truth)
