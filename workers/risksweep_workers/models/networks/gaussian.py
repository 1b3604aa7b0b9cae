"""The best two-layer network for Gaussian inputs under the square loss, from its exact risk.

Where symmetry settles the infimum it is exact. Otherwise a multi-start search gives an upper
bound: L-BFGS moves the inner weights, and the outer ones are solved for at every step.
"""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import FLOP
from risksweep_workers.distributions.gaussian import GaussianIndex, GaussianRidges
from risksweep_workers.functions import Activation, GaussianActivation, Relu
from risksweep_workers.models.base import squared_distance
from risksweep_workers.models.features import after_ones
from risksweep_workers.models.networks.shallow import Shallow
from risksweep_workers.streams import Purpose, stream

# The widths searched. Every class climbs this one ladder, so a wider one never has a worse bound.
WIDTHS = (1, 2, 3, *(step << octave for octave in range(6) for step in (4, 5, 6, 7)), 256)
FRESH_STARTS = 2  # at each power of two; every width also starts from the best narrower network
ITERATIONS = 120
# Outer weights carry this relative ridge. It keeps them small enough for their risk to be computed.
RIDGE = 1e-13
LONGEST_SECONDS = 6.0  # the ladder ends where its estimated cost passes this
FIT_NODES, SCORE_NODES = 1024, 65536


@dataclass(frozen=True)
class GaussianSearch:
    population: GaussianIndex | GaussianRidges
    activation: Activation
    m: int
    bias: bool
    intercept: bool

    def best(self) -> tuple[Shallow, float, Method]:
        """Return a network of at most m units, its excess risk, and how that bounds the class."""
        if known := self._known():
            return *known, Method.exact

        # L-BFGS magnifies rounding errors, so only a search at one scale is blind to the scale.
        amplitude = self.population.amplitude
        unit = replace(self, population=replace(self.population, amplitude=1.0))
        network, excess = unit._climb()
        return network.times(amplitude), amplitude**2 * excess, Method.upper_bound

    def seconds(self) -> float:
        return 0 if self._known() else sum(map(self._rung_seconds, self._widths()))

    @property
    def applies(self) -> bool:
        """Whether the risk is an integral along one direction, or has a cheap closed form."""
        plain = isinstance(self.activation, GaussianActivation) and not self.bias
        return isinstance(self.population, GaussianIndex) or (plain and self._integrals <= 8)

    @property
    def _index(self) -> GaussianIndex:
        assert isinstance(self.population, GaussianIndex)
        return self.population

    @property
    def _integrals(self) -> int:
        """How many it takes to correlate a unit with the target."""
        target = self.population
        if isinstance(target, GaussianRidges) and target.link != self.activation:
            return len(target.parts)
        return 1

    def _rung_seconds(self, width: int) -> float:
        products = 6 * width * (width + 400) * len(self.population.sd) * self._leaves_axis
        evaluation = self._integrals * (3e-4 + 8e-6 * width) + products * FLOP
        return ITERATIONS * (1 + _fresh_starts(width)) * evaluation

    def _climb(self) -> tuple[Shallow, float]:
        """Search each width in turn, and keep the best network seen."""
        generator = stream(0, Purpose.REFERENCE)
        free = len(self.population.sd) if self._leaves_axis else 1 + self.bias
        outer, inner, least = (
            self.population.sd[:0],
            self.population.sd.new_empty(0, free),
            math.inf,
        )
        for width in self._widths():
            shape = (1 + _fresh_starts(width), width, free)
            starts = torch.from_numpy(generator.standard_normal(shape))
            if self._leaves_axis and self.activation != Relu():
                starts /= math.sqrt(free)  # or the units would start saturated
            starts[0, : len(inner)] = inner
            for found in map(self._descend, starts):
                weights, _ = self._fit(found)
                if (excess := self._excess(weights, found)) < least:
                    outer, inner, least = weights, found, excess
            if least <= 1e-12 * self.population.power:
                break
        return self._network(outer, inner), least

    @property
    def _leaves_axis(self) -> bool:
        """Whether the search moves units in all d directions, or along the target's alone.

        Averaging over the other directions lowers the risk and only smooths each unit. A bias or
        a smooth activation can do the same on the axis; a ReLU without a bias cannot.
        """
        plain_relu = self.activation == Relu() and not self.bias
        return plain_relu or not isinstance(self.population, GaussianIndex)

    def _widths(self) -> list[int]:
        """The ladder up to m, stopping where more units no longer move the bound."""
        widest = min(self.m, 256 if self._leaves_axis else 64)
        # With several directions to match, each of the first few units makes a clear difference.
        dense = range(1, 17) if isinstance(self.population, GaussianRidges) else ()
        ladder = sorted({*WIDTHS, *dense})
        spent = accumulate(map(self._rung_seconds, ladder), initial=0)
        rungs = zip(ladder, spent, strict=False)
        return [width for width, seconds in rungs if width <= widest and seconds < LONGEST_SECONDS]

    def _known(self) -> tuple[Shallow, float] | None:
        if not isinstance(self.population, GaussianIndex):
            return None
        link = self.population.link
        mean, slope, rest = self.population.projection
        relu = self.activation == Relu()
        if relu and link.parity == "odd" and not self.bias:
            # The odd part of a ReLU network without biases is linear, and z = σ(z) − σ(−z).
            if self.m >= 2:
                return self._aligned({1: slope, -1: -slope}), rest / 2
            if not self.intercept:
                return self._aligned({1: slope}), rest / 2 + slope**2 / 4
        if self.activation.parity == "odd" and not self.bias and link.parity == "even":
            constant = mean * self.intercept
            return self._aligned({1: 0.0}, constant), (self.population.power - constant**2) / 2
        return None

    def _aligned(self, units: dict[int, float], constant: float = 0) -> Shallow:
        """The network constant + Σ a·σ(sign·z), over the (sign, a) in `units`."""
        new = self.population.sd.new_tensor
        signs = new([[0] * self.bias + [sign] for sign in units])
        return self._shallow(new([constant] * self.intercept + [*units.values()]), self._lay(signs))

    def _lay(self, on_axis: Annotated[Tensor, "m bias+1"]) -> Annotated[Tensor, "m bias+d"]:
        """Turn weights on z into weights on x."""
        along = on_axis[:, -1:] * self._index.direction / self.population.sd
        return torch.cat([on_axis[:, :-1], along], dim=1)

    def _network(self, outer: Tensor, inner: Tensor) -> Shallow:
        on_x = inner / self.population.sd if self._leaves_axis else self._lay(inner)
        return self._shallow(outer, on_x)

    def _shallow(
        self, outer: Annotated[Tensor, "intercept+m"], inner: Annotated[Tensor, "m bias+d"]
    ) -> Shallow:
        constant, offset = outer[: self.intercept].sum(), inner[:, : self.bias].sum(1)
        return Shallow(outer[None, self.intercept :], inner[:, self.bias :], offset, constant[None])

    def _on_axis(self, inner: Tensor, nodes: int) -> tuple[Annotated[Tensor, "node p"], Tensor]:
        """The units and f⋆ on a grid of z, scaled so that sums of products are expectations."""
        z = torch.linspace(-8, 8, nodes, dtype=inner.dtype, device=inner.device)[:, None]
        root = torch.exp(-z * z / 4) * math.sqrt(16 / (nodes - 1) / math.sqrt(2 * math.pi))
        units = self.activation((after_ones(z) if self.bias else z) @ inner.T)
        target = self.population.amplitude * self.population.link(z)
        return root * (after_ones(units) if self.intercept else units), (root * target)[:, 0]

    def _moments(self, inner: Tensor) -> tuple[Tensor, Tensor]:
        assert isinstance(self.activation, GaussianActivation)
        return self.population.moments(self.activation, inner / self.population.sd, self.intercept)

    def _fit(self, inner: Tensor) -> tuple[Tensor, Tensor]:
        """The best outer weights for these units, and E(f − f⋆)², differentiable in `inner`."""
        if self._leaves_axis:
            gram, cross = self._moments(inner)
            outer = _ridge(gram.detach(), cross.detach())
            return outer, outer @ (gram @ outer - 2 * cross) + self.population.power
        design, target = self._on_axis(inner, FIT_NODES)
        fixed = design.detach()
        outer = _ridge(fixed.T @ fixed, fixed.T @ target)
        # At the best outer weights, holding them fixed leaves the gradient unchanged.
        return outer, (design @ outer - target).square().sum()

    def _excess(self, outer: Tensor, inner: Tensor) -> float:
        """Score a network apart from the grid that it was fitted on; NaN if rounding spoils it."""
        if self._leaves_axis:
            power = self.population.power
            return float(squared_distance(*self._moments(inner), power, outer[None])) / 2
        design, target = self._on_axis(inner, SCORE_NODES)
        return float((design @ outer - target).square().sum()) / 2

    def _descend(self, start: Tensor) -> Tensor:
        from scipy.optimize import minimize  # slow to import, and most sweeps never search

        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            inner = torch.from_numpy(flat).view_as(start).requires_grad_()
            # In logarithms, the stopping rule is relative, however small the excess gets.
            value = (self._fit(inner)[1] / self.population.power + 1e-14).log()
            return value.item(), torch.autograd.grad(value, inner)[0].numpy().ravel()

        options = {"maxfun": ITERATIONS, "ftol": 1e-7}
        flat = minimize(
            objective, start.numpy().ravel(), jac=True, options=options, method="L-BFGS-B"
        )
        return torch.from_numpy(flat.x).view_as(start)


def _fresh_starts(width: int) -> int:
    return FRESH_STARTS if width.bit_count() == 1 else 0


def _ridge(gram: Tensor, cross: Tensor) -> Tensor:
    shift = RIDGE * gram.trace() + torch.finfo(gram.dtype).tiny
    outer: Tensor = torch.linalg.solve(gram + torch.diag(shift.expand_as(cross)), cross)
    return outer
