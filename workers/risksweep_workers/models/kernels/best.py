"""The best predictor among a kernel's functions, of any norm.

Most kernels come arbitrarily close to every function. Units without a bias do not, and then
symmetry settles the best predictor or it is unknown.
"""

import torch

from risksweep_workers.columns import Method
from risksweep_workers.distributions.base import Rows
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.distributions.inputs import Sphere, Uniform
from risksweep_workers.distributions.mixture import Mixed, Mixture
from risksweep_workers.distributions.targets import (
    Constant,
    LinearTarget,
    SingleIndex,
    TwoLayerTarget,
)
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.functions import Link, Relu
from risksweep_workers.losses import Loss, Score, Scores
from risksweep_workers.models.base import Best
from risksweep_workers.models.features import Features
from risksweep_workers.models.kernels.functions import Span


def best_in_span(family: Features, span: Span, classes: int, score: Score) -> Best:
    dense, data = family.dense(classes, score), family.population.data
    constant = isinstance(data, Teacher) and isinstance(data.target, Constant)
    if span == "all" or (constant and family.intercept):
        return dense
    found = (_odd if span == "odd" else _homogeneous)(family, score, dense)
    return found or dense._replace(method=torch.full_like(dense.method, Method.unknown))


def _odd(family: Features, score: Score, dense: Best) -> Best | None:
    """Under a symmetric law, the best odd predictor is Bayes's for the odd part of the truth."""
    population, data = family.population, family.population.data
    if isinstance(data, Mixture):
        return dense if data.classes == 2 else None
    if not isinstance(data, Teacher):
        return None
    # The cube never holds both x and −x, so every function on it extends to an odd one.
    if isinstance(data.inputs, Uniform) or _parity(data) == "odd":
        return dense

    mean, excess = 0.0, torch.nan
    if score.quadratic and (gaussian := population.gaussian):
        mean = gaussian.affine[0] if family.intercept else 0.0
        if isinstance(gaussian, GaussianIndex):
            z, weight = gaussian.quadrature
            even = gaussian.amplitude * (gaussian.link(z) + gaussian.link(-z)) / 2
            excess = float(weight @ (even - mean).square()) / 2
    elif family.intercept:
        return None

    def odd_part(x: Rows) -> Scores:
        return score.bayes_score((population.truth(x) - population.truth(-x)) / 2) + mean

    return dense._replace(excess=torch.full_like(dense.method, excess), function=odd_part)


def _homogeneous(family: Features, score: Score, dense: Best) -> Best | None:
    population, data = family.population, family.population.data
    if isinstance(population, Mixed):
        # The logits are linear, and flips do not change which is largest.
        on_logits = isinstance(score, Loss) and score.vanishes_at_infinity and not population.flip
        return dense if score.scale_free or on_logits else None
    if not isinstance(data, Teacher):
        return None
    linear, link, centred = isinstance(data.target, LinearTarget), _link(data), not data.inputs.mean
    if not data.n_classes and (linear or (link == Relu() and centred)):
        return dense
    if isinstance(data.inputs, Sphere) and _parity(data) == "even":
        return dense
    half_space = isinstance(data.target, SingleIndex) and data.target.link.zeros == (0,)
    if score.scale_free and (linear or (half_space and centred and _parity(data) == "odd")):
        return dense
    gaussian = population.gaussian
    if not (gaussian and score.quadratic and _parity(data) == "odd"):
        return None

    # Even functions are orthogonal to an odd truth, which leaves its linear part.
    _, slopes, rest = gaussian.affine
    beta = slopes / gaussian.sd
    excess = torch.full_like(dense.method, rest / 2)
    return dense._replace(excess=excess, function=lambda x: (x @ beta).unsqueeze(-2))


def _link(data: Teacher) -> Link | None:
    ridges = SingleIndex | TwoLayerTarget | LinearTarget
    return data.target.link if isinstance(data.target, ridges) else None


def _parity(data: Teacher) -> str | None:
    """That of the truth, under centred inputs."""
    if isinstance(data.target, Constant):
        return "even"
    return link.parity if (link := _link(data)) else None
