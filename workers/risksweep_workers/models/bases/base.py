"""What all fixed bases share: f(x) = Σ θⱼφⱼ(x) over m functions, of which φ₀ = 1."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Sample
from risksweep_workers.distributions.inputs import Uniform
from risksweep_workers.distributions.targets import Constant
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.losses import Score
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Best, Model, PerJob, Shape, Thetas
from risksweep_workers.models.bases.expansion import (
    Expansion,
    Quadrature,
    on_interval,
    ridge_target,
)
from risksweep_workers.models.features import FeatureModel, Features, Moments
from risksweep_workers.settings import Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class Basis(FeatureModel):
    """The first m functions of a basis. With an `intercept`, φ₀ escapes the penalty."""

    @abstractmethod
    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Functions: ...

    def width(self, shape: Shape) -> int:
        return self.m

    @property
    def rough(self) -> bool:
        return True

    def contains(self, data: Distribution) -> bool:
        constant = isinstance(data, Teacher) and isinstance(data.target, Constant)
        return constant and not data.n_classes

    def expands(self, data: Distribution) -> bool:
        """Whether the basis is orthonormal for these inputs, with known coefficients of f⋆."""
        return ridge_target(data, Uniform) and data.d == 1

    def has_moments(self, data: Distribution) -> bool:
        return self.expands(data)

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return measure.score.quadratic and self.m <= LARGEST_CLOSED_FORM and self.expands(data)

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        expansion = 3e-3 + self.m * (16 * self.lift_cost(shape) if shape.d == 1 else 3 * CALL)
        return Cost(20 * CALL + expansion, 4 * jobs * self.m * ELEMENT)

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        known = score.quadratic and self.expands(data)
        return Cost(10 * CALL) if known else super().best_cost(shape, data, score)


@dataclass(frozen=True, kw_only=True)
class IntervalBasis(Basis):
    """A basis of the interval that holds a single input."""

    alternative: ClassVar[str] = "polynomial or trigonometric"

    def refusal(self, cell: Cell) -> Refusal | None:
        if cell.data.bounds is None:
            return cell.data.unbounded("wavelets and splines need", self.alternative)
        return super().refusal(cell)

    def impossibility(self, data: Distribution) -> Refusal | None:
        if data.d > 1:
            return Refusal("d", f"wavelets and splines need d = 1; use {self.alternative}")
        return None


class Functions(Features):
    """A basis for one distribution. It is the same for every seed."""

    def __init__(
        self, model: Basis, population: Population, seeds: Sequence[int], outputs: int
    ) -> None:
        super().__init__(population, seeds, outputs, model.intercept)
        self.model, self.data, self.m = model, population.data, model.m

    @abstractmethod
    def values(self, x: Annotated[Tensor, "n d"], m: int) -> Annotated[Tensor, "n m"]:
        """The first m functions at each row."""

    @abstractmethod
    def orders(self) -> Annotated[Tensor, "m"]:
        """The order or frequency of each function; anything for the constant."""

    @abstractmethod
    def quadrature(self, m: int) -> Quadrature:
        """A rule on [0, 1] that integrates products of the first m functions, when d = 1."""

    def expand(self, m: int) -> Expansion:
        return on_interval(self.values, m, self.quadrature(m), self.population)

    @cached_property
    def expansion(self) -> Expansion:
        """The target in as many leading functions as is affordable, where the model `expands`."""
        return self.expand(min(self.m, LARGEST_CLOSED_FORM))

    def lift(self, x: Tensor) -> Tensor:
        values = self.values(x.flatten(0, 1), self.m).reshape(*x.shape[:2], self.m)
        return values.expand(len(self.seeds), -1, -1)

    def features(self, x: Tensor) -> Tensor:
        return self.lift(x)[..., self.intercept :]

    def roughness(self) -> Tensor:
        orders = self.orders().clone()
        orders[0] = 1
        return orders.repeat_interleave(self.outputs).expand(len(self.seeds), -1)

    @cached_property
    def moments(self) -> Moments | None:
        if not self.model.expands(self.data):
            return None
        coefficients, rest, _ = self.expansion
        gram = torch.diag(torch.ones_like(coefficients)).expand(len(self.seeds), -1, -1)
        power = float(coefficients[0] ** 2 + rest[0])
        return Moments(gram, coefficients.expand(len(self.seeds), -1), power)

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """½|θ − c|² + ½E rest², where f⋆ = Σ cⱼφⱼ + rest."""
        m, (coefficients, rest, error) = theta.shape[-1], self.expansion
        excess = ((theta - coefficients[:m]).square_().sum(-1) + rest[m - 1]) / 2
        return torch.where(error[m - 1] <= 1e-6 * excess, excess, torch.nan)

    def best(self, models: Sequence[Model], score: Score) -> Best:
        """A prefix of c. A class past the `expansion` is bounded by all of that."""
        if not (score.quadratic and self.model.expands(self.data)):
            return super().best(models, score)
        sizes = [model.size(Shape(0, self.data.d, 1)) for model in models]
        c = self.expansion.coefficients[: max(sizes)]
        size, seeds = c.new_tensor(sizes), len(self.seeds)
        theta = c * (torch.arange(len(c), device=c.device) < size[:, None])
        method = torch.where(size <= len(c), Method.exact, Method.upper_bound).double()
        return Best(theta.expand(seeds, -1, -1), method.expand(seeds, -1))
