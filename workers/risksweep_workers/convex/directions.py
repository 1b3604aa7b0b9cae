"""Newton's step for a logistic loss: (ridge + ZᵀWZ)·du = g, where Z has orthonormal columns.

The Hessian only steers. The gradient, which is in float64, decides where the steps end.
"""

import torch
from torch import Tensor

from risksweep_workers.convex.panels import Panels
from risksweep_workers.convex.stacks import Design, Flags, Weights
from risksweep_workers.convex.systems import Primal
from risksweep_workers.losses import Loss, Scores

# A factorisation costs as much as one step of conjugate gradients for every few unknowns.
UNKNOWNS_PER_STEP = 6
FEWEST_STEPS = 20
AIM = 1e-9  # a relative error in u that no step need get below
# Curvatures are below 1, so a ridge in this range hides the rounding errors of float32.
FIRM = 1e-5, 1e10
NEGLIGIBLE = 1e-12  # a curvature beside such a ridge. Far smaller ones would slow float32 down
WORTHWHILE = 2**14  # entries of one Z


def rounded(z: Design, ridge: Weights, outputs: int) -> Panels:
    """Z in float32, where the Hessian can spare the digits. An intercept has no ridge."""
    rest = ridge[..., 1:]
    firm = z[0].numel() >= WORTHWHILE and rest.numel() and (rest >= FIRM[0]).all()
    return Panels.of(z.float() if firm and ridge.max() <= FIRM[1] else z, outputs)


def direction(
    loss: Loss, panels: Panels, scores: Scores, y: Scores, ridge: Weights, g: Weights, exactly: bool
) -> Weights:
    """Large systems try conjugate gradients first."""
    du, rest = torch.empty_like(g), slice(None)
    if not exactly and (steps := g[0].numel() // UNKNOWNS_PER_STEP) >= FEWEST_STEPS:
        du, solved = _conjugate_gradients(loss, panels, scores, y, ridge, g, steps)
        if solved.all():
            return du
        rest = ~solved  # type: ignore[assignment]
    z = panels.z.flatten(1, 2)[:, : y.shape[-1]]
    curvature = loss.hessian(scores[rest], y[rest])
    if z.dtype != g.dtype:
        curvature.masked_fill_(curvature.abs() < NEGLIGIBLE, 0)
    du[rest] = Primal(z[rest], curvature, ridge[rest]).step(g[rest])
    return du


def _conjugate_gradients(
    loss: Loss, panels: Panels, scores: Scores, y: Scores, ridge: Weights, g: Weights, steps: int
) -> tuple[Weights, Flags]:
    """Solve without a matrix, ever more tightly as g shrinks, and say where that succeeded.

    A row's Hessian is diag(w) for two classes, and diag(w) − wwᵀ for more, whose chances are w.
    """
    softmax, dtype = scores.shape[1] > 1, panels.z.dtype
    w = scores.softmax(1) if softmax else loss.hessian(scores, y)[:, 0]
    bends = (w * (1 - w) if softmax else w).mean(1, keepdim=True)
    length = _dot(g, g).sqrt()
    error = length / (2 * w.shape[1] * bends.sum(-1, keepdim=True)).sqrt()
    share = error.maximum(AIM / error).clamp_(1e-4, 0.1)
    w = panels.cut(w if dtype == g.dtype else w.masked_fill(w < NEGLIGIBLE, 0))
    # The diagonal of the mean class's Hessian is the preconditioner.
    inverse = 1 / (ridge + bends.mean(-1, keepdim=True))
    ridge, inverse, residual = (t.to(dtype) for t in (ridge, inverse, g / length))
    du, search = torch.zeros_like(residual), inverse * residual
    size = _dot(residual, search)
    enough = share.square().to(dtype) * size
    for _ in range(steps):
        if not (going := size > enough).any():
            break
        slopes = panels.scores(search).mul_(w)
        if softmax:
            slopes.addcmul_(w, slopes.sum(2, keepdim=True), value=-1)
        image = panels.sums(slopes).addcmul_(ridge, search)
        rate = (size / _dot(search, image)).where(going, 0)
        du.addcmul_(rate, search)
        scaled = inverse * residual.addcmul_(rate, image, value=-1)
        before, size = size, _dot(residual, scaled)
        search = scaled.addcmul_((size / before).where(going, 0), search)
    return du * length, (size <= enough).flatten()


def _dot(a: Weights, b: Weights) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)
