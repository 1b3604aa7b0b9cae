"""What solvers and risks need from a hypothesis class.

A `Model` is settings alone. Drawing it for a stack of seeds gives a `Family`, which computes.
A predictor is a flat vector θ, with the intercept, if there is one, first. Where classes are
nested, one family serves every smaller m, and a shorter θ means one padded with zeros.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import Cost
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import Loss
from risksweep_workers.settings import Count, Refusal

Thetas = Annotated[Tensor, "seed job p"]
# Takes lifted rows and their labels, and sums over them. Leading axes broadcast against θ's.
Gradient = Callable[[Annotated[Tensor, "... batch width"], Annotated[Tensor, "... batch"]], None]

# Closed forms need an m × m matrix. Past this m, a sampled risk is cheaper.
LARGEST_CLOSED_FORM = 8192


@dataclass(frozen=True)
class Reference:
    """The best predictor known in a class that no seed changes, and its excess risk."""

    theta: NDArray[np.float64]
    excess: float
    method: Method


class Best(NamedTuple):
    """θ̄ for each of several classes."""

    theta: Annotated[Tensor, "seed class p"]
    bound: Annotated[Tensor, "seed class"]  # true where θ̄ may fall short of the infimum
    excess: float | None = None  # where it was found along with θ̄


class Family(ABC):
    """A model, drawn for a stack of seeds."""

    def __init__(self, population: GaussianIndex, seeds: Sequence[int]) -> None:
        self.population = population
        self.seeds = seeds

    @abstractmethod
    def lift(self, x: Annotated[Tensor, "seed n d"]) -> Annotated[Tensor, "seed n width"]:
        """Apply the part of the model that is never trained."""

    @abstractmethod
    def predict(
        self, lifted: Annotated[Tensor, "seed n width"], theta: Thetas
    ) -> Annotated[Tensor, "seed job n"]: ...

    @abstractmethod
    def start(self, n_params: int) -> Annotated[Tensor, "seed p"]:
        """Where training starts, in float64."""

    @abstractmethod
    def gradient(
        self, theta: Annotated[Tensor, "... p"], loss: Loss, out: Annotated[Tensor, "... p"]
    ) -> Gradient:
        """Return a function that writes to `out` the gradient at θ, as θ then stands.

        Views of both are taken once here, since a small step costs little more than its calls.
        """

    @abstractmethod
    def distance(self, theta: Thetas) -> Annotated[Tensor, "seed job"]:
        """E(f − f⋆)², for a model with `has_closed_form`; NaN where rounding would spoil it."""

    @abstractmethod
    def best(self, sizes: list[int], reference: Reference | None) -> Best:
        """θ̄ under the square loss, for the classes with these numbers of parameters."""


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    m: Count
    intercept: bool = False

    linear_in_theta: ClassVar[bool] = False
    nested: ClassVar[bool] = False  # a smaller m is a prefix of a larger one
    dtype: ClassVar[str] = "float64"  # the default for training

    @abstractmethod
    def n_params(self, d: int) -> int: ...

    @abstractmethod
    def draw(self, population: GaussianIndex, seeds: Sequence[int]) -> Family: ...

    @property
    @abstractmethod
    def has_closed_form(self) -> bool: ...

    @abstractmethod
    def width(self, d: int) -> int:
        """The length of a lifted row."""

    @abstractmethod
    def lift_cost(self, d: int) -> float:
        """Seconds to lift one row."""

    @abstractmethod
    def risk_cost(self, d: int, jobs: int) -> Cost:
        """The cost of `distance` for this many predictors."""

    def best_cost(self, d: int) -> Cost:
        """The cost of `best`."""
        return Cost()

    @property
    def units(self) -> int:
        """How many values a prediction holds for one row."""
        return 1

    @property
    def gain(self) -> float:
        """A factor on every feature. Families leave it out, so that they stay nested in m.

        They take gain·θ instead, the intercept apart; penalties and norms are of θ itself.
        """
        return 1.0

    def impossibility(self, d: int) -> Refusal | None:
        return None

    def contains(self, data: Teacher) -> bool:
        """Whether the class is known to hold the target."""
        return False

    def search_seconds(self, data: Teacher) -> float | None:
        """The cost of `search`, or None if the family finds its own best predictor."""
        return None

    def search(self, data: Teacher) -> Reference:
        """Find θ̄ once, for all seeds."""
        raise NotImplementedError


def squared_distance(
    gram: Annotated[Tensor, "... p p"],
    cross: Annotated[Tensor, "... p"],
    power: float,
    theta: Annotated[Tensor, "... job p"],
) -> Annotated[Tensor, "... job"]:
    """E(⟨θ,φ⟩ − f⋆)² = θᵀKθ − 2⟨θ,v⟩ + E f⋆², or NaN where its terms cancel to noise.

    Rounding leaves an error near ε(Σ|θᵢ|√Kᵢᵢ + ‖f⋆‖)². The value stands if that is below 1e-6 of
    the excess risk, or if no method could do much better.
    """
    distance = ((matmul(theta, gram) - 2 * cross[..., None, :]) * theta).sum(-1) + power
    sd = gram.diagonal(dim1=-2, dim2=-1).sqrt()[..., None, :]
    magnitude = ((theta.abs() * sd).sum(-1) + power**0.5) ** 2
    sound = (EPS * magnitude < 1e-6 * distance / 2) | (magnitude <= 64 * power)
    return torch.where(sound, distance, torch.nan)
