"""An upper bound on the least risk of a class of networks, for any distribution and score.

θ is that of unscaled layers throughout, so no parametrisation changes the result.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.cost import ELEMENT, Cost
from risksweep_workers.distributions.base import Population, Rows
from risksweep_workers.losses import Score
from risksweep_workers.models.features import after_ones
from risksweep_workers.models.multistart.climb import Climb
from risksweep_workers.models.multistart.goal import Candidates, Goal, Record, goal_seconds
from risksweep_workers.models.networks.layers import Layers
from risksweep_workers.models.networks.shallow import Shallow
from risksweep_workers.streams import Purpose, stream

# Every class climbs this one ladder, so a wider one never has a worse bound.
WIDTHS = (*range(1, 17), 20, 24, 28, 32, 40, 50, 64, 100, 128, 200, 256, 512, 1000)
STEPS, EVALUATIONS = 1000, 60
# The ladder ends where its estimated cost passes this.
LONGEST_SECONDS = 6.0
# The other layers must make up for a frozen one's scale, so they start at each of these.
FROZEN_SCALES = (1.0, 4.0, 16.0)


def best_network(
    population: Population, score: Score, layers: Layers, rival: Shallow | None = None
) -> Annotated[Tensor, "p"]:
    """Search each width from the best narrower network, and from fresh starts.

    A `rival`, found some other way, is returned unless the search clearly beats it.
    """
    goal = _goal(population, score, layers, _rows(layers), scalable=True)
    standing = None
    if rival is not None:
        snug = replace(layers, m=len(rival.inner))
        in_units = rival.times(1 / goal.unit).inside(snug)
        standing = Record(rival.inside(layers), goal.excesses(snug, in_units[None])[0])

    unwhiten, generator = goal.whiten(), stream(0, Purpose.REFERENCE, replicate=True)
    narrower, warm = replace(layers, m=1), torch.zeros(replace(layers, m=1).size, device="cpu")
    record, recorded = Record(warm, goal.excesses(narrower, warm[None])[0]), narrower
    for rung, climb, count in _ladder(layers, score):
        reach = _reach(rung)
        starts = _fresh(generator, count, reach)
        if rung.m > 1:
            starts[0] = _widened(warm, narrower, rung, starts[0])
        (warm, best), narrower = climb.run(goal, rung, starts, reach), rung
        if record.challenge(best, goal.excesses(rung, best[None])[0]):
            recorded = rung

    theta = _widened(record.theta.double(), recorded, layers, population.zeros(layers.size))
    theta[: layers.sizes[0]] *= goal.unit
    inner = layers.view(theta).inner
    inner[:] = unwhiten(inner)
    if standing:
        standing.challenge(theta, record.excesses)
    return standing.theta if standing else theta


def search_seconds(layers: Layers, score: Score) -> float:
    climbing = sum(climb.seconds(count, score) for _, climb, count in _ladder(layers, score))
    return climbing + goal_seconds(_rows(layers), layers.d, layers.width, layers.d * ELEMENT)


def best_with_frozen(
    population: Population,
    score: Score,
    layers: Layers,
    initial: Annotated[Tensor, "seed p"],
    free: Annotated[Tensor, "p"],
) -> Annotated[Tensor, "seed p"]:
    """For each seed, the best network that differs from its initial one only where it is `free`."""
    climb, free = _frozen_climb(layers), free.cpu()
    goal = _goal(population, score, layers, climb.rows, scalable=bool(free[0]))
    unwhiten = goal.whiten() if free[-1] else None
    # Under a frozen outer layer, only larger units can reach large labels.
    growth = min(goal.height, 1e12) ** (1 / layers.depth)
    scales = goal.truth.new_tensor([1.0, *(growth * scale for scale in FROZEN_SCALES)])
    reach = _reach(layers) * free * scales[:, None]
    fresh = _fresh(stream(0, Purpose.REFERENCE, replicate=True), len(reach), reach)
    found = []
    for theta in initial.cpu():
        best = climb.run(goal, layers, torch.where(free, fresh, theta.float()), reach)[1].double()
        best[: layers.sizes[0]] *= goal.unit
        if unwhiten:
            inner = layers.view(best).inner
            inner[:] = unwhiten(inner)
        found.append(torch.where(free, best, theta))
    return torch.stack(found).to(initial.device)


def frozen_cost(layers: Layers, score: Score) -> Cost:
    climb, starts = _frozen_climb(layers), 1 + len(FROZEN_SCALES)
    drawing = goal_seconds(climb.rows, layers.d, layers.width, layers.d * ELEMENT)
    scratch = 12 * climb.rows * layers.width + 64 * starts * layers.size + 2**17 * layers.m
    return Cost(drawing, climb.seconds(starts, score), 8 * layers.size, scratch)


def _goal(population: Population, score: Score, layers: Layers, rows: int, scalable: bool) -> Goal:
    def lift(x: Rows) -> Tensor:
        return after_ones(x) if layers.bias else x

    return Goal(population, score, lift, rows, scalable)


def _rows(layers: Layers) -> int:
    """As many as Adam will visit, if they fit in 128 MB."""
    return int(np.clip(2**25 // (layers.width + layers.outputs), 2**10, 2**17))


def _ladder(layers: Layers, score: Score) -> Iterator[tuple[Layers, Climb, int]]:
    """Each rung's class, its effort and its number of starts. None depends on the final m."""
    seconds = 0.0
    for m in WIDTHS:
        if m > layers.m or seconds > LONGEST_SECONDS:
            return
        rung, count = replace(layers, m=m), 8 if m <= 4 else 4 if m <= 8 or m == 16 else 2
        climb = Climb(rung.size, m * rung.depth, _rows(rung), STEPS, EVALUATIONS)
        seconds += climb.seconds(count, score)
        yield rung, climb, count


def _frozen_climb(layers: Layers) -> Climb:
    steps = int(np.clip(STEPS * 2**13 // layers.size, 20, STEPS))
    return Climb(layers.size, layers.m * layers.depth, _rows(layers) // 2, steps, EVALUATIONS)


def _reach(layers: Layers) -> Annotated[Tensor, "p"]:
    """The size of each parameter in a network whose inputs, units and outputs are all near 1."""
    reach = torch.full((layers.size,), layers.m**-0.5, dtype=torch.float32, device="cpu")
    weights = layers.view(reach)
    weights.inner[:] = layers.d**-0.5
    for bias in (weights.intercept, weights.inner[: layers.bias], *(b for b, _ in weights.hidden)):
        bias[:] = 0.7
    return reach


def _fresh(generator: np.random.Generator, count: int, reach: Tensor) -> Candidates:
    return torch.from_numpy(generator.standard_normal((count, reach.shape[-1]))).float() * reach


def _widened(theta: Tensor, narrow: Layers, wide: Layers, spare: Tensor) -> Tensor:
    """The same function at a greater width. New units keep the weights into them from `spare`."""
    old, new, m = narrow.view(theta), wide.view(spare), narrow.m
    new.intercept[:], new.inner[:, :m] = old.intercept, old.inner
    new.outer[:, :m], new.outer[:, m:] = old.outer, 0
    for before, after in zip(old.hidden, new.hidden, strict=True):
        after.bias[:, :m], after.weights[:m, :m], after.weights[m:, :m] = *before, 0
    return spare
