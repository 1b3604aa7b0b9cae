"""L-BFGS on very many rows, for nested classes at once, where a few digits are enough."""

from collections import deque
from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.relaxed import SoftError
from risksweep_workers.convex.stacks import Weights, each, total
from risksweep_workers.linalg import cholesky, matmul
from risksweep_workers.losses import Loss, Scores

STEPS = 150
MEMORY = 10
HALVINGS = 12
# A class is done when its next step promises this share of its excess over the Bayes score.
SETTLED = 1e-6
# Features that are this close to a combination of earlier ones are not stretched any further.
COLLINEAR = 1e-10

Pair = tuple[Weights, Weights, Tensor]  # a step, the gradient's change, and 1 / their product


class Whitening:
    """θ = L⁻ᵀu, where LLᵀ is the features' mean Gram matrix. A prefix of u gives a prefix of θ."""

    def __init__(self, design: Annotated[Tensor, "n p"]) -> None:
        self.design = design
        gram = matmul(design.T, design) / len(design)
        gram.diagonal().mul_(1 + COLLINEAR).masked_fill_(gram.diagonal() == 0, 1)
        self.lower = cholesky(gram[None])[0][0]

    def theta(self, u: Weights) -> Weights:
        rows = u.flatten(0, 1).T
        theta: Tensor = torch.linalg.solve_triangular(self.lower.T, rows, upper=True)
        return theta.T.reshape(u.shape)

    def scores(self, u: Weights) -> Scores:
        return torch.unflatten(matmul(self.theta(u).flatten(0, 1), self.design.T), 0, u.shape[:2])

    def mean(self, values: Scores) -> Weights:
        """The mean over rows of values × whitened features."""
        rows = matmul(values.flatten(0, 1), self.design).T / len(self.design)
        mean: Tensor = torch.linalg.solve_triangular(self.lower, rows, upper=False)
        return mean.T.reshape(*values.shape[:2], -1)


def quasi_newton(
    loss: Loss | SoftError,
    basis: Whitening,
    y: Annotated[Tensor, "1 output n"],
    start: Weights,
    inside: Annotated[Tensor, "job 1 p"],
    ridge: Annotated[Tensor, "job"],
) -> Weights:
    """Lower mean loss + ½·ridge·|u|², moving only the coordinates `inside` each class."""

    def objective(scores: Scores, u: Weights) -> Tensor:
        return loss.value(scores, y).mean(-1) + ridge * total(u.square()) / 2

    def derivative(slopes: Scores, u: Weights) -> Weights:
        return (basis.mean(slopes) + each(ridge) * u) * inside

    u, scores = start, basis.scores(start)
    value, slopes = objective(scores, u), loss.gradient(scores, y)
    gradient, least = derivative(slopes, u), loss.value(loss.bayes_score(y), y).mean(-1)
    negligible = 1e-6 * (value - least).abs()
    # The first step's scale is the inverse curvature on the way from each score to its label.
    scale = total((scores - y).square()) / total((slopes * (scores - y)).abs())
    scale = scale if loss.regression else torch.full_like(value, 4)
    pairs: deque[Pair] = deque(maxlen=MEMORY)
    going = scale.isfinite()
    for _ in range(STEPS):
        du = -_inverse_hessian(pairs, scale, gradient)
        promise = -total(gradient * du)
        going &= promise > SETTLED * ((value - least).abs() + negligible)
        if not going.any():
            break
        du = du.where(each(going), 0)
        change, length = basis.scores(du), torch.ones_like(value)
        for _ in range(HALVINGS):
            reached = objective(scores.addcmul(each(length), change), u + each(length) * du)
            if not (short := going & ~(reached < value - 1e-4 * length * promise)).any():
                break
            length = torch.where(short, length / 4, length)
        going &= ~short
        length, value = each(length * going), reached.where(going, value)

        u, scores, before = u + length * du, scores.addcmul_(length, change), gradient
        gradient = derivative(loss.gradient(scores, y), u)
        step, turn = length * du, gradient - before
        product = total(step * turn)
        pairs.append((step, turn, each(torch.where(product > 0, 1 / product, 0))))
        scale = torch.where(product > 0, product / total(turn.square()), 4 * scale)
    return u


def _inverse_hessian(pairs: Sequence[Pair], scale: Tensor, vector: Weights) -> Weights:
    """The two-loop recursion."""
    shares = []
    for step, turn, inverse in reversed(pairs):
        shares.append(inverse * (step * vector).sum((1, 2), keepdim=True))
        vector = vector.addcmul(shares[-1], turn, value=-1)
    vector = vector * each(scale)
    for (step, turn, inverse), share in zip(pairs, reversed(shares), strict=True):
        vector.addcmul_(share - inverse * (turn * vector).sum((1, 2), keepdim=True), step)
    return vector
