"""Linear functions of the first m coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.functions import Identity
from risksweep_workers.models.base import Best, Reference, Thetas
from risksweep_workers.models.features import FeatureModel, Features, after_ones
from risksweep_workers.settings import Count, Refusal, SameAs


@dataclass(frozen=True, kw_only=True)
class Linear(FeatureModel):
    """f(x) = Σ θⱼxⱼ over j ≤ m."""

    m: Annotated[Count, SameAs("d", word="all")]

    @property
    def has_closed_form(self) -> bool:
        return True

    def draw(self, population: GaussianIndex, seeds: Sequence[int]) -> "Coordinates":
        return Coordinates(self, population, seeds)

    def impossibility(self, d: int) -> Refusal | None:
        return Refusal("m", "a linear model needs m ≤ d") if self.m > d else None

    def contains(self, data: Teacher) -> bool:
        return self.m == data.d and data.target.link == Identity()

    def lift_cost(self, d: int) -> float:
        return self.m * ELEMENT

    def risk_cost(self, d: int, jobs: int) -> Cost:
        return Cost(10 * CALL, 6 * jobs * self.m * ELEMENT)


class Coordinates(Features):
    """The features are orthogonal, so θ̄ is a prefix of the target's linear part β."""

    def __init__(self, model: Linear, population: GaussianIndex, seeds: Sequence[int]) -> None:
        super().__init__(model, population, seeds)
        self.m = model.m
        mean, slope, self.rest = population.projection
        self.beta, self.sd = slope * population.direction / population.sd, population.sd
        if model.intercept:
            self.beta, self.sd = after_ones(self.beta), after_ones(self.sd)
            self.beta[0] = mean
        else:
            self.rest += mean**2

    def features(self, x: Tensor) -> Tensor:
        return x[..., : self.m]

    def distance(self, theta: Thetas) -> Tensor:
        """Σ sdⱼ²(θⱼ − βⱼ)² + E rest²: a sum of squares, which cannot cancel."""
        p = theta.shape[-1]
        unreached = (self.sd[p:] * self.beta[p:]).square().sum() + self.rest
        return ((theta - self.beta[:p]) * self.sd[:p]).square_().sum(-1) + unreached

    def best(self, sizes: list[int], reference: Reference | None) -> Best:
        size = torch.tensor(sizes, device=self.beta.device)
        inside = torch.arange(max(sizes), device=size.device) < size[:, None]
        theta = (self.beta[: max(sizes)] * inside).expand(len(self.seeds), -1, -1)
        return Best(theta, torch.zeros_like(theta[..., 0], dtype=torch.bool))
