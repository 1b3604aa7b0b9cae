"""Damped Newton steps on Σᵢ loss(zᵢ·u, yᵢ) + ½Σⱼ ridgeⱼ·uⱼ², for logistic losses."""

from typing import NamedTuple

import torch
from torch import Tensor

from risksweep_workers.convex.directions import Steering
from risksweep_workers.convex.stacks import Flags, Weights, assign, each, select, total
from risksweep_workers.linalg import EPS, matmul
from risksweep_workers.losses import Loss, PerRow, Scores

STEPS = 200
HALVINGS = 40
# The Newton decrement, as a share of the objective, at which a job takes its last step.
SETTLED = 1e-11
# A Newton step that moves no margin by 1 gives a dual point inside the domain, and so proves that
# a minimiser exists. Towards infinity, every step moves some margin by at least 1.
SHORT = 0.1
# A step that moves no score by this much bends the loss too little to need a search.
SAFE = 0.4


class Descent(NamedTuple):
    u: Weights
    converged: Flags  # the objective is at its infimum, or `u` separates the classes
    unbounded: Flags  # no finite u attains that infimum


class _Jobs(NamedTuple):
    place: Tensor
    y: Scores
    ridge: Weights
    u: Weights
    scores: Scores
    value: Tensor  # of the objective, roughly


def newton(
    steering: Steering, y: Scores, ridge: Weights, start: Weights, until_separated: bool = False
) -> Descent:
    """Minimise from `start`. Without a penalty, stop at the first u that separates the classes."""
    loss, no = steering.loss, torch.zeros_like(y[:, 0, 0], dtype=torch.bool)
    found = Descent(start.clone(), no, no.clone())
    places = torch.arange(len(y), device=y.device)
    jobs = _Jobs(places, y, ridge, start, matmul(start, steering.z.mT), y[:, 0, 0] * torch.nan)
    steering.under(ridge)
    for remaining in reversed(range(STEPS)):
        (index, y, ridge, u, scores, _), z = jobs, steering.z
        gradient = matmul(loss.gradient(scores, y), z).addcmul_(ridge, u)
        du = steering.direction(scores, y, -gradient)
        if u.shape[1] > 1:
            du = du - du.mean(1, keepdim=True)  # softmax ignores what all classes share
        change, decrement = matmul(du, z.mT), -total(gradient * du)
        length, value = _line_search(loss, jobs, du, change, decrement)
        going = each(length > 0)
        moved = torch.where(going, scores + each(length) * change, scores)
        u = torch.where(going, u + each(length) * du, u)
        jobs = jobs._replace(u=u, scores=moved, value=value - decrement / 2)

        short = change.abs().amax((1, 2)) < SHORT
        settled = decrement <= SETTLED * value
        unbounded = settled & ~short
        if until_separated:
            # With room to spare, so that rounding cannot part rows that coincide.
            unbounded |= margins(moved, y).amin(-1) > 1e-9 * moved.abs().amax((1, 2))
        done = settled | unbounded | (length == 0) | (not remaining)
        if done.any():
            outcome = Descent(jobs.u, settled | unbounded, unbounded)
            assign(found, index[done], select(outcome, done))
            if done.all():
                break
            jobs, steering = select(jobs, ~done), steering.among(~done)
    return found


def margins(scores: Scores, y: Scores) -> PerRow:
    """y·score; for K classes, the true class's lead over the best of the others."""
    own = (scores * y).sum(-2)
    return own if y.shape[-2] == 1 else own - scores.masked_fill(y > 0, -torch.inf).amax(-2)


def _line_search(
    loss: Loss, jobs: _Jobs, du: Weights, change: Scores, decrement: Tensor
) -> tuple[Tensor, Tensor]:
    """Halve each step until it gains enough. Return its length, or 0, and the value before it."""

    def objective(scores: Scores, u: Weights) -> Tensor:
        return loss.value(scores, jobs.y).sum(-1) + total(jobs.ridge * u.square()) / 2

    scores, length, safe = jobs.scores, torch.ones_like(decrement), change.abs().max() < SAFE
    value = jobs.value if safe and (jobs.value > decrement).all() else objective(scores, jobs.u)
    if safe:
        return length, value
    # A log-softmax is rounded at the scale of 1, however small it is.
    ceiling = value + 16 * EPS * (value + scores.shape[-1] * (scores.shape[1] > 1))
    for _ in range(HALVINGS):
        trial = objective(scores + each(length) * change, jobs.u + each(length) * du)
        enough = trial <= ceiling - 0.1 * length * decrement
        if enough.all():
            break
        length = length.where(enough, length / 2)
    return length * enough, value
