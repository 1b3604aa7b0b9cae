"""The mean of a sign label: y = sign(f⋆ + noise·Z), flipped with some chance."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from risksweep_workers.distributions.labels import Additive
from risksweep_workers.distributions.noise import Normal
from risksweep_workers.functions import Link
from risksweep_workers.losses import Absolute


def mean_sign(target: Tensor, noise: Additive) -> Tensor:
    """E sign(target + scale·Z), where zero counts as positive."""
    if noise.scale == 0:
        return (target >= 0).to(target.dtype).mul_(2).sub_(1)
    if noise.law == Normal():
        return torch.erf(target / (math.sqrt(2) * noise.scale))
    # It is the slope of the conditional absolute loss. Only rounding takes that past 1.
    return noise.conditional(Absolute()).gradient(target, target.new_zeros(())).clamp(-1, 1)


@dataclass(frozen=True)
class MeanSign(Link):
    """E sign(amplitude·link(z) + scale·Z)."""

    link: Link
    amplitude: float
    noise: Additive

    steep = True

    @property
    def parity(self) -> str | None:  # type: ignore[override]
        return self.link.parity if self.amplitude else "even"

    def __call__(self, z: Tensor) -> Tensor:
        return mean_sign(self.amplitude * self.link(z), self.noise)
