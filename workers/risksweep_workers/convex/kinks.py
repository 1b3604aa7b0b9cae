"""Piecewise linear or quadratic functions, each written as a maximum over its slopes."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.losses import Loss, Scores


class Kinks(NamedTuple):
    """ρ(t) = the maximum over low ≤ a ≤ high of a·(t − centre) − ½·rounding·a², elementwise.

    The absolute loss has slopes in [−1, 1], the hinge in [−1, 0] or [0, 1], and Huber's in
    [−delta, delta] with a rounding of 1. The l1 penalty has slopes in [−lam, lam].
    """

    centre: Annotated[Tensor, "job 1 k"]
    low: Annotated[Tensor, "job 1 k"]
    high: Annotated[Tensor, "job 1 k"]
    rounding: Annotated[Tensor, "job 1 k"]

    def slope(self, t: Tensor) -> Tensor:
        return ((t - self.centre) / self.rounding).nan_to_num_().clamp_(self.low, self.high)

    def value(self, t: Tensor) -> Tensor:
        slope = self.slope(t)
        return slope * (t - self.centre - self.rounding * slope / 2)


def is_piecewise(loss: Loss) -> bool:
    """Whether `kinks_of` describes the loss."""
    return not (loss.quadratic or loss.vanishes_at_infinity)


def kinks_of(loss: Loss, y: Scores) -> Kinks:
    """A loss that bends only around score = y follows from its outer slopes and its curvature."""
    far = torch.full_like(y, torch.inf)
    rounding = torch.full_like(y, 1 / loss.curvature if loss.curvature else 0)
    return Kinks(y, loss.gradient(-far, y), loss.gradient(far, y), rounding)
