"""Cut the missing jobs into batches, by cost and memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risksweep_orchestrator.errors import SpecError
from risksweep_orchestrator.plan.grid import Grid
from risksweep_workers.cell import Cell
from risksweep_workers.cost import Cost
from risksweep_workers.grouping import positions
from risksweep_workers.jobs import jobs_cost

Seeds = NDArray[np.int64]

# A batch should repay its scheduling, yet lose little if it is interrupted.
SHORTEST, LONGEST = 0.2, 4.0
BATCHES_PER_SLOT = 12
# Seeds are stacked until they cost this many times a stack's fixed overhead, memory allowing.
AMORTISE = 8
STACK_BYTES = 256 * 2**20
# A stack's rows come all at once, so a long one is amortised less: a lost node takes it along.
LONGEST_STACK = 60.0


class Block(NamedTuple):
    """Cells that share their data, with the seeds that all of them lack."""

    rows: list[int]
    seeds: Seeds
    cost: Cost

    @property
    def seconds(self) -> float:
        return self.cost.seconds(len(self.seeds))


@dataclass(frozen=True)
class Cut:
    """A block, cut along its seeds."""

    block: Block
    batches: int
    stack: int

    @property
    def batch_seconds(self) -> float:
        return self.block.cost.stacked_seconds(len(self.block.seeds) / self.batches, self.stack)


class Schedule:
    """The batches that would complete a grid, largest first."""

    def __init__(
        self, grid: Grid, missing: dict[int, Seeds], slots: int, memory: int, sharing: int = 0
    ) -> None:
        """`sharing` slots draw on each `memory` bytes. By default they all do."""
        self.grid, self.memory_limit = grid, memory
        blocks = [self._block(rows, seeds) for rows, seeds in _rectangles(grid, missing)]
        self.share = max(sum(block.seconds for block in blocks) / slots, SHORTEST)
        self.budget = memory / (2 * (sharing or slots))
        cuts = (self._cut(part) for block in blocks for part in self._split(block))
        self.cuts = sorted(cuts, key=lambda cut: -cut.batch_seconds)

        self.jobs = sum(len(block.rows) * len(block.seeds) for block in blocks)
        self.batches = sum(cut.batches for cut in self.cuts)
        self.seconds = sum(cut.batches * cut.batch_seconds for cut in self.cuts)
        self.memory = max((cut.stack * cut.block.cost.memory for cut in self.cuts), default=0)

    def cells(self, rows: Sequence[int]) -> list[Cell]:
        return [self.grid.rows[row].point.cell for row in rows]

    def _block(self, rows: list[int], seeds: Seeds) -> Block:
        cells = self.cells(rows)
        # Costing a cell may build its distribution, which must itself fit.
        if (least := 8 * cells[0].n * cells[0].data.d) > self.memory_limit:
            raise self._too_large(Block(rows, seeds, Cost(scratch=least)))
        return Block(rows, seeds, jobs_cost(cells, self.grid.spec.decompose))

    def _split(self, block: Block) -> Iterator[Block]:
        """Halve a block's cells while one seed is too large, or too long and little is shared."""
        large = block.cost.memory > self.budget
        long = block.cost.seconds(1) > min(self.share, 2 * LONGEST)
        if len(block.rows) == 1 and block.cost.memory > self.memory_limit:
            raise self._too_large(block)
        if len(block.rows) == 1 or not (large or long):
            yield block
            return

        # Cut between classes if possible, so that each best predictor is still found once.
        by_row = dict(zip(block.rows, self.cells(block.rows), strict=True))
        rows = sorted(by_row, key=lambda row: (by_row[row].size, by_row[row].n))
        sizes = [by_row[row].size for row in rows]
        edges = [i for i in range(1, len(rows)) if sizes[i] != sizes[i - 1]]
        middle = min(edges, key=lambda i: abs(2 * i - len(rows)), default=len(rows) // 2)
        halves = [self._block(some, block.seeds) for some in (rows[:middle], rows[middle:])]

        first = by_row[rows[0]]
        best = first.model.best_cost(first.shape, first.data, first.score)
        repeats_best = (
            not edges and self.grid.spec.decompose and not first.search and best != Cost()
        )
        smaller = max(half.cost.memory for half in halves) < 0.8 * block.cost.memory
        cheap = sum(half.seconds for half in halves) < 1.25 * block.seconds and not repeats_best
        if block.cost.memory > self.memory_limit or (large and smaller) or (long and cheap):
            for half in halves:
                yield from self._split(half)
        else:
            yield block

    def _cut(self, block: Block) -> Cut:
        cost, seeds = block.cost, len(block.seeds)
        room = min(STACK_BYTES, self.budget) / cost.memory
        stack = max(1, int(min(stack_for(cost), room)))
        target = min(max(self.share / BATCHES_PER_SLOT, SHORTEST), LONGEST)
        size = min(max(stack, target / cost.per_seed), self.share / cost.per_seed)
        batches = math.ceil(seeds / max(size, 1))
        longest = math.ceil(seeds / batches)
        return Cut(block, batches, math.ceil(longest / math.ceil(longest / stack)))

    def _too_large(self, block: Block) -> SpecError:
        row = self.grid.rows[block.rows[0]]
        settings = row.point.cell.settings
        sizes = {k: v for k in ("n", "m", "d", "batch") if isinstance(v := settings.get(k), int)}
        at = ", ".join(f"{key} = {size:,}" for key, size in sizes.items())
        return SpecError(
            row.subgrid.location(max(sizes, key=lambda key: sizes[key])),
            f"one job of {row.algorithm.label} at {at} "
            f"needs about {block.cost.memory / 2**30:,.1f} GiB of memory, and there is "
            f"{self.memory_limit / 2**30:,.1f} GiB; lower these, or leave it out with `where`",
        )


def stack_for(cost: Cost, seconds: float = 0) -> int:
    """How many seeds repay a stack's overhead, or take `seconds` if that is more."""
    repaying = min(AMORTISE * cost.fixed, max(LONGEST_STACK, cost.fixed))
    return max(1, int(max(repaying, seconds) / cost.per_seed))


def _rectangles(grid: Grid, missing: dict[int, Seeds]) -> Iterator[tuple[list[int], Seeds]]:
    """Cover the missing jobs once, keeping together all that one seed's data can serve."""
    pending = list(missing)
    for sharing in positions(grid.rows[row].point.cell.sharing() for row in pending).values():
        rows = [pending[i] for i in sharing]
        alike = [
            [rows[i] for i in found] for found in positions(id(missing[r]) for r in rows).values()
        ]
        if len(alike) == 1:
            yield rows, missing[rows[0]]
            continue
        seeds = np.unique(np.concatenate([missing[some[0]] for some in alike]))
        lacks = np.stack([np.isin(seeds, missing[some[0]]) for some in alike], axis=1)
        for found in positions(pattern.tobytes() for pattern in lacks).values():
            lacking = np.flatnonzero(lacks[found[0]])
            yield sorted(row for i in lacking for row in alike[i]), seeds[found]
