"""Minimisers of the loss alone, which may be many, or lie at infinity."""

from typing import NamedTuple

import torch
from torch import Tensor

from risksweep_workers.convex.coordinates import Coordinates
from risksweep_workers.convex.directions import Steering
from risksweep_workers.convex.interior import TOLERANCE, Optimum, Program, interior_point
from risksweep_workers.convex.kinks import Kinks, is_piecewise, kinks_of
from risksweep_workers.convex.newton import margins, newton
from risksweep_workers.convex.stacks import Design, Flags, Weights, each, select, total
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import CrossEntropy, Hinge, Loss, Scores

# The price of leaving the set of minimisers, in squared norms per typical residual.
STIFFNESS = 1e6
# Its walls yield by this share of a score. Rigid ones would leave the norm no digits.
GIVE = 1e-11


class Minimum(NamedTuple):
    u: Weights
    converged: Flags
    unbounded: Flags  # no finite u attains the infimum
    separable: Flags


def unpenalised(loss: Loss, basis: Coordinates, y: Scores) -> Minimum:
    """The minimiser of least norm, in whitened coordinates.

    Separable classes get the u of greatest margin, scaled to a least margin of 1. That is the
    hinge's least minimiser, and the direction in which a logistic loss tends to zero.
    """
    z, no = basis.z, torch.zeros_like(y[:, 0, 0], dtype=torch.bool)
    if loss.regression:
        u = matmul(y, z)
        residual = y - matmul(u, z.mT)
        rounding = 16 * EPS * z.shape[1] ** 0.5 * y.abs().amax((1, 2))
        interpolates = basis.live.sum((1, 2)) == z.shape[1]
        found = Minimum(u, ~no, no, no)
        if (jobs := ~interpolates & (residual.abs().amax((1, 2)) > rounding)).any():
            kinks = kinks_of(loss, y[jobs])
            u[jobs], found.converged[jobs] = _least_minimiser(select(basis, jobs), kinks, u[jobs])
        return found

    start = z.new_zeros(len(z), y.shape[1], z.shape[2])
    steering = Steering(CrossEntropy(), z, y.shape[1], exactly=True)
    u, converged, unbounded = newton(steering, y, _idle(basis), start, True)
    least = margins(matmul(u, z.mT), y).amin(-1)
    separable = unbounded & (least > 1e-9 * matmul(u, z.mT).abs().amax((1, 2)))
    if (jobs := separable).any():
        feasible = u[jobs] / each(least[jobs])
        u[jobs], converged[jobs] = _greatest_margin(select(basis, jobs), y[jobs], feasible)
    if not is_piecewise(loss):
        return Minimum(u, converged, unbounded, separable)
    if (jobs := ~separable).any():
        kinks = kinks_of(loss, y[jobs])
        u[jobs], converged[jobs] = _least_minimiser(select(basis, jobs), kinks, start[jobs])
    return Minimum(u, converged, no, separable)


def _idle(basis: Coordinates) -> Weights:
    """A ridge on just the coordinates that no score depends on."""
    return (~basis.live).to(basis.z.dtype)


def _greatest_margin(basis: Coordinates, y: Scores, feasible: Weights) -> tuple[Weights, Flags]:
    """Minimise |θ| with every margin at least 1, given one u that meets those constraints.

    The constraints' multipliers sum to the least |θ|². So a hinge steeper than the given |θ|²
    enforces them exactly.
    """
    outputs, ridge = y.shape[1], basis.weights.square()
    ridge = ridge / each(2 * total(ridge * feasible.square()))
    rows = _leads(basis.z, y)
    kinks = kinks_of(Hinge(), torch.ones_like(rows[:, None, :, 0]))
    found = interior_point(Program(rows, kinks, ridge.repeat(1, 1, outputs)))
    u = found.u.view(feasible.shape)
    return (u - u.mean(1, keepdim=True) if outputs > 1 else u), found.converged


def _leads(z: Design, y: Scores) -> Design:
    """Rows whose product with u is a margin: one for each row of z and each wrong class."""
    (jobs, _, p), outputs = z.shape, y.shape[1]
    if outputs == 1:
        return z * y.mT
    contrasts = torch.stack([y - y.roll(shift, 1) for shift in range(1, outputs)], 1).mT
    return (contrasts[..., None] * z[:, None, :, None]).reshape(jobs, -1, outputs * p)


def _least_minimiser(basis: Coordinates, kinks: Kinks, near: Weights) -> tuple[Weights, Flags]:
    """Find one minimiser, as a step from `near`. If there are others, move to the least."""
    shifted = kinks._replace(centre=kinks.centre - matmul(near, basis.z.mT))
    found = interior_point(Program(basis.z, shifted, _idle(basis)))
    found = found._replace(u=found.u + near)

    # The minimiser is unique if the rows that sit in their kinks determine it.
    held = basis.z * (found.side == 0).mT
    gram = matmul(held.mT, held) + torch.diag_embed(_idle(basis)[:, 0])
    tied = found.converged & (torch.linalg.eigvalsh(gram)[:, 0] < 1e-12)
    if (jobs := tied & (total((basis.weights * found.u).abs()) > 0)).any():
        found.u[jobs], found.converged[jobs] = _least_of_ties(
            select(basis, jobs), select(kinks, jobs), select(found, jobs)
        )
    return found.u, found.converged


def _least_of_ties(basis: Coordinates, kinks: Kinks, one: Optimum) -> tuple[Weights, Flags]:
    """Minimise |θ| over all minimisers, which are the points that keep the slopes of `one`.

    A row whose slope lies between its bounds keeps its score. Any other stays on its side.
    """
    z, scores, ridge = basis.z, matmul(one.u, basis.z.mT), basis.weights.square()
    edge = kinks.centre + kinks.rounding * one.slope
    typical = (scores - kinks.centre).abs().mean(-1, keepdim=True)
    price = (1 / typical).expand_as(scores)
    ridge = ridge / each(STIFFNESS * total(ridge * one.u.square()))
    walls = Kinks(
        scores.where(one.side == 0, edge),
        -price * (one.side >= 0),
        price * (one.side <= 0),
        (GIVE / ridge.amax(-1, keepdim=True)).expand_as(scores),
    )
    least = interior_point(Program(z, walls, ridge))

    def objective(u: Weights) -> Tensor:
        return total(kinks.value(matmul(u, z.mT)))

    kept = objective(least.u) <= (1 + TOLERANCE) * objective(one.u)
    return least.u.where(each(kept), one.u), kept & least.converged
