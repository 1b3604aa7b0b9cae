"""The best predictor among the linear functions of fixed features.

It is exact where the features' moments are. Otherwise it is fitted on reference rows, whose number
depends on the class's own width alone, and its risk is an upper bound.
"""

from typing import TYPE_CHECKING, Annotated

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.convex.nested import SharedShift, SharedSize
from risksweep_workers.cost import BLOCK, CALL, DRAW, ELEMENT, FLOP, Cost, blocks
from risksweep_workers.distributions.base import Distribution
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.base import LARGEST_CLOSED_FORM, Best, Reference, Shape
from risksweep_workers.models.reference import (
    AT_ONCE,
    fit_reference,
    reference_rows,
    reference_streams,
)

if TYPE_CHECKING:
    from risksweep_workers.models.features import FeatureModel, Features

# The fewest reference rows. An iterative fit that each seed repeats gets by with fewer.
REFERENCE_ROWS = 2**15
ROWS_PER_SEED = 2**13
# What limits the rows of wide classes: the products in a Gram matrix, and the features held.
MOST_PRODUCTS = 2**38
MOST_FEATURES = 2**26
# An iterative fit bounds a wider class by this many of its features.
WIDEST_ITERATED = 4096

Weights = Annotated[Tensor, "seed class output width"]


def best(family: Features, widths: list[int], score: Score, once: bool = False) -> Best:
    """θ̄ for each of these widths. `once` says that the result will serve every seed."""
    seeds, outputs = len(family.seeds), family.outputs
    weights = family.population.zeros(seeds, len(widths), outputs, max(widths))
    method = torch.full_like(weights[..., 0, 0], Method.upper_bound)
    if score.quadratic and outputs == 1 and (exact := family.moments):
        within = [min(width, exact.gram.shape[-1]) for width in widths]
        weights[..., : max(within)], trusted = _solved(exact.gram, exact.cross[:, None], within)
        whole = trusted.new_tensor([p == width for p, width in zip(within, widths, strict=True)])
        return Best(weights.mT.flatten(2), method.masked_fill_(trusted & whole, Method.exact))

    for rows, classes in positions(_rows(width, score, once) for width in widths).items():
        within = [_within(widths[each], score) for each in classes]
        if score.quadratic:
            found, _ = _solved(*_sampled_moments(family, max(within), rows), within)
        else:
            found = _iterated(family, within, rows, score)
        weights[:, classes, :, : max(within)] = found
    return Best(weights.mT.flatten(2), method)


def search(model: FeatureModel, data: Distribution, score: Score) -> Reference:
    """θ̄ in a class that no seed changes."""
    population, width = data.population(torch.device("cpu")), _width(model, data)
    family = model.draw(population, [0], data.sample(population, [0], 1))
    theta = best(family, [width], score, once=True).theta[0, 0].numpy()
    if model.contains(data) and not data.n_classes:
        return Reference(theta, Method.exact, 0.0)
    return Reference(theta, Method.upper_bound)


def search_seconds(model: FeatureModel, data: Distribution, score: Score) -> float | None:
    if model.random or model.adapts or (score.quadratic and model.has_moments(data)):
        return None
    return cost(model, Shape(1, data.d, data.outputs), data, score, once=True).seconds(1)


def cost(
    model: FeatureModel, shape: Shape, data: Distribution, score: Score, once: bool = False
) -> Cost:
    width = model.width(shape)
    p, rows = _within(width, score), _rows(width, score, once)
    factor = Cost(50 * CALL, p**3 / 3 * FLOP, scratch=32 * p**2)
    if score.quadratic and model.has_moments(data):
        return factor
    row = model.lift_cost(shape) + p**2 * FLOP
    moments = factor + Cost(rows * shape.d * DRAW, rows * row, 8 * p**2)
    if score.quadratic:
        return moments
    steps = 20 if isinstance(score, Loss) and score.curvature else 80
    step = 150 * CALL + rows * (p + 60 * shape.outputs) * ELEMENT
    # Narrower classes may hold as many features as the widest that is allowed all its rows.
    held = max(rows * p, min(MOST_FEATURES, 2 * rows * p))
    scratch = 8 * (held + 3 * p**2 + 24 * AT_ONCE * rows * shape.outputs + 4 * BLOCK)
    return moments + Cost(per_seed=steps * step, scratch=scratch)


def _width(model: FeatureModel, data: Distribution) -> int:
    return model.width(Shape(1, data.d, data.outputs))


def _within(width: int, score: Score) -> int:
    """A class that is too wide to fit is bounded by its widest prefix that is not."""
    return min(width, LARGEST_CLOSED_FORM + 1 if score.quadratic else WIDEST_ITERATED)


def _rows(width: int, score: Score, once: bool) -> int:
    span = 1 << (_within(width, score) - 1).bit_length()
    if score.quadratic:
        return reference_rows(width, REFERENCE_ROWS, MOST_PRODUCTS // span**2)
    return reference_rows(width, REFERENCE_ROWS if once else ROWS_PER_SEED, MOST_FEATURES // span)


def _solved(
    gram: Annotated[Tensor, "seed p p"],
    cross: Annotated[Tensor, "seed output p"],
    widths: list[int],
) -> tuple[Weights, Annotated[Tensor, "seed class"]]:
    """Solve Kθ̄ = v for each leading block, and say where K is regular enough to trust."""
    outputs, widest = cross.shape[1], max(widths)
    inverse = SharedShift(gram, REFERENCE_ROWS, [p for p in widths for _ in range(outputs)], 0.0)
    solutions = inverse.solve(cross[..., :widest].repeat(1, len(widths), 1))
    weights, trusted = torch.unflatten(solutions, 1, (-1, outputs)), inverse.trusted[:, ::outputs]
    for column, p in enumerate(widths):
        if (singular := ~trusted[:, column]).any():
            truncated = SharedSize(gram[singular, :p, :p], REFERENCE_ROWS, p, [0.0])
            weights[singular, column] = 0
            weights[singular, column, :, :p] = truncated.solve(cross[singular, :, :p])
    return weights, trusted


def _sampled_moments(
    family: Features, p: int, rows: int
) -> tuple[Annotated[Tensor, "seed p p"], Annotated[Tensor, "seed output p"]]:
    """K = E φφᵀ and v = E φ·truth, as means over the reference rows."""
    population, seeds = family.population, len(family.seeds)
    gram, cross = population.zeros(seeds, p, p), population.zeros(seeds, family.outputs, p)
    streams = reference_streams(population)
    # Blocks of about p rows, or each update of K would cost more to store than to compute.
    for some in blocks(rows, min(seeds * _lifted_width(family), BLOCK // p)):
        x, truth = population.draw(streams, some.stop - some.start)
        lifted = family.lift(x)[..., :p]
        gram += matmul(lifted.mT, lifted)
        cross += matmul(truth, lifted)
    return gram / rows, cross / rows


def _iterated(family: Features, widths: list[int], rows: int, score: Score) -> Weights:
    population, seeds, p = family.population, len(family.seeds), max(widths)
    lifted, truth = population.zeros(seeds, rows, p), population.zeros(family.outputs, rows)
    streams = reference_streams(population)
    for some in blocks(rows, max(seeds * _lifted_width(family), population.d)):
        x, y = population.draw(streams, some.stop - some.start)
        lifted[:, some], truth[:, some] = family.lift(x)[..., :p], y[0]
    return torch.stack([fit_reference(a, truth, widths, score, population.labels) for a in lifted])


def _lifted_width(family: Features) -> int:
    """The family lifts rows for its widest class, whichever are being fitted."""
    population = family.population
    return family.lift(population.inputs(reference_streams(population), 1)).shape[-1]
