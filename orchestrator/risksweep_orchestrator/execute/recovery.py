"""What becomes of a batch that lost its worker: it is retried, halved, or failed."""

from collections import Counter

from risksweep_orchestrator.execute.pool import (
    NotStartedError,
    TimeLimitError,
    WorkerLostError,
    WorkerMemoryError,
)
from risksweep_orchestrator.plan.backlog import Lot, Task

ATTEMPTS = 3  # for a job that kills its worker
# Each crash costs a new process. Once this many seeds of a cell have been failed so, and none has
# finished, its other seeds are failed untried.
HOPELESS = 5


class NotTriedError(Exception):
    """Too many of the cell's other seeds took their workers down."""


class Recovery:
    def __init__(self) -> None:
        self._finished: set[int] = set()  # grid rows
        self._failures: Counter[int] = Counter()
        self.hopeless: dict[int, NotTriedError] = {}

    def finished(self, task: Task) -> None:
        self._finished.update(task.lot.rows)

    def retries(self, task: Task, error: Exception) -> list[Lot]:
        """The lots to run in the task's place. With none, its jobs have failed."""
        lot = task.lot.again(task.seeds)
        if isinstance(error, NotStartedError):
            return [lot]
        if not isinstance(error, WorkerLostError | TimeLimitError):
            return []

        if isinstance(error, WorkerMemoryError):
            task.lot.most_stack = min(task.lot.most_stack, max(task.stack // 2, 1))
        lot.losses += 1
        # A worker may die of anything, so a first loss says nothing about the batch.
        telling = lot.losses > 1 or isinstance(error, WorkerMemoryError | TimeLimitError)
        if len(lot.cells) * len(lot.seeds) > 1:
            return _halves(lot, task.stack, error) if telling else [lot]
        if lot.losses < ATTEMPTS and not isinstance(error, TimeLimitError):
            return [lot]

        (row,) = lot.rows
        self._failures[row] += 1
        if self._failures[row] >= HOPELESS and row not in self._finished:
            problem = f"{HOPELESS} seeds of this cell failed with {type(error).__name__}: {error}"
            self.hopeless[row] = NotTriedError(problem)
        return []


def _halves(lot: Lot, stack: int, error: Exception) -> list[Lot]:
    """Time and memory grow with the seeds. A crash more often belongs to one cell's settings."""
    lot.losses, lot.most_stack = 1, max(stack // 2, 1)
    cells, seeds = len(lot.cells), len(lot.seeds)
    by_seed = isinstance(error, TimeLimitError) or (
        isinstance(error, WorkerMemoryError) and stack > 1
    )
    if seeds > 1 and (by_seed or cells == 1):
        return [lot.again(lot.seeds[: seeds // 2]), lot.again(lot.seeds[seeds // 2 :])]
    places = list(range(cells))
    return [lot.again(lot.seeds, some) for some in (places[: cells // 2], places[cells // 2 :])]
