"""The settings of `glm`, most of which are those of its features."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.columns import Method
from risksweep_workers.cost import Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.functions import OUTPUTS, Activation, Identity
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.base import (
    Best,
    Gradient,
    Model,
    Predictions,
    Reference,
    Shape,
    Thetas,
    Trainable,
)
from risksweep_workers.models.features import FeatureModel, Features
from risksweep_workers.models.glm.best import bayes_theta, bound, bound_cost
from risksweep_workers.models.glm.output import Composed
from risksweep_workers.settings import OneOf, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# The registry of models fills this in, since it holds `Glm` too.
FEATURES: dict[str, type[FeatureModel]] = {}


@dataclass(frozen=True, kw_only=True)
class Glm(Model):
    """f(x) = output(⟨θ, φ(x)⟩). With the identity it is the model that `features` names."""

    output: Annotated[Activation, OneOf(OUTPUTS, "tanh")]
    features: Annotated[FeatureModel, OneOf(FEATURES, "linear")]

    @property
    def linear_in_theta(self) -> bool:  # type: ignore[override]
        return self.output == Identity()

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Trainable:
        linear = self.features.draw(population, seeds, sample)
        return linear if self.linear_in_theta else Linked(linear, self.output, sample)

    def size(self, shape: Shape) -> int:
        return self.features.size(shape)

    def width(self, shape: Shape) -> int:
        return self.features.width(shape)

    def n_params(self, shape: Shape) -> int | None:
        return self.features.n_params(shape)

    def intercepts(self, shape: Shape) -> int:
        return self.features.intercepts(shape)

    def lineage(self) -> Hashable:
        return self.output, self.features.lineage()

    def canonical(self, data: Distribution) -> Self:
        return replace(self, features=self.features.canonical(data))

    @property
    def gain(self) -> float:
        return self.features.gain

    @property
    def rough(self) -> bool:
        return self.features.rough

    def refusal(self, cell: Cell) -> Refusal | None:
        refusal = self.features.refusal(cell)
        return replace(refusal, key="features") if refusal and refusal.key == "model" else refusal

    def impossibility(self, data: Distribution) -> Refusal | None:
        return self.features.impossibility(data)

    def shortage(self, n: int) -> Refusal | None:
        return self.features.shortage(n)

    def contains(self, data: Distribution) -> bool:
        return self.linear_in_theta and self.features.contains(data)

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return self.linear_in_theta and self.features.has_closed_form(data, measure)

    def as_linear(self, score: Score, outputs: int) -> bool:
        """Whether the score cannot tell f from ⟨θ,φ⟩, so that the two classes share a best."""
        keeps_signs = score.scale_free and self.output.parity == "odd" and outputs == 1
        return self.linear_in_theta or keeps_signs

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        if self.as_linear(score, data.outputs):
            return self.features.search_seconds(data, score)
        if self.features.random:
            return None
        return bound_cost(self.features, Shape(0, data.d, data.outputs), score).per_seed

    def search(self, data: Distribution, score: Score) -> Reference:
        if self.as_linear(score, data.outputs):
            return self.features.search(data, score)
        population = data.population(torch.device("cpu"))
        linear = self.features.draw(population, [0], data.sample(population, [0], 1))
        width = self.width(Shape(0, data.d, data.outputs))
        if (theta := bayes_theta(linear, width, self.output, score)) is not None:
            return Reference(theta.numpy(), Method.exact, 0.0)
        return Reference(bound(linear, width, self.output, score).numpy(), Method.upper_bound)

    def lift_cost(self, shape: Shape) -> float:
        return self.features.lift_cost(shape)

    def draw_cost(self, shape: Shape) -> Cost:
        return self.features.draw_cost(shape)

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        return self.features.risk_cost(shape, jobs)

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        if self.as_linear(score, data.outputs):
            return self.features.best_cost(shape, data, score)
        return bound_cost(self.features, shape, score)


class Linked(Trainable):
    def __init__(self, linear: Features, output: Activation, sample: Sample) -> None:
        super().__init__(linear.population, linear.seeds, linear.outputs)
        self.linear, self.composed, self.sample = linear, Composed(linear, output), sample

    def lift(self, x: Rows) -> Tensor:
        return self.linear.lift(x)

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        return self.composed.predict(lifted, theta)

    def start(self, size: int) -> Tensor:
        return self.linear.start(size)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        return self.composed.gradient(theta, loss, out)

    def roughness(self) -> Tensor:
        return self.linear.roughness()

    def best(self, models: Sequence[Model], score: Score) -> Best:
        glms = [model for model in models if isinstance(model, Glm)]
        if glms[0].as_linear(score, self.outputs):
            return self.linear.best([glm.features for glm in glms], score)

        shape = Shape(0, self.population.d, self.outputs)
        size = max(glm.size(shape) for glm in glms)
        theta = self.population.zeros(len(self.seeds), len(glms), size)
        # Each class is drawn alone, so that its search cannot depend on its neighbours.
        for row, seed in enumerate(self.seeds):
            sample = Sample(*(part[row : row + 1] for part in self.sample))
            for column, glm in enumerate(glms):
                linear = glm.features.draw(self.population, [seed], sample)
                found = bound(linear, glm.width(shape), glm.output, score)
                theta[row, column] = pad(found, (0, size - len(found)))
        return Best(theta, torch.full_like(theta[..., 0], Method.upper_bound))
