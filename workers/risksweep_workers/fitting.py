"""Fit cells on a trial, each fused group in one call of its solver."""

from collections.abc import Sequence

import torch

from risksweep_workers.cell import Cell
from risksweep_workers.cost import Cost, total
from risksweep_workers.grouping import positions
from risksweep_workers.solvers.base import Fit
from risksweep_workers.trial import Trial


def fit(trial: Trial, cells: Sequence[Cell]) -> Fit:
    """Gather the fits in the order of `cells`."""
    blank = trial.y.new_full((len(trial.seeds), len(cells)), torch.nan)
    theta = blank.new_zeros(*blank.shape, max(cell.size for cell in cells))
    ceiling, unbounded, columns = blank.clone(), torch.zeros_like(blank, dtype=torch.bool), {}
    for jobs in _fusions(cells):
        found = cells[jobs[0]].solver.solve(trial, [cells[job] for job in jobs])
        theta[:, jobs, : found.theta.shape[-1]] = found.theta
        if found.ceiling is not None:
            ceiling[:, jobs] = found.ceiling
        if found.unbounded is not None:
            unbounded[:, jobs] = found.unbounded
        for name, values in found.columns.items():
            if name not in columns:
                columns[name] = blank.clone()
            columns[name][:, jobs] = values.double()
    return Fit(theta, ceiling, columns, unbounded)


def fit_cost(cells: Sequence[Cell]) -> Cost:
    """The cost of a trial, and of fitting these cells on it."""
    groups = ([cells[job] for job in jobs] for jobs in _fusions(cells))
    return Trial.cost(cells) + total(group[0].solver.cost(group) for group in groups)


def _fusions(cells: Sequence[Cell]) -> list[list[int]]:
    return list(positions(cell.fusion for cell in cells).values())
