"""The lasso for every penalty at once: cheap steps find u's signs, and one solve its values."""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.coordinates import largest_eigenvalue
from risksweep_workers.convex.stacks import Design
from risksweep_workers.cost import blocks
from risksweep_workers.linalg import cholesky, matmul, substitute
from risksweep_workers.losses import Scores

Rows = Annotated[Tensor, "seed problem p"]

ROUNDS = (30, 60, 120, 240, 480)  # proximal steps before each attempt at the exact solution
GUESSES = 4  # in one attempt
# With each chosen column this far from the span of the earlier ones, the solution has ten digits.
REGULAR = 1e-5
TIE = 1e-9  # a column that is this near to being chosen may belong to another minimiser
GRAIN = 16  # systems are padded to a multiple of this order, so that they stack


def lasso_path(
    z: Design, y: Scores, weights: Annotated[Tensor, "seed 1 p"], strengths: Sequence[float]
) -> tuple[Annotated[Tensor, "seed lam output p"], Annotated[Tensor, "seed lam output"]]:
    """Minimise ½|zu − y|² + strength·Σ weightsⱼ|uⱼ|, for columns of unit length, or zero.

    The second result says where u is shown to be the only minimiser. Elsewhere it means nothing.
    """
    gram, shape = _Gram(z), (len(strengths), y.shape[1])
    cross = matmul(y, z).repeat(1, len(strengths), 1)
    threshold = y.new_tensor(strengths).repeat_interleave(y.shape[1])[:, None] * weights
    rough, path = torch.zeros_like(cross), torch.zeros_like(cross)
    solved = torch.zeros_like(cross[..., 0], dtype=torch.bool)
    for steps in ROUNDS:
        if not (left := ~solved.all(0)).any():
            break
        problems = gram, cross[:, left], threshold[:, left]
        rough[:, left] = start = _proximal(*problems, rough[:, left], steps)
        path[:, left], solved[:, left] = _exact(*problems, start, path[:, left], solved[:, left])
    return torch.unflatten(path, 1, shape), torch.unflatten(solved, 1, shape)


class _Gram:
    """zᵀz, which is formed only where it is cheaper to use than z."""

    def __init__(self, z: Design) -> None:
        self.formed = z.shape[2] <= 2 * z.shape[1]
        self.rows = matmul(z.mT, z) if self.formed else z.mT.contiguous()
        self.rough = self.rows.float()
        self.most = min(z.shape[1:])
        largest = largest_eigenvalue(self.times, z).nan_to_num_().clamp_(min=1)
        self.rate: Annotated[Tensor, "seed 1 1"] = 1 / largest

    def times(self, u: Rows) -> Rows:
        rows = self.rows if u.dtype == self.rows.dtype else self.rough
        image = matmul(u, rows)
        return image if self.formed else matmul(image, rows.mT)

    def block(self, seed: Tensor, chosen: Annotated[Tensor, "job k"]) -> Tensor:
        places = (seed[:, None] * self.rows.shape[1] + chosen).flatten()
        rows = self.rows.flatten(0, 1).index_select(0, places).view(*chosen.shape, -1)
        if self.formed:
            return rows.gather(2, chosen[:, None].expand(-1, chosen.shape[1], -1))
        return matmul(rows, rows.mT)


def _proximal(gram: _Gram, cross: Rows, threshold: Rows, u: Rows, steps: int) -> Rows:
    """Accelerated proximal gradient steps. They only guess, so float32 serves, in units of zᵀy."""
    unit = cross.abs().amax(-1, keepdim=True).clamp_(min=torch.finfo(cross.dtype).tiny)
    pull, high, u = ((t / unit).float() for t in (gram.rate * cross, gram.rate * threshold, u))
    low, ahead, rate = -high, u, gram.rate.float()
    for step in range(steps):
        moved = (ahead + pull).addcmul_(gram.times(ahead), rate, value=-1)
        moved -= moved.clamp(low, high)
        ahead, u = u.lerp(moved, 1 + step / (step + 5)), moved
    return u * unit


def _exact(
    gram: _Gram, cross: Rows, threshold: Rows, near: Rows, u: Rows, solved: Tensor
) -> tuple[Rows, Tensor]:
    """Solve for the signs of `near`, and guess again. Signs that repeat are a minimiser's."""
    free, going = threshold == 0, ~solved
    signs = near.sign().masked_fill_(free, 1)
    for _ in range(GUESSES):
        going = _solve(gram, cross - threshold * signs, signs != 0, going, u)
        pull = cross - gram.times(u)
        outside = pull.sign() * (pull.abs() > (1 - TIE) * threshold)
        before, signs = signs, outside.where(signs == 0, signs * ((u * signs > 0) | free))
        repeated = (signs == before).all(-1)
        solved, going = solved | (going & repeated), going & ~repeated
        if not going.any():
            break
    return u, solved


def _solve(gram: _Gram, right: Rows, active: Rows, wanted: Tensor, u: Rows) -> Tensor:
    """Write each wanted solution on its active columns to u, and say where there was one."""
    counts = active.sum(-1)
    wanted = wanted & (counts <= gram.most)
    orders = ((counts // GRAIN + 1) * GRAIN).clamp_(max=u.shape[-1]).masked_fill_(~wanted, 0)
    ranked = (~active).byte().argsort(dim=-1, stable=True)
    for k in orders[wanted].unique().tolist():
        jobs = (orders == k).nonzero()
        for some in blocks(len(jobs), k * gram.rows.shape[2]):
            seed, problem = jobs[some].T
            chosen = ranked[seed, problem, :k]
            at = seed[:, None], problem[:, None], chosen
            real = active[at].to(u.dtype)
            # The padding comes last, so clearing its columns clears it from the upper triangle.
            matrices = gram.block(seed, chosen).mul_(real[:, None])
            matrices.diagonal(dim1=-2, dim2=-1).fill_(1)
            lower, factored = cholesky(matrices)
            pivots = lower.diagonal(dim1=-2, dim2=-1).amin(-1).square()
            wanted[seed, problem] = (factored == k) & (pivots > REGULAR)
            half = substitute(lower, (right[at] * real)[:, None], back=False)
            u[seed, problem] = 0
            u[at] = substitute(lower, half, back=True)[:, 0]
    return wanted
