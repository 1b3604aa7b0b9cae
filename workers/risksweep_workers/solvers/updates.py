"""One step of a stack of runs, in place, from the sum of the loss's gradients over a batch.

A quadratic penalty joins the gradient. The l1 penalty is a proximal step after the move, with
the weight that the move gave to the gradient, so that the fixed points are the minimisers.
"""

from typing import Annotated, NamedTuple, Self

import torch
from torch import Tensor

from risksweep_workers.solvers.iterative import soft_threshold

Stacked = Annotated[Tensor, "run seed p"]  # the last two axes may broadcast


class Runs(NamedTuple):
    theta: Stacked
    gradient: Stacked
    rate: Stacked  # lr, times each parameter's own factor
    ridge: Stacked | None  # batch·lam·ω², under a quadratic penalty
    lasso: Stacked | None  # batch·lam·ω, under l1


class Update:
    """θ ← θ − lr·g."""

    def __init__(self, runs: Runs, batch: int) -> None:
        self.theta, self.gradient, self.rate, self.ridge, self.lasso = runs
        self.batch, self.taken = batch, 0

    def first(self, runs: int) -> Self:
        """Drop the runs after these, which have ended."""
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value[:runs])
        return self

    def step(self, factor: float) -> None:
        """Move by this factor of the rate."""
        self.taken += 1
        if self.ridge is not None:
            self.gradient.addcmul_(self.theta, self.ridge)
        direction, rate, weight = self.move()
        self.theta.addcmul_(direction, rate, value=-factor * weight)
        if self.lasso is not None:
            soft_threshold(self.theta, rate * self.lasso * (factor * weight * self.gathered()))

    def move(self) -> tuple[Stacked, Stacked, float]:
        """Three factors, whose product is the move."""
        return self.gradient, self.rate, 1 / self.batch

    def gathered(self) -> float:
        """The total weight of the gradients in the direction."""
        return 1.0


class HeavyBall(Update):
    """v ← momentum·v + g, and θ ← θ − lr·v."""

    def __init__(self, runs: Runs, batch: int, momentum: float) -> None:
        super().__init__(runs, batch)
        self.momentum, self.velocity = momentum, torch.zeros_like(self.theta)

    def move(self) -> tuple[Stacked, Stacked, float]:
        torch.add(self.gradient, self.velocity, alpha=self.momentum, out=self.velocity)
        return self.velocity, self.rate, 1 / self.batch

    def gathered(self) -> float:
        return (1 - self.momentum**self.taken) / (1 - self.momentum)


class Adaptive(HeavyBall):
    """θ ← θ − lr·m / (√s + ε), where m and s are running means of g and g², less their bias."""

    def __init__(
        self, runs: Runs, batch: int, momentum: float, beta2: float, epsilon: Stacked
    ) -> None:
        super().__init__(runs, batch, momentum)
        self.beta2, self.epsilon = beta2, batch * epsilon
        self.squares, self.scaled = torch.zeros_like(self.theta), torch.empty_like(self.theta)

    def move(self) -> tuple[Stacked, Stacked, float]:
        velocity, _, _ = super().move()
        self.squares.mul_(self.beta2).addcmul_(self.gradient, self.gradient, value=1 - self.beta2)
        root = torch.sqrt(self.squares, out=self.scaled)
        torch.add(self.epsilon, root, alpha=(1 - self.beta2**self.taken) ** -0.5, out=root)
        return velocity, torch.div(self.rate, root, out=root), 1 / self.gathered()
