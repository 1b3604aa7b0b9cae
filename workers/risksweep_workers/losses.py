"""Losses on scores.

Scores and labels have an axis of outputs. Regression and two classes (y = ±1) have one output;
K > 2 classes have K, with one-hot labels. A classification loss is linear in y, so at y = E[y|x]
it gives the conditional risk.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from risksweep_workers.settings import Positive

Scores = Annotated[Tensor, "... output n"]
PerRow = Annotated[Tensor, "... n"]
Hessians = Annotated[Tensor, "... output output n"]

# A Bayes score for a certain label is infinite. At this one the loss is already exactly zero.
CERTAIN = 800.0


@dataclass(frozen=True)
class Score(ABC):
    """What risks are measured in."""

    regression: ClassVar[bool] = False  # true if it applies to real labels
    most_classes: ClassVar[float] = 0  # zero if it does not apply to classes
    quadratic: ClassVar[bool] = False  # true if the excess risk is ½E|f − E[y|x]|²
    scale_free: ClassVar[bool] = False  # true if it sees only the decoded class
    # True if nothing may be assumed of its shape. The closed forms, the label laws and `exact` tell
    # the others apart by elimination, so each must learn of a score before it says False.
    opaque: ClassVar[bool] = True

    @abstractmethod
    def value(self, score: Scores, y: Scores) -> PerRow: ...

    def bayes_score(self, mean: Scores) -> Scores:
        """The score of least conditional risk, given mean = E[y|x]. Label noise is symmetric."""
        return mean


class Loss(Score):
    """A score that is convex, and so can be trained on."""

    curvature: ClassVar[float | None] = None  # a bound on the Hessian; None if there is a kink
    vanishes_at_infinity: ClassVar[bool] = False  # true if no finite score brings it to zero

    @abstractmethod
    def gradient(self, score: Scores, y: Scores) -> Scores:
        """The derivative in the score; at a kink, a subgradient."""

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        """The second derivative in the score, away from any kink."""
        return diagonal(torch.zeros_like(score))


class Square(Loss):
    """½|y − score|²."""

    regression, most_classes, quadratic, curvature, opaque = True, torch.inf, True, 1.0, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        return over_outputs((score - y).square_()).mul_(0.5)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return score - y

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        return diagonal(torch.ones_like(score))


class Absolute(Loss):
    """|y − score|."""

    regression, opaque = True, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        return over_outputs((score - y).abs())

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return (score - y).sign_()


@dataclass(frozen=True)
class Huber(Loss):
    """½r² up to |r| = delta, and delta·(|r| − delta/2) beyond, where r = y − score."""

    delta: Positive = 1.0

    regression, curvature, opaque = True, 1.0, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        size = (score - y).abs()
        inside = size.clamp(max=self.delta)
        return over_outputs(inside * (size - inside / 2))

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return (score - y).clamp_(-self.delta, self.delta)

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        return diagonal(((score - y).abs() <= self.delta).to(score.dtype))


class Logistic(Loss):
    """log(1 + exp(−y·score))."""

    most_classes: ClassVar[float] = 2
    curvature, vanishes_at_infinity, opaque = 0.25, True, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        return over_outputs((1 + y) * logsigmoid(score) + (1 - y) * logsigmoid(-score)) / -2

    def gradient(self, score: Scores, y: Scores) -> Scores:
        # Not sigmoid(score) − (1 + y)/2, which would round a small gradient to zero.
        return ((1 - y) * score.sigmoid() - (1 + y) * (-score).sigmoid()) / 2

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        return diagonal(score.sigmoid() * (-score).sigmoid())

    def bayes_score(self, mean: Scores) -> Scores:
        return (2 * mean.atanh()).clamp_(-CERTAIN, CERTAIN)


class CrossEntropy(Logistic):
    """logsumexp(score) − score[y]. For two classes, the logistic loss of their difference."""

    most_classes, curvature = torch.inf, 0.5

    def value(self, score: Scores, y: Scores) -> PerRow:
        if _binary(score):
            return super().value(score, y)
        return -(y * score.log_softmax(-2)).sum(-2)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return super().gradient(score, y) if _binary(score) else score.softmax(-2) - y

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        if _binary(score):
            return super().hessian(score, y)
        chances = score.softmax(-2)
        return diagonal(chances) - chances.unsqueeze(-2) * chances.unsqueeze(-3)

    def bayes_score(self, mean: Scores) -> Scores:
        return super().bayes_score(mean) if _binary(mean) else mean.log().clamp_(min=-CERTAIN)


class Hinge(Loss):
    """max(0, 1 − y·score)."""

    most_classes, opaque = 2, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        return over_outputs((1 + y) * (1 - score).relu() + (1 - y) * (1 + score).relu()) / 2

    def gradient(self, score: Scores, y: Scores) -> Scores:
        return ((1 - y) * (score > -1) - (1 + y) * (score < 1)) / 2

    def bayes_score(self, mean: Scores) -> Scores:
        return decode(mean)


class ZeroOne(Score):
    """1 where the decoded class is wrong."""

    most_classes, scale_free, opaque = torch.inf, True, False

    def value(self, score: Scores, y: Scores) -> PerRow:
        if _binary(score):
            return (1 - over_outputs(decode(score) * y)) / 2
        score, y = torch.broadcast_tensors(score, y)
        return 1 - y.gather(-2, _highest(score))[..., 0, :]


def decode(score: Scores) -> Scores:
    """The predicted label: the sign, with +1 at zero, or the first class of highest score."""
    if _binary(score):
        return (score >= 0).to(score.dtype).mul_(2).sub_(1)
    return torch.zeros_like(score).scatter_(-2, _highest(score), 1)


def _highest(score: Scores) -> Annotated[Tensor, "... 1 n"]:
    # `max` finds the places several times faster than `argmax` does, along an inner axis.
    return score.max(-2, keepdim=True).indices


def over_outputs(values: Scores) -> PerRow:
    return values[..., 0, :] if _binary(values) else values.sum(-2)


def diagonal(values: Scores) -> Hessians:
    return torch.diag_embed(values.mT, dim1=-3, dim2=-2)


def _binary(score: Scores) -> bool:
    return score.shape[-2] == 1


LOSSES: dict[str, type[Loss]] = {
    "square": Square,
    "absolute": Absolute,
    "huber": Huber,
    "logistic": Logistic,
    "hinge": Hinge,
    "cross_entropy": CrossEntropy,
}
SCORES: dict[str, type[Score]] = {**LOSSES, "zero_one": ZeroOne}
