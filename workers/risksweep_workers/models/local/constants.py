"""The constant of least loss over a group of labels; the one of least norm where there are many.

That is the mean for the square loss, the median for the absolute loss, Huber's location, and the
majority for the hinge, which is 0 on a tie.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.linalg import EPS
from risksweep_workers.losses import Huber, Loss
from risksweep_workers.settings import Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

# The first two derivatives of some convex functions, each at its own point.
Derivatives = Callable[[Tensor], tuple[Tensor, Tensor]]

MOST_STEPS = 200
TOLERANCE = 2.0**-44


def infinite_constant(cell: Cell, where: str) -> Refusal | None:
    """Refuse a loss whose best constant is infinite for labels that all agree."""
    if not cell.loss.vanishes_at_infinity:
        return None
    problem = f"{cell.name('loss')} gives {cell.name('model')} an infinite score {where}"
    return Refusal("loss", f"{problem}; use square, which estimates the same probabilities")


def needs_order(loss: Loss) -> bool:
    """Whether the best constant depends on more than the labels' mean."""
    return loss.regression and not loss.quadratic


def from_mean(loss: Loss, mean: Tensor) -> Tensor:
    return mean if loss.quadratic else mean.sign()


def of_rows(loss: Loss, y: Annotated[Tensor, "... n"]) -> Annotated[Tensor, "..."]:
    """The best constant for each row of labels, where the loss `needs_order`."""
    y, n = y.sort(-1).values, y.shape[-1]

    def derivatives(constant: Tensor) -> tuple[Tensor, Tensor]:
        slope, bend = derivatives_at(loss, constant[..., None], y)
        return slope.sum(-1), bend.sum(-1)

    return _location(loss, y[..., 0], y[..., (n - 1) // 2], y[..., n // 2], y[..., -1], derivatives)


def of_groups(
    loss: Loss, y: Annotated[Tensor, "seed n"], group: Annotated[Tensor, "seed n"], groups: int
) -> Annotated[Tensor, "seed group"]:
    """Likewise for groups of any size. An empty group's value is finite, and has no meaning."""

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(len(y), groups).scatter_add_(1, group, values)

    def derivatives(constant: Tensor) -> tuple[Tensor, Tensor]:
        slope, bend = derivatives_at(loss, constant.gather(1, group), y)
        return total(slope), total(bend)

    rising, order = y.sort(1)
    rising = rising.gather(1, group.gather(1, order).argsort(dim=1, stable=True))
    count = total(torch.ones_like(group))
    start = count.cumsum(1) - count
    least, lower, upper, most = (
        rising.gather(1, (start + rank).where(count > 0, 0))
        for rank in (0, (count - 1) // 2, count // 2, count - 1)
    )
    return _location(loss, least, lower, upper, most, derivatives)


def derivatives_at(loss: Loss, constant: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The first two derivatives of a loss with one output, for labels with no axis of outputs."""
    score, y = constant.expand_as(y).unsqueeze(-2), y.unsqueeze(-2)
    return loss.gradient(score, y)[..., 0, :], loss.hessian(score, y)[..., 0, 0, :]


def minimise(
    derivatives: Derivatives, point: Tensor, low: Tensor, high: Tensor, tolerance: float
) -> Tensor:
    """Newton's method from `point`, which bisects where a step would leave [low, high].

    Each function stops alone, once a step is below `tolerance` times its first bracket.
    """
    small = tolerance * (high - low) + 2 * EPS * point.abs()
    done = torch.zeros_like(point, dtype=torch.bool)
    for _ in range(MOST_STEPS):
        slope, bend = derivatives(point)
        low, high = point.where(slope <= 0, low), point.where(slope >= 0, high)
        newton = point - slope / bend
        arrived = (newton - point).abs() <= small
        usable = arrived | ((low < newton) & (newton < high))
        point = point.where(done, newton.where(usable, (low + high) / 2))
        done |= arrived | (high - low <= small)
        if done.all():
            return point
    raise ArithmeticError("the search for a best constant did not converge")


def _location(
    loss: Loss, least: Tensor, lower: Tensor, upper: Tensor, most: Tensor, derivatives: Derivatives
) -> Tensor:
    """The best constants, given each group's extreme labels and its two middle ones."""
    zero = torch.zeros_like(lower)
    if not isinstance(loss, Huber):
        return zero.clamp(lower, upper)
    # The minimiser is within delta of a median. It is unique unless a wide gap splits the labels
    # in half, and then every point that is delta from both halves is one.
    flat = upper - lower > 2 * loss.delta
    nearest = zero.clamp(lower + loss.delta, upper - loss.delta)
    low = nearest.where(flat, least.maximum(upper - loss.delta))
    high = nearest.where(flat, most.minimum(lower + loss.delta))
    return minimise(derivatives, (low + high) / 2, low, high, TOLERANCE)
