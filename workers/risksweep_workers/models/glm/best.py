"""The best predictor output(⟨θ,φ⟩): the target itself, or a bound from several starts."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import Cost
from risksweep_workers.distributions.base import Population
from risksweep_workers.distributions.targets import Ridges
from risksweep_workers.functions import Activation, Identity, Relu
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Score
from risksweep_workers.models.base import Shape
from risksweep_workers.models.bayes_forms import bayes_ridges
from risksweep_workers.models.features import FeatureModel, Features
from risksweep_workers.models.glm.output import Composed
from risksweep_workers.models.linear import Coordinates
from risksweep_workers.models.multistart.climb import Climb
from risksweep_workers.models.multistart.goal import WIDEST_WHITENED, Goal, goal_seconds
from risksweep_workers.streams import Purpose, Streams, stream

STEPS, EVALUATIONS = 400, 40
# The starts are these multiples of the truth's linear fit, and some random ones.
MULTIPLES, RANDOM_STARTS = (0.0, 1.0, 4.0), 3
# A class with more features than this is bounded by its first ones.
WIDEST = 4096


def bayes_theta(features: Features, width: int, output: Activation, score: Score) -> Tensor | None:
    """θ for a Bayes predictor, where that is the output of an affine function that φ spans."""
    population = features.population
    if not (index := _bayes_index(population, score, output)):
        return None
    if isinstance(features, Coordinates):
        theta = index.outer * torch.cat([index.offset, index.inner[0]])
        kept = theta[1 - features.intercept :][:width]
        return kept if kept.count_nonzero() == theta.count_nonzero() else None

    # Bases come lowest order first, so if they span affine functions their first few do.
    width = min(width, 2 * population.d + 2, WIDEST_WHITENED)
    x = population.inputs(Streams([0], Purpose.REFERENCE, population.device), 4 * width + 64)
    design, z = features.lift(x)[0, :, :width], index(x[0])
    theta = torch.from_numpy(np.linalg.lstsq(design.numpy(), z.numpy())[0])
    return theta if (design @ theta - z).abs().max() <= 1e-12 * z.abs().max() else None


def bound(
    features: Features, width: int, output: Activation, score: Score
) -> Annotated[Tensor, "p"]:
    """Search the first `width` lifted columns of a family of one seed."""
    population, outputs, width = features.population, features.outputs, min(width, WIDEST)
    climb = _climb(width, outputs)
    goal = Goal(
        population, score, lambda x: features.lift(x)[..., :width], climb.rows, output == Relu()
    )
    unwhiten, (lifted, truth) = goal.whiten(), goal.fitting
    linear = matmul(truth, lifted).T.flatten() / len(lifted)
    reach = torch.full_like(linear, width**-0.5)
    drawn = stream(0, Purpose.REFERENCE, True).standard_normal((RANDOM_STARTS, len(reach)))
    multiples = linear.new_tensor(MULTIPLES)[:, None] * linear
    starts = torch.cat([multiples, torch.from_numpy(drawn).float() * reach])
    _, theta = climb.run(goal, Composed(features, output), starts, reach)
    return goal.unit * unwhiten(theta.double().view(width, outputs)).flatten()


def bound_cost(features: FeatureModel, shape: Shape, score: Score) -> Cost:
    width = min(features.width(shape), WIDEST)
    climb = _climb(width, shape.outputs)
    seconds = goal_seconds(climb.rows, shape.d, width, features.lift_cost(shape))
    seconds += climb.seconds(len(MULTIPLES) + RANDOM_STARTS, score)
    whitening = 48 * min(width, WIDEST_WHITENED) ** 2 + 16 * 2048 * features.width(shape)
    return Cost(0, seconds, 8 * features.size(shape), 24 * climb.rows * width + whitening)


def _bayes_index(population: Population, score: Score, output: Activation) -> Ridges | None:
    ridges = bayes_ridges(population, score)
    if not ridges or ridges.link != output or ridges.outer.numel() > 1:
        return None
    # A ReLU lets any positive factor inside, and an odd function lets in a sign.
    factor = float(ridges.outer)
    passes = factor > 0 if output == Relu() else abs(factor) == 1 and output.parity == "odd"
    return replace(ridges, link=Identity()) if passes else None


def _climb(width: int, outputs: int) -> Climb:
    rows = int(np.clip(256 * width, 2**15, 2**16)) if width <= 256 else 2**24 // width
    return Climb(width * outputs, outputs, rows, STEPS, EVALUATIONS)
