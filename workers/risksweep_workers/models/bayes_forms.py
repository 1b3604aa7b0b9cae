"""The Bayes predictor in closed form, for classes to compare themselves with."""

from typing import NamedTuple

import torch

from risksweep_workers.distributions.base import Population
from risksweep_workers.distributions.mixture import Mixed
from risksweep_workers.distributions.targets import Ridges
from risksweep_workers.distributions.teacher import Taught
from risksweep_workers.functions import Erf, Identity, Tanh
from risksweep_workers.losses import Hinge, Logistic, Score


class Step(NamedTuple):
    """The Bayes score is ±height, by the sign of an affine function."""

    side: Ridges
    height: float
    or_more: bool  # true if any larger score of the same sign does as well


def bayes_ridges(population: Population, score: Score) -> Ridges | None:
    """A sum of ridges whose risk is R⋆. With K classes, `outer` has a row for each."""
    if isinstance(population, Mixed):
        logistic = isinstance(score, Logistic) and not population.flip
        return _logits(population) if score.scale_free or logistic else None
    if not (isinstance(population, Taught) and isinstance(population.target, Ridges)):
        return None
    target = population.target
    if not (target.outer.any() and target.inner.any()):
        constant = population.bayes(score, 0 * target.inner[:1])[0]
        return Ridges(constant, 0 * target.inner[:1], torch.ones_like(constant), Identity())
    # Noise is symmetric, so f⋆ is best under every regression loss, and so is its sign for classes.
    return target if score.scale_free or not population.data.n_classes else None


def linear_boundary(population: Population) -> Ridges | None:
    """An affine function, almost never zero, whose sign is the more likely of two classes."""
    if isinstance(population, Mixed):
        side = _logits(population) if population.data.classes == 2 else None
    elif isinstance(population, Taught) and population.data.n_classes:
        side = population.target if isinstance(population.target, Ridges) else None
    else:
        return None
    if not side or len(side.inner) > 1 or side.link not in (Identity(), Tanh(), Erf()):
        return None
    sign = side.outer.sign()
    if not (sign * side.inner).any():
        return None
    return Ridges(sign.abs(), sign * side.inner, sign * side.offset, Identity())


def bayes_step(population: Population, score: Score) -> Step | None:
    """The Bayes score, where it takes two values with a linear boundary between them."""
    if not (side := linear_boundary(population)):
        return None
    if isinstance(population, Taught) and not population.data.noise:
        height = float(score.bayes_score(population.zeros(1, 1) + 1 - 2 * population.flip))
        return Step(side, height, not population.flip and not score.quadratic)
    return Step(side, 1.0, False) if isinstance(score, Hinge) else None


def _logits(population: Mixed) -> Ridges:
    """The log odds of the first class against the second, or of each class against the first."""
    means = population.means
    if len(means) == 2:
        return Ridges(means.new_ones(1), 2 * means[:1], means.new_zeros(1), Identity())
    outer = torch.eye(len(means), dtype=means.dtype, device=means.device)[:, 1:]
    return Ridges(outer, means[1:] - means[0], means.new_zeros(len(means) - 1), Identity())
