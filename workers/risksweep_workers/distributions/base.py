"""What models and risks need from a data distribution.

A `Distribution` is settings alone. Its `Population` is the law of a test row, on a device: inputs
x, the truth E[y|x], and `Labels`, which scatter y around that truth.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from risksweep_workers.cost import CALL, DRAW, Cost
from risksweep_workers.distributions.gaussian import GaussianTruth
from risksweep_workers.distributions.labels import Additive, Categorical, Labels
from risksweep_workers.losses import PerRow, Score, Scores
from risksweep_workers.settings import Count, Refusal
from risksweep_workers.streams import Purpose, Streams

if TYPE_CHECKING:
    from risksweep_workers.distributions.table.split import Split

Rows = Annotated[Tensor, "seed n d"]


class Sample(NamedTuple):
    x: Rows
    y: Annotated[Tensor, "seed output n"]


class Estimate(NamedTuple):
    value: float
    se: float = 0.0  # zero if it is exact


class Measure(NamedTuple):
    """A mean over x: the excess risk R(f) − R⋆ in this score, or else E ℓ(f, f⋆)."""

    score: Score
    to_target: bool = False


class Population(ABC):
    data: Distribution
    gaussian: GaussianTruth | None = None  # where the distribution is `integrable`

    def __init__(self, d: int, labels: Labels, device: torch.device) -> None:
        self.d, self.labels, self.device = d, labels, device

    @abstractmethod
    def inputs(self, streams: Streams, rows: int) -> Rows:
        """The streams' next rows. Drawing in pieces gives the same rows as drawing at once."""

    @abstractmethod
    def truth(self, x: Annotated[Tensor, "... n d"]) -> Scores:
        """E[y|x]."""

    @abstractmethod
    def bayes_risk(self, score: Score) -> Estimate: ...

    def draw(self, streams: Streams, rows: int) -> Sample:
        """The streams' next inputs and their truth."""
        x = self.inputs(streams, rows)
        return Sample(x, self.truth(x))

    def observe(self, inputs: Streams, noise: Streams, rows: int) -> Sample:
        """The streams' next inputs and their labels."""
        x, truth = self.draw(inputs, rows)
        return Sample(x, self.labels.sample(truth, noise))

    def bayes(self, score: Score, x: Annotated[Tensor, "... n d"]) -> Scores:
        """The Bayes predictor."""
        return score.bayes_score(self.truth(x))

    def pointwise(self, measure: Measure, score: Scores, truth: Scores) -> PerRow:
        """The measure at each x, with the label integrated out."""
        if measure.to_target:
            return measure.score.value(score, self.labels.target(measure.score, truth))
        return self.labels.excess(measure.score, score, truth)

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)


class Observed(Population):
    """A law whose Bayes predictor is unknown. Drawn labels stand in for the truth, and 0 for R⋆."""

    def __init__(self, law: Population) -> None:
        super().__init__(law.d, Categorical() if law.data.n_classes else Additive(0.0), law.device)
        self.law, self.data = law, law.data

    def inputs(self, streams: Streams, rows: int) -> Rows:
        return self.law.inputs(streams, rows)

    def draw(self, streams: Streams, rows: int) -> Sample:
        return self.law.observe(streams, streams.companion, rows)

    def observe(self, inputs: Streams, noise: Streams, rows: int) -> Sample:
        return self.law.observe(inputs, noise, rows)

    def truth(self, x: Tensor) -> Scores:
        raise ValueError("the Bayes predictor is unknown")

    def bayes_risk(self, score: Score) -> Estimate:
        return Estimate(0.0)

    def pointwise(self, measure: Measure, score: Scores, truth: Scores) -> PerRow:
        return measure.score.value(score, truth)


@dataclass(frozen=True, kw_only=True)
class Distribution(ABC):
    d: Count

    finite: ClassVar[bool] = False  # true if its rows come from a `split`, and none can be drawn
    how_to_bound: ClassVar[str | None] = None  # what would give it `bounds`, if anything
    centred: ClassVar[bool] = True  # false unless its settings tell where its inputs lie

    @abstractmethod
    def population(self, device: torch.device) -> Population: ...

    @property
    @abstractmethod
    def n_classes(self) -> int:
        """Zero for regression."""

    @property
    @abstractmethod
    def noiseless(self) -> bool:
        """Whether x settles the training label."""

    @property
    def outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def bounds(self) -> tuple[float, float] | None:
        """An interval that holds every coordinate of x, if there is one."""
        return None

    @property
    def integrable(self) -> bool:
        """Whether x is Gaussian, and `population.gaussian` has the moments of the truth."""
        return False

    @property
    def knows_bayes(self) -> bool:
        """If not, `pointwise` gives the loss itself, and `bayes_risk` a zero that is not shown."""
        return True

    @property
    def adapts(self) -> bool:
        """Whether the n training rows, as models see them, are no prefix of a larger sample."""
        return False

    def split(
        self, seeds: Sequence[int], device: torch.device, n: int, of: int, replicate: bool
    ) -> Split | None:
        """The rows of `finite` data, for fitting on the first n of a job's `of` rows."""
        return None

    def split_cost(self, n: int) -> Cost:
        return Cost()

    def shortage(self, n: int, replicate: bool) -> Refusal | None:
        """Why there are not n training rows, or twice as many for a `replicate`."""
        return None

    def scored_in(self, score: Score) -> Self:
        """Itself, with any `DERIVED` field filled in."""
        return self

    def training_population(self, population: Population) -> Population:
        """The law of a training row, where it is not that of a test row."""
        return population

    def sample(
        self, population: Population, seeds: Sequence[int], n: int, replicate: bool = False
    ) -> Sample:
        """Draw each seed's first n training rows, or an independent replicate of them."""
        law = self.training_population(population)
        inputs, noise = (
            Streams(seeds, purpose, law.device, replicate)
            for purpose in (Purpose.INPUTS, Purpose.NOISE)
        )
        return law.observe(inputs, noise, n)

    def sample_cost(self, n: int) -> Cost:
        kept = 8 * (n * (self.d + self.outputs) + 4 * self.d)
        return Cost(20 * CALL, 20 * CALL + n * (self.d + 1) * DRAW, kept)

    def unbounded(self, need: str, instead: str) -> Refusal:
        """Refuse a model that needs `bounds`. `instead` names others that do not."""
        remedies = ", or ".join(filter(None, [self.how_to_bound, f"use the model {instead}"]))
        return Refusal("model", f"{need} bounded inputs; {remedies}")

    def refusal(self, key: str, name: str, score: Score) -> Refusal | None:
        """Why the loss or score `name`, given as setting `key`, does not apply to these labels."""
        if not self.n_classes and not score.regression:
            remedy = "use square, absolute or huber, or data with labels: sign or kind: mixture"
            return Refusal(key, f"{name} is for classes, and these labels are real; {remedy}")
        if self.n_classes > score.most_classes:
            remedy = "logistic, hinge or square" if self.outputs == 1 else "cross_entropy or square"
            return Refusal(key, f"{name} cannot take {self.n_classes} classes; use {remedy}")
        return None
