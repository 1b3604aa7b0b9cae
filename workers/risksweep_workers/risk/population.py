"""The excess risk R(θ) − R⋆: in closed form where that is sound, else on a test set."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.cell import Cell
from risksweep_workers.cost import CALL, DRAW, Cost, blocks
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import Thetas
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial, prediction_seconds, widest

PerJob = Annotated[Tensor, "seed job"]


class Excess(NamedTuple):
    value: PerJob
    sampled: PerJob
    se: PerJob  # zero unless sampled
    difference_se: PerJob  # of the difference from the job's baseline


def excess_risk(
    trial: Trial,
    theta: Thetas,
    cells: Sequence[Cell],
    known: PerJob,
    baseline: Annotated[Tensor, "job"],
) -> Excess:
    """Fill in the excess risks that are NaN in `known`. `baseline` pairs each job with another."""
    value = known.clone()
    for size, jobs in positions(cell.n_params * cell.exact_risk for cell in cells).items():
        if size:
            exact = trial.family.distance(theta[:, jobs, :size]) / 2
            value[:, jobs] = torch.where(known[:, jobs].isnan(), exact, known[:, jobs])

    sampled = value.isnan()
    se, paired_se = torch.zeros_like(value), torch.zeros_like(value)
    wanted = sampled.any(0)
    if wanted.any():
        wanted[baseline[wanted]] = True
        pair = (wanted.cumsum(0) - 1)[baseline[wanted]]
        size = max(cells[job].n_params for job in wanted.nonzero()[:, 0].tolist())
        estimate = value.clone()
        estimate[:, wanted], se[:, wanted], paired_se[:, wanted] = _on_test_set(
            trial, theta[:, wanted, :size], pair, cells[0].n_test
        )
        value, se = torch.where(sampled, estimate, value), torch.where(sampled, se, 0)
    both = sampled & sampled[:, baseline]
    return Excess(value, sampled, se, torch.where(both, paired_se, se + se[:, baseline]))


def excess_cost(cells: Sequence[Cell]) -> Cost:
    d, cost = cells[0].data.d, Cost(30 * CALL)
    if exact := [cell for cell in cells if cell.exact_risk]:
        cost += widest(exact).risk_cost(d, len(exact))
    if sampled := [cell for cell in cells if not cell.exact_risk]:
        model = widest(sampled)
        row = d * DRAW + model.lift_cost(d) + 2 * len(sampled) * prediction_seconds(model, d)
        block = 32 * (d + 2 * model.width(d) + len(sampled) * (4 + 2 * model.units))
        cost += Cost(per_seed=cells[0].n_test * row, scratch=8 * block)
    return cost


def _on_test_set(
    trial: Trial, theta: Thetas, pair: Annotated[Tensor, "job"], n_test: int
) -> tuple[PerJob, PerJob, PerJob]:
    """Return the mean excess loss, its standard error, and that of its difference from `pair`.

    Label noise is integrated out, so only the inputs are sampled.
    """
    seeds, jobs, _ = theta.shape
    streams = Streams(trial.seeds, Purpose.TEST, trial.device)
    total, squares, paired_squares = theta.new_zeros(3, seeds, jobs)
    width = max(jobs * trial.model.units, trial.lifted.shape[-1] // 2, trial.data.d)
    # Losses are summed in units of the labels' power, or their squares could overflow.
    unit = trial.population.power + trial.data.noise**2 or 1.0
    for rows in blocks(n_test, seeds * width):
        x, target = trial.population.draw(streams, rows.stop - rows.start)
        score = trial.family.predict(trial.family.lift(x), theta)
        excess = trial.loss.excess(score, target[:, None], trial.data.noise).div_(unit)
        total += excess.sum(-1)
        paired_squares += (excess - excess[:, pair]).square_().sum(-1)
        squares += excess.square_().sum(-1)

    def standard_error(mean: PerJob, squares: PerJob) -> PerJob:
        return unit * ((squares / n_test - mean**2).clamp(min=0) / (n_test - 1)).sqrt()

    mean = total / n_test
    paired = standard_error(mean - mean[:, pair], paired_squares)
    return unit * mean, standard_error(mean, squares), paired
