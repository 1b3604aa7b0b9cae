"""Losses on scores, and penalties on weights. The objective is mean loss + lam·penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor


@dataclass(frozen=True)
class Loss(ABC):
    quadratic: ClassVar[bool] = False  # true if the excess risk is ½E(f − f⋆)²
    curvature: ClassVar[float]  # a bound on the second derivative in the score

    @abstractmethod
    def value(self, score: Tensor, y: Tensor) -> Tensor: ...

    @abstractmethod
    def gradient(self, score: Tensor, y: Tensor) -> Tensor:
        """The derivative in the score."""

    @abstractmethod
    def bayes_risk(self, noise: float) -> float:
        """The least expected loss for y ~ N(target, noise²)."""

    @abstractmethod
    def excess(self, score: Tensor, target: Tensor, noise: float) -> Tensor:
        """The expected loss for y ~ N(target, noise²), less the Bayes risk."""


class Square(Loss):
    """½(y − score)²."""

    quadratic = True
    curvature = 1.0

    def value(self, score: Tensor, y: Tensor) -> Tensor:
        return (score - y).square_().mul_(0.5)

    def gradient(self, score: Tensor, y: Tensor) -> Tensor:
        return score - y

    def bayes_risk(self, noise: float) -> float:
        return noise**2 / 2

    def excess(self, score: Tensor, target: Tensor, noise: float) -> Tensor:
        return self.value(score, target)


@dataclass(frozen=True)
class Penalty(ABC):
    quadratic: ClassVar[bool] = False  # true for ½|θ|²

    @abstractmethod
    def value(self, theta: Tensor) -> Tensor:
        """The penalty of each vector along the last axis."""

    @abstractmethod
    def gradient(self, theta: Tensor) -> Tensor: ...


class L2(Penalty):
    """½|θ|²."""

    quadratic = True

    def value(self, theta: Tensor) -> Tensor:
        return theta.square().sum(-1) / 2

    def gradient(self, theta: Tensor) -> Tensor:
        return theta


LOSSES: dict[str, type[Loss]] = {"square": Square}
PENALTIES: dict[str, type[Penalty]] = {"l2": L2}
