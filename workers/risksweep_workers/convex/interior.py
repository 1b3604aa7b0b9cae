"""Mehrotra's primal-dual interior-point method, for every objective that has kinks.

It minimises Σᵢ lossᵢ(zᵢ·u) + ½Σⱼ ridgeⱼ·uⱼ² + Σⱼ lassoⱼ·|uⱼ|. Each kink, in a row's loss or in the
penalty, has a slope a between two bounds. Each bound has a slack, and a multiplier that measures
how far the argument lies to that side of the kink. Steps drive slack × multiplier to zero, and
the sum of those products is the duality gap. Where there are many minimisers, the steps end well
inside that set, so they show which kinks all minimisers share.
"""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.convex.kinks import Kinks
from risksweep_workers.convex.stacks import Design, Flags, Weights, assign, each, select, total
from risksweep_workers.convex.systems import Dual, Primal
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import Loss, Scores

STEPS = 150
PATIENCE = 6  # steps without progress, once the gap is as small as it is allowed to get
# Errors, as shares of the objective. Steps aim lower than they must, since θ gains from it.
AIM = 1e-12
TOLERANCE = 1e-9
TO_BOUNDARY = 0.995
# Within a step, a row in its kink yields by this share of its score, or the system would lose
# every softer direction to rounding. It does not move the point that steps converge to.
LEAST_GIVE = 1e-11

PerKink = Annotated[Tensor, "job 1 kink"]
PerBound = Annotated[Tensor, "job 2 kink"]  # the lower bound, then the upper


class Smooth(NamedTuple):
    loss: Loss
    y: Scores


class Program(NamedTuple):
    z: Design
    rows: Kinks | Smooth
    weights: Annotated[Tensor, "job 1 p"]  # ridge, or lasso if `sparse`
    sparse: bool = False
    intercept: bool = False  # true if the first column is unpenalised
    ridged: bool = False  # true if every other column has a positive ridge


class Optimum(NamedTuple):
    u: Weights
    converged: Flags
    slope: PerKink  # the rows' kinks, if any, then the penalty's
    side: PerKink  # ∓1 where the slope is at its lower or upper bound, and 0 between them


class _Point(NamedTuple):
    """An iterate, or a step from one."""

    u: Weights
    slope: PerKink
    slack: PerBound
    multiplier: PerBound


class _Progress(NamedTuple):
    place: Tensor
    error: Tensor  # the least so far
    idle: Tensor  # steps since it last halved
    origin: Tensor  # the objective at u = 0


def interior_point(program: Program) -> Optimum:
    kinks, (point, origin) = _kinks(program), _start(program)
    whole, index = (program, kinks, point), torch.arange(len(origin), device=origin.device)
    progress = _Progress(index, torch.full_like(origin, torch.inf), index * 0, origin)
    found = Optimum(point.u.clone(), origin == 0, point.slope.clone(), point.slope * 0)
    for _ in range(STEPS):
        here = _Linearised(program, kinks, point)
        value = here.value + EPS**2 * progress.origin
        error = (here.gap + here.unmet) / value
        spent = here.gap <= AIM * value
        if (better := error < progress.error).any():
            converged = error <= TOLERANCE
            optimum = Optimum(point.u, converged, point.slope, _sides(kinks, point, value))
            assign(found, progress.place[better], select(optimum, better))
        idle = (progress.idle + 1) * (spent & ~(error < progress.error / 2))
        progress = progress._replace(error=error.fmin(progress.error), idle=idle)

        going = (error > AIM) & (idle < PATIENCE)
        if not going.any():
            break
        if not going.all():
            program, kinks = select(program, going), select(kinks, going)
            point, progress = select(point, going), select(progress, going)
            here, value = _Linearised(program, kinks, point), value[going]
        point = here.advanced(least_gap=AIM * value / 10)

    if program.sparse:
        _zero_at_kinks(*whole, found)
    return found


def _zero_at_kinks(program: Program, kinks: Kinks, point: _Point, found: Optimum) -> None:
    """Under a faint penalty a large weight can seem to be in its kink, so the objective decides."""
    zeroed = found.u.clone()
    penalised = zeroed[..., program.intercept :]
    at_kink = found.side[:, 0, -penalised[0].numel() :] == 0
    penalised.masked_fill_(at_kink.view(penalised.shape), 0)
    before, after = (_Linearised(program, kinks, point._replace(u=u)) for u in (found.u, zeroed))
    harmless = after.value <= (1 + TOLERANCE) * before.value
    # Rows in their kinks feel even a negligible change at first order.
    harmless |= (_length(found.u - zeroed) <= TOLERANCE * _length(found.u)).flatten()
    found.u[harmless] = zeroed[harmless]


class _Linearised:
    """The optimality conditions around one point."""

    def __init__(self, program: Program, kinks: Kinks, point: _Point) -> None:
        self.program, self.kinks, self.point = program, kinks, point
        z, rows, weights, sparse, *_ = program
        u, slope, slack, multiplier = point
        self.n = z.shape[1] if isinstance(rows, Kinks) else 0  # how many kinks belong to rows
        self.scores = matmul(u, z.mT)
        arguments = self._per_kink(self.scores, u)
        self.value = total(kinks.value(arguments))
        if isinstance(rows, Smooth):
            self.row_slopes = rows.loss.gradient(self.scores, rows.y)
            self.row_total = rows.loss.value(self.scores, rows.y).sum(-1)
            self.value += self.row_total
        else:
            self.row_slopes = slope[..., : self.n]
        pull = self._per_weight(slope) if sparse else weights * u
        if not sparse:
            self.value += total(pull * u) / 2
        self.gradient = matmul(self.row_slopes, z).add_(pull)
        self.offset = (arguments - kinks.centre).addcmul_(kinks.rounding, slope, value=-1)
        mismatch = self.offset + multiplier[:, :1] - multiplier[:, 1:]
        self.gap = total(slack * multiplier)
        forces = self.row_slopes
        if isinstance(rows, Smooth) and (rows.loss.quadratic or u.shape[1] > 1):
            forces = forces.abs() + rows.y.abs()  # these slopes are differences from the label
        self.unmet = _worth(self.gradient, forces, u) + _worth(mismatch, u, slope)

    def advanced(self, least_gap: Tensor) -> _Point:
        """Predict with a step that aims at no gap, and correct for what that leaves."""
        point, bounds = self.point, self.point.slack[0].numel()
        self._factor()
        guess = self._step(torch.zeros_like(point.slack))
        reach = each(_reach(point, guess).clamp_(max=1))
        slack = point.slack.addcmul(reach, guess.slack)
        left = total(slack.mul_(point.multiplier.addcmul(reach, guess.multiplier)))
        wanted = (self.gap * (left / self.gap) ** 3).maximum(least_gap)
        if isinstance(self.program.rows, Smooth):
            # A gap far below the other errors would pin slopes to bounds that they must leave.
            wanted = wanted.maximum(self.gap.minimum(self.unmet / 10))
        products = each(wanted / bounds) - (guess.slack * guess.multiplier).mul_(reach)
        step = self._step(products.div_(point.slack), refine=self.gap < 1e-4 * self.value)

        length = each(self._trusted(step, (TO_BOUNDARY * _reach(point, step)).clamp_(max=1)))
        u, slope, slack, multiplier = (
            a.addcmul(length, b) for a, b in zip(point, step, strict=True)
        )
        # Beside a bound at zero, the slack has digits that the slope has lost.
        slope = slack[:, :1].where(self.kinks.low == 0, slope)
        return _Point(u, (-slack[:, 1:]).where(self.kinks.high == 0, slope), slack, multiplier)

    def _factor(self) -> None:
        z, rows, weights, sparse, intercept, ridged = self.program
        self.ratio = self.point.multiplier / self.point.slack
        give = self.kinks.rounding + self.ratio[:, :1] + self.ratio[:, 1:]
        unit = _length(self.scores) / _length(self.row_slopes)
        give[..., : self.n] += LEAST_GIVE * unit.nan_to_num_(posinf=0)
        self.stiffness = 1 / give
        self.diagonal = diagonal = self._per_weight(self.stiffness) if sparse else weights
        if isinstance(rows, Smooth):
            bounded = curvature = rows.loss.hessian(self.scores, rows.y)
        else:
            curvature = self.stiffness[:, None, :, : self.n]
            bounded = curvature * (rows.rounding > 0)[:, None]
        self.system: Primal | Dual
        if (sparse or ridged) and z.shape[2] > z.shape[1] and curvature.shape[1] == 1:
            # Dividing by less would magnify rounding errors from one step to the next.
            least = 1e-14 * bounded[:, 0].amax(-1, keepdim=True)
            self.system = Dual(z, curvature, diagonal + least, intercept)
        else:
            self.system = Primal(z, curvature, diagonal)

    def _step(self, aim: PerBound, refine: Flags | None = None) -> _Point:
        """Newton's step, in which each multiplier heads for its `aim`."""
        h = (aim[:, 1:] - aim[:, :1]).sub_(self.offset)
        g = -self.gradient
        if self.program.sparse:
            g += self._per_weight(self.stiffness * h)
        rows = h[..., : self.n] if self.n else torch.zeros_like(self.scores)
        du, row_slopes = self.system.solve(g, rows)
        if refine is not None and refine.any():
            # Stiff rows magnify the rounding errors in du, which leaves the slopes out of balance.
            g = (g - matmul(row_slopes, self.program.z)).addcmul_(self.diagonal, du, value=-1)
            more, more_slopes = self.system.solve(g * each(refine), torch.zeros_like(rows))
            du, row_slopes = du + more, row_slopes + more_slopes
        slope = self._per_kink(row_slopes, du)
        if self.program.sparse:
            slope[..., self.n :].sub_(h[..., self.n :]).mul_(self.stiffness[..., self.n :])
        slack = torch.cat([slope, -slope], 1)
        multiplier = (aim - self.point.multiplier).addcmul_(self.ratio, slack, value=-1)
        return _Point(du, slope, slack, multiplier)

    def _trusted(self, step: _Point, length: Tensor) -> Tensor:
        """Halve steps along which a smooth loss bends far more than its Hessian says."""
        rows = self.program.rows
        if isinstance(rows, Kinks) or rows.loss.quadratic:
            return length
        change = matmul(step.u, self.program.z.mT)
        hessian = rows.loss.hessian(self.scores, rows.y)
        bend = total(hessian * change[:, None] * change[:, :, None])
        slope = total(self.row_slopes * change)
        allowed = self.row_total + self.gap / 10 + 64 * EPS * (self.value + change.shape[-1])
        for _ in range(30):
            reached = rows.loss.value(self.scores + each(length) * change, rows.y).sum(-1)
            if not (beyond := reached > allowed + length * (slope + length * bend)).any():
                break
            length = torch.where(beyond, length / 2, length)
        return length

    def _per_kink(self, rows: Scores, u: Weights) -> PerKink:
        parts = [rows] if self.n else []
        if self.program.sparse:
            parts.append(u[..., self.program.intercept :].flatten(1)[:, None])
        return torch.cat(parts, -1)

    def _per_weight(self, values: PerKink) -> Weights:
        penalised = values[:, 0, self.n :].unflatten(-1, (self.point.u.shape[1], -1))
        return pad(penalised, (int(self.program.intercept), 0))


def _kinks(program: Program) -> Kinks:
    _, rows, weights, sparse, intercept, _ = program
    parts = [rows] if isinstance(rows, Kinks) else []
    if sparse:
        high = weights[..., intercept:].repeat(1, 1, 1 if parts else rows[1].shape[1])
        parts.append(Kinks(torch.zeros_like(high), -high, high, torch.zeros_like(high)))
    return Kinks(*(torch.cat(fields, -1) for fields in zip(*parts, strict=True)))


def _start(program: Program) -> tuple[_Point, Tensor]:
    """u = 0, with every slope midway and every product equal; and the objective there."""
    z, rows, kinks = program.z, program.rows, _kinks(program)
    if isinstance(rows, Smooth):
        outputs, value = rows.y.shape[1], total(rows.loss.value(rows.y * 0, rows.y))
    else:
        outputs, value = 1, total(rows.value(rows.centre * 0))
    slack = ((kinks.high - kinks.low) / 2).repeat(1, 2, 1)
    multiplier = each(value / z.shape[1]) / slack
    u = z.new_zeros(len(z), outputs, z.shape[2])
    return _Point(u, (kinks.low + kinks.high) / 2, slack, multiplier), value


def _length(values: Tensor) -> Annotated[Tensor, "job 1 1"]:
    length: Tensor = torch.linalg.vector_norm(values, dim=(1, 2), keepdim=True)
    return length


def _worth(residual: Tensor, source: Tensor, partner: Tensor) -> Tensor:
    """What a residual adds to the duality gap, beyond the rounding errors of its source."""
    noise = 16 * EPS * _length(source)
    return total(residual.abs().sub_(noise).relu_().mul_(partner.abs()))


def _reach(point: _Point, step: _Point) -> Tensor:
    """The length of step at which a slack or a multiplier first reaches zero."""
    fastest = (step.slack / point.slack).minimum(step.multiplier / point.multiplier).amin((1, 2))
    return 1 / (-fastest).clamp_(min=EPS)


def _sides(kinks: Kinks, point: _Point, value: Tensor) -> PerKink:
    """A slope is at a bound if the slack is smaller than the multiplier, each in its own units."""
    width = kinks.high - kinks.low
    pressed = (point.slack / width < point.multiplier * width / each(value)).to(width.dtype)
    return pressed[:, 1:] - pressed[:, :1]
