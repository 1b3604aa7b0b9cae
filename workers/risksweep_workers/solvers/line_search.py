"""A search along each run's own direction, for a step that meets Wolfe's conditions."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.objective import Objective

DECREASE = 1e-4  # the share of the fall that the first slope promises, which a step must give
FLATTEN = 0.9  # the share of the first slope that may be left
ROUNDING = 1e-13  # a relative difference in F that is too small to trust
TRIES = 50


class Point(NamedTuple):
    theta: Thetas
    value: PerJob
    gradient: Thetas

    @property
    def size(self) -> PerJob:
        """|F|, or 1 where it is zero. Only the user's own loss can be negative."""
        return self.value.abs().where(self.value != 0, 1)


def line_search(
    objective: Objective,
    here: Point,
    direction: Thetas,
    going: Annotated[Tensor, "seed job"],
    first_value: PerJob,
) -> tuple[Point, PerJob]:
    """Return each run's new point and step, which is 0 if it is not `going` or cannot descend."""
    slope = (here.gradient * direction).sum(-1)
    # Near a perfect fit, F's rounding error is that of the labels times the residuals.
    noise = ROUNDING * here.value.abs().sqrt() * first_value.abs().sqrt()
    low, high, step = (torch.full_like(slope, value) for value in (0, torch.inf, 1))
    value, gradient = here.value.clone(), here.gradient.clone()
    best, searching = here, going & (slope < 0)
    for _ in range(TRIES):
        if not searching.any():
            break
        theta = torch.addcmul(here.theta, direction, step[..., None])
        part, where = objective.part(searching)
        value[where], gradient[where] = part.value(theta[where]), part.gradient(theta[where])
        rise, new_slope = value - here.value, (gradient * direction).sum(-1)
        # Where rounding hides the fall, the mean of the two slopes stands in for it.
        mean_slope = torch.where(rise.abs() <= noise, (slope + new_slope) / 2, rise / step)
        fell = searching & (mean_slope <= DECREASE * slope) & new_slope.isfinite()
        best = Point(
            theta.where(fell[..., None], best.theta),
            value.where(fell, best.value),
            gradient.where(fell[..., None], best.gradient),
        )
        low, high = step.where(fell, low), step.where(searching & ~fell, high)
        searching &= ~(fell & (new_slope >= FLATTEN * slope))
        vertex = (slope / (slope - mean_slope) / 2).nan_to_num(0).clamp(0.1, 0.5)  # of a parabola
        inside = torch.where(low > 0, (low + high) / 2, vertex * step)
        step = torch.where(high.isinf(), 4 * step, inside)
    return best, low
