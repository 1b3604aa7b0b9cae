"""Linear functions of fixed random units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.cost import BLOCK, CALL, DRAW, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, IfOffCentre, Shape
from risksweep_workers.models.features import FeatureModel, Features, Moments
from risksweep_workers.settings import OneOf
from risksweep_workers.streams import Purpose, Streams


@dataclass(frozen=True, kw_only=True)
class RandomBasis(FeatureModel):
    """m features, each a function of x along a random direction wⱼ."""

    normalise: bool = False

    random = True

    @property
    def rough(self) -> bool:
        return True

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        affordable = self.m <= LARGEST_CLOSED_FORM
        return measure.score.quadratic and self.has_moments(data) and affordable

    def draw_cost(self, shape: Shape) -> Cost:
        return Cost(per_seed=self.m * shape.d * DRAW, kept=8 * self.m * shape.d)

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        entries, d = self.m**2, shape.d
        kernel = entries * (d * FLOP + 10 * ELEMENT) + self.m * 4000 * ELEMENT
        calls = 40 * (1 + 8 * entries / BLOCK)
        return Cost(calls * CALL, kernel + jobs * entries * FLOP, 8 * (entries + self.m * d))


@dataclass(frozen=True, kw_only=True)
class RandomFeatures(RandomBasis):
    """f(x) = Σ θⱼ σ(⟨wⱼ,x⟩ + bⱼ), with wⱼ ~ N(0, I/d), and bⱼ ~ N(0, 1) if `bias`."""

    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: IfOffCentre

    @property
    def integrable(self) -> bool:
        return isinstance(self.activation, GaussianActivation) and not self.bias

    def has_moments(self, data: Distribution) -> bool:
        return data.integrable and self.integrable

    @property
    def gain(self) -> float:
        return self.m**-0.5 if self.normalise else 1.0

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> RandomUnits:
        return RandomUnits(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return self.m * (2 * shape.d * FLOP + 4 * ELEMENT)


class Projections(Features):
    """Features of ⟨wⱼ,x⟩, with wⱼ ~ N(0, I/length²)."""

    def __init__(
        self,
        model: RandomBasis,
        population: Population,
        seeds: Sequence[int],
        outputs: int,
        length: float,
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        streams = Streams(seeds, Purpose.FEATURES, population.device)
        self.w = streams.normal(model.m, population.d).div_(length)

    def roughness(self) -> Tensor:
        """|wⱼ|."""
        lengths = pad(torch.linalg.vector_norm(self.w, dim=-1), (int(self.intercept), 0), value=1)
        return lengths.repeat_interleave(self.outputs, dim=-1)


class RandomUnits(Projections):
    def __init__(
        self, model: RandomFeatures, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(model, population, seeds, outputs, math.sqrt(population.d))
        self.model = model
        if model.bias:
            self.b = Streams(seeds, Purpose.FEATURE_BIASES, population.device).normal(1, model.m)

    def features(self, x: Tensor) -> Tensor:
        z = matmul(x, self.w.mT)
        return self.model.activation.forward(z.add_(self.b) if self.model.bias else z)

    @cached_property
    def moments(self) -> Moments | None:
        activation, gaussian = self.model.activation, self.population.gaussian
        if not (gaussian and self.model.integrable):
            return None
        assert isinstance(activation, GaussianActivation)
        units = self.w[:, :LARGEST_CLOSED_FORM]
        return Moments(*gaussian.moments(activation, units, self.intercept), gaussian.power)
