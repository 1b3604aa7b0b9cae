"""What all models that are linear in θ share: f(x) = ⟨θ, φ(x)⟩.

θ holds each feature's weights on all outputs together, so a prefix of it is a smaller class.
"""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cost import ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss, Score, Scores
from risksweep_workers.models import best_features
from risksweep_workers.models.base import (
    Best,
    Gradient,
    IfOffCentre,
    Model,
    PerJob,
    Predictions,
    Reference,
    Shape,
    Thetas,
    Trainable,
    squared_distance,
)
from risksweep_workers.settings import Count


class Moments(NamedTuple):
    gram: Annotated[Tensor, "seed p p"]  # E φφᵀ
    cross: Annotated[Tensor, "seed p"]  # E φ·truth
    power: float  # E truth²


@dataclass(frozen=True, kw_only=True)
class FeatureModel(Model):
    """m features, after a constant one if there is an `intercept`."""

    m: Count
    intercept: IfOffCentre

    linear_in_theta = True
    random: ClassVar[bool] = False  # true if each seed draws features of its own

    @abstractmethod
    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Features: ...

    def width(self, shape: Shape) -> int:
        return self.m + self.intercept

    def size(self, shape: Shape) -> int:
        return self.width(shape) * shape.outputs

    def intercepts(self, shape: Shape) -> int:
        return self.intercept * shape.outputs

    def lineage(self) -> Hashable:
        return replace(self, m=1)

    def has_moments(self, data: Distribution) -> bool:
        """Whether its family's `moments` are known exactly."""
        return False

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        return best_features.search_seconds(self, data, score)

    def search(self, data: Distribution, score: Score) -> Reference:
        return best_features.search(self, data, score)

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        return best_features.cost(self, shape, data, score)


class Features(Trainable):
    def __init__(
        self, population: Population, seeds: Sequence[int], outputs: int, intercept: bool
    ) -> None:
        super().__init__(population, seeds, outputs)
        self.intercept = intercept

    @abstractmethod
    def features(self, x: Rows) -> Annotated[Tensor, "seed n m"]:
        """φ(x), without the intercept's constant. x may have one seed, which then serves all."""

    @cached_property
    def moments(self) -> Moments | None:
        """Exact moments of the lifted rows, or of as many leading columns as is affordable."""
        return None

    def lift(self, x: Rows) -> Tensor:
        return after_ones(self.features(x)) if self.intercept else self.features(x)

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        rows = self.weights(theta).flatten(1, 2)
        return torch.unflatten(
            matmul(rows, lifted[..., : rows.shape[-1]].mT), 1, (-1, self.outputs)
        )

    def start(self, size: int) -> Tensor:
        return self.population.zeros(len(self.seeds), size)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        weights, d_weights = self.weights(theta), self.weights(out)

        def write(lifted: Tensor, y: Scores) -> None:
            matmul(loss.gradient(matmul(weights, lifted.mT), y), lifted, d_weights)

        return write

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        assert self.moments
        p, (gram, cross, power) = theta.shape[-1], self.moments
        return squared_distance(gram[:, :p, :p], cross[:, :p], power, theta) / 2

    def best(self, models: Sequence[Model], score: Score) -> Best:
        shape = Shape(0, self.population.d, self.outputs)
        return best_features.best(self, [model.width(shape) for model in models], score)


@dataclass(frozen=True, kw_only=True)
class FixedFeatures(FeatureModel):
    """A model that is given by its features alone. Its risks are sampled."""

    @abstractmethod
    def features(self, x: Rows) -> Annotated[Tensor, "seed n m"]:
        """φ(x). Those of a smaller m must be its first columns, since one call serves all."""

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Features:
        return _Fixed(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return 10 * (self.m + shape.d) * ELEMENT


class _Fixed(Features):
    def __init__(
        self, model: FixedFeatures, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        self.model = model

    def features(self, x: Rows) -> Tensor:
        return self.model.features(x).expand(len(self.seeds), -1, -1)


def after_ones(columns: Annotated[Tensor, "... k"]) -> Annotated[Tensor, "... 1+k"]:
    return torch.cat([columns.new_ones(*columns.shape[:-1], 1), columns], dim=-1)
