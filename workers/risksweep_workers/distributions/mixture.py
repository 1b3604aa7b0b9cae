"""Equally likely classes, each a Gaussian cloud: x ~ N(its mean, I)."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

import numpy as np
import torch
from annotated_types import Ge, Le
from torch import Tensor

from risksweep_workers.distributions import simplex
from risksweep_workers.distributions.base import Distribution, Estimate, Population, Rows
from risksweep_workers.distributions.labels import Categorical, Flip
from risksweep_workers.distributions.targets import Weights, unit_vector
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Logistic, Score, Scores
from risksweep_workers.settings import Refusal
from risksweep_workers.streams import Streams


@dataclass(frozen=True, kw_only=True)
class Mixture(Distribution):
    """Equally likely classes, each with inputs N(its mean, I).

    The means are the vertices of a regular simplex of radius `separation`, the first along w.

    For two classes they are ±separation·w. With chance `flip` a label moves to one of the other
    classes, in test rows too if `flip_test`.
    """

    separation: Annotated[float, Ge(0), Le(1e6)] = 1.0
    classes: Annotated[int, Ge(2), Le(1000)] = 2
    weights: Weights = "flat"
    flip: Flip = 0.0
    flip_test: bool = True

    @property
    def n_classes(self) -> int:
        return self.classes

    @property
    def noiseless(self) -> bool:
        return False

    def population(self, device: torch.device) -> Mixed:
        return Mixed(self, self.flip if self.flip_test else 0.0, device)

    def training_population(self, population: Population) -> Population:
        return population if self.flip_test else Mixed(self, self.flip, population.device)

    def refusal(self, key: str, name: str, score: Score) -> Refusal | None:
        if self.d < self.classes - 1:
            reason = f"the means of {self.classes} classes need d ≥ {self.classes - 1}"
            return Refusal("d", f"{reason}; raise d or lower classes")
        return super().refusal(key, name, score)


class Mixed(Population):
    data: Mixture

    def __init__(self, data: Mixture, flip: float, device: torch.device) -> None:
        super().__init__(data.d, Categorical(), device)
        self.data, self.flip = data, flip
        k = data.classes
        means = data.separation * simplex.vertices(k, unit_vector(data.weights, data.d))
        self.means: Annotated[Tensor, "class d"] = torch.from_numpy(means).to(device)
        self.cuts = self.means.new_tensor([NormalDist().inv_cdf(j / k) for j in range(1, k)])

    @property
    def label_means(self) -> Annotated[Tensor, "output class"]:
        """E[y | the cloud that x came from]."""
        k = self.data.classes
        own = np.array([[1.0, -1.0]]) if k == 2 else np.eye(k)
        return self._flipped(self.means.new_tensor(own))

    def inputs(self, streams: Streams, rows: int) -> Rows:
        # One more normal in each row picks its cloud, so that a row's draws stay together.
        draws = streams.normal(rows, 1 + self.d)
        cloud = torch.bucketize(draws[..., 0].contiguous(), self.cuts)
        return self.means[cloud].add_(draws[..., 1:])

    def truth(self, x: Tensor) -> Scores:
        logits = self._logits(x)
        return self._flipped((logits / 2).tanh() if self.data.classes == 2 else logits.softmax(-2))

    def bayes(self, score: Score, x: Tensor) -> Scores:
        # The truth rounds to certainty where the logits are still moderate.
        if isinstance(score, Logistic) and not self.flip:
            return self._logits(x)
        return super().bayes(score, x)

    def bayes_risk(self, score: Score) -> Estimate:
        k = self.data.classes
        contrast = self.data.separation * math.sqrt(k / (k - 1))
        return Estimate(simplex.bayes_risk(score, k, contrast, self.flip))

    def _logits(self, x: Tensor) -> Scores:
        means = 2 * self.means[:1] if self.data.classes == 2 else self.means
        return matmul(means, x.mT)

    def _flipped(self, clean: Scores) -> Scores:
        k = self.data.classes
        if k == 2:
            return (1 - 2 * self.flip) * clean
        return (1 - self.flip * k / (k - 1)) * clean + self.flip / (k - 1)
