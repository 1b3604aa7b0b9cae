"""Functions that are constant on each cell of a grid."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, ELEMENT, Cost
from risksweep_workers.distributions.base import Distribution, Measure, Population, Rows, Sample
from risksweep_workers.distributions.inputs import Sphere, Uniform
from risksweep_workers.distributions.targets import Constant, LinearTarget, Ridges
from risksweep_workers.distributions.teacher import Taught, Teacher
from risksweep_workers.losses import Loss, Score, Scores
from risksweep_workers.models.base import Best, Model, PerJob, Predictions, Rule, Shape, Thetas
from risksweep_workers.models.local.best_cells import BestCells, best_cells_cost
from risksweep_workers.models.local.constants import infinite_constant
from risksweep_workers.models.local.grid import Grid, cells_per_axis
from risksweep_workers.models.local.table import (
    SEARCH,
    Keys,
    Table,
    is_listed,
    table_cost,
    table_size,
)
from risksweep_workers.settings import Count, OneOf, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True)
class Fitted:
    """A cell predicts the best constant for its rows; an `empty` one, that for all rows or zero."""

    empty: Literal["constant", "zero"] = "constant"


@dataclass(frozen=True)
class Corner:
    """A cell predicts f⋆ at its lower corner, and the sample plays no part."""


@dataclass(frozen=True, kw_only=True)
class PiecewiseConstant(Model):
    """One constant on each of k^d equal cells, for the largest whole k with k^d ≤ m."""

    m: Count
    values: Annotated[Fitted | Corner, OneOf({"fitted": Fitted, "corner": Corner}, "fitted")]

    rule = True

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Rule:
        cells = Cells(population, self.m)
        if isinstance(self.values, Corner):
            return CornerValues(cells, seeds, sample.y.shape[1])
        return FittedValues(cells, seeds, sample, pooled=self.values.empty == "constant")

    def size(self, shape: Shape) -> int:
        if isinstance(self.values, Corner):
            return 0
        return table_size(min(self.m, shape.n), shape.outputs)

    def width(self, shape: Shape) -> int:
        return shape.outputs if isinstance(self.values, Corner) else 1

    def n_params(self, shape: Shape) -> int:
        return self.m * shape.outputs

    def kin(self) -> Hashable:
        return replace(self, m=1)

    def canonical(self, data: Distribution) -> Self:
        return replace(self, m=cells_per_axis(self.m, data.d) ** data.d)

    def refusal(self, cell: Cell) -> Refusal | None:
        if cell.data.bounds is None:
            return cell.data.unbounded("piecewise_constant needs", "knn")
        if isinstance(self.values, Fitted):
            return infinite_constant(cell, "in a cell whose labels agree")
        if not cell.data.knows_bayes:
            return Refusal("values", "the Bayes predictor of this data is unknown; use fitted")
        return infinite_constant(cell, "where a label is certain") if cell.data.noiseless else None

    def has_closed_form(self, data: Distribution, measure: Measure) -> bool:
        return _affine_on_cube(data) and measure.score.quadratic

    def lift_cost(self, shape: Shape) -> float:
        searches = isinstance(self.values, Fitted) and not is_listed(self.m, shape.n)
        return (6 * shape.d + 10) * ELEMENT + searches * SEARCH

    def draw_cost(self, shape: Shape) -> Cost:
        if isinstance(self.values, Corner):
            return Cost(10 * CALL, scratch=32 * shape.n * shape.d)
        return table_cost(shape, self.m)

    def risk_cost(self, shape: Shape, jobs: int) -> Cost:
        values = self.size(shape) * (jobs + shape.d)
        return Cost(30 * jobs * CALL, 8 * values * ELEMENT, scratch=32 * values)

    def best_cost(self, shape: Shape, data: Distribution, score: Score) -> Cost:
        if _affine_on_cube(data):
            return Cost(20 * CALL, 12 * shape.n * shape.d * ELEMENT, scratch=32 * shape.n * shape.d)
        return best_cells_cost(self.m, shape, score, _on_sphere(data))


def _on_sphere(data: Distribution) -> bool:
    return isinstance(data, Teacher) and isinstance(data.inputs, Sphere)


def _affine_on_cube(data: Distribution) -> bool:
    return (
        isinstance(data, Teacher)
        and isinstance(data.inputs, Uniform)
        and isinstance(data.target, Constant | LinearTarget)
        and not data.n_classes
    )


class Cells:
    """The class on a population: its grid and its best predictor, which no seed changes."""

    def __init__(self, population: Population, m: int) -> None:
        assert population.data.bounds
        self.population, self.data = population, population.data
        self.grid = Grid(population.data.bounds, m, population.d, population.device)

    @property
    def slope(self) -> Annotated[Tensor, "d"]:
        """The a of an affine target f⋆(x) = ⟨a,x⟩ + c."""
        assert isinstance(self.population, Taught)
        target = self.population.target
        assert isinstance(target, Ridges)
        return target.outer @ target.inner

    @property
    def approximation(self) -> Tensor:
        """|a|²/24k², for an affine target under the square loss."""
        return (self.slope * self.grid.side).square().sum() / 24

    def at_centres(self, keys: Keys) -> Scores:
        return self.population.truth(self.grid.corners(keys).add_(self.grid.side / 2))

    def best(self, seeds: int, classes: int, score: Score) -> Best:
        zeros = self.population.zeros(seeds, classes)
        theta = zeros[..., None][..., :0]
        if not _affine_on_cube(self.data):
            function = BestCells(self.population, self.grid, score, _on_sphere(self.data))
            return Best(theta, zeros + Method.upper_bound, None, function)
        # Within a cell the labels are symmetric about the centre's, so every loss agrees on it.
        excess = zeros + self.approximation if score.quadratic else None
        return Best(
            theta, zeros + Method.exact, excess, lambda x: self.at_centres(self.grid.keys(x))
        )


class FittedValues(Table):
    def __init__(self, cells: Cells, seeds: Sequence[int], sample: Sample, pooled: bool) -> None:
        self.cells, self.grid = cells, cells.grid
        super().__init__(cells.population, seeds, sample, keys=cells.grid.m, pooled=pooled)
        self._means: Tensor | None = None

    def keys(self, x: Rows) -> Keys:
        return self.grid.keys(x)

    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        theta, _ = super().fit(cells)
        return theta, {"empty_share": (self.grid.m - theta[..., 0]) / self.grid.m}

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """The approximation error, plus half the mean over cells of (constant − cell mean)².

        Empty cells are summed as all cells less the occupied ones. Over all cells the means
        average to f⋆(½, …, ½), with variance |a|²(1 − k⁻²)/12.
        """
        grid, (used, values) = self.grid, self.unpack(theta)
        default, values = values[:, :, 0, :1], values[:, :, 0, 1:]
        means = self._slot_means()[..., 1 : 1 + values.shape[-1]]
        vacant = torch.arange(values.shape[-1], device=theta.device) >= used[..., None]

        def over_occupied(constants: Tensor) -> PerJob:
            return (constants - means).masked_fill_(vacant, 0).square_().sum(-1) / grid.m

        centre = self.population.truth(self.population.zeros(1, grid.d) + 0.5)
        spread = self.cells.slope.square().sum() * (1 - grid.k**-2) / 12
        empty = (default[..., 0] - centre).square() + spread - over_occupied(default)
        return self.cells.approximation + (over_occupied(values) + empty * (used < grid.m)) / 2

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.cells.best(len(self.seeds), len(models), score)

    def _slot_means(self) -> Annotated[Tensor, "seed 1 slot"]:
        if self._means is None:
            keys = self.slots.new_zeros(len(self.seeds), 1 + min(self.grid.m, self.slots.shape[1]))
            self._means = self.cells.at_centres(keys.scatter_(1, self.slots, self.row_keys))
        return self._means


class CornerValues(Rule):
    """A lifted row is the truth at its cell's corner, and θ is empty."""

    loss: Loss  # known once it is fitted

    def __init__(self, cells: Cells, seeds: Sequence[int], outputs: int) -> None:
        super().__init__(cells.population, seeds, outputs)
        self.cells, self.grid = cells, cells.grid

    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        self.loss = cells[0].loss
        return self.population.zeros(len(self.seeds), len(cells), 0), {}

    def lift(self, x: Rows) -> Annotated[Tensor, "seed n output"]:
        return self.population.truth(self.grid.corners(self.grid.keys(x))).mT

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        return self.loss.bayes_score(lifted.mT)[:, None].repeat(1, theta.shape[1], 1, 1)

    def expected(self, theta: Thetas, measure: Measure) -> PerJob:
        """Every corner is below its cell's mean by Σaⱼ/2k."""
        offset = self.cells.slope.sum() * self.grid.side / 2
        return (self.cells.approximation + offset.square() / 2).expand(theta.shape[:2])

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.cells.best(len(self.seeds), len(models), score)
