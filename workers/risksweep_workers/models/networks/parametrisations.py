"""How a network's weights are scaled, drawn and moved. None of this changes the class."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from risksweep_workers.streams import Streams


class Scales(NamedTuple):
    """The factor on each layer's weights in the forward pass."""

    outer: float
    hidden: float
    inner: float


@dataclass(frozen=True)
class Parametrisation(ABC):
    @abstractmethod
    def scales(self, d: int, m: int) -> Scales: ...

    @abstractmethod
    def draw(self, streams: Streams, *shape: int) -> Tensor:
        """Initial weights or biases, before their `divisor`."""

    def divisor(self, fan_in: int) -> float:
        return 1.0

    @abstractmethod
    def intercepts(self, streams: Streams, fan_in: int, outputs: int) -> Tensor:
        """Initial intercepts."""

    def rate(self, m: int) -> float:
        """The factor on the learning rate of everything but the intercepts."""
        return 1.0


class Standard(Parametrisation):
    """No factors, and everything starts uniform on ±1/√fan-in, as in `torch.nn.Linear`."""

    def scales(self, d: int, m: int) -> Scales:
        return Scales(1.0, 1.0, 1.0)

    def draw(self, streams: Streams, *shape: int) -> Tensor:
        return 2 * streams.uniform(*shape) - 1

    def divisor(self, fan_in: int) -> float:
        return math.sqrt(fan_in)

    def intercepts(self, streams: Streams, fan_in: int, outputs: int) -> Tensor:
        return self.draw(streams, outputs) / self.divisor(fan_in)


class Ntk(Parametrisation):
    """A factor 1/√fan-in on weights. Weights and biases start N(0, 1), and intercepts at zero."""

    def scales(self, d: int, m: int) -> Scales:
        return Scales(m**-0.5, m**-0.5, d**-0.5)

    def draw(self, streams: Streams, *shape: int) -> Tensor:
        return streams.normal(*shape)

    def intercepts(self, streams: Streams, fan_in: int, outputs: int) -> Tensor:
        shape = (len(streams.generators), outputs)
        return torch.zeros(shape, dtype=torch.float64, device=streams.device)


class MeanField(Ntk):
    """As `ntk`, but with 1/m on the outer weights and m times the rate.

    Under gradient descent every layer's units then move by amounts that do not depend on m (μP).
    """

    def scales(self, d: int, m: int) -> Scales:
        return super().scales(d, m)._replace(outer=1 / m)

    def rate(self, m: int) -> float:
        return m


PARAMETRISATIONS: dict[str, type[Parametrisation]] = {
    "standard": Standard,
    "ntk": Ntk,
    "mean_field": MeanField,
}
