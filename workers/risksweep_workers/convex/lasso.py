"""The lasso by active sets, which takes a few solves where the columns are far from collinear."""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.stacks import Design
from risksweep_workers.convex.systems import Factor
from risksweep_workers.linalg import cholesky, matmul
from risksweep_workers.losses import Scores

GUESSES = 12
# With every eigenvalue of the Gram matrix above this, the minimiser is unique and has ten digits.
REGULAR = 1e-5


def lasso_path(
    z: Design, y: Scores, weights: Annotated[Tensor, "seed 1 p"], strengths: Sequence[float]
) -> tuple[Annotated[Tensor, "seed lam output p"], Annotated[Tensor, "seed lam output"]]:
    """Minimise ½|zu − y|² + strength·Σ weightsⱼ|uⱼ|, for columns of unit length, or zero.

    Guess the signs of u, solve for it, and guess again. Signs that repeat meet the optimality
    conditions. Guesses can cycle, so the second result says which problems were solved.
    """
    (seeds, outputs, _), p = y.shape, z.shape[2]
    gram, cross = matmul(z.mT, z), matmul(y, z)
    gram.diagonal(dim1=-2, dim2=-1).fill_(1 - REGULAR)
    regular = cholesky(gram.clone())[1] == p
    gram.diagonal(dim1=-2, dim2=-1).fill_(1)

    path = y.new_zeros(seeds, len(strengths), outputs, p)
    solved = torch.zeros_like(path[..., 0], dtype=torch.bool)
    u = torch.zeros_like(cross)
    for place in sorted(range(len(strengths)), key=lambda place: -strengths[place]):
        threshold, signs = strengths[place] * weights, torch.full_like(u, torch.nan)
        for remaining in reversed(range(GUESSES)):
            pull = u + cross - matmul(u, gram)
            before, signs = signs, pull.sign() * (pull.abs() > threshold)
            signs.masked_fill_(threshold == 0, 1)
            solved[:, place] = (signs == before).all(-1) & regular[:, None]
            seed, output = (~solved[:, place] & regular[:, None]).nonzero().T
            if not (len(seed) and remaining):
                break
            active = signs[seed, output, None].abs()
            right = (cross - threshold * signs)[seed, output, None] * active
            u[seed, output] = Factor(gram[seed].mul_(active).mul_(active.mT)).solve(right)[:, 0]
        path[:, place] = u
    return path, solved
