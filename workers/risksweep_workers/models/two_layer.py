"""Networks with one hidden layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK, CALL, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models import best_network
from risksweep_workers.models.base import (
    LARGEST_CLOSED_FORM,
    Gradient,
    Model,
    Reference,
    Shape,
    Thetas,
    Trainable,
    squared_distance,
)
from risksweep_workers.models.features import after_ones
from risksweep_workers.settings import Count, OneOf
from risksweep_workers.streams import Purpose, Streams


@dataclass(frozen=True, kw_only=True)
class TwoLayer(Model):
    """f(x) = c + Σ aⱼ σ(⟨wⱼ,x⟩ + bⱼ), stored as θ = (c, a, b, wᵀ)."""

    m: Count
    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: bool = True
    intercept: bool = True

    dtype = "float32"

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        integrable = isinstance(self.activation, GaussianActivation) and not self.bias
        affordable = self.m <= LARGEST_CLOSED_FORM
        return data.integrable and measure.score.quadratic and integrable and affordable

    @property
    def units(self) -> int:
        return self.m

    def size(self, shape: Shape) -> int:
        return self.intercept + self.m * (1 + self.width(shape))

    def width(self, shape: Shape) -> int:
        return shape.d + self.bias

    def intercepts(self, shape: Shape) -> int:
        return self.intercept * shape.outputs

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> "Networks":
        return Networks(self, population, seeds)

    def search_seconds(self, data: Distribution, score: Score) -> float:
        return self._searcher(data).seconds()

    def search(self, data: Distribution, score: Score) -> Reference:
        network, excess, method = self._searcher(data).best()
        spare = (0, self.m - len(network.inner))
        outer = torch.nn.functional.pad(network.outer, spare)
        inner = torch.nn.functional.pad(network.inner.T, spare)
        return Reference(torch.cat([outer, inner.flatten()]).numpy(), method, excess)

    def _searcher(self, data: Distribution) -> best_network.Search:
        population = data.population(torch.device("cpu")).gaussian
        assert population
        return best_network.Search(population, self.activation, self.m, self.bias, self.intercept)

    def lift_cost(self, shape: Shape) -> float:
        return shape.d * ELEMENT

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        one = self.m**2 * (2 * shape.d * FLOP + 20 * ELEMENT) + self.m * 4000 * ELEMENT
        return Cost(60 * CALL, jobs * one, scratch=8 * (self.m**2 + BLOCK / 64))


class Networks(Trainable):
    """A bias is the weight on a constant input, which `lift` puts first."""

    def __init__(self, model: TwoLayer, population: Population, seeds: Sequence[int]) -> None:
        super().__init__(population, seeds, 1)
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
        return self._output(theta, outer, hidden)

    def start(self, size: int) -> Tensor:
        """Uniform on ±1/√fan-in in each layer, as in `torch.nn.Linear`."""
        m, d = self.model.m, self.population.d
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
            d_score = loss.gradient(self._output(theta, outer, hidden), y)
            if self.model.intercept:
                out[..., :1] = d_score.sum(-1)
            matmul(d_score, hidden, d_outer)
            d_z = activation.slope(z, hidden).mul_(d_score.mT)
            matmul(lifted.mT, d_z, d_inner).mul_(outer)

        return write

    def expected(self, theta: Thetas, measure: Measure) -> Tensor:
        activation, m, intercept = self.model.activation, self.model.m, self.model.intercept
        assert isinstance(activation, GaussianActivation)
        gaussian = self.population.gaussian
        assert gaussian
        networks = theta.flatten(0, 1)
        distances = []
        for some in networks.split(max(1, BLOCK // (m * (m + 256)))):
            moments = gaussian.moments(activation, self.layers(some)[1].mT, intercept)
            outer = some[:, None, : intercept + m]
            distances.append(squared_distance(*moments, gaussian.power, outer))
        return torch.cat(distances).view(theta.shape[:2]) / 2

    def _output(
        self, theta: Tensor, outer: Tensor, hidden: Annotated[Tensor, "... n m"]
    ) -> Annotated[Tensor, "... 1 n"]:
        score = matmul(outer, hidden.mT)
        return score.add_(theta[..., None, :1]) if self.model.intercept else score
