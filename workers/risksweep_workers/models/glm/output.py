"""The arithmetic of f = output(⟨θ,φ⟩), which is that of the linear model under another loss."""

from dataclasses import dataclass

from torch import Tensor

from risksweep_workers.functions import Activation, Relu
from risksweep_workers.losses import Loss, PerRow, Scores
from risksweep_workers.models.base import Gradient, Predictions, Thetas
from risksweep_workers.models.features import Features


@dataclass(frozen=True)
class Through(Loss):
    """loss(output(score), y). It is not convex."""

    loss: Loss
    output: Activation

    def value(self, score: Scores, y: Scores) -> PerRow:
        return self.loss.value(self.output(score), y)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        value = self.output(score)
        upstream = self.loss.gradient(value, y)
        # A ReLU takes its slope from the right at zero, or θ = 0 would never move.
        if self.output == Relu():
            return upstream * (score >= 0)
        return upstream * self.output.slope(score.clone(), value)


@dataclass(frozen=True)
class Composed:
    linear: Features
    output: Activation

    def predict(self, lifted: Tensor, theta: Thetas) -> Predictions:
        return self.output(self.linear.predict(lifted, theta))

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        return self.linear.gradient(theta, Through(loss, self.output), out)
