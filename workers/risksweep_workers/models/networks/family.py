"""Networks, drawn for a stack of seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import BLOCK, ELEMENT, FLOP
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.functions import GaussianActivation
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.base import (
    Best,
    Gradient,
    Model,
    PerJob,
    Predictions,
    Shape,
    Thetas,
    Trainable,
    squared_distance,
)
from risksweep_workers.models.features import FeatureModel, Features, Moments, after_ones
from risksweep_workers.models.networks.search import best_with_frozen
from risksweep_workers.streams import Purpose, Streams

if TYPE_CHECKING:
    from risksweep_workers.models.networks.model import Network


class Networks(Trainable):
    """`lift` scales the inputs, and puts a constant first, whose weights are the inner biases."""

    def __init__(
        self, model: Network, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs)
        self.model, self.unscaled = model, model.layers(population.d, outputs)
        outer, hidden, self.inner_scale = model.parametrisation.scales(population.d, model.m)
        self.layers = replace(self.unscaled, outer_scale=outer, hidden_scale=hidden)

    def lift(self, x: Rows) -> Tensor:
        x = x if self.inner_scale == 1 else x * self.inner_scale
        return after_ones(x) if self.model.bias else x

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        return self.layers.predict(lifted, theta)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        return self.layers.gradient(theta, loss, out)

    def start(self, size: int) -> Tensor:
        law, (d, m, k) = self.model.parametrisation, (self.layers.d, self.layers.m, self.outputs)
        streams = Streams(self.seeds, Purpose.INITIAL_WEIGHTS, self.population.device)
        theta = self.population.zeros(len(self.seeds), size)
        weights, skipped = self.layers.view(theta), 1 - self.model.bias
        weights.intercept[..., 0] = law.intercepts(streams, m, k)[:, : k * self.model.intercept]
        # One row (a, b, w) per unit, so that a narrow two-layer network is a prefix of a wide one.
        units = law.draw(streams, m, k + 1 + d).mT
        weights.outer[:] = units[:, :k] / law.divisor(m)
        weights.inner[:] = units[:, k + skipped :] / law.divisor(d)
        for layer in weights.hidden:
            drawn = law.draw(streams, 1 + m, m) / law.divisor(m)
            layer.bias[:], layer.weights[:] = drawn[:, skipped:1], drawn[:, 1:]
        return theta

    def rates(self) -> Tensor | None:
        model, factor = self.model, self.model.parametrisation.rate(self.model.m)
        if factor == 1 and set(model.factors) == {1}:
            return None
        pairs = zip(self.layers.sizes, model.factors, strict=True)
        rates = torch.cat([self.population.zeros(size) + rate for size, rate in pairs])
        rates[model.intercept * self.outputs :] *= factor
        return rates

    def scales(self) -> Annotated[Tensor, "p"]:
        """What θ is multiplied by to give the same function in unscaled layers."""
        scales = self.population.zeros(self.layers.size) + 1
        weights = self.layers.view(scales)
        weights.outer[:] = self.layers.outer_scale
        weights.inner[self.model.bias :] = self.inner_scale
        for layer in weights.hidden:
            layer.weights[:] = self.layers.hidden_scale
        return scales

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        m, distances = self.model.m, []
        for some in (theta * self.scales()).flatten(0, 1).split(max(1, BLOCK // (m * (m + 256)))):
            outer = some[:, None, : self.layers.sizes[0]]
            distances.append(squared_distance(*self.moments(some), outer))
        return torch.cat(distances).view(theta.shape[:2]) / 2

    def moments(self, unscaled: Annotated[Tensor, "network p"]) -> Moments:
        """Those of the units, where the model `has_closed_form`."""
        activation, gaussian = self.model.activation, self.population.gaussian
        assert isinstance(activation, GaussianActivation)
        assert gaussian
        inner = self.layers.view(unscaled).inner.mT
        return Moments(*gaussian.moments(activation, inner, self.model.intercept), gaussian.power)

    def best(self, models: Sequence[Model], score: Score) -> Best:
        """Only where a layer is frozen, so that each seed has a class of its own."""
        scales, rates = self.scales(), self.rates()
        assert rates is not None
        initial = self.start(self.layers.size)
        if not self.model.convex:
            found = best_with_frozen(
                self.population, score, self.unscaled, initial * scales, rates > 0
            )
            theta = torch.where(rates > 0, found / scales, initial)[:, None]
            return Best(theta, torch.full_like(theta[..., 0], Method.upper_bound))

        best = LastUnits(self).best([frozen_units(self.model)], score)
        # Features keep each unit's weights on all outputs together, and layers keep each output's.
        k, first = self.outputs, self.model.intercept
        found = torch.nn.functional.pad(
            best.theta, (0, self.layers.sizes[0] - best.theta.shape[-1])
        )
        found, theta = found.unflatten(-1, (-1, k)).mT, initial[:, None]
        weights = self.layers.view(theta)
        if first:
            weights.intercept[:] = found[..., :1]
        weights.outer[:] = found[..., first:] / self.layers.outer_scale
        return best._replace(theta=theta)


@dataclass(frozen=True, kw_only=True)
class FrozenUnits(FeatureModel):
    """The class of a network whose outer layer alone is trained."""

    network: Network

    random = True

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> LastUnits:
        return LastUnits(self.network.draw(population, seeds, sample))

    def has_moments(self, data: Distribution) -> bool:
        return data.integrable and self.network.integrable

    def lift_cost(self, shape: Shape) -> float:
        return 2 * self.network.size(shape) * FLOP + 2 * self.network.units * ELEMENT


def frozen_units(network: Network) -> FrozenUnits:
    return FrozenUnits(m=network.m, intercept=network.intercept, network=network)


class LastUnits(Features):
    """The last layer of units, as it starts."""

    def __init__(self, networks: Networks) -> None:
        model = networks.model
        super().__init__(networks.population, networks.seeds, networks.outputs, model.intercept)
        self.networks, self.initial = networks, networks.start(networks.layers.size)

    def features(self, x: Rows) -> Tensor:
        layers = self.networks.layers
        return layers.last_units(layers.view(self.initial), self.networks.lift(x))

    @cached_property
    def moments(self) -> Moments | None:
        networks = self.networks
        if not (self.population.gaussian and networks.model.integrable):
            return None
        return networks.moments(self.initial * networks.scales())
