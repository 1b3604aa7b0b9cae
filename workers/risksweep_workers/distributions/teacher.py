"""Labels from a known target: y = f⋆(x) + noise·Z, or the sign of that."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Ge, Lt
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Estimate, Population, Rows
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.distributions.inputs import INPUTS, Gaussian, Inputs
from risksweep_workers.distributions.labels import Additive, Categorical
from risksweep_workers.distributions.targets import (
    TARGETS,
    LinearTarget,
    Ridges,
    SingleIndex,
    Target,
)
from risksweep_workers.losses import Score, Scores, decode
from risksweep_workers.settings import NonNegative, OneOf
from risksweep_workers.streams import Streams


@dataclass(frozen=True)
class Real:
    """The label is the noisy target."""


@dataclass(frozen=True)
class Sign:
    """The label is the sign of the noisy target, flipped with chance `flip`."""

    flip: Annotated[float, Ge(0), Lt(0.5)] = 0.0


@dataclass(frozen=True, kw_only=True)
class Teacher(Distribution):
    inputs: Annotated[Inputs, OneOf(INPUTS, "gaussian")]
    target: Annotated[Target, OneOf(TARGETS, "linear")]
    noise: NonNegative = 0.0
    labels: Annotated[Real | Sign, OneOf({"real": Real, "sign": Sign}, "real")]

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
        index = isinstance(self.target, LinearTarget | SingleIndex)
        return isinstance(self.inputs, Gaussian) and index and not self.n_classes

    def population(self, device: torch.device) -> "Taught":
        return Taught(self, device)


class Taught(Population):
    def __init__(self, data: Teacher, device: torch.device) -> None:
        super().__init__(data.d, Categorical() if data.n_classes else Additive(data.noise), device)
        self.data = data
        self.target = data.target.function(data.inputs, data.d, device)
        if data.integrable:
            assert isinstance(self.target, Ridges)
            sd = torch.from_numpy(data.inputs.sd(data.d)).to(device)
            index = self.target.inner[0] * sd
            length = float(torch.linalg.vector_norm(index))
            amplitude = data.target.signal * (length if type(data.target) is LinearTarget else 1)
            self.gaussian = GaussianIndex(sd, index / length, amplitude, self.target.link)

    def inputs(self, streams: Streams, rows: int) -> Rows:
        return self.data.inputs.draw(streams, rows, self.d)

    def truth(self, x: Tensor) -> Scores:
        target = self.target(x).unsqueeze(-2)
        if isinstance(self.data.labels, Sign):
            return (1 - 2 * self.data.labels.flip) * decode(target)
        return target

    def bayes_risk(self, score: Score) -> Estimate:
        if isinstance(self.data.labels, Sign):
            flip = self.data.labels.flip
            y = self.zeros(1, 1) + 1
            best = score.bayes_score((1 - 2 * flip) * y)
            return Estimate(float((1 - flip) * score.value(best, y) + flip * score.value(best, -y)))
        return Estimate(self.data.noise**2 / 2)
