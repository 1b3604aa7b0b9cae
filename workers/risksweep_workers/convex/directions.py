"""Newton's step for a logistic loss: (ridge + ZᵀWZ)·du = g, where |Z| is at most 1.

The Hessian only steers. The gradient, which is in float64, decides where the steps end.
"""

from collections.abc import Callable
from copy import copy
from typing import Annotated, Self

import torch
from torch import Tensor

from risksweep_workers.convex.panels import Panels
from risksweep_workers.convex.stacks import Design, Flags, Weights, each, select
from risksweep_workers.convex.systems import Factor, weighted_gram, with_diagonal
from risksweep_workers.losses import Loss, Scores

# A factorisation costs as much as one step of conjugate gradients for every few unknowns: for two
# classes, and for more.
UNKNOWNS_PER_STEP = 10, 6
FEWEST_STEPS = 12
AIM = 1e-9  # a relative error in u that no step need get below
BENT = 0.01  # a usual mean curvature
# Curvatures are below 1, so a ridge in this range hides the rounding errors of float32.
FIRM = 1e-5, 1e10
NEGLIGIBLE = 1e-12  # a curvature beside such a ridge. Far smaller ones would slow float32 down
WORTHWHILE = 2**14  # entries of one Z

Solve = Callable[[Weights], Weights]


def is_preconditioned(columns: int, outputs: int) -> bool:
    """Whether ZᵀWZ serves the conjugate gradients, which then need no orthonormal columns."""
    return outputs == 1 and _price(columns, outputs) > 0


def _price(columns: int, outputs: int) -> int:
    """What ZᵀWZ and its factor cost, in steps of conjugate gradients; 0 if those would not pay."""
    steps = outputs * columns // UNKNOWNS_PER_STEP[outputs > 1]
    return steps if steps >= FEWEST_STEPS else 0


class Steering:
    """Finds the steps along a whole path of ridges.

    Large systems take conjugate gradients, until those have cost as much as forming ZᵀWZ would.
    For two classes the last such matrix preconditions them, under later ridges too.
    """

    def __init__(self, loss: Loss, z: Design, outputs: int, exactly: bool = False) -> None:
        self.loss, self.z, self.outputs = loss, z, outputs
        self.price = 0 if exactly else _price(z.shape[2], outputs)
        self.spent = self.price if outputs == 1 else 0
        self.panels: Panels | None = None
        self.gram: Annotated[Tensor, "job k k"] | None = None
        self.factor: Factor | None = None  # of that matrix and the ridge

    def under(self, ridge: Weights) -> None:
        """Round Z to float32, where the Hessian can spare the digits. An intercept has no ridge."""
        rest = ridge[..., 1:]
        firm = self.z[0].numel() >= WORTHWHILE and rest.numel() and (rest >= FIRM[0]).all()
        dtype = torch.float32 if firm and ridge.max() <= FIRM[1] else self.z.dtype
        if self.panels is None or self.panels.z.dtype != dtype:
            self.panels = Panels.of(self.z.to(dtype), self.outputs)
        self.ridge, self.factor = ridge, None

    def among(self, jobs: Flags) -> Self:
        """A copy that serves only these jobs, under the same ridge."""
        assert self.panels
        some = copy(self)
        some.z, some.ridge, some.panels = self.z[jobs], self.ridge[jobs], select(self.panels, jobs)
        some.gram, some.factor = None if self.gram is None else self.gram[jobs], None
        return some

    def direction(self, scores: Scores, y: Scores, g: Weights) -> Weights:
        assert self.panels
        if self.outputs > 1:  # its matrix is too dear to factor again for each ridge
            self.spent = 0
        if self.spent < self.price:
            du, solved = self._conjugate_gradients(self.panels, scores, y, g)
            if solved:
                return du
        z, curvature = self.panels.z.flatten(1, 2)[:, : y.shape[-1]], self.loss.hessian(scores, y)
        self.gram, self.factor, self.spent = weighted_gram(z, _like(z, curvature)), None, 0
        return self._by_gram(g)

    def _by_gram(self, g: Weights) -> Weights:
        assert self.gram is not None
        if self.factor is None:
            gram = self.gram.to(self.ridge.dtype, copy=True)
            self.factor = Factor(with_diagonal(gram, self.ridge))
        return self.factor.step(g)

    def _conjugate_gradients(
        self, panels: Panels, scores: Scores, y: Scores, g: Weights
    ) -> tuple[Weights, bool]:
        """Solve without a matrix, ever more tightly as g shrinks, and say whether that succeeded.

        A row's Hessian is diag(w) for two classes, and diag(w) − wwᵀ for more, whose chances are w.
        """
        softmax, dtype = self.outputs > 1, panels.z.dtype
        w = scores.softmax(1) if softmax else self.loss.hessian(scores, y)[:, 0]
        bend = (w * (1 - w) if softmax else w).mean((1, 2), keepdim=True)
        precondition: Solve = self._by_gram
        if softmax:  # the diagonal of the mean class's Hessian, for orthonormal columns
            precondition = (self.ridge + bend).reciprocal_().to(dtype).mul
        length, w = _dot(g, g).sqrt(), panels.cut(_like(panels.z, w))
        ridge, residual = self.ridge.to(dtype), (g / length).to(dtype)
        du, search = torch.zeros_like(residual), precondition(residual)
        size = _dot(residual, search)
        error = length * (size / (2 * scores[0].numel())).sqrt()
        # That understates the slopes' error where they hardly move the scores, or bend the loss.
        spread = (scores.amax(-1) - scores.amin(-1)).amax(1)
        aim = AIM * each(spread).minimum((bend / BENT).sqrt()).clamp_(max=1)
        share = error.maximum(aim / error).clamp_(1e-4, 0.1)
        enough = share.square().to(dtype) * size
        for _ in range(self.price):
            if not (going := size > enough).any():
                break
            self.spent += 1
            slopes = panels.scores(search).mul_(w)
            if softmax:
                slopes.addcmul_(w, slopes.sum(2, keepdim=True), value=-1)
            image = panels.sums(slopes).addcmul_(ridge, search)
            rate = (size / _dot(search, image)).where(going, 0)
            du.addcmul_(rate, search)
            scaled = precondition(residual.addcmul_(rate, image, value=-1))
            before, size = size, _dot(residual, scaled)
            search = scaled.addcmul_((size / before).where(going, 0), search)
        return du * length, bool((size <= enough).all())


def _like(z: Tensor, curvature: Tensor) -> Tensor:
    """The curvature in the type of z."""
    if z.dtype == curvature.dtype:
        return curvature
    return curvature.masked_fill(curvature.abs() < NEGLIGIBLE, 0).to(z.dtype)


def _dot(a: Weights, b: Weights) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)
