"""Bias and variance under the square loss, from two fits f and f′ on independent samples.

variance = ¼E|f − f′|², and squared_bias = excess − variance. Over seeds they average to ½Var f
and ½|Ef − f⋆|²; within one job the squared bias may be negative. Both fits have the same features,
initial weights and batch order, so the variance is the part due to the sample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from risksweep_workers.cell import Cell
from risksweep_workers.distributions.base import Measure
from risksweep_workers.grouping import positions
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.risk.sampling import held_out, new_mean
from risksweep_workers.trial import Trial


class Replicate(NamedTuple):
    trial: Trial
    theta: Thetas
    lost: PerJob  # true where the fit is infinite


def bias_and_variance(
    first: Replicate, second: Replicate, cells: Sequence[Cell], excess: PerJob
) -> dict[str, PerJob]:
    lost = first.lost | second.lost
    variance = _in_closed_form(first, second, cells).masked_fill_(lost, torch.inf)
    se, sampled = torch.zeros_like(variance), variance.isnan()
    if (wanted := sampled.any(0)).any():
        trial, mean = first.trial, new_mean(first.trial)
        one, other = (fit.trial.family.predictor(fit.theta[:, wanted]) for fit in (first, second))
        sizes = cells[0].n_test, 2 * int(wanted.sum())
        # Where preprocessing is fitted, each fit sees the test rows in its own way.
        seen = held_out(second.trial, *sizes) if trial.data.adapts else None
        for x, _ in held_out(trial, *sizes):
            mean.add(trial.score.value(one(x), other(next(seen).x if seen else x)) / 2)
        variance[:, wanted] = mean.value.where(sampled[:, wanted], variance[:, wanted])
        se[:, wanted] = mean.se.where(sampled[:, wanted], 0)
    return {
        "variance": variance,
        "variance_se": se.masked_fill_(lost, torch.nan),
        "squared_bias": (excess - variance).masked_fill_(lost, torch.nan),
    }


def _in_closed_form(first: Replicate, second: Replicate, cells: Sequence[Cell]) -> PerJob:
    """By the parallelogram law, the variance is excess(θ) + excess(θ′) − 2·excess(their mean)."""
    trial, measure = first.trial, Measure(first.trial.score)
    variance = first.theta.new_full(first.theta.shape[:2], torch.nan)
    if not trial.model.linear_in_theta or trial.model.adapts:
        return variance
    for size, jobs in positions(cell.size * cell.exactly(measure) for cell in cells).items():
        if size:
            one, other = (fit.theta[:, jobs, :size] for fit in (first, second))
            three = torch.cat([one, other, (one + other) / 2], dim=1)
            a, b, middle = trial.family.expected(three, measure).chunk(3, dim=1)
            found = a + b - 2 * middle
            # Far below the excess, that difference is mostly rounding error.
            variance[:, jobs] = found.where(found > 1e-4 * middle, torch.nan)
    return variance
