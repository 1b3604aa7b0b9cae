"""A stack of jobs from start to end: tune, fit, and measure."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from risksweep_workers.cell import Cell
from risksweep_workers.cost import GPU_CALL, GPU_SPEED, Cost, total
from risksweep_workers.distributions.base import Sample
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
    data, groups = cells[0].data, _trials(cells)
    known: References | Bounds | None
    if data.finite:
        sample, known = None, None if references is None else Bounds(cells, seeds, device)
    else:
        n = max(cell.n for cell in cells)
        sample, known = data.sample(data.population(device), seeds, n, False), references
    if len(groups) == 1:
        return _measure(cells, seeds, device, known, sample)
    columns: Metrics = {}
    for jobs in groups:
        some = [cells[job] for job in jobs]
        for name, values in _measure(some, seeds, device, known, sample).items():
            if name not in columns:
                columns[name] = values.new_full((len(seeds), len(cells)), torch.nan)
            columns[name][:, jobs] = values
    return columns


def jobs_cost(cells: Sequence[Cell], decompose: bool) -> Cost:
    data, n = cells[0].data, max(cell.n for cell in cells)
    costs = (_cost([cells[job] for job in jobs], decompose) for jobs in _trials(cells))
    in_turn = total(replace(cost, kept=0, scratch=cost.memory) for cost in costs)
    if not data.finite:
        return in_turn + data.sample_cost(n)
    return in_turn + bounds_cost(cells) if decompose else in_turn


def _trials(cells: Sequence[Cell]) -> list[list[int]]:
    """The jobs that one family serves, on prefixes of one sample."""
    keys = ((cell.model.lineage(), cell.n * cell.data.adapts) for cell in cells)
    return list(positions(keys).values())


def _measure(
    cells: Sequence[Cell],
    seeds: Sequence[int],
    device: torch.device,
    references: References | Bounds | None,
    sample: Sample | None,
) -> Metrics:
    choice = choose(cells, seeds, device)
    trial = Trial(choice.cells, seeds, device, sample=sample)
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
    if not cells[0].bias_variance:
        return cost
    again = cells[0].data.sample_cost(max(cell.n for cell in cells))
    return cost + again + fitting + assessment_cost(candidates, False)


def gpu_cost(cells: Sequence[Cell], cost: Cost) -> Cost:
    """What `cost` becomes on a GPU. Calls get dearer, and the host still draws every sample."""
    drawing = cells[0].data.sample_cost(max(cell.n for cell in cells)).per_seed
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
