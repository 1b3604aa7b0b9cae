"""The best two-layer network for a target of one direction, under the square loss.

Where symmetry settles the infimum it is exact. Otherwise a multi-start search gives an upper
bound: L-BFGS moves the inner weights, and the outer ones are solved for at every step.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.functions import Activation, Identity, Relu
from risksweep_workers.models.features import after_ones
from risksweep_workers.streams import Purpose, stream

FRESH_STARTS = 2  # at each width, beside one from the best narrower network
ITERATIONS = 120
# Outer weights carry this relative ridge. It keeps them small enough for their risk to be computed.
RIDGE = 1e-13
FIT_NODES, SCORE_NODES = 1024, 65536


class Network(NamedTuple):
    outer: Annotated[Tensor, "intercept+m"]
    inner: Annotated[Tensor, "m bias+d"]


@dataclass(frozen=True)
class Search:
    population: GaussianIndex
    activation: Activation
    m: int
    bias: bool
    intercept: bool

    def best(self) -> tuple[Network, float, Method]:
        """Return a network of at most m units, its excess risk, and how that bounds the class."""
        if known := self._known():
            return *known, Method.exact

        generator = stream(0, Purpose.REFERENCE)
        free = len(self.population.sd) if self._leaves_axis else 1 + self.bias
        inner, best = self.population.sd.new_empty(0, free), None
        for width in self._widths():
            starts = [torch.from_numpy(generator.standard_normal((width, free)))]
            starts[0][: len(inner)] = inner
            starts += map(torch.from_numpy, generator.standard_normal((FRESH_STARTS, width, free)))
            for start in starts:
                found = self._descend(start)
                outer, _ = self._fit(found, FIT_NODES)
                excess = self._excess(outer, found)
                if best is None or excess < best[1]:
                    inner, best = found, (self._network(outer, found), excess)
            assert best is not None
            if best[1] <= 1e-12 * self.population.power:
                break
        assert best is not None
        return *best, Method.upper_bound

    def seconds(self) -> float:
        evaluations = (1 + FRESH_STARTS) * ITERATIONS
        return 0 if self._known() else sum(evaluations * (3e-4 + 8e-6 * w) for w in self._widths())

    @property
    def _leaves_axis(self) -> bool:
        """Whether the search moves units in all d directions, or along the target's alone.

        Averaging over the other directions lowers the risk and only smooths each unit. A bias or
        a smooth activation can do the same on the axis; a ReLU without a bias cannot.
        """
        return self.activation == Relu() and not self.bias

    def _widths(self) -> list[int]:
        """Double up to m, stopping where more units no longer move the bound."""
        widest = min(self.m, 256 if self._leaves_axis else 64)
        return [2**k for k in range((widest - 1).bit_length())] + [widest]

    def _known(self) -> tuple[Network, float] | None:
        link, amplitude = self.population.link, self.population.amplitude
        mean, slope, rest = self.population.projection
        relu = self.activation == Relu()
        if link == self.activation or amplitude == 0:
            return self._aligned({1: amplitude}), 0.0
        if relu and link.parity == "odd" and (link == Identity() or not self.bias):
            # The odd part of a ReLU network without biases is linear, and z = σ(z) − σ(−z).
            if self.m >= 2:
                return self._aligned({1: slope, -1: -slope}), rest / 2
            if not self.bias and not self.intercept:
                return self._aligned({1: slope}), rest / 2 + slope**2 / 4
        if self.activation.parity == "odd" and not self.bias and link.parity == "even":
            constant = mean * self.intercept
            return self._aligned({1: 0.0}, constant), (self.population.power - constant**2) / 2
        return None

    def _aligned(self, units: dict[int, float], constant: float = 0) -> Network:
        """The network constant + Σ a·σ(sign·z), over the (sign, a) in `units`."""
        new = self.population.sd.new_tensor
        signs = new([[0] * self.bias + [sign] for sign in units])
        return Network(new([constant] * self.intercept + [*units.values()]), self._lay(signs))

    def _lay(self, on_axis: Annotated[Tensor, "m bias+1"]) -> Annotated[Tensor, "m bias+d"]:
        """Turn weights on z into weights on x."""
        along = on_axis[:, -1:] * self.population.direction / self.population.sd
        return torch.cat([on_axis[:, :-1], along], dim=1)

    def _network(self, outer: Tensor, inner: Tensor) -> Network:
        return Network(outer, inner / self.population.sd if self._leaves_axis else self._lay(inner))

    def _on_axis(self, inner: Tensor, nodes: int) -> tuple[Annotated[Tensor, "node p"], Tensor]:
        """The units and f⋆ on a grid of z, scaled so that sums of products are expectations."""
        z = torch.linspace(-8, 8, nodes, dtype=inner.dtype, device=inner.device)[:, None]
        root = torch.exp(-z * z / 4) * math.sqrt(16 / (nodes - 1) / math.sqrt(2 * math.pi))
        units = self.activation((after_ones(z) if self.bias else z) @ inner.T)
        target = self.population.amplitude * self.population.link(z)
        return root * (after_ones(units) if self.intercept else units), (root * target)[:, 0]

    def _fit(self, inner: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
        """The best outer weights for these units, and E(f − f⋆)², differentiable in `inner`."""
        if self._leaves_axis:
            units = inner / self.population.sd
            gram, cross = self.population.moments(Relu(), units, self.intercept)
            outer = _ridge(gram.detach(), cross.detach())
            return outer, outer @ (gram @ outer - 2 * cross) + self.population.power
        design, target = self._on_axis(inner, nodes)
        fixed = design.detach()
        outer = _ridge(fixed.T @ fixed, fixed.T @ target)
        # At the best outer weights, holding them fixed leaves the gradient unchanged.
        return outer, (design @ outer - target).square().sum()

    def _excess(self, outer: Tensor, inner: Tensor) -> float:
        """Score a network apart from the grid that it was fitted on."""
        if self._leaves_axis:
            return float(self._fit(inner, SCORE_NODES)[1]) / 2
        design, target = self._on_axis(inner, SCORE_NODES)
        return float((design @ outer - target).square().sum()) / 2

    def _descend(self, start: Tensor) -> Tensor:
        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            inner = torch.from_numpy(flat).view_as(start).requires_grad_()
            # In logarithms, the stopping rule is relative, and so blind to the target's scale.
            value = (self._fit(inner, FIT_NODES)[1] / self.population.power + 1e-14).log()
            return value.item(), torch.autograd.grad(value, inner)[0].numpy().ravel()

        options = {"maxfun": ITERATIONS, "ftol": 1e-7}
        flat = minimize(
            objective, start.numpy().ravel(), jac=True, options=options, method="L-BFGS-B"
        )
        return torch.from_numpy(flat.x).view_as(start)


def _ridge(gram: Tensor, cross: Tensor) -> Tensor:
    shift = RIDGE * gram.trace() + torch.finfo(gram.dtype).tiny
    outer: Tensor = torch.linalg.solve(gram + torch.diag(shift.expand_as(cross)), cross)
    return outer
