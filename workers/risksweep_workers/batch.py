"""The core's entry point: a batch of cells × seeds goes in, and columns of results come out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from risksweep_workers.cell import Cell
from risksweep_workers.columns import Columns, Status
from risksweep_workers.jobs import measure_jobs
from risksweep_workers.models.base import References, Search


@dataclass(frozen=True)
class Batch:
    cells: Sequence[Cell]  # all with the same `sharing`
    seeds: Sequence[int]
    stack: int = 1  # how many seeds are computed at once
    decompose: bool = True

    def __len__(self) -> int:
        return len(self.cells) * len(self.seeds)

    @property
    def searches(self) -> set[Search]:
        """The searches whose results it needs."""
        return {cell.search for cell in self.cells if self.decompose and cell.search}


def run_batch(
    batch: Batch, device: str = "cpu", references: References | None = None
) -> Iterator[Columns]:
    """Yield every job's row once, as stacks finish. Column `cell` indexes `batch.cells`.

    `references` holds the results of the batch's `searches`.
    """
    for start in range(0, len(batch.seeds), batch.stack):
        stack = replace(batch, seeds=batch.seeds[start : start + batch.stack])
        yield from _isolating_failures(stack, torch.device(device), references or {})


def failure(batch: Batch, error: BaseException) -> Columns:
    """Rows that mark every job of a batch as failed."""
    return _identities(batch) | {
        "status": np.full(len(batch), float(Status.failed)),
        "message": np.full(len(batch), f"{type(error).__name__}: {error}", dtype=object),
    }


def _isolating_failures(
    batch: Batch, device: torch.device, references: References
) -> Iterator[Columns]:
    """Halve a stack that raises until the jobs at fault stand alone, and fail only those."""
    try:
        # Divergence is a result, so overflow on the way to it is not worth a warning.
        with torch.inference_mode(), np.errstate(all="ignore"):
            columns = _compute(batch, device, references)
    except Exception as error:
        columns = failure(batch, error)
    if len(batch) == 1 or columns["status"][0] != Status.failed:
        yield columns
    elif half := len(batch.seeds) // 2:
        for seeds in (batch.seeds[:half], batch.seeds[half:]):
            yield from _isolating_failures(replace(batch, seeds=seeds), device, references)
    else:
        half = len(batch.cells) // 2
        for first, cells in ((0, batch.cells[:half]), (half, batch.cells[half:])):
            for columns in _isolating_failures(replace(batch, cells=cells), device, references):
                yield columns | {"cell": columns["cell"] + first}


def _compute(batch: Batch, device: torch.device, references: References) -> Columns:
    measured = measure_jobs(
        batch.cells, batch.seeds, device, references if batch.decompose else None
    )
    columns = {name: values.cpu().numpy().ravel() for name, values in measured.items()}
    return _identities(batch) | columns | _messages(columns)


def _messages(columns: Columns) -> Columns:
    """Say why a row's numbers are not ordinary ones."""
    causes = {
        "the solver stopped short of its tolerance": columns.get("converged", np.nan) == 0,
        "the classes are separable, so the minimiser is at infinity; use lam > 0": np.isinf(
            columns.get("norm", 0)
        ),
        "the objective blew up; lower lr": columns["status"] == Status.diverged,
    }
    messages = np.full(len(columns["status"]), None)
    for message, applies in causes.items():
        messages[applies] = message
    return {"message": messages} if any(map(np.any, causes.values())) else {}


def _identities(batch: Batch) -> Columns:
    return {
        "cell": np.tile(np.arange(len(batch.cells)), len(batch.seeds)),
        "seed": np.repeat(np.asarray(batch.seeds, dtype=np.int64), len(batch.cells)),
    }
