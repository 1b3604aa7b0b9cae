"""What solvers and risks need from a hypothesis class.

A `Model` is settings alone. Drawing it for a stack of seeds gives a `Family`, which computes.
A predictor is a flat vector θ, with any intercepts first. Where classes are nested, one family
serves every smaller m, and a shorter θ means one padded with zeros.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import Loss, Score, Scores
from risksweep_workers.settings import DefaultBy, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Thetas = Annotated[Tensor, "seed job p"]
PerJob = Annotated[Tensor, "seed job"]
Predictions = Annotated[Tensor, "seed job output n"]
# Takes lifted rows and their labels, and sums over them. Leading axes broadcast against θ's.
Gradient = Callable[[Annotated[Tensor, "... batch width"], Scores], None]

# Closed forms need an m × m matrix. Past this m, a sampled risk is cheaper.
LARGEST_CLOSED_FORM = 8192


def _off_centre(chosen: Mapping[str, Any]) -> bool:
    unknown = not chosen["kind"].centred
    return unknown or ("inputs" in chosen and bool(chosen["inputs"].mean))


# The theory of models linear in θ has no intercept or bias, but its inputs are centred.
IfOffCentre = Annotated[bool, DefaultBy(_off_centre)]


class Shape(NamedTuple):
    n: int
    d: int
    outputs: int


@dataclass(frozen=True)
class Reference:
    """The best predictor known in a class that no seed changes."""

    theta: NDArray[np.float64]
    method: Method
    excess: float | None = None  # where it is known exactly; else it is measured like any θ


class Best(NamedTuple):
    """θ̄ for each of several classes."""

    theta: Annotated[Tensor, "seed class p"]
    method: Annotated[Tensor, "seed class"]  # exact, upper_bound or unknown, as a float
    excess: Annotated[Tensor, "seed class"] | None = None  # NaN where it is yet to be measured
    # Stands in for every θ̄, where the infimum is at a function that no θ describes.
    function: Callable[[Rows], Scores] | None = None


class Family(ABC):
    """A model, drawn for a stack of seeds."""

    def __init__(self, population: Population, seeds: Sequence[int], outputs: int) -> None:
        self.population, self.seeds, self.outputs = population, seeds, outputs

    @abstractmethod
    def lift(self, x: Rows) -> Annotated[Tensor, "seed n width"]:
        """Apply the part of the model that is never trained."""

    def lift_sample(self, x: Rows) -> Annotated[Tensor, "seed n width"]:
        """`lift` for the training rows that the family was drawn on."""
        return self.lift(x)

    @abstractmethod
    def predict(self, lifted: Annotated[Tensor, "seed n width"], theta: Thetas) -> Predictions: ...

    def predictor(self, theta: Thetas) -> Callable[[Rows], Predictions]:
        return lambda x: self.predict(self.lift(x), theta)

    def weights(self, theta: Annotated[Tensor, "... p"]) -> Annotated[Tensor, "... output width"]:
        """A view by output, where θ holds each column's weights on all outputs together."""
        return torch.unflatten(theta, -1, (-1, self.outputs)).mT

    def in_norm(self, weights: Thetas) -> Thetas:
        """The weights past any intercepts, in coordinates whose length is the model's norm."""
        return weights

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """The measure, where the model `has_closed_form`; NaN where rounding would spoil it."""
        raise NotImplementedError

    def best(self, models: Sequence[Model], score: Score) -> Best:
        """θ̄ in each of these classes. Not called for a model that has a `search`."""
        raise NotImplementedError

    def dense(self, classes: int, score: Score) -> Best:
        """The best in classes that come arbitrarily close to the Bayes predictor."""
        if not self.population.data.knows_bayes:
            return self.unknown(classes)
        zeros = self.population.zeros(len(self.seeds), classes)
        bayes = partial(self.population.bayes, score)
        return Best(zeros[..., None][..., :0], zeros + Method.exact, zeros, bayes)

    def unknown(self, classes: int) -> Best:
        """For classes whose best predictor is out of reach. It is never measured, or shown."""
        zeros = self.population.zeros(len(self.seeds), classes)
        return Best(zeros[..., None][..., :0], zeros + Method.unknown, zeros)


class Trainable(Family):
    """A family whose θ is found by optimisation."""

    @abstractmethod
    def start(self, size: int) -> Annotated[Tensor, "seed p"]:
        """Where training starts, in float64."""

    @abstractmethod
    def gradient(
        self, theta: Annotated[Tensor, "... p"], loss: Loss, out: Annotated[Tensor, "... p"]
    ) -> Gradient:
        """Return a function that writes to `out` the gradient at θ, as θ then stands.

        Views of both are taken once here, since a small step costs little more than its calls.
        """

    def scaled(self, start: Annotated[Tensor, "... p"], factor: float) -> Tensor:
        """The start under an `init_scale`."""
        return start * factor

    def rates(self) -> Annotated[Tensor, "p"] | None:
        """A factor on each parameter's learning rate, if any is not 1. Zero freezes it."""
        return None

    def roughness(self) -> Annotated[Tensor, "seed p"]:
        """Each parameter's positive weight in the `smooth` penalty, where the model is `rough`."""
        raise NotImplementedError


class Rule(Family):
    """A family whose θ follows from the sample by a fixed rule."""

    @abstractmethod
    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        """Return each cell's θ, and any result columns."""


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    linear_in_theta: ClassVar[bool] = False
    rule: ClassVar[bool] = False  # true if its family is a `Rule`, false if `Trainable`
    adapts: ClassVar[bool] = False  # true if a family is built on its n rows
    dtype: ClassVar[str] = "float64"  # the default for training

    @abstractmethod
    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Family: ...

    def draw_for(
        self, cells: Sequence[Cell], population: Population, seeds: Sequence[int], sample: Sample
    ) -> Family:
        """`draw`, or a cheaper family that serves these cells alone."""
        return self.draw(population, seeds, sample)

    def nests_in_n(self, cell: Cell) -> bool:
        """Whether a family drawn on more rows can serve this cell."""
        return not self.adapts

    @abstractmethod
    def size(self, shape: Shape) -> int:
        """The length of θ."""

    @abstractmethod
    def width(self, shape: Shape) -> int:
        """The length of a lifted row."""

    def n_params(self, shape: Shape) -> int | None:
        """The number of trained parameters."""
        return self.size(shape)

    def intercepts(self, shape: Shape) -> int:
        """How many leading entries of θ escape penalties and norms."""
        return 0

    def lineage(self) -> Hashable:
        """What the classes that one family serves have in common."""
        return self

    def kin(self) -> Hashable:
        """What the classes that share a sample have in common: more, if fits cost less than it."""
        return self.lineage()

    def on(self, data: Distribution) -> Self:
        """Itself, with any `DERIVED` field filled in."""
        return self

    def canonical(self, data: Distribution) -> Self:
        """The same class, with its settings in the one form that keys and tables use."""
        return self

    @property
    def units(self) -> int:
        """How many values a prediction holds for one row."""
        return 1

    @property
    def gain(self) -> float:
        """A factor on every feature. Families leave it out, so that they stay nested in m.

        They take gain·θ instead, the intercept apart; penalties and norms are of θ itself.
        """
        return 1.0

    @property
    def affine(self) -> bool:
        """Whether its class is known to hold a + b·f with each f, so labels' units are free."""
        return False

    @property
    def rough(self) -> bool:
        """Whether its family has a `roughness`."""
        return False

    def refusal(self, cell: Cell) -> Refusal | None:
        """Why the model cannot take this data, loss or penalty. Asking for it is an error."""
        return None

    def impossibility(self, data: Distribution) -> Refusal | None:
        """Why these sizes have no meaning together. A grid drops such cells."""
        return None

    def shortage(self, n: int) -> Refusal | None:
        """Why n training rows are too few. A grid drops such cells."""
        return None

    def contains(self, data: Distribution) -> bool:
        """Whether the class is known to hold the truth."""
        return False

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return False

    def search_seconds(self, data: Distribution, score: Score) -> float | None:
        """The cost of `search`, or None if the family finds its own best predictor."""
        return None

    def search(self, data: Distribution, score: Score) -> Reference:
        """Find θ̄ once, for all seeds. It runs on the CPU, so that every device gets the same."""
        raise NotImplementedError

    @abstractmethod
    def lift_cost(self, shape: Shape) -> float:
        """Seconds to lift one row."""

    def draw_cost(self, shape: Shape) -> Cost:
        """The cost of `draw`, and of a rule's `fit`."""
        return Cost()

    def step_cost(self) -> Cost:
        """What a gradient step costs beyond its arithmetic, where each run counts as a seed."""
        return Cost()

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        """The cost of `expected` for this many predictors."""
        return Cost()

    def quadrature_cost(self, data: Distribution, measure: Measure) -> float:
        """Seconds that `expected` takes for each predictor, beyond `risk_cost`."""
        return 0.0

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        """The cost of `best`."""
        return Cost()


@dataclass(frozen=True)
class Search:
    """The search for the best predictor of a class that no seed changes."""

    model: Model
    data: Distribution
    score: Score

    def seconds(self) -> float:
        return self.model.search_seconds(self.data, self.score) or 0.0

    def run(self) -> Reference:
        return self.model.search(self.data, self.score)


References = Mapping[Search, Reference]


def squared_distance(
    gram: Annotated[Tensor, "... p p"],
    cross: Annotated[Tensor, "... p"],
    power: float,
    theta: Annotated[Tensor, "... job p"],
) -> Annotated[Tensor, "... job"]:
    """E(⟨θ,φ⟩ − f⋆)² = θᵀKθ − 2⟨θ,v⟩ + E f⋆², or NaN where its terms cancel to noise.

    Rounding leaves an error near ε(Σ|θᵢ|√Kᵢᵢ + ‖f⋆‖)². The value stands if that is below 1e-6 of
    the excess risk, or if no method could do much better.
    """
    distance = ((matmul(theta, gram) - 2 * cross[..., None, :]) * theta).sum(-1) + power
    sd = gram.diagonal(dim1=-2, dim2=-1).sqrt()[..., None, :]
    magnitude = ((theta.abs() * sd).sum(-1) + power**0.5) ** 2
    sound = (EPS * magnitude < 1e-6 * distance / 2) | (magnitude <= 64 * power)
    return torch.where(sound, distance, torch.nan)
