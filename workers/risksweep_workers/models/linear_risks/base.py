"""What a closed form for linear predictors offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Measure, Population

Intercepts = Annotated[Tensor, "... output"]
Slopes = Annotated[Tensor, "... m output"]  # on the first m coordinates


class LinearRisk(ABC):
    """One measure of f(x) = intercept + ⟨slopes, x⟩."""

    def __init__(self, population: Population, measure: Measure) -> None:
        self.population, self.measure = population, measure

    @staticmethod
    @abstractmethod
    def covers(data: Distribution, measure: Measure) -> bool: ...

    @staticmethod
    def passes(measure: Measure) -> float:
        """The cost of one predictor beyond its slopes, in passes over one element."""
        return 0

    @abstractmethod
    def expected(self, intercept: Intercepts, slopes: Slopes) -> Annotated[Tensor, "..."]:
        """NaN where rounding would spoil it."""

    @abstractmethod
    def best(self, ms: Sequence[int], intercept: bool) -> tuple[Intercepts, Slopes]:
        """The predictor of least risk for each m, padded with zeros."""

    def reaches_bayes(self, m: int) -> bool:
        """Whether the best excess risk is known to be zero, if only as a limit."""
        return False

    def inside(self, ms: Sequence[int]) -> Annotated[Tensor, "class m"]:
        """Which coordinates each class sees."""
        sizes = torch.tensor(ms, device=self.population.device)
        return torch.arange(max(ms), device=sizes.device) < sizes[:, None]
