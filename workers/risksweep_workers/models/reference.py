"""Reference rows, which stand in for the population, and the best linear predictor on them.

Their labels are the truth E[y|x], so only the inputs are sampled.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.quasi_newton import Whitening, quasi_newton
from risksweep_workers.convex.relaxed import Rounded, SoftError
from risksweep_workers.convex.stacks import Weights
from risksweep_workers.distributions.base import Population
from risksweep_workers.distributions.labels import Labels
from risksweep_workers.losses import CrossEntropy, Loss, Score
from risksweep_workers.streams import Purpose, Streams

# A fit on this many rows per weight has an excess risk about 1% above the least.
ROWS_PER_WEIGHT = 100
# Widths of the parabola across a kink, in turn: in typical residuals, or in margins.
ROUNDINGS = (0.2, 0.02)
# Ridges on the smoothed 0/1 loss, in turn. A weaker one lets scores grow, which sharpens the step.
SHARPENINGS = (1e-4, 1e-6)
AT_ONCE = 8  # classes


def reference_rows(width: int, least: int, most: int) -> int:
    """A power of two within these limits, so that classes of similar width share their rows."""
    return max(least, min(1 << (ROWS_PER_WEIGHT * width).bit_length(), most))


def reference_streams(population: Population) -> Streams:
    return Streams([0], Purpose.REFERENCE, population.device)


def fit_reference(
    lifted: Annotated[Tensor, "n width"],
    truth: Annotated[Tensor, "output n"],
    widths: Sequence[int],
    score: Score,
    labels: Labels,
) -> Annotated[Tensor, "class output width"]:
    """Minimise the mean conditional risk, over the span of each of these many leading columns."""
    basis, columns = Whitening(lifted), torch.arange(lifted.shape[1], device=lifted.device)
    fits = [
        _fit(basis, truth[None], columns < some[:, None, None], score, labels)
        for some in columns.new_tensor(widths).split(AT_ONCE)
    ]
    return basis.theta(torch.cat(fits))


def _fit(basis: Whitening, y: Tensor, inside: Tensor, score: Score, labels: Labels) -> Weights:
    u, crowding = basis.mean(y) * inside, inside.sum((1, 2)).to(y.dtype) / y.shape[-1]
    # A class that separates the rows knows its boundary to an angle near width / rows. This ridge
    # keeps scores near the inverse of that, past which errors on new rows would raise the risk.
    ridge = 0 * crowding if score.regression else crowding.clamp(max=0.05) ** 3 / 16
    if isinstance(score, Loss):
        loss = labels.conditional(score)
        if loss.curvature is not None or loss is not score:
            return quasi_newton(loss, basis, y, u, inside, ridge)
        unit = (basis.scores(u) - y).abs().mean(-1, True) if score.regression else y.new_ones(1)
        for rounding in ROUNDINGS:
            u = quasi_newton(Rounded(loss, rounding * unit), basis, y, u, inside, ridge)
        return u

    fits = [quasi_newton(CrossEntropy(), basis, y, u, inside, ridge)]
    for least in SHARPENINGS:
        fits += [quasi_newton(SoftError(), basis, y, fits[-1], inside, ridge.clamp(min=least))]
    errors = torch.stack([score.value(basis.scores(fit), y).mean(-1) for fit in fits])
    return torch.stack(fits)[errors.argmin(0), torch.arange(len(u), device=u.device)]
