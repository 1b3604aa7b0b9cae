"""What models and risks need from a data distribution.

A `Distribution` is settings alone. Its `Population` is the law of a test row, on a device: inputs
x, the truth E[y|x], and `Labels`, which scatter y around that truth.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.distributions.gaussian import GaussianTruth
from risksweep_workers.distributions.labels import Labels
from risksweep_workers.losses import PerRow, Score, Scores
from risksweep_workers.settings import Count, Refusal
from risksweep_workers.streams import Purpose, Streams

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
    data: "Distribution"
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


@dataclass(frozen=True, kw_only=True)
class Distribution(ABC):
    d: Count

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
        x = law.inputs(inputs, n)
        return Sample(x, law.labels.sample(law.truth(x), noise))

    def refusal(self, key: str, name: str, score: Score) -> Refusal | None:
        """Why the loss or score `name`, given as setting `key`, does not apply to these labels."""
        if not self.n_classes and not score.regression:
            remedy = "use square, absolute or huber, or data with labels: sign or kind: mixture"
            return Refusal(key, f"{name} is for classes, and these labels are real; {remedy}")
        if self.n_classes > score.most_classes:
            remedy = "logistic, hinge or square" if self.outputs == 1 else "cross_entropy or square"
            return Refusal(key, f"{name} cannot take {self.n_classes} classes; use {remedy}")
        return None
