"""The absolute and Huber losses, where f − truth is Gaussian."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Measure
from risksweep_workers.distributions.quadrature import REACH, Array
from risksweep_workers.losses import Absolute, Huber
from risksweep_workers.models.linear_risks.base import Intercepts, Slopes
from risksweep_workers.models.linear_risks.squares import TeacherSquares, has_affine_truth


class Residuals(TeacherSquares):
    """The conditional loss is even and convex, so the best predictor is the square loss's."""

    @staticmethod
    def covers(data: Distribution, measure: Measure) -> bool:
        gaussian = has_affine_truth(data) and data.integrable
        return gaussian and isinstance(measure.score, Absolute | Huber)

    @staticmethod
    def passes(measure: Measure) -> float:
        return 16_000

    def expected(self, intercept: Intercepts, slopes: Slopes) -> Tensor:
        """Integrate over the residual's size |mean| + sd·g, with a break at each bend."""
        mean, variance = self.residual(intercept, slopes)
        mean, sd = mean.abs()[..., None, None], variance.sqrt()[..., None, None]

        def place(size: float) -> Tensor:
            return ((size - mean) / sd).nan_to_num_(0).clamp_(-REACH, REACH)

        score, middle = self.measure.score, torch.zeros_like(sd)
        edges = [place(0), middle, middle + REACH]
        edges += [place(score.delta)] if isinstance(score, Huber) else []
        ends = torch.cat(edges, -2).sort(-2).values
        nodes, weights = map(sd.new_tensor, _tanh_sinh())
        lengths = ends.diff(dim=-2)
        g = ends[..., :-1, :] + lengths * nodes
        mirrored = g + 2 * (mean / sd).nan_to_num_(0)
        density = (torch.exp(-g * g / 2) + torch.exp(-(mirrored**2) / 2)) / math.sqrt(2 * math.pi)
        losses = self.population.pointwise(self.measure, (mean + sd * g)[..., None, :], 0 * nodes)
        return (losses * density * lengths).sum(-2) @ weights


@cache
def _tanh_sinh() -> tuple[Array, Array]:
    """A rule on [0, 1] that crowds at both ends, where small noise rounds the loss's bends."""
    step = 1 / 14
    t = step * np.arange(-42, 43)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    return nodes, step * np.pi * np.cosh(t) * nodes * nodes[::-1]
