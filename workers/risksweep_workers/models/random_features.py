"""Linear functions of fixed random units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from torch import Tensor

from risksweep_workers.cost import BLOCK, CALL, DRAW, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, IfOffCentre, Shape
from risksweep_workers.models.features import FeatureModel, Features, Moments
from risksweep_workers.settings import OneOf
from risksweep_workers.streams import Purpose, Streams


@dataclass(frozen=True, kw_only=True)
class RandomFeatures(FeatureModel):
    """f(x) = Σ θⱼ σ(⟨wⱼ,x⟩ + bⱼ), with wⱼ ~ N(0, I/d), and bⱼ ~ N(0, 1) if `bias`."""

    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: IfOffCentre
    normalise: bool = False

    random = True

    @property
    def integrable(self) -> bool:
        return isinstance(self.activation, GaussianActivation) and not self.bias

    def has_moments(self, data: Distribution) -> bool:
        return data.integrable and self.integrable

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        affordable = self.m <= LARGEST_CLOSED_FORM
        return measure.score.quadratic and self.has_moments(data) and affordable

    @property
    def gain(self) -> float:
        return self.m**-0.5 if self.normalise else 1.0

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> "RandomUnits":
        return RandomUnits(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return self.m * (2 * shape.d * FLOP + 4 * ELEMENT)

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        entries, d = self.m**2, shape.d
        kernel = entries * (d * FLOP + 10 * ELEMENT) + self.m * (d * DRAW + 4000 * ELEMENT)
        calls = 40 * (1 + 8 * entries / BLOCK)
        return Cost(calls * CALL, kernel + jobs * entries * FLOP, 8 * (entries + 2 * self.m * d))


class RandomUnits(Features):
    def __init__(
        self, model: RandomFeatures, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        self.model = model
        d, device = population.d, population.device
        self.w = Streams(seeds, Purpose.FEATURES, device).normal(model.m, d).div_(math.sqrt(d))
        if model.bias:
            self.b = Streams(seeds, Purpose.FEATURE_BIASES, device).normal(1, model.m)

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
