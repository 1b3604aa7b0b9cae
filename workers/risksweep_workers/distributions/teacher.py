"""Labels from a known target: y = f⋆(x) + noise·Z, or the sign of that."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Distribution, Estimate, Population, Rows
from risksweep_workers.distributions.gaussian import GaussianIndex, GaussianRidges, GaussianTruth
from risksweep_workers.distributions.inputs import INPUTS, Gaussian, Inputs
from risksweep_workers.distributions.labels import Additive, Categorical, Flip
from risksweep_workers.distributions.noise import NOISE_LAWS, NoiseLaw
from risksweep_workers.distributions.signs import MeanSign, mean_sign
from risksweep_workers.distributions.targets import (
    TARGETS,
    Constant,
    LinearTarget,
    Ridges,
    SingleIndex,
    Target,
    TwoLayerTarget,
)
from risksweep_workers.functions import One
from risksweep_workers.losses import Score, Scores
from risksweep_workers.settings import NonNegative, OneOf, Refusal
from risksweep_workers.streams import Purpose, Streams

# A Bayes risk with no quadrature is a mean over about this many numbers, and these many rows.
SAMPLED_VALUES, FEWEST_ROWS, MOST_ROWS = 2**25, 2**14, 2**20


@dataclass(frozen=True)
class Real:
    """The label is the noisy target."""


@dataclass(frozen=True)
class Sign:
    """The label is the sign of the noisy target, flipped with chance `flip`."""

    flip: Flip = 0.0


@dataclass(frozen=True, kw_only=True)
class Teacher(Distribution):
    """y = f⋆(x) + noise·Z, or the sign of that."""

    inputs: Annotated[Inputs, OneOf(INPUTS, "gaussian")]
    target: Annotated[Target, OneOf(TARGETS, "linear")]
    noise: NonNegative = 0.0
    noise_law: Annotated[NoiseLaw, OneOf(NOISE_LAWS, "gaussian")]
    labels: Annotated[Real | Sign, OneOf({"real": Real, "sign": Sign}, "real")]

    how_to_bound = "use inputs: uniform or sphere"

    @property
    def n_classes(self) -> int:
        return 2 if isinstance(self.labels, Sign) else 0

    @property
    def noiseless(self) -> bool:
        return self.noise == 0 and self.labels in (Real(), Sign())

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.inputs.bounds(self.d)

    @property
    def integrable(self) -> bool:
        target = self.target
        if not isinstance(self.inputs, Gaussian):
            return False
        if isinstance(target, SingleIndex) and self.n_classes:
            return target.link.zeros == (0,)  # the quadrature resolves a jump at zero alone
        if isinstance(target, TwoLayerTarget):
            return not self.n_classes
        return isinstance(target, Constant | LinearTarget | SingleIndex)

    def population(self, device: torch.device) -> Taught:
        return Taught(self, device)

    def refusal(self, key: str, name: str, score: Score) -> Refusal | None:
        if refusal := super().refusal(key, name, score):
            return refusal
        if self.n_classes and not self.noise and self.target.one_signed(self.inputs, self.d):
            remedy = "add noise, or use a target of both signs, such as single_index with tanh"
            return Refusal("labels", f"this target has the same sign at every input; {remedy}")
        # Heavy tails do not stop a loss from being trained on, only from being averaged.
        moment = 2 if score.quadratic else 1
        heavy = self.noise and not self.n_classes and self.noise_law.tail_index <= moment
        if heavy and key == "score":
            other = ", or add score: absolute" if self.noise_law.tail_index > 1 else ""
            reason = f"every {name} risk is infinite for dof ≤ {moment}"
            return Refusal("dof", f"{reason}; raise dof above {moment}{other}")
        return None


class Taught(Population):
    data: Teacher

    def __init__(self, data: Teacher, device: torch.device) -> None:
        self.data, self.noise = data, Additive(data.noise, data.noise_law)
        super().__init__(data.d, Categorical() if data.n_classes else self.noise, device)
        self.flip = data.labels.flip if isinstance(data.labels, Sign) else 0.0
        self.target = data.target.function(data.inputs, data.d, device)
        if data.integrable:
            self.gaussian = self._gaussian()

    @cached_property
    def sd(self) -> Annotated[Tensor, "d"]:
        return torch.from_numpy(self.data.inputs.sd(self.d)).to(self.device)

    @cached_property
    def index(self) -> GaussianIndex:
        """A target of one direction, as amplitude·link(z) for a standardised z."""
        assert isinstance(self.target, Ridges)
        signal = self.data.target.signal
        if isinstance(self.data.target, Constant):
            first = torch.arange(self.d, device=self.device) == 0
            return GaussianIndex(self.sd, first.double(), signal, One())
        index = self.target.inner[0] * self.sd
        length = float(torch.linalg.vector_norm(index))
        amplitude = signal * (length if isinstance(self.data.target, LinearTarget) else 1)
        return GaussianIndex(self.sd, index / length, amplitude, self.target.link)

    def inputs(self, streams: Streams, rows: int) -> Rows:
        return self.data.inputs.draw(streams, rows, self.d)

    def truth(self, x: Tensor) -> Scores:
        return self.label_mean(self.target(x).unsqueeze(-2))

    def label_mean(self, target: Scores) -> Scores:
        """E[y | f⋆(x)]."""
        if not self.data.n_classes:
            return target
        return (1 - 2 * self.flip) * mean_sign(target, self.noise)

    def bayes_risk(self, score: Score) -> Estimate:
        return _bayes_risk(self.data, score)

    def _gaussian(self) -> GaussianTruth:
        if isinstance(self.data.target, TwoLayerTarget):
            assert isinstance(self.target, Ridges)
            outer, inner = self.target.outer, self.target.inner
            return GaussianRidges(self.sd, inner * self.sd, float(outer[0]), self.target.link)
        index = self.index
        if not self.data.n_classes:
            return index
        link = MeanSign(index.link, index.amplitude, self.noise)
        return GaussianIndex(self.sd, index.direction, 1 - 2 * self.flip, link)


@lru_cache(maxsize=1024)
def _bayes_risk(data: Teacher, score: Score) -> Estimate:
    """On the CPU, so that every device gets the same."""
    if not data.n_classes:
        return Estimate(Additive(data.noise, data.noise_law).least_risk(score))
    law = Taught(data, torch.device("cpu"))

    def least(target: Tensor) -> Tensor:
        return Categorical().least_risk(score, law.label_mean(target.view(1, -1)))

    if not data.noise or not data.target.signal or isinstance(data.target, Constant):
        # The label is equally certain at every input.
        return Estimate(float(least(law.zeros(1) + data.target.signal)))
    one_direction = isinstance(data.target, LinearTarget | SingleIndex)
    if one_direction and (rule := data.inputs.projected(data.d, law.index.link.zeros)):
        z, weights = map(torch.from_numpy, rule)
        return Estimate(float(weights @ least(law.index.amplitude * law.index.link(z))))

    width = max(data.d, len(law.target.outer) if isinstance(law.target, Ridges) else 1)
    rows = int(np.clip(SAMPLED_VALUES // width, FEWEST_ROWS, MOST_ROWS))
    streams = Streams([0], Purpose.REFERENCE, law.device, replicate=True)
    inputs = (law.inputs(streams, some.stop - some.start) for some in blocks(rows, width))
    risks = torch.cat([least(law.target(x)) for x in inputs])
    # One row's worth of error remains where no row came near the boundary.
    return Estimate(float(risks.mean()), max(float(risks.std()) / math.sqrt(rows), 1 / rows))
