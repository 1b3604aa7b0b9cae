"""Networks with one hidden layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import BLOCK, CALL, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss
from risksweep_workers.models import best_network
from risksweep_workers.models.base import (
    LARGEST_CLOSED_FORM,
    Best,
    Family,
    Gradient,
    Model,
    Reference,
    Thetas,
    squared_distance,
)
from risksweep_workers.models.features import after_ones
from risksweep_workers.settings import OneOf
from risksweep_workers.streams import Purpose, Streams


@dataclass(frozen=True, kw_only=True)
class TwoLayer(Model):
    """f(x) = c + Σ aⱼ σ(⟨wⱼ,x⟩ + bⱼ), stored as θ = (c, a, b, wᵀ)."""

    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: bool = True
    intercept: bool = True

    dtype = "float32"

    @property
    def has_closed_form(self) -> bool:
        integrable = isinstance(self.activation, GaussianActivation) and not self.bias
        return integrable and self.m <= LARGEST_CLOSED_FORM

    @property
    def units(self) -> int:
        return self.m

    def n_params(self, d: int) -> int:
        return self.intercept + self.m * (1 + self.width(d))

    def width(self, d: int) -> int:
        return d + self.bias

    def draw(self, population: GaussianIndex, seeds: Sequence[int]) -> "Networks":
        return Networks(self, population, seeds)

    def search_seconds(self, data: Teacher) -> float:
        return self._searcher(data).seconds()

    def search(self, data: Teacher) -> Reference:
        network, excess, method = self._searcher(data).best()
        spare = (0, self.m - len(network.inner))
        outer = torch.nn.functional.pad(network.outer, spare)
        inner = torch.nn.functional.pad(network.inner.T, spare)
        return Reference(torch.cat([outer, inner.flatten()]).numpy(), excess, method)

    def _searcher(self, data: Teacher) -> best_network.Search:
        # The search is small, and on the CPU every device gets the same θ̄.
        population = data.population(torch.device("cpu"))
        return best_network.Search(population, self.activation, self.m, self.bias, self.intercept)

    def lift_cost(self, d: int) -> float:
        return d * ELEMENT

    def risk_cost(self, d: int, jobs: int) -> Cost:
        one = self.m**2 * (2 * d * FLOP + 20 * ELEMENT) + self.m * 4000 * ELEMENT
        return Cost(60 * CALL, jobs * one, scratch=8 * (self.m**2 + BLOCK / 64))


class Networks(Family):
    """A bias is the weight on a constant input, which `lift` puts first."""

    def __init__(self, model: TwoLayer, population: GaussianIndex, seeds: Sequence[int]) -> None:
        super().__init__(population, seeds)
        self.model = model

    def layers(
        self, theta: Annotated[Tensor, "... p"]
    ) -> tuple[Annotated[Tensor, "... 1 m"], Annotated[Tensor, "... width m"]]:
        """View θ as its outer and inner weights."""
        m = self.model.m
        weights = theta[..., self.model.intercept :].unflatten(-1, (-1, m))
        return weights[..., :1, :], weights[..., 1:, :]

    def lift(self, x: Tensor) -> Tensor:
        return after_ones(x) if self.model.bias else x

    def predict(self, lifted: Tensor, theta: Thetas) -> Tensor:
        outer, inner = self.layers(theta)
        hidden = self.model.activation.forward(matmul(lifted[:, None], inner))
        return self._output(theta, outer, hidden)[..., 0, :]

    def start(self, n_params: int) -> Tensor:
        """Uniform on ±1/√fan-in in each layer, as in `torch.nn.Linear`."""
        m, d = self.model.m, len(self.population.sd)
        streams = Streams(self.seeds, Purpose.INITIAL_WEIGHTS, self.population.device)
        # One row (a, b, w) per unit, so that a narrow network starts as a prefix of a wide one.
        c, units = 2 * streams.uniform(1) - 1, 2 * streams.uniform(m, 2 + d) - 1
        outer = torch.cat([c[:, : self.model.intercept], units[..., 0]], dim=1) / math.sqrt(m)
        inner = units[..., 2 - self.model.bias :].mT / math.sqrt(d)
        return torch.cat([outer, inner.flatten(1)], dim=1)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        (outer, inner), (d_outer, d_inner) = self.layers(theta), self.layers(out)
        activation = self.model.activation

        def write(lifted: Tensor, y: Tensor) -> None:
            z = matmul(lifted, inner)
            hidden = activation.forward(z)
            d_score = loss.gradient(self._output(theta, outer, hidden), y.unsqueeze(-2))
            if self.model.intercept:
                out[..., :1] = d_score.sum(-1)
            matmul(d_score, hidden, d_outer)
            d_z = activation.slope(z, hidden).mul_(d_score.mT)
            matmul(lifted.mT, d_z, d_inner).mul_(outer)

        return write

    def distance(self, theta: Thetas) -> Tensor:
        activation, m, intercept = self.model.activation, self.model.m, self.model.intercept
        assert isinstance(activation, GaussianActivation)
        networks = theta.flatten(0, 1)
        distances = []
        for some in networks.split(max(1, BLOCK // (m * (m + 256)))):
            moments = self.population.moments(activation, self.layers(some)[1].mT, intercept)
            outer = some[:, None, : intercept + m]
            distances.append(squared_distance(*moments, self.population.power, outer))
        return torch.cat(distances).view(theta.shape[:2])

    def best(self, sizes: list[int], reference: Reference | None) -> Best:
        assert reference is not None
        theta = torch.tensor(reference.theta, device=self.population.device)
        bound = torch.full(
            (len(self.seeds), 1), reference.method == Method.upper_bound, device=theta.device
        )
        return Best(theta.expand(len(self.seeds), 1, -1), bound, reference.excess)

    def _output(
        self, theta: Tensor, outer: Tensor, hidden: Annotated[Tensor, "... n m"]
    ) -> Annotated[Tensor, "... 1 n"]:
        score = matmul(outer, hidden.mT)
        return score.add_(theta[..., None, :1]) if self.model.intercept else score
