"""A stack of jobs from start to end: tune, fit, and measure."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from risksweep_workers.cell import Cell
from risksweep_workers.cost import CALL, DRAW, GPU_CALL, GPU_SPEED, Cost, total
from risksweep_workers.fitting import fit, fit_cost
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import References
from risksweep_workers.risk.assessment import assess, assessment_cost
from risksweep_workers.risk.bounds import Bounds, bounds_cost
from risksweep_workers.risk.decomposition import Metrics
from risksweep_workers.risk.variance import Replicate, bias_and_variance
from risksweep_workers.theory import theory_excess
from risksweep_workers.trial import Trial
from risksweep_workers.tuning import choice_cost, choose


def measure_jobs(
    cells: Sequence[Cell],
    seeds: Sequence[int],
    device: torch.device,
    references: References | None,
) -> Metrics:
    """Return every numeric column. Without `references` there is no decomposition."""
    if not cells[0].data.finite:
        return _measure(cells, seeds, device, references)
    bounds, columns = None if references is None else Bounds(cells, seeds, device), {}
    for jobs in _nested(cells):
        for name, values in _measure([cells[job] for job in jobs], seeds, device, bounds).items():
            if name not in columns:
                columns[name] = values.new_full((len(seeds), len(cells)), torch.nan)
            columns[name][:, jobs] = values
    return columns


def jobs_cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    if not cells[0].data.finite:
        return _cost(cells, decompose)
    costs = (_cost([cells[job] for job in jobs], decompose) for jobs in _nested(cells))
    in_turn = total(replace(cost, kept=0, scratch=cost.memory) for cost in costs)
    return in_turn + bounds_cost(cells) if decompose else in_turn


def _nested(cells: Sequence[Cell]) -> list[list[int]]:
    """The jobs whose rows are prefixes of one sample."""
    return list(positions(cell.n * cell.data.adapts for cell in cells).values())


def _measure(
    cells: Sequence[Cell],
    seeds: Sequence[int],
    device: torch.device,
    references: References | Bounds | None,
) -> Metrics:
    choice = choose(cells, seeds, device)
    trial = Trial(choice.cells, seeds, device)
    fitted = fit(trial, choice.cells)
    measured = assess(trial, choice.cells, fitted, references)
    columns = {name: choice.take(values) for name, values in measured.items()}
    predicted = trial.column([theory_excess(cell) for cell in cells])
    columns["theory_excess"] = predicted.expand_as(columns["risk"])
    for name, values in choice.columns.items():
        columns[name] = torch.where(values.isnan(), columns.get(name, values), values)

    if cells[0].bias_variance:
        first = Replicate(trial, choice.take(fitted.theta), columns["risk"].isinf())
        columns |= bias_and_variance(first, _replicate(cells, trial), cells, columns["excess"])
    return columns


def _cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    candidates = [candidate for cell in cells for candidate in cell.candidates]
    fitting = choice_cost(cells) + fit_cost(candidates)
    cost = fitting + assessment_cost(candidates, decompose)
    return cost + fitting + assessment_cost(candidates, False) if cells[0].bias_variance else cost


def gpu_cost(cells: Sequence[Cell], cost: Cost) -> Cost:
    """What `cost` becomes on a GPU. Calls get dearer, and the host still draws every sample."""
    drawing = 20 * CALL + max(cell.n for cell in cells) * (cells[0].data.d + 1) * DRAW
    speed = min(GPU_SPEED[cell.dtype] for cell in cells)
    per_seed = drawing + max(cost.per_seed - drawing, 0) / speed
    return Cost(GPU_CALL * cost.fixed, per_seed, cost.kept, cost.scratch)


def _replicate(cells: Sequence[Cell], first: Trial) -> Replicate:
    """Run the whole algorithm again, tuning included, on an independent sample."""
    choice = choose(cells, first.seeds, first.device, replicate=True)
    trial = Trial(choice.cells, first.seeds, first.device, replicate=True)
    fitted = fit(trial, choice.cells)
    lost = fitted.diverged(trial.objective(fitted.theta, choice.cells))
    if fitted.unbounded is not None:
        lost |= fitted.unbounded
    return Replicate(trial, choice.take(fitted.theta), choice.take(lost))
