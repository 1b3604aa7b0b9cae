"""Nearest neighbours."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.cost import BLOCK, CALL, ELEMENT, Cost, blocks
from risksweep_workers.distributions.base import Population, Rows, Sample
from risksweep_workers.grouping import positions
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.base import Best, Model, PerJob, Predictions, Rule, Shape, Thetas
from risksweep_workers.models.local.constants import (
    from_mean,
    infinite_constant,
    needs_order,
    of_rows,
)
from risksweep_workers.models.local.search import (
    FEWEST_QUERIES,
    Index,
    product_seconds,
    tree_seconds,
)
from risksweep_workers.settings import Count, Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


@dataclass(frozen=True, kw_only=True)
class NearestNeighbours(Model):
    """f(x) is the best constant for the m training rows nearest to x, in Euclidean distance.

    A training row is among its own neighbours.
    """

    m: Count

    rule, adapts = True, True

    def draw(self, population: Population, seeds: Sequence[int], sample: Sample) -> Neighbours:
        return Neighbours(population, seeds, sample, self.m)

    def size(self, shape: Shape) -> int:
        return self.m

    def width(self, shape: Shape) -> int:
        return self.m

    def n_params(self, shape: Shape) -> None:
        return None

    def lineage(self) -> Hashable:
        return type(self)

    def refusal(self, cell: Cell) -> Refusal | None:
        return infinite_constant(cell, "where all neighbours agree")

    def shortage(self, n: int) -> Refusal | None:
        return Refusal("m", "knn needs m ≤ n") if self.m > n else None

    def lift_cost(self, shape: Shape) -> float:
        sizes = shape.n, shape.d, self.m
        return min(tree_seconds(*sizes), product_seconds(*sizes))

    def draw_cost(self, shape: Shape) -> Cost:
        n, d, _ = shape
        # Blocks hold distances to every row, and where all rows tie, their differences too.
        scratch = 8 * (8 * BLOCK + n * (4 * FEWEST_QUERIES + 34 * d))
        return Cost(10 * CALL, 100 * CALL + 20 * n * d * ELEMENT, 8 * n * (3 * d + 10), scratch)


class Neighbours(Rule):
    """A lifted row lists the nearest training rows in order. θ is 1 for each rank that counts."""

    loss: Loss  # known once it is fitted

    def __init__(
        self, population: Population, seeds: Sequence[int], sample: Sample, m: int
    ) -> None:
        super().__init__(population, seeds, sample.y.shape[1])
        self.m, self.y, self.indexes = m, sample.y, [Index(x, m) for x in sample.x]

    def fit(self, cells: Sequence[Cell]) -> tuple[Thetas, dict[str, PerJob]]:
        self.loss = cells[0].loss
        counts = self.y.new_tensor([cell.size for cell in cells])
        ranks = torch.arange(max(cell.size for cell in cells), device=counts.device)
        return (ranks < counts[:, None]).double().expand(len(self.seeds), -1, -1), {}

    def lift(self, x: Rows) -> Annotated[Tensor, "seed n rank"]:
        pairs = zip(self.indexes, x, strict=True)
        return torch.stack([index.nearest(queries) for index, queries in pairs])

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        # A θ of zeros only holds the place of the Bayes predictor.
        counts = theta[0].sum(-1).long().clamp_(min=1)
        (seeds, n, _), most = lifted.shape, int(counts.max())
        scores = theta.new_empty(seeds, len(counts), self.outputs, n)
        for some in blocks(n, seeds * self.outputs * most):
            rows = lifted[:, some, :most].reshape(seeds, 1, -1).expand(-1, self.outputs, -1)
            labels = self.y.gather(2, rows).unflatten(2, (-1, most))
            if needs_order(self.loss):
                for count, jobs in positions(counts.tolist()).items():
                    scores[:, jobs, :, some] = of_rows(self.loss, labels[..., :count])[:, None]
            else:
                means = labels.cumsum_(-1)[..., counts - 1] / counts
                scores[..., some] = from_mean(self.loss, means).movedim(-1, 1)
        return scores

    def best(self, models: Sequence[Model], score: Score) -> Best:
        return self.dense(len(models), score)
