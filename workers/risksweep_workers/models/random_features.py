"""Linear functions of fixed random units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK, CALL, DRAW, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import (
    LARGEST_CLOSED_FORM,
    Best,
    Reference,
    Thetas,
    squared_distance,
)
from risksweep_workers.models.features import FeatureModel, Features
from risksweep_workers.nested import SharedShift, SharedSize
from risksweep_workers.settings import OneOf
from risksweep_workers.streams import Purpose, Streams

# Without closed forms, θ̄ is fitted to the noiseless target on this many rows.
REFERENCE_ROWS = 2**15


@dataclass(frozen=True, kw_only=True)
class RandomFeatures(FeatureModel):
    """f(x) = Σ θⱼ σ(⟨wⱼ,x⟩ + bⱼ), with wⱼ ~ N(0, I/d), and bⱼ ~ N(0, 1) if `bias`."""

    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: bool = False
    normalise: bool = False

    @property
    def integrable(self) -> bool:
        return isinstance(self.activation, GaussianActivation) and not self.bias

    @property
    def has_closed_form(self) -> bool:
        return self.integrable and self.m <= LARGEST_CLOSED_FORM

    @property
    def gain(self) -> float:
        return self.m**-0.5 if self.normalise else 1.0

    def draw(self, population: GaussianIndex, seeds: Sequence[int]) -> "RandomUnits":
        return RandomUnits(self, population, seeds)

    def lift_cost(self, d: int) -> float:
        return self.m * (2 * d * FLOP + 4 * ELEMENT)

    def risk_cost(self, d: int, jobs: int) -> Cost:
        entries = self.m**2
        kernel = entries * (d * FLOP + 10 * ELEMENT) + self.m * (d * DRAW + 4000 * ELEMENT)
        calls = 40 * (1 + 8 * entries / BLOCK)
        return Cost(calls * CALL, kernel + jobs * entries * FLOP, 8 * (entries + 2 * self.m * d))

    def best_cost(self, d: int) -> Cost:
        m = min(self.m, LARGEST_CLOSED_FORM)
        factor = Cost(50 * CALL, m**3 / 3 * FLOP, scratch=32 * m**2)
        if self.integrable:
            return factor
        row = self.lift_cost(d) + m**2 * FLOP
        return factor + Cost(REFERENCE_ROWS * d * DRAW, REFERENCE_ROWS * row, 8 * m**2)


class RandomUnits(Features):
    def __init__(
        self, model: RandomFeatures, population: GaussianIndex, seeds: Sequence[int]
    ) -> None:
        super().__init__(model, population, seeds)
        self.model = model
        d, device = len(population.sd), population.device
        self.w = Streams(seeds, Purpose.FEATURES, device).normal(model.m, d).div_(math.sqrt(d))
        if model.bias:
            self.b = Streams(seeds, Purpose.FEATURE_BIASES, device).normal(1, model.m)

    def features(self, x: Tensor) -> Tensor:
        z = matmul(x, self.w.mT)
        return self.model.activation.forward(z.add_(self.b) if self.model.bias else z)

    def distance(self, theta: Thetas) -> Tensor:
        p = theta.shape[-1]
        gram, cross = self._moments
        return squared_distance(gram[:, :p, :p], cross[:, :p], self.population.power, theta)

    def best(self, sizes: list[int], reference: Reference | None) -> Best:
        """Solve Kθ̄ = v. A class too wide for K is bounded by its widest prefix that is not."""
        gram, cross = self._moments
        within = [min(size, gram.shape[-1]) for size in sizes]
        inverse = SharedShift(gram, REFERENCE_ROWS, within, 0.0)
        theta = inverse.solve(cross[:, None, : max(within)].expand(-1, len(sizes), -1))
        for column, p in enumerate(within):
            if (singular := ~inverse.trusted[:, column]).any():
                truncated = SharedSize(gram[singular, :p, :p], REFERENCE_ROWS, p, [0.0])
                theta[singular, column] = 0
                theta[singular, column, :p] = truncated.solve(cross[singular, None, :p])[:, 0]
        whole = [self.model.integrable and size <= gram.shape[-1] for size in sizes]
        return Best(theta, ~(inverse.trusted & torch.tensor(whole, device=gram.device)))

    @cached_property
    def _moments(self) -> tuple[Annotated[Tensor, "seed p p"], Annotated[Tensor, "seed p"]]:
        """K = E φφᵀ and v = E φf⋆: exact if possible, else means over the reference rows."""
        m = min(self.model.m, LARGEST_CLOSED_FORM)
        if self.model.integrable:
            assert isinstance(self.model.activation, GaussianActivation)
            return self.population.moments(self.model.activation, self.w[:, :m], self.intercept)

        p = m + self.intercept
        gram, cross = self.w.new_zeros(len(self.seeds), p, p), self.w.new_zeros(len(self.seeds), p)
        streams = Streams([0], Purpose.REFERENCE, self.population.device)
        # Blocks of about p rows, or each update of K would cost more to store than to compute.
        for rows in blocks(REFERENCE_ROWS, min(len(self.seeds) * self.model.m, BLOCK // p)):
            x, target = self.population.draw(streams, rows.stop - rows.start)
            lifted = self.lift(x)[..., :p]
            gram += matmul(lifted.mT, lifted)
            cross += matmul(target[:, None], lifted)[:, 0]
        return gram / REFERENCE_ROWS, cross / REFERENCE_ROWS
