"""Scales fitted to the values that they must show, with plain-text ticks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.analysis.statistics import Floats
from risksweep_orchestrator.report.labels import number, one_line

WIDE = 10  # values that differ by this factor are given a logarithmic scale
ROUNDING = 1e-13  # a risk this far below the others is zero for the purpose of choosing a scale
TINY, HUGE = 1e-300, 1e300  # matplotlib's transforms overflow beyond these
FLAT = 1e-4  # values this close, relative to their size, are drawn as equal
MARGIN = 0.04
MOST_TICKS = 6
TICK_LETTERS = 7  # the room that a label on the x axis needs


@dataclass(frozen=True)
class Scale:
    """Linear, unless `log`; and then still linear between ±`knee`, if that is not zero."""

    low: float
    high: float
    log: bool = False
    knee: float = 0.0
    below_knee: float = 0.0  # the room between zero and the knee, in decades

    @classmethod
    def with_zero(cls, low: float, high: float, least: float) -> Scale:
        """A scale that is logarithmic from `least` upwards, and yet reaches zero."""
        power = math.floor(math.log10(least))
        return cls(low, high, True, 10.0**power, max(0.4, (math.log10(high) - power) / 7))

    def forward(self, values: Floats) -> Floats:
        """Map values to coordinates that are evenly spaced on the page."""
        if self.knee:
            return np.asarray(self._symlog.transform(values) / self.knee)
        return np.log10(values) if self.log else values

    def backward(self, places: Floats) -> Floats:
        if self.knee:
            return np.asarray(self._symlog.inverted().transform(places * self.knee))
        return np.asarray(10**places) if self.log else places

    def between(self, low: float, high: float) -> Scale:
        return replace(self, low=float(low), high=float(high))

    def padded(self, below: float, above: float) -> Scale:
        """Widen by these shares of the axis's length."""
        low, high = self.forward(np.array([self.low, self.high]))
        with np.errstate(over="ignore"):
            ends = self.backward(
                np.array([low - below * (high - low), high + above * (high - low)])
            )
        return replace(self, low=max(float(ends[0]), -HUGE), high=min(float(ends[1]), HUGE))

    def apply(self, axes: Axes, name: str, whole: bool = False, most: int = MOST_TICKS) -> None:
        """Set the `x` or `y` axis, with about `most` ticks. `whole` keeps them on whole numbers."""
        axis: Axis = getattr(axes, f"{name}axis")
        if self.knee:
            getattr(axes, f"set_{name}scale")(
                "symlog", linthresh=self.knee, linscale=self.below_knee
            )
        elif self.log:
            getattr(axes, f"set_{name}scale")("log")
        getattr(axes, f"set_{name}lim")(self.low, self.high)
        even = MaxNLocator(most - 1, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3 - 2 * whole)
        axis.set_major_locator(_Decades(self.knee, most) if self.log else even)
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(float(value))))

    @property
    def _symlog(self) -> SymmetricalLogTransform:
        return SymmetricalLogTransform(10, self.knee, self.below_knee)


def risk_scale(risks: Floats, others: Floats) -> Scale:
    """A scale that resolves `risks` and has room for `others`, such as training risks of zero."""
    risks, shown = risks[np.isfinite(risks)], np.append(risks, others)
    shown = shown[np.isfinite(shown)].clip(-HUGE, HUGE)
    if (risks < -ROUNDING * np.abs(risks).max(initial=0)).any():  # a signed term
        return linear_scale(shown)
    if not len(risks) or (largest := min(float(risks.max()), HUGE)) < TINY:
        return linear_scale(shown)
    # Measured from 1 at most, so that one huge risk does not make the rest count as zero.
    least = float(risks[risks >= max(ROUNDING * min(largest, 1), TINY)].min())
    if largest < WIDE * least:
        low, high = float(shown.min()), float(shown.max())
        # Room for zero would squeeze these into a strip. Mere rounding is not magnified, though.
        return Scale(low, high) if FLAT * high < high - low < high / 2 else linear_scale(shown)
    if shown.min() >= least / WIDE:
        return Scale(float(shown.min()), float(shown.max()), log=True)
    return Scale.with_zero(min(float(shown.min()), 0), float(shown.max()), least)


def linear_scale(values: Floats) -> Scale:
    """A scale that holds zero and every finite value."""
    values = values[np.isfinite(values)].clip(-HUGE, HUGE)
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return Scale(low, high) if high - low > 1e20 * TINY else Scale(0, 1)


class Abscissa:
    """The x axis of curves that lie along the same key, whose values may be numbers or words."""

    def __init__(self, key: str, along: Iterable[Any]) -> None:
        self.key, values = key, sorted(set(along) - {None})
        self.whole = isinstance(values[0], int)
        # A lone number has no scale either, so it is placed as a word is.
        named = len(values) == 1 or isinstance(values[0], str | bool)
        self.names: list[Any] = values if named else []
        if named:
            self.scale = Scale(-0.5, len(values) - 0.5)
        else:
            self.scale = setting_scale(np.array(values, dtype=np.float64)).padded(MARGIN, MARGIN)

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> Abscissa:
        x, along = curves[0].x, [curve for curve in curves if not curve.level]
        values = [value for curve in along for value in curve.values(x)]
        return cls(x, values or curves[0].table[x].to_pylist())

    def places(self, curve: Curve) -> Floats:
        if curve.level:
            return np.array([self.scale.low, self.scale.high])
        if self.names:
            return np.array([self.names.index(v) for v in curve.values(self.key)], dtype=np.float64)
        return curve.numbers(self.key)

    def evenly(self, count: int) -> Floats:
        """Places at equal distances from each other and from the ends."""
        ends = self.scale.forward(np.array([self.scale.low, self.scale.high]))
        return self.scale.backward(np.linspace(ends[0], ends[1], count + 2)[1:-1])

    def spans(self, curve: Curve) -> tuple[Floats, Floats]:
        """The left and right edges of the room that each cell has to itself."""
        places = self.scale.forward(self.places(curve))
        if self.names:
            return places - 0.35, places + 0.35
        margin = (
            MARGIN / 2 * np.ptp(self.scale.forward(np.array([self.scale.low, self.scale.high])))
        )
        between = (places[1:] + places[:-1]) / 2
        found = self.scale.backward(np.r_[places[0] - margin, between, places[-1] + margin])
        return found[:-1], found[1:]

    def apply(self, axes: Axes, room: int) -> None:
        """Set the x axis of a panel that is `room` characters wide."""
        self.scale.apply(axes, "x", self.whole, min(room // TICK_LETTERS, MOST_TICKS))
        axes.set_xlabel(one_line(self.key, room), parse_math=False)
        if self.names:
            words = [number(v) if isinstance(v, float) else str(v) for v in self.names]
            labels = [one_line(word, room // len(words)) for word in words]
            axes.set_xticks(range(len(words)), labels, parse_math=False)


def setting_scale(values: Floats) -> Scale:
    """Choose whichever of a linear and a logarithmic scale leaves the smaller gap."""
    linear = Scale(float(values[0]), float(values[-1]))
    positive = values[values > TINY]
    if values[0] < 0 or len(positive) < 2 or positive[-1] < WIDE * positive[0]:
        return linear
    log = replace(linear, log=True)
    if len(positive) < len(values):
        log = Scale.with_zero(linear.low, linear.high, positive[0])

    def largest_gap(scale: Scale) -> float:
        places = scale.forward(values)
        return float(np.diff(places).max() / np.ptp(places))

    return min(linear, log, key=largest_gap)


def edges(scale: Scale, values: Floats) -> Floats:
    """The edges of cells that are centred on two or more values."""
    places = scale.forward(values)
    between = (places[1:] + places[:-1]) / 2
    return scale.backward(np.r_[2 * places[0] - between[0], between, 2 * places[-1] - between[-1]])


class _Decades(Locator):
    """Powers of ten, with 2 and 5 times them where there is room, and zero below a knee."""

    def __init__(self, knee: float, most: int) -> None:
        self.knee, self.most = knee, most

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        low = max(low, self.knee, TINY)
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(max(high, low))) + 1)
        for factors in ((1, 2, 5), (1, 3), (1,)):
            candidates = (factor * 10.0**power for power in powers for factor in factors)
            ticks = [tick for tick in candidates if low <= tick <= high]
            if len(ticks) <= self.most:
                break
        return [0.0] * bool(self.knee) + ticks[:: len(ticks) // (self.most + 1) + 1]
