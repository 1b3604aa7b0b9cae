"""Damped Newton steps on Σᵢ loss(zᵢ·u, yᵢ) + ½Σⱼ ridgeⱼ·uⱼ², for logistic losses."""

from typing import NamedTuple

import torch
from torch import Tensor

from risksweep_workers.convex.directions import direction, rounded
from risksweep_workers.convex.panels import Panels
from risksweep_workers.convex.stacks import Design, Flags, Weights, assign, each, select, total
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
    z: Design
    rough: Panels  # z as the Hessian needs it
    y: Scores
    ridge: Weights
    u: Weights
    scores: Scores


def newton(
    loss: Loss, z: Design, y: Scores, ridge: Weights, start: Weights, until_separated: bool = False
) -> Descent:
    """Minimise from `start`. Without a penalty, stop at the first u that separates the classes."""
    no = torch.zeros_like(z[:, 0, 0], dtype=torch.bool)
    found = Descent(start.clone(), no, no.clone())
    places, rough = torch.arange(len(z), device=z.device), rounded(z, ridge, y.shape[1])
    jobs = _Jobs(places, z, rough, y, ridge, start, matmul(start, z.mT))
    for remaining in reversed(range(STEPS)):
        index, z, rough, y, ridge, u, scores = jobs
        gradient = matmul(loss.gradient(scores, y), z).addcmul_(ridge, u)
        du = direction(loss, rough, scores, y, ridge, -gradient, until_separated)
        if u.shape[1] > 1:
            du = du - du.mean(1, keepdim=True)  # softmax ignores what all classes share
        change, decrement = matmul(du, z.mT), -total(gradient * du)
        length, value = _line_search(loss, jobs, scores, du, change, decrement)
        going = each(length > 0)
        moved = torch.where(going, scores + each(length) * change, scores)
        jobs = jobs._replace(u=torch.where(going, u + each(length) * du, u), scores=moved)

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
            jobs = select(jobs, ~done)
    return found


def margins(scores: Scores, y: Scores) -> PerRow:
    """y·score; for K classes, the true class's lead over the best of the others."""
    own = (scores * y).sum(-2)
    return own if y.shape[-2] == 1 else own - scores.masked_fill(y > 0, -torch.inf).amax(-2)


def _line_search(
    loss: Loss, jobs: _Jobs, scores: Scores, du: Weights, change: Scores, decrement: Tensor
) -> tuple[Tensor, Tensor]:
    """Halve each step until it gains enough. Return its length, or 0, and the value before it."""

    def objective(scores: Scores, u: Weights) -> Tensor:
        return loss.value(scores, jobs.y).sum(-1) + total(jobs.ridge * u.square()) / 2

    value, length = objective(scores, jobs.u), torch.ones_like(decrement)
    if change.abs().max() < SAFE:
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
