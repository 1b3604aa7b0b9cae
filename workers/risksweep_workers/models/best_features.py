"""The best predictor among the linear functions of fixed features."""

from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import BLOCK, CALL, DRAW, FLOP, Cost, blocks
from risksweep_workers.distributions.base import Distribution
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Score
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Best, Shape
from risksweep_workers.nested import SharedShift, SharedSize
from risksweep_workers.streams import Purpose, Streams

if TYPE_CHECKING:
    from risksweep_workers.models.features import FeatureModel, Features

# Without closed forms, θ̄ is fitted to the truth on this many rows.
REFERENCE_ROWS = 2**15


def best(family: "Features", widths: list[int], score: Score) -> Best:
    """Solve Kθ̄ = v. A class too wide for K is bounded by its widest prefix that is not."""
    if not score.quadratic or family.outputs > 1:
        raise NotImplementedError
    exact = family.moments
    gram, cross = exact[:2] if exact else _sampled_moments(family, max(widths))
    within = [min(width, gram.shape[-1]) for width in widths]
    inverse = SharedShift(gram, REFERENCE_ROWS, within, 0.0)
    theta = inverse.solve(cross[:, None, : max(within)].expand(-1, len(widths), -1))
    for column, p in enumerate(within):
        if (singular := ~inverse.trusted[:, column]).any():
            truncated = SharedSize(gram[singular, :p, :p], REFERENCE_ROWS, p, [0.0])
            theta[singular, column] = 0
            theta[singular, column, :p] = truncated.solve(cross[singular, None, :p])[:, 0]
    whole = [bool(exact) and width <= gram.shape[-1] for width in widths]
    attained = inverse.trusted & torch.tensor(whole, device=gram.device)
    return Best(theta, torch.where(attained, Method.exact, Method.upper_bound).double())


def cost(model: "FeatureModel", shape: Shape, data: Distribution, score: Score) -> Cost:
    m = min(model.m, LARGEST_CLOSED_FORM)
    factor = Cost(50 * CALL, m**3 / 3 * FLOP, scratch=32 * m**2)
    if model.has_moments(data):
        return factor
    row = model.lift_cost(shape) + m**2 * FLOP
    return factor + Cost(REFERENCE_ROWS * shape.d * DRAW, REFERENCE_ROWS * row, 8 * m**2)


def _sampled_moments(
    family: "Features", width: int
) -> tuple[Annotated[Tensor, "seed p p"], Annotated[Tensor, "seed p"]]:
    """K = E φφᵀ and v = E φ·truth, as means over the reference rows."""
    population, seeds = family.population, len(family.seeds)
    p = min(width, LARGEST_CLOSED_FORM + family.intercept)
    gram, cross = population.zeros(seeds, p, p), population.zeros(seeds, p)
    streams = Streams([0], Purpose.REFERENCE, population.device)
    # Blocks of about p rows, or each update of K would cost more to store than to compute.
    for rows in blocks(REFERENCE_ROWS, min(seeds * width, BLOCK // p)):
        x = population.inputs(streams, rows.stop - rows.start)
        lifted = family.lift(x)[..., :p]
        gram += matmul(lifted.mT, lifted)
        cross += matmul(population.truth(x), lifted)[:, 0]
    return gram / REFERENCE_ROWS, cross / REFERENCE_ROWS
