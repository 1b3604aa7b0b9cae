"""Linear functions of the first m coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.distributions.targets import LinearTarget
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.losses import Score
from risksweep_workers.models.base import Best, Model, PerJob, Shape, Thetas
from risksweep_workers.models.features import FeatureModel, Features, after_ones
from risksweep_workers.settings import Count, Refusal, SameAs


@dataclass(frozen=True, kw_only=True)
class Linear(FeatureModel):
    """f(x) = Σ θⱼxⱼ over j ≤ m."""

    m: Annotated[Count, SameAs("d", word="all")]

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> "Coordinates":
        return Coordinates(self, population, seeds, sample.y.shape[1])

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return data.integrable and measure.score.quadratic

    def impossibility(self, data: Distribution) -> Refusal | None:
        return Refusal("m", "a linear model needs m ≤ d") if self.m > data.d else None

    def contains(self, data: Distribution) -> bool:
        linear = isinstance(data, Teacher) and isinstance(data.target, LinearTarget)
        return linear and self.m == data.d and not data.n_classes

    def lift_cost(self, shape: Shape) -> float:
        return self.m * ELEMENT

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        return Cost(10 * CALL, 6 * jobs * self.m * ELEMENT)

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        known = self.has_closed_form(data, Measure(score))
        return Cost() if known else super().best_cost(shape, data, score)


class Coordinates(Features):
    """The features are orthogonal, so θ̄ is a prefix of the target's linear part β."""

    def __init__(
        self, model: Linear, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        self.m = model.m

    def features(self, x: Tensor) -> Tensor:
        return x[..., : self.m].expand(len(self.seeds), -1, -1)

    @cached_property
    def _projection(self) -> tuple[Tensor, Tensor, float]:
        gaussian = self.population.gaussian
        assert gaussian
        mean, slope, rest = gaussian.projection
        beta, sd = slope * gaussian.direction / gaussian.sd, gaussian.sd
        if not self.intercept:
            return beta, sd, rest + mean**2
        beta = after_ones(beta)
        beta[0] = mean
        return beta, after_ones(sd), rest

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """½Σ sdⱼ²(θⱼ − βⱼ)² + ½E rest²: a sum of squares, which cannot cancel."""
        p, (beta, sd, rest) = theta.shape[-1], self._projection
        unreached = (sd[p:] * beta[p:]).square().sum() + rest
        return (((theta - beta[:p]) * sd[:p]).square_().sum(-1) + unreached) / 2

    def best(self, models: Sequence[Model], score: Score) -> Best:
        if not (self.population.gaussian and score.quadratic):
            return super().best(models, score)
        sizes = [model.size(Shape(0, self.population.d, 1)) for model in models]
        size = torch.tensor(sizes, device=self.population.device)
        inside = torch.arange(max(sizes), device=size.device) < size[:, None]
        theta = (self._projection[0][: max(sizes)] * inside).expand(len(self.seeds), -1, -1)
        return Best(theta, torch.full_like(theta[..., 0], Method.exact))
