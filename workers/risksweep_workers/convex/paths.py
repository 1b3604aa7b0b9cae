"""Minimise mean loss(Aθ, y) + lam·penalty(θ) on one stack of designs, for each of several lam."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.convex.coordinates import Coordinates, shrunk, standardised, whitened
from risksweep_workers.convex.directions import FIRM, Steering, is_preconditioned
from risksweep_workers.convex.interior import Program, Smooth, interior_point
from risksweep_workers.convex.kinks import is_piecewise, kinks_of
from risksweep_workers.convex.lasso import lasso_path
from risksweep_workers.convex.newton import newton
from risksweep_workers.convex.screening import is_worthwhile, screened
from risksweep_workers.convex.stacks import Design, each, select
from risksweep_workers.convex.unpenalised import unpenalised
from risksweep_workers.cost import BLOCK, CALL, ELEMENT, FLOP, Cost
from risksweep_workers.linalg import EPS
from risksweep_workers.losses import Loss, Scores
from risksweep_workers.penalties import Penalty

PerLam = Annotated[Tensor, "seed lam"]
Path = Annotated[Tensor, "seed lam output p"]

# Entries of the designs that a CPU takes at once. Each step reads them, so they must stay cached.
CACHED = 2**20


class Solutions(NamedTuple):
    theta: Path
    converged: PerLam
    # No finite θ attains the infimum. If the classes are `separable` that is zero, and θ is the
    # direction of greatest margin. If not, θ lies so far out that its objective is the infimum.
    unbounded: PerLam
    separable: PerLam  # NaN where it was not tested
    rank: PerLam  # NaN unless lam is zero


def minimise(
    loss: Loss, penalty: Penalty, design: Design, y: Scores, intercept: bool, lams: Sequence[float]
) -> Solutions:
    """The penalties `lams` are all positive, or are one zero. An intercept is the first column."""
    most = max(CACHED // design[0].numel(), 1) if design.is_cpu else len(design)
    pairs = zip(design.split(most), y.split(most), strict=True)
    parts = [_minimise(loss, penalty, *pair, intercept, lams) for pair in pairs]
    return Solutions(*map(torch.cat, zip(*parts, strict=True)))


def _minimise(
    loss: Loss, penalty: Penalty, design: Design, y: Scores, intercept: bool, lams: Sequence[float]
) -> Solutions:
    (seeds, _, width), outputs = design.shape, y.shape[1]
    blank = y.new_full((seeds, len(lams)), torch.nan)
    theta, no = y.new_zeros(seeds, len(lams), outputs, width), blank > 0
    found = Solutions(theta, ~no, no, blank, blank.clone())

    # An intercept absorbs the labels' level, which would otherwise cost digits.
    level = y.median(-1, keepdim=True).values if intercept and loss.regression else y[..., :1] * 0
    one_class = (y == y[..., :1]).all(-1).all(-1) & (intercept and not loss.regression)
    sparse = not penalty.quadratic and lams[0] > 0 and width > intercept
    basis = standardised(design, intercept) if sparse else _basis(loss, design, y, intercept, lams)
    if (rest := ~one_class).any():
        some, labels = (basis if rest.all() else select(basis, rest)), (y - level)[rest]
        u = y.new_zeros(seeds, len(lams), outputs, basis.z.shape[2])
        if not lams[0]:
            least = unpenalised(loss, some, labels)
            u[rest, 0], found.converged[rest, 0], found.unbounded[rest, 0] = least[:3]
            found.separable[rest, 0] = torch.nan if loss.regression else least.separable.double()
        else:
            path = _newton_path if loss.vanishes_at_infinity and not sparse else _interior_path
            u[rest], found.converged[rest] = path(loss, some, labels, lams, sparse)
            found.unbounded[:] = _lacks_a_class(loss, basis, y)[:, None]
        theta[:] = basis.theta(u.flatten(1, 2)).view(theta.shape)

    if intercept:
        theta[..., :1] += level[:, None]
        theta[one_class, :, :, 0] = y[..., 0][one_class, None]
        found.separable[one_class], found.unbounded[one_class] = 1, loss.vanishes_at_infinity
        if outputs > 1 and not loss.regression:
            theta[..., 0] -= theta[..., 0].mean(-1, keepdim=True)
    if not lams[0]:
        found.rank[:] = basis.live.sum(-1)
    return found


def minimise_cost(
    loss: Loss, penalty: Penalty, n: int, width: int, outputs: int, lams: Sequence[float]
) -> Cost:
    sparse, k = not penalty.quadratic and lams[0] > 0, min(n, width)
    coupled = 1 if loss.quadratic else outputs
    by_newton = loss.vanishes_at_infinity and not sparse
    columns = width if sparse else k
    order, rows = (coupled * columns if coupled > 1 else k), n
    if not lams[0] and not loss.regression:
        steps, rows = 30, n * max(outputs - 1, 1)
    elif by_newton:
        steps = 4 + 4 * len(lams)
    elif loss.quadratic:
        steps = 2 + len(lams) * outputs // 4
    elif not (sparse or loss.curvature) and is_worthwhile(n, k):
        steps, rows = 18 * len(lams), min(n, 2 * k)
    else:
        steps = 16 * len(lams) * outputs // coupled
    entries = rows * columns * (1 if by_newton and lams[0] else coupled)
    step = (rows * columns * coupled * order + order**3 / 2) * FLOP
    step += (6 * entries + 6 * order**2 + 200 * (rows + columns) * coupled) * ELEMENT
    if by_newton and lams[0]:
        step = min(step, 8 * n * (k + 20) * outputs**0.5 * ELEMENT)  # in float32
    factoring = 0 if sparse else (4 * n * width + 15 * k**2) * (1 if lams[0] else 5)
    change = 10 * n * width * ELEMENT + factoring * k * FLOP
    stacked = 1 if by_newton else min(len(lams) * outputs, max(BLOCK // (n * columns), 1))
    scratch = 8 * (6 * n * width + stacked * (5 * entries + 5 * order**2 + 60 * (rows + columns)))
    scratch += 32 * n * coupled**2 * stacked
    calls = 200 * (20 if loss.quadratic else min(steps, 40 + steps // stacked))
    calls *= 1 + (by_newton and outputs > 1)
    return Cost(calls * CALL, change + steps * step, 16 * len(lams) * width * outputs, scratch)


def _basis(
    loss: Loss, design: Design, y: Scores, intercept: bool, lams: Sequence[float]
) -> Coordinates:
    """Whitening can cost as much as a path of Newton's steps. A firm ridge makes it needless."""
    _, n, p = design.shape
    if lams[0] and loss.vanishes_at_infinity and n >= p and is_preconditioned(p, y.shape[1]):
        basis = shrunk(design, intercept)
        if (n * min(lams) * basis.weights[..., -1].square() >= FIRM[0]).all():
            return basis
    return whitened(design, intercept, lams[0] > 0)


def _lacks_a_class(loss: Loss, basis: Coordinates, y: Scores) -> Annotated[Tensor, "seed"]:
    """Whether an intercept can lower the loss for ever, by ruling out a class that has no rows."""
    return (y == 0).all(-1).any(-1) & (basis.intercept and loss.vanishes_at_infinity)


def _newton_path(
    loss: Loss, basis: Coordinates, y: Scores, lams: Sequence[float], sparse: bool
) -> tuple[Path, PerLam]:
    """Go from the largest penalty down, and start each search where the last ones point."""
    seeds, n, p = basis.z.shape
    path = y.new_zeros(seeds, len(lams), y.shape[1], p)
    converged = torch.zeros_like(path[..., 0, 0], dtype=torch.bool)
    start, endless = path[:, 0], _lacks_a_class(loss, basis, y)
    steering = Steering(loss, basis.z, y.shape[1])
    order = sorted(range(len(lams)), key=lambda place: -lams[place])
    for turn, place in enumerate(order):
        found = newton(steering, y, n * lams[place] * basis.weights.square(), start)
        path[:, place], converged[:, place] = found.u, found.converged
        start = found.u
        if 0 < turn < len(order) - 1:  # u is close to linear in log lam
            last, this, coming = (math.log(lams[at]) for at in order[turn - 1 : turn + 2])
            ahead = (this - coming) / max(last - this, this - coming, EPS)
            start = path[:, order[turn - 1]].lerp(start, 1 + ahead)
        # How far an endless search goes depends on its start, which must then be its own.
        start = start.masked_fill(each(endless | ~converged[:, order[: turn + 1]].all(1)), 0)
    return path, converged


def _interior_path(
    loss: Loss, basis: Coordinates, y: Scores, lams: Sequence[float], sparse: bool
) -> tuple[Path, PerLam]:
    """Try any shortcut, and stack what it leaves. Warm starts do not help interior points."""
    (seeds, n, p), outputs = basis.z.shape, y.shape[1]
    apart = outputs if loss.quadratic else 1  # the square loss does not couple its outputs
    axes = (torch.arange(size, device=y.device) for size in (seeds, len(lams), apart))
    jobs, labels = torch.cartesian_prod(*axes), y.unflatten(1, (apart, -1))
    strengths, weights = n * y.new_tensor(lams), basis.weights if sparse else basis.weights.square()
    u = y.new_zeros(seeds, len(lams), outputs, p)
    converged = torch.zeros_like(u[..., :apart, 0], dtype=torch.bool)
    if loss.quadratic and sparse:
        u, converged = lasso_path(basis.z, y, weights, strengths.tolist())
    elif not (sparse or loss.curvature) and is_worthwhile(n, p):
        ridge = strengths[:, None] * weights
        u[:, :, 0], converged[..., 0] = screened(basis.z, kinks_of(loss, y), ridge, basis.intercept)
    jobs = jobs[~converged.flatten()]
    for some in jobs.split(max(BLOCK // (n * p), 1)) if len(jobs) else ():
        seed, lam, output = some.T
        these = labels[seed, output]
        rows = kinks_of(loss, these) if is_piecewise(loss) else Smooth(loss, these)
        penalty = each(strengths[lam]) * weights[seed]
        found = interior_point(Program(basis.z[seed], rows, penalty, sparse, basis.intercept))
        u.view(*converged.shape, -1, p)[seed, lam, output] = found.u
        converged[seed, lam, output] = found.converged
    return u, converged.all(-1)
