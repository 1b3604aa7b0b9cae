"""The settings of `two_layer` and `mlp`, and what follows from them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import torch
from annotated_types import Ge, Le

from risksweep_workers.columns import Method
from risksweep_workers.cost import BLOCK, CALL, ELEMENT, FLOP, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.distributions.gaussian import GaussianIndex, GaussianRidges
from risksweep_workers.functions import ACTIVATIONS, Activation, GaussianActivation
from risksweep_workers.losses import Score
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Model, Reference, Shape
from risksweep_workers.models.networks import search
from risksweep_workers.models.networks.family import Networks, frozen_units
from risksweep_workers.models.networks.gaussian import GaussianSearch
from risksweep_workers.models.networks.known import bayes_network
from risksweep_workers.models.networks.layers import Layers
from risksweep_workers.models.networks.parametrisations import PARAMETRISATIONS, Parametrisation
from risksweep_workers.settings import Count, NonNegative, OneOf, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class Network(Model):
    """Fully connected layers of m units. Each layer's rate is `lr` times its own factor.

    A factor of 0 freezes the layer, biases or intercepts included, at its initial values.
    """

    m: Count
    activation: Annotated[Activation, OneOf(ACTIVATIONS, "relu")]
    bias: bool = True
    intercept: bool = True
    parametrisation: Annotated[Parametrisation, OneOf(PARAMETRISATIONS, "standard")]
    lr_inner: NonNegative = 1.0
    lr_outer: NonNegative = 1.0

    dtype = "float32"

    @property
    @abstractmethod
    def hidden_layers(self) -> int: ...

    @property
    @abstractmethod
    def factors(self) -> tuple[float, float, float]:
        """On the rates of the outer layer, the hidden ones and the inner one."""

    @property
    def free(self) -> bool:
        """Whether every layer is trained, so that no seed changes the class."""
        return all(self.factors)

    @property
    def convex(self) -> bool:
        """Whether the outer layer alone is trained."""
        return not any(self.factors[1:])

    @property
    def affine(self) -> bool:
        return self.intercept and bool(self.lr_outer)

    def layers(self, d: int, outputs: int) -> Layers:
        """Without the parametrisation's scales."""
        depth = self.hidden_layers
        return Layers(d, self.m, depth, outputs, self.activation, self.bias, self.intercept)

    @property
    def units(self) -> int:
        return self.m * self.hidden_layers

    def size(self, shape: Shape) -> int:
        return self.layers(shape.d, shape.outputs).size

    def n_params(self, shape: Shape) -> int:
        sizes = self.layers(shape.d, shape.outputs).sizes
        return sum(size for size, factor in zip(sizes, self.factors, strict=True) if factor)

    def width(self, shape: Shape) -> int:
        return shape.d + self.bias

    def intercepts(self, shape: Shape) -> int:
        return self.intercept * shape.outputs

    def refusal(self, cell: Cell) -> Refusal | None:
        if not self.n_params(cell.shape):
            reason = "every layer is frozen; raise one factor, or use steps: 0 for no training"
            return Refusal("lr_outer", reason)
        return None

    @property
    def integrable(self) -> bool:
        """Whether its units' moments under Gaussian inputs have affordable closed forms."""
        plain = self.hidden_layers == 1 and not self.bias and self.m <= LARGEST_CLOSED_FORM
        return plain and isinstance(self.activation, GaussianActivation)

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return data.integrable and measure.score.quadratic and self.integrable

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Networks:
        return Networks(self, population, seeds, sample.y.shape[1])

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        if not self.free:
            return None
        layers = self.layers(data.d, data.outputs)
        if bayes_network(data, score, layers):
            return 0.0
        if not (gaussian := self._on_exact_risk(data.population(CPU), score)):
            return search.search_seconds(layers, score)
        return gaussian.seconds() + (layers.depth > 1) * search.search_seconds(layers, score)

    def search(self, data: Distribution, score: Score) -> Reference:
        population, layers = data.population(CPU), self.layers(data.d, data.outputs)
        method, excess = Method.upper_bound, None
        if known := bayes_network(data, score, layers):
            theta, method, excess = known.inside(layers), Method.exact, 0.0
        elif gaussian := self._on_exact_risk(population, score):
            shallow, shallow_excess, shallow_method = gaussian.best()
            if layers.depth > 1:
                theta = search.best_network(population, score, layers, rival=shallow)
            else:
                theta, method = shallow.inside(layers), shallow_method
                # The search's grid does not resolve the jump in a class's mean label.
                excess = None if data.n_classes and method != Method.exact else shallow_excess
        else:
            theta = search.best_network(population, score, layers)
        scales = Networks(self, population, [], data.outputs).scales()
        return Reference((theta / scales).numpy(), method, excess)

    def _on_exact_risk(self, population: Population, score: Score) -> GaussianSearch | None:
        """The search among networks of one hidden layer that needs no sample, if there is one."""
        truth = population.gaussian
        if not (score.quadratic and isinstance(truth, GaussianIndex | GaussianRidges)):
            return None
        found = GaussianSearch(truth, self.activation, self.m, self.bias, self.intercept)
        return found if found.applies else None

    def lift_cost(self, shape: Shape) -> float:
        return shape.d * ELEMENT

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        one = self.m**2 * (2 * shape.d * FLOP + 20 * ELEMENT) + self.m * 4000 * ELEMENT
        return Cost(60 * CALL, jobs * one, scratch=8 * (self.m**2 + BLOCK / 64))

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        if self.convex:
            return frozen_units(self).best_cost(shape, data, score)
        return search.frozen_cost(self.layers(shape.d, shape.outputs), score)


class TwoLayer(Network):
    """f(x) = c + Σ aⱼ σ(⟨wⱼ,x⟩ + bⱼ), with m units.

    It is stored as θ = (c, a, b, wᵀ).
    """

    @property
    def hidden_layers(self) -> int:
        return 1

    @property
    def factors(self) -> tuple[float, float, float]:
        return self.lr_outer, self.lr_inner, self.lr_inner  # the second applies to nothing


@dataclass(frozen=True, kw_only=True)
class Mlp(Network):
    """`depth` layers of m units."""

    depth: Annotated[int, Ge(1), Le(100)] = 2
    lr_hidden: NonNegative = 1.0

    @property
    def hidden_layers(self) -> int:
        return self.depth

    @property
    def factors(self) -> tuple[float, float, float]:
        return self.lr_outer, self.lr_hidden if self.depth > 1 else self.lr_inner, self.lr_inner
