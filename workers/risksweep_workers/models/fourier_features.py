"""Linear functions of fixed random waves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.cost import ELEMENT, FLOP
from risksweep_workers.distributions.base import Distribution, Population, Sample
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Shape
from risksweep_workers.models.features import Moments
from risksweep_workers.models.random_features import Projections, RandomBasis
from risksweep_workers.streams import Purpose, Streams

# None stands for √d, which `canonical` fills in.
Bandwidth = Annotated[float, Ge(1e-100), Le(1e100)] | None


@dataclass(frozen=True, kw_only=True)
class FourierFeatures(RandomBasis):
    """f(x) = Σ θⱼ cos(⟨wⱼ,x⟩ + bⱼ), with wⱼ ~ N(0, I/bandwidth²) and bⱼ uniform on [0, 2π).

    `normalise` multiplies the features by √(2/m), so that they tend to the Gaussian kernel.
    """

    bandwidth: Bandwidth = None

    def canonical(self, data: Distribution) -> Self:
        return replace(self, bandwidth=self.bandwidth or math.sqrt(data.d))

    def has_moments(self, data: Distribution) -> bool:
        return data.integrable

    @property
    def gain(self) -> float:
        return math.sqrt(2 / self.m) if self.normalise else 1.0

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> RandomWaves:
        return RandomWaves(self, population, seeds, sample.y.shape[1])

    def lift_cost(self, shape: Shape) -> float:
        return self.m * (2 * shape.d * FLOP + 8 * ELEMENT)


class RandomWaves(Projections):
    def __init__(
        self, model: FourierFeatures, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        assert model.bandwidth
        super().__init__(model, population, seeds, outputs, model.bandwidth)
        phases = Streams(seeds, Purpose.FEATURE_BIASES, population.device).uniform(1, model.m)
        self.b = phases.mul_(2 * math.pi)

    def features(self, x: Tensor) -> Tensor:
        return matmul(x, self.w.mT).add_(self.b).cos_()

    @cached_property
    def moments(self) -> Moments | None:
        if not (gaussian := self.population.gaussian):
            return None
        w, b = self.w[:, :LARGEST_CLOSED_FORM], self.b[:, 0, :LARGEST_CLOSED_FORM]
        return Moments(*gaussian.fourier_moments(w, b, self.intercept), gaussian.power)
