"""Power laws, y = floor + b·xᶜ, fitted to the mean over seeds on the straight end of a curve."""

from dataclasses import dataclass, fields

import numpy as np

from risksweep_orchestrator.analysis.findings.inference import (
    Flags,
    Floats,
    Integers,
    critical,
    mean,
    mean_interval,
    seed_counts,
)

FEWEST_POINTS = 5
DECADE = 10 * (1 - 1e-9)
WINDOWS = 4
STRAIGHT = 0.02  # a bend in the slope that is too slight to matter
CURVED = 0.15  # a bend, as a share of the slope, beyond which there is no one rate
LONE_SCATTER = 0.02  # one seed gives a rate only where it lies this close to a smooth curve
EXPONENTS = -np.geomspace(0.02, 6, 12)  # where the search starts, when the floor is fitted


@dataclass(frozen=True)
class Fit:
    """One entry per curve, and NaN where there is no fit."""

    start: Floats  # the first point fitted
    exponent: Floats
    error: Floats  # the half-width of the 95% interval, were the curve straight
    bend: Floats  # the slope at the last point, minus the exponent
    bend_error: Floats
    lag: Floats  # what a factor n / (n − p), as in least squares, would add to the exponent
    floor: Floats
    floor_error: Floats
    last: Floats  # the fitted y − floor at the last point

    @property
    def straight(self) -> Flags:
        return np.abs(self.bend) <= np.maximum(self.bend_error, STRAIGHT)

    @property
    def holds(self) -> Flags:
        allowed = CURVED * np.maximum(np.abs(self.exponent), 0.5)
        return np.abs(self.bend) <= self.bend_error + allowed

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """The 95% interval, stretched to a little past the slope that the curve is heading for."""
        # A fitted floor makes the bend so noisy that it counts only where it is significant.
        bend = np.where(
            (self.floor != 0) & self.straight & (self.bend_error > STRAIGHT), 0, self.bend
        )
        reach = 1.25 * bend
        low, high = np.minimum(-self.error, reach), np.maximum(self.error, reach)
        return self.exponent + low, self.exponent + np.maximum(high, self.error - self.lag)


def latest_start(x: Floats) -> Integers:
    """The last point that leaves five points over a decade, or a negative number."""
    wide = ((x > 0) & (x * DECADE <= x[:, -1:])).sum(axis=1) - 1
    return np.asarray(np.minimum(wide, x.shape[1] - FEWEST_POINTS))


def left_out(values: Floats) -> Floats:
    """The mean without each seed in turn. It is the whole mean where that seed has no result."""
    centre, seeds = mean(values)[..., None], seed_counts(values)[..., None]
    with np.errstate(invalid="ignore"):
        shift = (centre - values) / np.maximum(seeds - 1, 1)
        return np.asarray(centre + np.where(np.isnan(values), 0, shift))


def fit_powers(x: Floats, values: Floats, load: Floats, earliest: Integers, floored: bool) -> Fit:
    """Fit [curve, point, seed] from the first of a few starts after which the curve is straight.

    `load` is the number of parameters per sample, p / n, or 0 where that means nothing.
    """
    found = Fit(*(np.full(len(x), np.nan) for _ in fields(Fit)))
    latest = latest_start(x)
    waiting = earliest <= latest
    for share in np.linspace(0, 1, WINDOWS):
        if not waiting.any():
            break
        start = np.ceil(earliest + share * (latest - earliest)).astype(np.int64)
        if not (these := np.flatnonzero(waiting & (start != found.start))).size:
            continue
        with np.errstate(all="ignore"):  # a curve that cannot be fitted comes out as NaN
            fit = _fit(x[these], values[these], load[these], start[these], floored)
        for field in fields(Fit):
            getattr(found, field.name)[these] = getattr(fit, field.name)
        waiting[these] = ~fit.straight
    return found


def _fit(x: Floats, values: Floats, load: Floats, start: Integers, floored: bool) -> Fit:
    inside = np.arange(x.shape[1]) >= start[:, None]
    values = np.where(inside[..., None], values, np.nan)
    scale = mean(values[:, -1])
    values = values / scale[:, None, None]
    y, replicas = mean(values), left_out(values)
    u = np.where(inside, np.log(x / x[:, -1:]), 0)

    # Either model is linear in small changes of its floor, its height, its exponent and its bend.
    if floored:
        weight = _weights(u, values, inside)
        y, replicas = np.where(inside, y, 0), np.where(inside[..., None], replicas, 0)
        exponent, height = _search(u, y, weight)
        base = weight * height[:, None] * np.exp(exponent[:, None] * u)
        data, replicas, columns = weight * y, weight[..., None] * replicas, [weight, base]
    else:
        exponent, base = np.zeros(len(x)), inside.astype(np.float64)
        data = np.where(inside, np.log(y), 0)
        replicas, columns = np.where(inside[..., None], np.log(replicas), 0), [base]
    *plain, bent = _orthogonal([*columns, base * u, base * u * u])
    residual = _without(data, [*plain, bent])

    slope = _reader(plain[-1])
    # The slope of u² is 0 at the last point, so the bend is what u² lends to the fitted slope.
    bend = -_dot(slope, base * u * u)[:, None] * _reader(bent)
    level = _reader(_without(base, _orthogonal([*columns[:-1], base * u])))
    floor = _reader(_without(columns[0], _orthogonal([base, base * u]))) if floored else 0 * base

    seeds = (~np.isnan(values)).any(axis=1).sum(axis=1)
    freedom = inside.sum(axis=1) - len(plain) - 1
    scatter = np.sqrt(_dot(residual, residual) / freedom)
    rough = (seeds == 1) & ~(
        scatter <= LONE_SCATTER * np.sqrt(_dot(base, base) / inside.sum(axis=1))
    )

    def error(reader: Floats) -> Floats:
        """The jackknife's half-width, or that from the scatter if seeds do not explain it."""
        shifts = (reader[:, None] @ (replicas - data[..., None]))[:, 0]
        jackknife = np.sqrt(_dot(shifts, shifts) * (seeds - 1) / seeds)
        sampled = np.where(seeds > 1, critical(seeds - 1) * jackknife, 0)
        # With seeds to judge the noise by, the scatter need not allow for its own uncertainty.
        factor = np.where(seeds > 1, 2, critical(freedom))
        scattered = factor * scatter * np.sqrt(_dot(reader, reader))
        return np.asarray(np.where(rough, np.nan, np.maximum(sampled, scattered)))

    last = height * _dot(level, data) if floored else np.exp(_dot(level, data))
    return Fit(
        start=start.astype(np.float64),
        exponent=exponent + _dot(slope, data),
        error=error(slope) + 1e-9,  # so that an exact law lies inside, despite rounding
        bend=_dot(bend, data),
        bend_error=error(bend),
        lag=np.minimum(_dot(slope, -base * np.log1p(-np.minimum(load, 0.5))), 0),
        floor=scale * _dot(floor, data),
        floor_error=scale * error(floor),
        last=scale * last,
    )


def _weights(u: Floats, values: Floats, inside: Flags) -> Floats:
    """1 / a power law through the spread over seeds, which is too noisy to use point by point."""
    centre, half = mean_interval(values)
    spread = np.where(inside, np.log(np.maximum(half, 1e-12 * np.abs(centre))), 0)
    _, centred = _orthogonal([inside.astype(np.float64), u])
    slope = np.clip(np.nan_to_num(_dot(_reader(centred), spread)), -3, 0)
    return np.asarray(inside * np.exp(-slope[:, None] * u))


def _search(u: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The c and b of least squares, by Gauss–Newton on c with the other two solved for."""
    data = _without(weight * y, [weight])

    def trial(exponent: Floats) -> tuple[Floats, Floats, Floats]:
        curve = weight * np.exp(exponent[:, None] * u)
        centred = _without(curve, [weight])
        return curve, centred, _dot(_reader(centred), data)

    explained = []
    for exponent in EXPONENTS:
        _, centred, height = trial(np.full(len(u), exponent))
        explained.append(np.nan_to_num(height**2 * _dot(centred, centred)))
    found = EXPONENTS[np.argmax(explained, axis=0)]
    for _ in range(8):
        curve, centred, height = trial(found)
        step = _dot(_reader(_without(curve * u, [weight, centred])), data) / height
        found = found + np.clip(step, 0.5 * found, -0.5 * found)
    height = trial(found)[2]
    settled = (np.abs(step) < 1e-3 * np.abs(found)) & (height > 0)
    return np.where(settled, found, np.nan), height


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("cp,cp->c", first, second))


def _reader(column: Floats) -> Floats:
    """The weights that read off the coefficient of a column orthogonal to the others."""
    return column / _dot(column, column)[:, None]


def _without(column: Floats, orthogonal: list[Floats]) -> Floats:
    for other in orthogonal:
        column = column - _dot(_reader(other), column)[:, None] * other
    return column


def _orthogonal(columns: list[Floats]) -> list[Floats]:
    found: list[Floats] = []
    for column in columns:
        found.append(_without(column, found))
    return found
