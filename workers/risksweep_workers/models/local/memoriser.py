"""A model with no training error that learns nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from risksweep_workers.cost import ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.losses import Score
from risksweep_workers.models.base import Best, Model, PerJob, Shape, Thetas
from risksweep_workers.models.local.constants import infinite_constant
from risksweep_workers.models.local.table import SEARCH, Keys, Table, table_cost, table_size
from risksweep_workers.settings import Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# SplitMix64's increment and multipliers, as signed integers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MULTIPLIERS = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64


@dataclass(frozen=True, kw_only=True)
class Memoriser(Model):
    """f(x) = yᵢ if x is the training input xᵢ, else 0. Repeats give their best constant."""

    rule = True

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Memory:
        return Memory(population, seeds, sample, keys=None, pooled=False)

    def size(self, shape: Shape) -> int:
        return table_size(shape.n, shape.outputs)

    def width(self, shape: Shape) -> int:
        return 1

    def n_params(self, shape: Shape) -> None:
        return None

    def refusal(self, cell: Cell) -> Refusal | None:
        return infinite_constant(cell, "at a training input")

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return data.integrable and measure.score.quadratic and not data.n_classes

    def lift_cost(self, shape: Shape) -> float:
        return 12 * shape.d * ELEMENT + SEARCH

    def draw_cost(self, shape: Shape) -> Cost:
        return table_cost(shape, None)


class Memory(Table):
    def keys(self, x: Rows) -> Keys:
        """A hash of each row's bits. Two different rows share one with a chance near 2⁻⁶⁴."""
        bits = (x + 0.0).view(torch.int64)  # the sum is a copy, and has 0 for −0
        bits += INCREMENT * torch.arange(1, x.shape[-1] + 1, device=x.device)
        for multiplier in MULTIPLIERS:
            bits ^= (bits >> 32).bitwise_and_(2**32 - 1)
            bits *= multiplier
        bits ^= (bits >> 32).bitwise_and_(2**32 - 1)
        return bits.sum(-1)

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """½E f⋆², since a Gaussian test input is never a training input."""
        assert self.population.gaussian
        return torch.full_like(theta[..., 0], self.population.gaussian.power / 2)

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.dense(len(models), score)
