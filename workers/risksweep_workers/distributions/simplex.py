"""K Gaussian clouds at the vertices of a regular simplex, and their Bayes risks.

For a point of the first cloud the logits are lⱼ = c·gⱼ + c²·1{j = 1}, up to a common shift, with
independent gⱼ ~ N(0, 1) and contrast c = radius·√(K/(K − 1)). Adding a Gumbel variate to each turns
their softmax into the law of an argmax, and their logsumexp into the mean of a maximum. Every risk
is then an integral of powers of one distribution function, however many classes there are.
"""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np

from risksweep_workers.distributions.noise import Normal
from risksweep_workers.distributions.quadrature import REACH, Array, normal_density
from risksweep_workers.losses import Hinge, Logistic, Score, ZeroOne

STEP = 0.2  # of the trapezoid rules, which are then good to rounding
APART = 14.0  # past this contrast the clouds overlap by less than 1e-20


def vertices(k: int, first: Array) -> Annotated[Array, "k d"]:
    """Unit vectors at equal angles that sum to zero, starting with `first`."""
    left = k - 1 - np.arange(k - 1)  # the vertices that follow each axis's own
    own = np.sqrt(k * left / ((k - 1) * (left + 1)))
    flat = np.eye(k, k - 1) * own - np.tri(k, k - 1, -1) * own / left
    axes = np.linalg.qr(np.c_[first, np.eye(len(first), k - 2, -1)])[0]
    axes[:, 0] = first
    return np.asarray(flat @ axes.T)


@lru_cache(maxsize=1024)
def bayes_risk(score: Score, k: int, contrast: float, flip: float) -> float:
    stray = flip / (k - 1)  # the chance of each wrong label
    kept = 1 - k * stray
    if isinstance(score, ZeroOne | Hinge):
        return (1 + isinstance(score, Hinge)) * (flip + kept * _overlap(k, contrast))

    c = min(contrast, APART)
    lowest = math.log(stray) if stray else 0
    t = np.arange(lowest - REACH * c - 5, c * c + REACH * c + 45, STEP)
    other, _ = _perturbed(t, c)
    own, own_density = _perturbed(t - c * c, c)
    if score.quadratic:
        doubt = STEP * own_density @ (1 - other ** (k - 1))  # 1 − E softmax₁
        one_hot = (kept**2 * doubt + flip * (2 - flip - stray)) / 2
        return float(one_hot * (1 + (k == 2)))

    assert isinstance(score, Logistic)

    def surprise(own_share: float, one_share: float, rest_share: float) -> float:
        """−E log Σ shareⱼ·softmaxⱼ, for the first class, one other, and the remaining ones."""
        below = np.ones_like(t)
        for shift, share, count in (c * c, own_share, 1), (0, one_share, 1), (0, rest_share, k - 2):
            if share and count:
                below *= _perturbed(t - shift - math.log(share), c)[0] ** count
        return float(STEP * (below - own * other ** (k - 1)).sum())

    entropy = (1 - flip) * surprise(1 - flip, stray, stray)
    return entropy + flip * surprise(stray, 1 - flip, stray) if flip else entropy


def _overlap(k: int, c: float) -> float:
    """The chance that another logit beats the first: E[1 − Φ(g + c)^(K − 1)]."""
    step = STEP / 4
    g = step * np.arange(-800, 200)
    beaten = Normal().survival(g + c).clip(max=1 - 2.0**-53)
    return float(step * normal_density(g) @ -np.expm1((k - 1) * np.log1p(-beaten)))


def _perturbed(t: Array, c: float) -> tuple[Array, Array]:
    """The distribution function and density of c·g + Gumbel."""
    step = STEP / max(c, 1)
    g = step * np.arange(-(count := int(REACH / step)), count + 1)
    weights = normal_density(g) / normal_density(g).sum()
    rate = np.exp(np.minimum(c * g - t[:, None], 6))
    below = np.exp(-rate)
    return below @ weights, (rate * below) @ weights
