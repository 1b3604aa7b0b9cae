"""risksweep's Gaussian mixture, and the risks of linear classifiers on it."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

import numpy as np
from scipy.special import log_softmax, ndtri, softmax

from benchmarks.peers.draws import Purpose, Sample, direction, stream
from benchmarks.workload import Array, Workload

Z = np.linspace(-8, 8, 2001)  # the trapezoid rule for a standard normal
WEIGHTS = softmax(-(Z**2) / 2)


def training_set(workload: Workload, seed: int, n: int) -> Sample:
    """Labels count from 0. Each is drawn from its row's chances."""
    x, logits = _inputs(workload, n, stream(seed, Purpose.INPUTS))
    below = softmax(logits, 0).cumsum(0)[:-1] <= stream(seed, Purpose.NOISE).random(n)
    return Sample(x, below.sum(0))


def margin_risk(
    workload: Workload, loss: Callable[[Array], Array], theta: Annotated[Array, "job d"]
) -> Annotated[Array, "job"]:
    """For two classes, where a positive score is class 1. The margin is Gaussian."""
    mean, sd = theta @ _means(workload)[1], np.linalg.norm(theta, axis=1)
    return loss(mean[:, None] + sd[:, None] * Z) @ WEIGHTS


def cross_entropy(
    workload: Workload, seed: int, theta: Annotated[Array, "job class d"]
) -> Annotated[Array, "job"]:
    """The excess on risksweep's test inputs, plus the Bayes risk."""
    x, logits = _inputs(workload, workload.n_test, stream(seed, Purpose.TEST))
    bayes = log_softmax(logits, 0)
    chances = np.exp(bayes)
    excess = [np.vdot(chances, bayes - log_softmax(weights @ x.T, 0)) for weights in theta]
    return np.array(excess) / len(x) + _bayes_risk(workload.classes, workload.separation)


def _inputs(
    workload: Workload, n: int, random: np.random.Generator
) -> tuple[Annotated[Array, "n d"], Annotated[Array, "class n"]]:
    """Rows and their logits. The first normal of a row picks its cloud."""
    means, draws = _means(workload), random.standard_normal((n, 1 + workload.d))
    x = means[np.searchsorted(ndtri(np.arange(1, len(means)) / len(means)), draws[:, 0])]
    x += draws[:, 1:]
    return x, means @ x.T


def _means(workload: Workload) -> Annotated[Array, "class d"]:
    """A regular simplex, in the span of w and the second to the (K − 1)-th axis."""
    k, w = workload.classes, direction(workload)
    products = (k * np.eye(k) - 1) / (k - 1)
    vertices = np.linalg.cholesky(products[:-1, :-1])
    axes = np.linalg.qr(np.c_[w, np.eye(workload.d, k - 2, -1)]).Q
    axes[:, 0] = w
    means: Array = workload.separation * np.vstack([vertices, -vertices.sum(0)]) @ axes.T
    return means


@cache
def _bayes_risk(k: int, separation: float) -> float:
    """In the first cloud, logit j is c·gⱼ + c²·1{j = 1} up to a common shift, for normal gⱼ.

    The risk is E log S − c², where S = Σ exp(logit j). And log S = ∫(e⁻ᵗ − e⁻ᵗˢ) d log t, whose
    mean factors over the classes.
    """
    c, step = separation * (k / (k - 1)) ** 0.5, 0.1
    t = np.exp(np.arange(-80, 40, step))
    other, own = (np.exp(-np.outer(t, np.exp(c * Z + shift))) @ WEIGHTS for shift in (0, c * c))
    return float((np.exp(-t) - own * other ** (k - 1)).sum() * step - c * c)
