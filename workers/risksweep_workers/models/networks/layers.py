"""A network's arithmetic, for stacks of θ.

θ is the intercepts, followed by rows of m weights: the outer layer's row for each output, then each
hidden layer's rows, then the inner layer's. A layer's biases are its first row.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.functions import Activation
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss, Scores
from risksweep_workers.models.base import Gradient, Predictions, Thetas

Lifted = Annotated[Tensor, "... n width"]
Units = Annotated[Tensor, "... n m"]


class Hidden(NamedTuple):
    bias: Annotated[Tensor, "... bias m"]
    weights: Annotated[Tensor, "... m m"]  # from, to


class Weights(NamedTuple):
    """Views of θ. An intercept or bias that the network lacks is an empty one."""

    intercept: Annotated[Tensor, "... output 1"]
    outer: Annotated[Tensor, "... output m"]
    hidden: list[Hidden]
    inner: Annotated[Tensor, "... width m"]


@dataclass(frozen=True)
class Layers:
    """`depth` layers of m units. The inner biases are the weights on a leading constant input."""

    d: int
    m: int
    depth: int
    outputs: int
    activation: Activation
    bias: bool
    intercept: bool
    # Factors on the weights, but not on biases or intercepts.
    hidden_scale: float = 1.0
    outer_scale: float = 1.0

    @property
    def width(self) -> int:
        return self.bias + self.d

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many entries of θ belong to the outer layer, the hidden ones and the inner one."""
        hidden = (self.depth - 1) * (self.bias + self.m) * self.m
        return self.outputs * (self.intercept + self.m), hidden, self.width * self.m

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def view(self, theta: Annotated[Tensor, "... p"]) -> Weights:
        first = self.intercept * self.outputs
        heights = [self.outputs, *[int(self.bias), self.m] * (self.depth - 1), self.width]
        outer, *between, inner = theta[..., first:].unflatten(-1, (-1, self.m)).split(heights, -2)
        hidden = list(map(Hidden, between[::2], between[1::2], strict=True))
        return Weights(theta[..., :first, None], outer, hidden, inner)

    def predict(self, lifted: Annotated[Tensor, "seed n width"], theta: Thetas) -> Predictions:
        weights = self.view(theta)
        return self._score(weights, self.last_units(weights, lifted[:, None]))

    def last_units(self, weights: Weights, lifted: Lifted) -> Units:
        units = self.activation.forward(matmul(lifted, weights.inner))
        for layer in weights.hidden:
            units = self.activation.forward(self._affine(layer, units))
        return units

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        """Backpropagation, as `Trainable.gradient` describes it."""
        weights, d = self.view(theta), self.view(out)
        forward, backward = self.activation.forward, self.activation.backward
        # With one output and one layer, each row's factor can go on the row, if that is shorter.
        on_rows = self.outputs == self.depth == 1 and self.m > 2 * self.width

        def write(lifted: Lifted, y: Scores) -> None:
            z, below = matmul(lifted, weights.inner), []
            units = forward(z)
            for layer in weights.hidden:
                below.append((z, units))
                z = self._affine(layer, units)
                units = forward(z)

            d_score = loss.gradient(self._score(weights, units), y)
            if self.intercept:
                d.intercept.copy_(d_score.sum(-1, keepdim=True))
            d_score = _scaled(d_score, self.outer_scale)
            matmul(d_score, units, d.outer)
            if on_rows:
                matmul((lifted * d_score.mT).mT, backward(z, units, weights.outer), d.inner)
                return

            spread = torch.mul if self.outputs == 1 else matmul
            d_z = backward(z, units, spread(d_score.mT, weights.outer))
            while below:
                z, units = below.pop()
                layer, d_layer = weights.hidden[len(below)], d.hidden[len(below)]
                if self.bias:
                    d_layer.bias.copy_(d_z.sum(-2, keepdim=True))
                d_z = _scaled(d_z, self.hidden_scale)
                matmul(units.mT, d_z, d_layer.weights)
                d_z = backward(z, units, matmul(d_z, layer.weights.mT))
            matmul(lifted.mT, d_z, d.inner)

        return write

    def _affine(self, layer: Hidden, units: Units) -> Units:
        z = _scaled(matmul(units, layer.weights), self.hidden_scale)
        return z.add_(layer.bias) if self.bias else z

    def _score(self, weights: Weights, units: Units) -> Scores:
        score = _scaled(matmul(weights.outer, units.mT), self.outer_scale)
        return score.add_(weights.intercept) if self.intercept else score


def _scaled(values: Tensor, scale: float) -> Tensor:
    return values if scale == 1 else values.mul_(scale)
