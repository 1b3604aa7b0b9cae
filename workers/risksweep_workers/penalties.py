"""Penalties. The objective is the mean loss plus lam·penalty(ω·θ).

The weights ω are `Trial.penalty_weights`: 0 on an intercept, and 1 elsewhere unless `weighted`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor


@dataclass(frozen=True)
class Penalty(ABC):
    quadratic: ClassVar[bool] = False  # true for ½|·|²
    weighted: ClassVar[bool] = False  # true if ω is the roughness of each feature

    @abstractmethod
    def value(self, theta: Tensor) -> Tensor:
        """The penalty of each vector along the last axis."""

    @abstractmethod
    def gradient(self, theta: Tensor) -> Tensor:
        """At a kink, a subgradient."""


class L2(Penalty):
    """½|θ|²."""

    quadratic = True

    def value(self, theta: Tensor) -> Tensor:
        return theta.square().sum(-1) / 2

    def gradient(self, theta: Tensor) -> Tensor:
        return theta


class Smooth(L2):
    """½Σ ωⱼ²θⱼ², where ωⱼ is the order or frequency of feature j."""

    weighted = True


class L1(Penalty):
    """|θ|₁."""

    def value(self, theta: Tensor) -> Tensor:
        return theta.abs().sum(-1)

    def gradient(self, theta: Tensor) -> Tensor:
        return theta.sign()


PENALTIES: dict[str, type[Penalty]] = {"l2": L2, "l1": L1, "smooth": Smooth}
