"""Classes of networks that hold a Bayes predictor, or come arbitrarily close to one."""

from collections.abc import Iterator

import torch
from torch import Tensor

from risksweep_workers.distributions.base import Distribution, Population
from risksweep_workers.distributions.targets import Ridges
from risksweep_workers.functions import Activation, Identity, Relu
from risksweep_workers.losses import Score
from risksweep_workers.models.bayes_forms import bayes_ridges, bayes_step, linear_boundary
from risksweep_workers.models.networks.layers import Layers
from risksweep_workers.models.networks.shallow import SMALL, Shallow, value_at
from risksweep_workers.streams import Purpose, Streams

# A step is a ramp this steep. A difference of ReLUs would lose more to rounding if it were steeper.
STEEP = 2.0**26


def bayes_network(data: Distribution, score: Score, layers: Layers) -> Shallow | None:
    """A network that shows the approximation error to be zero, if one is known."""
    population = data.population(torch.device("cpu"))
    found = _bayes_networks(data, population, score, layers.activation)
    return next((network for network in found if network.fits(layers)), None)


def _bayes_networks(
    data: Distribution, population: Population, score: Score, activation: Activation
) -> Iterator[Shallow]:
    relu = activation == Relu()
    if ridges := bayes_ridges(population, score):
        outer = ridges.outer.view(data.outputs, -1)
        if not outer.any() or (score.scale_free and ridges.link == Relu() and outer.min() >= 0):
            yield Shallow(outer[:, :0], ridges.inner[:0], ridges.offset[:0])
        if ridges.link == activation:
            yield Shallow(outer, ridges.inner, ridges.offset)
        if ridges.link == Identity():
            yield from _affine(data, population, ridges, activation)

    if score.scale_free and (side := linear_boundary(population)):
        # A tie goes to +1, so −max(−z, 0) classifies as z does.
        sign = -1 if relu else 1
        yield Shallow(sign * side.outer[None], sign * side.inner, sign * side.offset)

    if step := bayes_step(population, score):
        one, inner, offset = step.side.outer, STEEP * step.side.inner, STEEP * step.side.offset
        if step.or_more:
            steep = Ridges(step.height * STEEP * one, step.side.inner, step.side.offset, Identity())
            yield from _affine(data, population, steep, activation)
        if relu:
            pair, inner = one.new_tensor([1, -1]), inner.repeat(2, 1)
            yield Shallow(pair[None], inner, offset + pair, -one).times(step.height)
        else:
            yield Shallow(step.height * one[None], inner, offset)


def _affine(
    data: Distribution, population: Population, line: Ridges, activation: Activation
) -> Iterator[Shallow]:
    """Each way to write f(x) = outer·(inner·x + offset) with these units."""
    outer, inner, offset = line.outer.view(data.outputs, -1), line.inner, line.offset
    if not inner.any():
        constant = outer @ offset
        yield Shallow(outer[:, :0], inner[:0], offset[:0], constant)
        yield Shallow(constant[:, None] / value_at(activation, 1), inner[:1], offset.new_ones(1))
        return
    for inside, constant in ((offset, 0 * outer[:, 0]), (0 * offset, outer @ offset)):
        if activation != Relu():
            yield Shallow(
                outer / value_at(activation, SMALL), SMALL * inner, SMALL * inside, constant
            )
            continue
        both = [torch.cat([t, -t], axis) for t, axis in ((outer, 1), (inner, 0), (inside, 0))]
        yield Shallow(both[0], both[1], both[2], constant)
    if activation == Relu():
        shift = _lift_above_zero(data, population, inner)
        yield Shallow(outer, inner, shift, outer @ (offset - shift))


def _lift_above_zero(data: Distribution, population: Population, inner: Tensor) -> Tensor:
    """Offsets that keep every unit active, but for a chance too small for float64."""
    if data.bounds:
        low, high = data.bounds
        return -torch.minimum(low * inner, high * inner).sum(1).clamp(max=0)
    x = population.inputs(Streams([0], Purpose.REFERENCE, population.device), 32)[0]
    return 64 * (x @ inner.T).abs().amax(0)
