"""Choose tuned settings on the last fifth of a job's own n rows. Test data never takes part."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.cost import Cost, blocks
from risksweep_workers.fitting import fit, fit_cost
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import PerJob
from risksweep_workers.trial import Trial


class Choice(NamedTuple):
    """What each job settled on. Seeds may differ, so every cell that any chose is fitted on all."""

    cells: Sequence[Cell]  # none of them tuned
    places: Annotated[Tensor, "seed job"] | None  # into `cells`; None if they are the jobs' own
    columns: dict[str, PerJob]

    def take(self, values: Annotated[Tensor, "seed cell ..."]) -> Annotated[Tensor, "seed job ..."]:
        if self.places is None:
            return values
        return values[torch.arange(len(values), device=values.device)[:, None], self.places]


def choose(
    cells: Sequence[Cell], seeds: Sequence[int], device: torch.device, replicate: bool = False
) -> Choice:
    tuned = [cell for cell in cells if cell.tuned]
    if not tuned:
        return Choice(cells, None, {})

    risks = iter(_validation_risks(tuned, seeds, device, replicate))
    chosen: dict[Cell, int] = {}
    index = torch.empty(len(seeds), len(cells), dtype=torch.long, device=device)
    columns: dict[str, PerJob] = {}

    def record(name: str, job: int, values: list[object]) -> None:
        if name not in columns:
            columns[name] = torch.full_like(index, torch.nan, dtype=torch.float64)
        columns[name][:, job] = columns[name].new_tensor(values)

    for job, cell in enumerate(cells):
        candidates = cell.candidates
        # Of equal risks argmin takes the first, and candidates run from the most cautious.
        picks = next(risks).argmin(-1).tolist() if cell.tuned else [0] * len(seeds)
        winners = [candidates[pick] for pick in picks]
        places = {
            pick: chosen.setdefault(candidates[pick], len(chosen)) for pick in sorted({*picks})
        }
        index[:, job] = index.new_tensor([places[pick] for pick in picks])
        for key in cell.tuned:
            record(f"{key}_chosen", job, [winner.settings[key] for winner in winners])
        if cell.tuned:
            record("chosen_at_edge", job, [_at_edge(cell, winner) for winner in winners])
    return Choice(list(chosen), index, columns)


def choice_cost(cells: Sequence[Cell]) -> Cost:
    trials = [trial for cell in cells for trial in cell.trials()]
    if not trials:
        return Cost()
    drawing = cells[0].data.sample_cost(max(cell.n for cell in cells))
    return drawing + drawing + fit_cost(trials)


def _validation_risks(
    cells: Sequence[Cell], seeds: Sequence[int], device: torch.device, replicate: bool
) -> Sequence[Annotated[Tensor, "seed candidate"]]:
    """For each cell, the mean score of each of its candidates; +inf for one that diverged."""
    data, per_cell = cells[0].data, [cell.trials() for cell in cells]
    trials = [trial for found in per_cell for trial in found]
    ends = [cell.n for cell, found in zip(cells, per_cell, strict=True) for _ in found]

    # Tuned cells that share a trial have one n unless their model and their data nest in n.
    trial = Trial(trials, seeds, device, replicate, max(ends))
    if split := trial.split:
        x, y = split.rows(split.training)
    else:
        x, y = data.sample(trial.population, seeds, max(ends), replicate)
    found = fit(trial, trials)
    risks = y.new_zeros(len(seeds), len(trials))
    for end, jobs in positions(ends).items():
        start, predict = trials[jobs[0]].n, trial.family.predictor(found.theta[:, jobs])
        width = max(len(jobs) * trial.model.units, trial.lifted.shape[-1])
        counted = split.validating(start, end) if split else None
        count = end - start if counted is None else counted.sum(-1, keepdim=True)
        for rows in blocks(end - start, len(seeds) * width):
            held = slice(start + rows.start, start + rows.stop)
            losses = trial.score.value(predict(x[:, held]), y[:, None, :, held])
            if counted is not None:
                losses = losses.where(counted[:, None, rows], 0)
            risks[:, jobs] += losses.sum(-1) / count

    lost = found.diverged(trial.objective(found.theta, trials)) | risks.isnan()
    if found.unbounded is not None and not trial.score.scale_free:
        lost |= found.unbounded
    return torch.split(risks.masked_fill_(lost, torch.inf), [*map(len, per_cell)], dim=1)


def _at_edge(cell: Cell, winner: Cell) -> bool:
    """Whether a better value may lie outside the list. None lies below zero."""
    return any(
        winner.settings[key] in (values[0], values[-1]) and winner.settings[key] != 0
        for key, values in cell.tuned.items()
    )
