"""The logistic, hinge and 0/1 losses, on two classes that differ along one Gaussian direction.

In whitened coordinates f = intercept + along·z + across·g, where z lies along that direction and
g ~ N(0, 1) is independent of the label. Each loss is a step or a weighted sum of smoothed ramps.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Measure, Population
from risksweep_workers.distributions.mixture import Mixed, Mixture
from risksweep_workers.distributions.noise import Normal
from risksweep_workers.distributions.targets import LinearTarget, SingleIndex, unit_vector
from risksweep_workers.distributions.teacher import Taught, Teacher
from risksweep_workers.linalg import EPS
from risksweep_workers.losses import Hinge, Logistic, Score, ZeroOne
from risksweep_workers.models.linear_risks.base import Intercepts, LinearRisk, Slopes
from risksweep_workers.models.linear_risks.normals import TINY, logistic_scales, ramp, ramp_where

ROUNDING = 1e-8  # the most that it may add to a risk of order one
# The search for the best |θ| covers these lengths, in rounds that each narrow it fourfold.
SHORTEST, LONGEST, ROUNDS = 1e-12, 1e8, 15
ENDLESS = 1e15  # the length that stands for a best predictor at infinity


class Margins(LinearRisk):
    """On the mixture z ~ N(±separation, 1). For a teacher z ~ N(0, 1), and y = sign(z + blur·Z)."""

    def __init__(self, population: Population, measure: Measure) -> None:
        super().__init__(population, measure)
        assert isinstance(population, Mixed | Taught)
        self.data, self.clouds = population.data, isinstance(population, Mixed)
        self.flip = 0.0 if measure.to_target else population.flip
        self.separation = self.blur = 0.0
        if isinstance(population, Mixed):
            self.separation, self.sd = population.data.separation, population.zeros(self.data.d) + 1
            self.direction = self.sd.new_tensor(unit_vector(population.data.weights, self.data.d))
        else:
            index = population.index
            self.sd, self.direction = index.sd, math.copysign(1, index.amplitude) * index.direction
            self.blur = 0.0 if measure.to_target else population.data.noise / abs(index.amplitude)

    @staticmethod
    def covers(data: Distribution, measure: Measure) -> bool:
        if data.n_classes != 2 or not isinstance(measure.score, Logistic | Hinge | ZeroOne):
            return False
        if isinstance(data, Mixture):
            return data.separation > 0 or not measure.to_target
        if not (isinstance(data, Teacher) and data.integrable and data.target.signal):
            return False
        clean = measure.to_target or not data.noise
        if isinstance(data.target, SingleIndex):
            return clean and data.target.link.parity == "odd" and data.target.link.zeros == (0,)
        return isinstance(data.target, LinearTarget) and (clean or data.noise_law == Normal())

    @staticmethod
    def passes(measure: Measure) -> float:
        return 2500 * (len(logistic_scales()[0]) if isinstance(measure.score, Logistic) else 1)

    def expected(self, intercept: Intercepts, slopes: Slopes) -> Tensor:
        m, b = slopes.shape[-2], intercept[..., 0]
        w, seen = slopes[..., 0] * self.sd[:m], self.direction[:m]
        # In units of the largest weight, whose square could overflow or vanish.
        unit = torch.maximum(w.abs().amax(-1), b.abs())
        w, b = (w / unit[..., None]).nan_to_num_(0), (b / unit).nan_to_num_(0)
        along = w @ seen
        across = torch.linalg.vector_norm(w - along[..., None] * seen, dim=-1)
        across = across.hypot(along * torch.linalg.vector_norm(self.direction[m:]))
        if self.measure.score.scale_free:
            # A score of zero predicts +1.
            risk = self.risk(b.masked_fill(unit == 0, 1), along, across)
        else:
            risk = self.risk(b * unit, along * unit, across * unit)
        risk = risk.where(unit.isfinite(), torch.nan)
        if self._by_event and not self.measure.score.scale_free:
            size = unit * (b.abs() + along.abs() * (1 + self.separation) + across)
            risk = risk.where(EPS * size < ROUNDING * risk.clamp(min=1), torch.nan)
        if self.measure.to_target:
            return risk
        return risk - self.population.bayes_risk(self.measure.score).value

    def risk(self, intercept: Tensor, along: Tensor, across: Tensor) -> Tensor:
        """A sum over cases, each a cloud, a clean label, a flip or none, and one of the ramps."""
        score, new = self.measure.score, along.new_tensor
        scales, weights = logistic_scales() if isinstance(score, Logistic) else ([TINY], [1.0])
        flips = [(1, 1 - self.flip), (-1, self.flip)] if self.flip else [(1, 1.0)]
        sides = (1, -1) if self._by_event and self.clouds else (1,)
        cases = [
            (side * self.separation, clean, clean * flip, chance)
            for side in sides
            for clean in (1, -1)
            for flip, chance in flips
        ]
        # With V = clean·z − shift, the margin is label·intercept + slope·(shift + V) + ….
        shift, clean, label, chance = new(cases).T[..., None]
        slope = label * clean * along[..., None, None]
        mean = float(isinstance(score, Hinge)) - label * intercept[..., None, None] - slope * shift
        spread = across[..., None, None].hypot(new(scales))
        if self._by_event:
            cos = 1 / math.hypot(1, self.blur)
            spread = spread.hypot(slope * (self.blur * cos))
            terms = ramp_where(mean, -slope * cos, spread, shift, score.scale_free)
        else:
            terms = ramp(mean, slope.hypot(spread), score.scale_free)
        total: Tensor = (terms * chance).sum(-2) @ new(weights)
        return total / (1 + self.clouds)

    def best(self, ms: Sequence[int], intercept: bool) -> tuple[Intercepts, Slopes]:
        """By symmetry there is no intercept, and θ̄ lies along the visible part of the direction."""
        seen = self.direction[: max(ms)] * self.inside(ms)
        seen /= torch.linalg.vector_norm(seen, dim=-1, keepdim=True)
        lengths = seen.new_tensor(_best_lengths(self.data, self.measure.score, tuple(ms)))
        slopes = lengths[:, None] * seen / self.sd[: max(ms)]
        return self.population.zeros(len(ms), 1), slopes[..., None]

    def reaches_bayes(self, m: int) -> bool:
        return m == self.data.d and (self.measure.score.scale_free or self.data.noiseless)

    @property
    def _by_event(self) -> bool:
        """Whether the clean label is the sign of a Gaussian, rather than the cloud."""
        return self.measure.to_target or not self.clouds


@lru_cache(maxsize=64)
def _best_lengths(data: Distribution, score: Score, ms: tuple[int, ...]) -> tuple[float, ...]:
    """Minimise the risk along each class's ray, where it is convex. Always on the CPU."""
    if score.scale_free:
        return (1.0,) * len(ms)
    form = Margins(data.population(torch.device("cpu")), Measure(score))
    squares, last = form.direction.square(), [m - 1 for m in ms]
    along = squares.cumsum(0)[last, None].sqrt()
    across = torch.cat([squares[1:], form.population.zeros(1)]).flip(0).cumsum(0).flip(0)
    across = across[last, None].sqrt()

    centre = torch.full_like(along, math.log(SHORTEST * LONGEST) / 2)
    offsets = along.new_tensor(range(-4, 5)) * math.log(LONGEST / SHORTEST) / 8
    for _ in range(ROUNDS):
        tried = centre + offsets
        lengths = tried.exp().clamp_(max=LONGEST)
        risks = form.risk(0 * lengths, along * lengths, across * lengths)
        centre, offsets = tried.gather(1, risks.argmin(1, keepdim=True)), offsets / 4
    found = centre[:, 0].exp().clamp_(max=LONGEST).tolist()
    return tuple(ENDLESS if form.reaches_bayes(m) else t for m, t in zip(ms, found, strict=True))
