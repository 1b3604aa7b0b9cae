"""Networks of one hidden layer, and their place in any wider or deeper class."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.functions import Activation, Relu
from risksweep_workers.models.networks.layers import Layers

# An odd activation is linear to rounding on multiples of this.
SMALL = 2.0**-32


class Shallow(NamedTuple):
    """f(x) = constant + outer·σ(inner·x + offset)."""

    outer: Annotated[Tensor, "output k"]
    inner: Annotated[Tensor, "k d"]
    offset: Annotated[Tensor, "k"]
    constant: Annotated[Tensor, "output"] | None = None

    def times(self, factor: float) -> Shallow:
        constant = None if self.constant is None else factor * self.constant
        return self._replace(outer=factor * self.outer, constant=constant)

    def fits(self, layers: Layers) -> bool:
        constant = self.constant is not None and self.constant.any()
        lacks = (self.offset.any() and not layers.bias) or (constant and not layers.intercept)
        return len(self.inner) <= layers.m and not lacks

    def inside(self, layers: Layers) -> Annotated[Tensor, "p"]:
        """The same function, as a θ of unscaled layers. Further layers hand each unit on.

        A ReLU leaves another's value as it is, and an odd activation is linear near zero.
        """
        k, theta = len(self.inner), self.inner.new_zeros(layers.size)
        weights, size = layers.view(theta), 1.0
        weights.inner[layers.bias :, :k] = self.inner.T
        weights.inner[: layers.bias, :k] = self.offset
        for layer in weights.hidden:
            step = 1.0 if layers.activation == Relu() else SMALL
            layer.weights.diagonal()[:k] = step / size
            size = value_at(layers.activation, step)
        weights.outer[:, :k] = self.outer / size
        if layers.intercept and self.constant is not None:
            weights.intercept[:, 0] = self.constant
        return theta


def value_at(activation: Activation, z: float) -> float:
    return float(activation(torch.tensor([z], dtype=torch.float64, device="cpu")))
