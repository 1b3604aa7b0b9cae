"""The absolute and Huber losses, averaged over additive noise.

In units of the noise, at residual t, their second derivatives are 2·density(t) and
P(|Z − t| ≤ delta). That function is tabulated in cubic pieces and integrated twice from t = 0.
Closed forms would cancel at small and large residuals, and torch has no Student distribution
function. The table is good to about 1e-11 of the value at every residual.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from risksweep_workers.distributions.noise import NoiseLaw
from risksweep_workers.distributions.quadrature import panels
from risksweep_workers.losses import Hessians, Loss, PerRow, Scores, diagonal, over_outputs

# Pieces are even in log(1 + distance from the bend), with this many to a unit.
DENSITY = 128
FARTHEST = 40  # in the same units; past it the loss is a straight line
AT_ONCE = 2**16  # residuals; the many passes over them then stay in the cache


@dataclass(frozen=True)
class Smoothed(Loss):
    """E ℓ(score, y + scale·Z) − E ℓ(y, y + scale·Z). A `delta` of zero is the absolute loss."""

    law: NoiseLaw
    scale: float
    delta: float = 0.0

    regression = True

    @property
    def curvature(self) -> float:  # type: ignore[override]
        peak = _pieces(self.law, self.delta / self.scale, torch.device("cpu"))[2][2][0, 0]
        return float(peak) * self._unit(2)

    def value(self, score: Scores, y: Scores) -> PerRow:
        return over_outputs(self._derivative(score - y, 0))

    def gradient(self, score: Scores, y: Scores) -> Scores:
        residual = score - y
        return self._derivative(residual, 1).copysign(residual)

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        return diagonal(self._derivative(score - y, 2).relu())

    def _unit(self, order: int) -> float:
        return self.scale ** (1 + (self.delta > 0) - order)

    def _derivative(self, residual: Tensor, order: int) -> Tensor:
        """This derivative, at |residual|."""
        parts = [self._looked_up(part, order) for part in residual.flatten().split(AT_ONCE)]
        values = torch.cat(parts).view(residual.shape).to(residual.dtype)
        return values if order else values.masked_fill_(residual.isinf(), torch.inf)

    def _looked_up(self, residual: Annotated[Tensor, "n"], order: int) -> Tensor:
        bend = self.delta / self.scale
        starts, widths, coefficients = _pieces(self.law, bend, residual.device)
        t = (residual.double().abs() / self.scale).clamp(max=1e300)
        gap = t.detach() - bend
        place = gap.abs().log1p_().copysign_(gap).mul_(DENSITY).floor_().sub_(_first_piece(bend))
        piece = place.nan_to_num_().clamp_(0, len(starts) - 1).int()

        local = (t - starts.index_select(0, piece)).div_(widths.index_select(0, piece))
        total = coefficients[order][-1].index_select(0, piece)
        for row in reversed(coefficients[order][:-1].unbind()):
            total = row.index_select(0, piece).addcmul_(total, local)
        return total * self._unit(order)


def _first_piece(bend: float) -> int:
    return math.floor(-DENSITY * math.log1p(bend))


@lru_cache(maxsize=32)
def _pieces(
    law: NoiseLaw, bend: float, device: torch.device
) -> tuple[Tensor, Tensor, list[Annotated[Tensor, "power piece"]]]:
    """Each piece's start and width, and polynomials on [0, 1] for derivatives 0, 1 and 2."""
    places = np.arange(_first_piece(bend), DENSITY * FARTHEST) / DENSITY
    starts = (bend + np.sign(places) * np.expm1(np.abs(places))).clip(min=0)
    starts[0] = 0
    widths = np.r_[np.diff(starts), 1].clip(min=np.finfo(float).tiny)

    t, local = panels(starts, 4)[0], panels(np.array([0.0, 1.0]), 4)[0][0]
    sampled = law.within(t, bend) if bend else 2 * law.density(t)
    derivatives = [np.c_[np.linalg.solve(polynomial.polyvander(local, 3), sampled.T), np.zeros(4)]]
    for _ in range(2):
        integral = polynomial.polyint(derivatives[0]) * widths
        integral[0, 1:] = integral.sum(0).cumsum()[:-1]
        derivatives.insert(0, integral)
    starts_, widths_, *coefficients = (
        torch.tensor(np.ascontiguousarray(values), device=device)
        for values in (starts, widths, *derivatives)
    )
    return starts_, widths_, coefficients
