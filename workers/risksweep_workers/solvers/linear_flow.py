"""Gradient flow on a quadratic objective, in closed form."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.grouping import positions
from risksweep_workers.linalg import EPS, matmul, svd
from risksweep_workers.models.base import Thetas
from risksweep_workers.solvers.iterative import is_isotropic
from risksweep_workers.solvers.population import Quadratic
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


class Residual(NamedTuple):
    """The risk ½|aθ − y|², up to a constant."""

    a: Annotated[Tensor, "seed row width"]
    y: Annotated[Tensor, "seed row output"]

    @classmethod
    def of(cls, risk: Quadratic) -> Self:
        """Take a root of the Gram matrix, less the directions that rounding alone gives it."""
        values, vectors = torch.linalg.eigh(risk.gram)
        kept = values > values.shape[-1] * EPS * values[:, -1:]
        root = values.where(kept, 0).sqrt()[..., None]
        y = torch.where(root > 0, matmul(vectors.mT, risk.cross) / root, 0)
        return cls(root * vectors.mT, y)


def linear_flow(
    trial: Trial,
    cells: Sequence[Cell],
    risk: Residual,
    start: Annotated[Tensor, "seed 1 p"],
    times: Annotated[Tensor, "job"],
) -> Thetas:
    """θ at each cell's time. One decomposition serves every isotropic penalty."""
    theta, outputs = start.repeat(1, len(cells), 1), risk.y.shape[-1]
    first = torch.unflatten(start[:, 0], -1, (-1, outputs))
    for uneven, jobs in positions(0 if is_isotropic(c) else c.lam for c in cells).items():
        lam, (a, y) = trial.column([cells[job].lam - uneven for job in jobs]), risk
        if uneven:
            weights = trial.penalty_weights(cells[0].size)[:, ::outputs]
            a = torch.cat([a, torch.diag_embed(uneven**0.5 * weights)], dim=1)
            y = pad(y, (0, 0, 0, weights.shape[-1]))
        theta[:, jobs] = _filter(Residual(a, y), first, lam, times[jobs])
    return theta


def _filter(
    risk: Residual,
    start: Annotated[Tensor, "seed width output"],
    lam: Annotated[Tensor, "job"],
    time: Annotated[Tensor, "job"],
) -> Thetas:
    """θ(t) = e^(−tH)·θ₀ + H⁻¹(1 − e^(−tH))·aᵀy, where H = aᵀa + lam.

    The time has no bound, so this takes the singular values and the rank as least squares does.
    """
    u, s, vh = svd(risk.a)
    s = s.where(s > max(risk.a.shape[1:]) * EPS * s[:, :1], 0)[:, None, :, None]
    lam, time = lam[:, None, None], time[:, None, None]
    h, decay = s**2 + lam, torch.exp(-time * lam)
    gain = torch.where(s > 0, -torch.expm1(-time * h) * s / h, 0)
    along = gain * matmul(u.mT, risk.y)[:, None]
    along += decay * torch.expm1(-time * s**2) * matmul(vh, start)[:, None]
    moved = matmul(along.mT.flatten(1, 2), vh)
    return (decay * start[:, None] + torch.unflatten(moved, 1, (len(lam), -1)).mT).flatten(2)
