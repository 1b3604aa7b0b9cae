"""Piecewise linear losses under a ridge, solved on the few rows that lie near their kinks.

Cheap steps guess each row's side. The loss of the far rows is then linear, and their sum is one
more row, whose hinge never exceeds their loss. So a minimiser that leaves every far row on its side
minimises the whole objective. Where it does not, more rows are taken in.
"""

from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.interior import Program, interior_point
from risksweep_workers.convex.kinks import Kinks
from risksweep_workers.convex.panels import Panels, joined
from risksweep_workers.convex.stacks import Design, Flags, Weights, select
from risksweep_workers.cost import BLOCK
from risksweep_workers.linalg import matmul

PerRow = Annotated[Tensor, "seed lam n"]

ROUNDS, STEPS = 5, 25
STIFFNESS = 0.7
ROOM, FEWEST = 1.25, 16  # rows kept: this factor on those found in their kinks, and these too
WORTHWHILE = 2**21  # n·p², below which a step on all rows costs little more than its calls


def is_worthwhile(n: int, p: int) -> bool:
    return n * p**2 >= WORTHWHILE


def screened(
    z: Design, kinks: Kinks, ridge: Annotated[Tensor, "seed lam p"], intercept: bool
) -> tuple[Annotated[Tensor, "seed lam p"], Annotated[Tensor, "seed lam"]]:
    """Minimise for orthonormal columns z and each ridge, and say where that succeeded."""
    n, p = z.shape[1:]
    side = _sides(z, kinks, ridge)
    distance, u = side.abs(), torch.zeros_like(ridge)
    kept = _stackable(ROOM * (distance < 1).sum(-1) + FEWEST)
    solved = torch.zeros_like(kept, dtype=torch.bool)
    while (going := ~solved & (kept < n)).any():
        size = int(kept[going].min())
        for jobs in (going & (kept == size)).nonzero().split(max(BLOCK // (size * p), 1)):
            seed, lam = at = tuple(jobs.T)
            own = select(kinks, seed)
            near = distance[at].topk(size, largest=False, sorted=False).indices
            slopes = own.high.where(side[at][:, None] > 0, own.low).scatter_(2, near[:, None], 0)
            u[at], converged = _reduced(z, seed, own, near, slopes, ridge[at], intercept)
            residual = matmul(u, z.mT)[at] - own.centre[:, 0]
            crossed = ~(residual * side[at] > 0).scatter_(1, near, True)
            solved[at] = converged & ~crossed.any(-1)
            distance[at] = distance[at].masked_fill_(crossed, 0)
            kept[seed, lam] = _stackable(size + FEWEST + 4 * crossed.sum(-1)).where(converged, n)
    return u, solved


def _stackable(rows: Tensor) -> Tensor:
    """Round up to one of three sizes in each octave."""
    sizes: Tensor = (2 ** ((3 * rows.log2()).ceil() / 3)).long()
    return sizes


def _sides(z: Design, kinks: Kinks, ridge: Weights) -> PerRow:
    """Primal-dual steps. The result is within ±1 for a row in its kink, and has its side's sign.

    They only guess, so they are in float32, in units of the labels.
    """
    n, panels = z.shape[1], Panels.of(z.float(), ridge.shape[1])
    unit = kinks.centre.abs().mean(-1, keepdim=True)
    centre, low, high = map(panels.cut, (kinks.centre / unit, kinks.low, kinks.high))
    u, ridge = torch.zeros_like(ridge, dtype=torch.float32), (ridge * unit).float()
    slope, residual, force = high - low, panels.scores(u) - centre, u.new_zeros(())
    for _ in range(ROUNDS):
        # This rate weighs a typical slope and a typical residual alike.
        typical = joined(residual, n).abs().median(-1, keepdim=True).values
        # Separable rows can all have a slope of zero for a while.
        force = joined(slope, n).square().mean(-1, keepdim=True).sqrt().maximum(force / 8)
        rate = STIFFNESS * force / typical
        damping, of_rows, slope = 1 / (ridge + rate), rate[:, None], slope.clamp(low, high)
        for _ in range(STEPS):
            pushed = slope.addcmul(of_rows, residual)
            before, slope = slope, pushed.clamp(low, high)
            u = panels.sums(before.sub(slope, alpha=2)).addcmul_(rate, u).mul_(damping)
            residual = panels.scores(u).sub_(centre)
    return joined((2 * pushed - low - high) / (high - low), n).nan_to_num()


def _reduced(
    z: Design,
    seed: Annotated[Tensor, "job"],
    kinks: Kinks,
    near: Annotated[Tensor, "job row"],
    slopes: Annotated[Tensor, "job 1 n"],
    ridge: Annotated[Tensor, "job p"],
    intercept: bool,
) -> tuple[Annotated[Tensor, "job p"], Flags]:
    """Minimise on the `near` rows, and one that sums the others with these slopes."""
    far = torch.cat([matmul(slopes[seed == each, 0], z[each]) for each in seed.unique().tolist()])
    rows = torch.cat([z[seed[:, None], near], far[:, None]], 1)
    centre = (slopes * kinks.centre).sum(-1, keepdim=True)
    zero = torch.zeros_like(centre)
    pairs = zip(kinks, Kinks(centre, zero, zero + 1, zero), strict=True)
    both = Kinks(*(torch.cat([own.gather(2, near[:, None]), last], -1) for own, last in pairs))
    found = interior_point(Program(rows, both, ridge[:, None], intercept=intercept, ridged=True))
    return found.u[:, 0], found.converged
