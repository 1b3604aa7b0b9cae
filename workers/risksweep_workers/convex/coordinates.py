"""Changes of variable θ ↦ u that keep the penalty diagonal and make the design well scaled."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from risksweep_workers.convex.stacks import Design, Weights
from risksweep_workers.linalg import EPS, eigh, matmul, svd

# Below this ratio of its extreme eigenvalues, a Gram matrix has too few digits left.
WELL_CONDITIONED = 1e-5
POWER_STEPS = 10


class Coordinates(NamedTuple):
    """Scores are z·u, and the penalty is that of weights·u. Any intercept stays first."""

    z: Design
    weights: Annotated[Tensor, "job 1 p"]  # 0 on an intercept
    live: Annotated[Tensor, "job 1 p"]  # false where a column of z is zero
    intercept: bool
    theta: Callable[[Annotated[Tensor, "job row p"]], Annotated[Tensor, "job row width"]]


def whitened(design: Design, intercept: bool, quick: bool = False) -> Coordinates:
    """Orthonormal columns, at most n of them, that keep the l2 norm.

    θ has no part that the rows cannot see, so it is the least that gives its scores. As in least
    squares, singular values below max(n, p)·ε·σ₁ count as zero. If `quick`, the columns may be
    orthogonal to only ten digits.
    """
    centred, mean = _centred(design, intercept)
    n, p = centred.shape[1:]
    k = min(n - intercept, p)
    left, values, right = (_through_gram if quick and k else _leading)(centred, k)
    # Centred columns still carry the rounding errors of the columns as they were.
    largest = (values[..., :1].square() + n * mean.square().sum(-1, keepdim=True)).sqrt()
    live = values > max(n, p) * EPS * largest
    weights = torch.where(live, 1 / values, 1)
    return _completed(
        left.mul_(live), weights, live, intercept, mean, lambda u: matmul(u * weights * live, right)
    )


def standardised(design: Design, intercept: bool) -> Coordinates:
    """Columns of unit length, which keeps every norm and every zero."""
    centred, mean = _centred(design, intercept)
    lengths = torch.linalg.vector_norm(centred, dim=1, keepdim=True)
    live = lengths > 0
    weights = torch.where(live, 1 / lengths, 1)
    return _completed(centred * weights, weights, live, intercept, mean, lambda u: u * weights)


def shrunk(design: Design, intercept: bool) -> Coordinates:
    """One factor on all columns, which brings the largest singular value to about 1."""
    centred, mean = _centred(design, intercept)
    square = largest_eigenvalue(lambda u: matmul(matmul(u, centred.mT), centred), centred)
    weights = square.rsqrt().expand_as(mean)
    return _completed(centred * weights, weights, weights > 0, intercept, mean, weights.mul)


def largest_eigenvalue(
    times: Callable[[Weights], Weights], z: Design
) -> Annotated[Tensor, "job 1 1"]:
    """That of zᵀz, given its product with a row, by power iteration. It may be NaN if z is zero."""
    vector = torch.arange(z.shape[2], device=z.device).double().cos().expand_as(z[:, :1])
    for _ in range(POWER_STEPS):
        size: Tensor = torch.linalg.vector_norm(vector := times(vector), dim=-1, keepdim=True)
        vector /= size
    return 1.1 * size  # the iteration falls a little short


def _leading(a: Design, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The first k singular triples."""
    left, values, right = svd(a)
    return left[..., :k], values[:, None, :k], right[:, :k]


def _through_gram(a: Design, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same, several times faster for the matrices that are well conditioned."""
    wide = a.shape[2] > a.shape[1]
    tall = a.mT if wide else a
    squares, short = (part[..., -k:].flip(-1) for part in eigh(matmul(tall.mT, tall)))
    values = squares[:, None].sqrt()
    long = matmul(tall, short).div_(values)
    left, right = (short, long.mT) if wide else (long, short.mT)
    if (poor := ~(squares[:, -1] > WELL_CONDITIONED * squares[:, 0])).any():
        left[poor], values[poor], right[poor] = _leading(a[poor], k)
    return left, values, right


def _centred(design: Design, intercept: bool) -> tuple[Design, Annotated[Tensor, "job 1 p"]]:
    """The penalised columns, less what an intercept can absorb."""
    if not intercept:
        return design, torch.zeros_like(design[:, :1])
    first = design[:, :1, 1:]
    shifted = design[..., 1:] - first  # so that a constant column gives exact zeros
    rest = shifted.mean(1, keepdim=True)
    return shifted.sub_(rest), first + rest


def _completed(
    z: Design,
    weights: Tensor,
    live: Tensor,
    intercept: bool,
    mean: Tensor,
    slopes: Callable[[Weights], Weights],
) -> Coordinates:
    if not intercept:
        return Coordinates(z, weights, live, False, slopes)
    height = z.shape[1] ** -0.5

    def theta(u: Weights) -> Weights:
        found = slopes(u[..., 1:])
        return torch.cat([height * u[..., :1] - (found * mean).sum(-1, keepdim=True), found], -1)

    z, live = pad(z, (1, 0), value=height), pad(live, (1, 0), value=True)
    return Coordinates(z, pad(weights, (1, 0)), live, True, theta)
