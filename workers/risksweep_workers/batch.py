"""The core's entry point: a batch of cells × seeds goes in, and columns of results come out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from risksweep_workers.cell import Cell
from risksweep_workers.columns import Columns, Status
from risksweep_workers.cost import Cost, total
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Reference
from risksweep_workers.risk.decomposition import assess, assessment_cost
from risksweep_workers.solvers.base import Fit
from risksweep_workers.trial import Trial


@dataclass(frozen=True)
class Batch:
    cells: Sequence[Cell]  # all with the same `sharing`
    seeds: Sequence[int]
    stack: int = 1  # how many seeds are computed at once
    decompose: bool = True

    def __len__(self) -> int:
        return len(self.cells) * len(self.seeds)


def run_batch(
    batch: Batch, device: str = "cpu", reference: Reference | None = None
) -> Iterator[Columns]:
    """Yield every job's row once, as stacks finish. Column `cell` indexes `batch.cells`.

    `reference` is the result of the model's `search`, where it has one and is to be decomposed.
    """
    for start in range(0, len(batch.seeds), batch.stack):
        stack = replace(batch, seeds=batch.seeds[start : start + batch.stack])
        yield from _isolating_failures(stack, torch.device(device), reference)


def batch_cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    groups = ([cells[job] for job in jobs] for jobs in _fusions(cells))
    solving = total(group[0].solver.cost(group) for group in groups)
    return Trial.cost(cells) + solving + assessment_cost(cells, decompose)


def failure(batch: Batch, error: BaseException) -> Columns:
    """Rows that mark every job of a batch as failed."""
    return _identities(batch) | {
        "status": np.full(len(batch), float(Status.failed)),
        "message": np.full(len(batch), f"{type(error).__name__}: {error}", dtype=object),
    }


def _isolating_failures(
    batch: Batch, device: torch.device, reference: Reference | None
) -> Iterator[Columns]:
    """Halve a stack that raises until the jobs at fault stand alone, and fail only those."""
    try:
        # Divergence is a result, so overflow on the way to it is not worth a warning.
        with torch.inference_mode(), np.errstate(all="ignore"):
            columns = _compute(batch, device, reference)
    except Exception as error:
        columns = failure(batch, error)
    if len(batch) == 1 or columns["status"][0] != Status.failed:
        yield columns
    elif half := len(batch.seeds) // 2:
        for seeds in (batch.seeds[:half], batch.seeds[half:]):
            yield from _isolating_failures(replace(batch, seeds=seeds), device, reference)
    else:
        half = len(batch.cells) // 2
        for first, cells in ((0, batch.cells[:half]), (half, batch.cells[half:])):
            for columns in _isolating_failures(replace(batch, cells=cells), device, reference):
                yield columns | {"cell": columns["cell"] + first}


def _compute(batch: Batch, device: torch.device, reference: Reference | None) -> Columns:
    trial = Trial(batch.cells, batch.seeds, device)
    measured = assess(trial, batch.cells, _fit(trial, batch.cells), batch.decompose, reference)
    columns = {name: values.cpu().numpy().ravel() for name, values in measured.items()}
    if (diverged := columns["status"] == Status.diverged).any():
        message = np.array([None, "the objective blew up; lower lr"], dtype=object)
        columns["message"] = message[diverged.astype(int)]
    return _identities(batch) | columns


def _fit(trial: Trial, cells: Sequence[Cell]) -> Fit:
    """Run each fused group's solver, and gather the fits in the order of `cells`."""
    blank = trial.y.new_full((len(trial.seeds), len(cells)), torch.nan)
    theta = blank.new_zeros(*blank.shape, max(cell.n_params for cell in cells))
    ceiling, columns = blank.clone(), {}
    for jobs in _fusions(cells):
        fit = cells[jobs[0]].solver.solve(trial, [cells[job] for job in jobs])
        theta[:, jobs, : fit.theta.shape[-1]] = fit.theta
        if fit.ceiling is not None:
            ceiling[:, jobs] = fit.ceiling
        for name, values in fit.columns.items():
            if name not in columns:
                columns[name] = blank.clone()
            columns[name][:, jobs] = values
    return Fit(theta, ceiling, columns)


def _fusions(cells: Sequence[Cell]) -> list[list[int]]:
    return list(positions(cell.fusion() for cell in cells).values())


def _identities(batch: Batch) -> Columns:
    return {
        "cell": np.tile(np.arange(len(batch.cells)), len(batch.seeds)),
        "seed": np.repeat(np.asarray(batch.seeds, dtype=np.int64), len(batch.cells)),
    }
