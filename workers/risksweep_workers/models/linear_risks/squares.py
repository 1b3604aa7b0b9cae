"""The square loss, which needs only first and second moments."""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Measure, Population
from risksweep_workers.distributions.mixture import Mixed, Mixture
from risksweep_workers.distributions.targets import Constant, LinearTarget, Ridges
from risksweep_workers.distributions.teacher import Taught, Teacher
from risksweep_workers.models.linear_risks.base import Intercepts, LinearRisk, Slopes


def has_affine_truth(data: Distribution) -> bool:
    affine = isinstance(data, Teacher) and isinstance(data.target, Constant | LinearTarget)
    return affine and not data.n_classes


class TeacherSquares(LinearRisk):
    """truth = offset + ⟨β,x⟩ + rest, where the rest and all coordinates are uncorrelated."""

    def __init__(self, population: Population, measure: Measure) -> None:
        super().__init__(population, measure)
        assert isinstance(population, Taught)
        self.sd, self.centre = population.sd, population.data.inputs.mean
        if population.gaussian:
            self.offset, slopes, self.rest = population.gaussian.affine
            self.beta = slopes / self.sd
        else:
            target = population.target
            assert isinstance(target, Ridges)
            self.offset, self.rest = float(target.outer @ target.offset), 0.0
            self.beta = target.outer @ target.inner

    @staticmethod
    def covers(data: Distribution, measure: Measure) -> bool:
        if not (measure.score.quadratic and isinstance(data, Teacher)):
            return False
        return data.integrable or has_affine_truth(data)

    def residual(self, intercept: Intercepts, slopes: Slopes) -> tuple[Tensor, Tensor]:
        """The mean and variance of f − truth. The variance sums squares, so it cannot cancel."""
        m = slopes.shape[-2]
        errors, mean = slopes[..., 0] - self.beta[:m], intercept[..., 0] - self.offset
        if self.centre:
            mean += self.centre * (errors.sum(-1) - self.beta[m:].sum())
        unreached = (self.sd[m:] * self.beta[m:]).square().sum() + self.rest
        return mean, errors.mul_(self.sd[:m]).square_().sum(-1).add_(unreached)

    def expected(self, intercept: Intercepts, slopes: Slopes) -> Tensor:
        mean, variance = self.residual(intercept, slopes)
        return variance.addcmul_(mean, mean).div_(2)

    def best(self, ms: Sequence[int], intercept: bool) -> tuple[Intercepts, Slopes]:
        """A prefix of β. Without an intercept, off-centre coordinates share out its work."""
        inside, m = self.inside(ms), max(ms)
        unseen = (self.beta[:m] * ~inside).sum(-1, keepdim=True) + self.beta[m:].sum()
        slopes, missing = self.beta[:m] * inside, self.offset + self.centre * unseen
        if self.centre and not intercept:
            pull = inside / self.sd[:m] ** 2 * self.centre
            slopes += missing * pull / (1 + self.centre * pull.sum(-1, keepdim=True))
        return missing * intercept, slopes[..., None]


class CloudSquares(LinearRisk):
    """Within a cloud of the mixture, x and the label are independent."""

    def __init__(self, population: Population, measure: Measure) -> None:
        super().__init__(population, measure)
        assert isinstance(population, Mixed)
        self.means = population.means
        self.labels: Annotated[Tensor, "class output"] = population.label_means.T

    @staticmethod
    def covers(data: Distribution, measure: Measure) -> bool:
        return measure.score.quadratic and isinstance(data, Mixture)

    def expected(self, intercept: Intercepts, slopes: Slopes) -> Tensor:
        errors = self.means[:, : slopes.shape[-2]] @ slopes + intercept[..., None, :] - self.labels
        scatter = 1 - self.labels[0].square().sum()
        twice = errors.square().sum(-1).mean(-1) + slopes.square().sum((-2, -1))
        return twice / 2 + (scatter / 2 - self.population.bayes_risk(self.measure.score).value)

    def best(self, ms: Sequence[int], intercept: bool) -> tuple[Intercepts, Slopes]:
        """Ridge regression of the labels on the K means, which sum to zero."""
        k, mean = len(self.means), self.labels.mean(0)
        slopes = self.population.zeros(len(ms), max(ms), len(mean))
        for m, out in zip(ms, slopes, strict=True):
            u, s, vh = torch.linalg.svd(self.means[:, :m], full_matrices=False)
            out[:m] = (vh.T * s / (s * s + k)) @ (u.T @ (self.labels - mean))
        return (mean * intercept).expand(len(ms), -1), slopes
