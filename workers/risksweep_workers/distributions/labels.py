"""How a label scatters around the truth E[y|x], and what that does to a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch.nn.functional import one_hot

from risksweep_workers.losses import Loss, PerRow, Score, Scores, decode
from risksweep_workers.streams import Streams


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

    def sample(self, truth: Scores, streams: Streams) -> Scores:
        return truth + self.scale * streams.normal(1, truth.shape[-1])

    def conditional(self, loss: Loss) -> Loss:
        if loss.quadratic or self.scale == 0:
            return loss
        raise NotImplementedError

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

    def target(self, score: Score, truth: Scores) -> Scores:
        """The Bayes class; for the square loss, the truth itself."""
        return truth if score.quadratic else decode(truth)
