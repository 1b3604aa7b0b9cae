"""(G + shift·I)⁻¹r, for shifts that stand well clear of G's rounding errors."""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.least_squares import REFINEMENTS, SETTLED, inverse_of
from risksweep_workers.convex.nested import Grams, Inverse, Vectors
from risksweep_workers.convex.stages import Problem, Shared, rounds, stages
from risksweep_workers.linalg import matmul

# From this order up, factors in float32 save more than their refinement costs.
ROUGH_FROM = 700
FIRM = 1e-5  # a shift of this share of G's trace hides the rounding errors of float32


def solve_shifted(
    gram: Grams, right: Vectors, shifts: Sequence[float]
) -> Annotated[Tensor, "seed shift system k"]:
    """For the leading block of each G that is as large as r. Both of G's triangles are read."""
    seeds, systems, k = right.shape
    gram, problems = gram[:, :k, :k], [Problem(k, k, shift) for shift in shifts]
    found, (stage,) = right.new_empty(seeds, len(shifts), systems, k), stages(problems, False)
    trace, unsolved = float(gram.diagonal(dim1=-2, dim2=-1).sum(-1).max()), stage.groups
    alone = [group for group in unsolved if group.shared is Shared.shift and k >= ROUGH_FROM]
    for groups in rounds([g for g in alone if FIRM <= shifts[g.members[0]] / trace <= 1 / FIRM]):
        some = [i for group in groups for i in group.members]
        shift = right.new_tensor([shifts[i] for i in some]).repeat_interleave(systems)
        inverse = inverse_of(gram.float(), 1, problems, groups, systems)
        solved, settled = _refined(gram, shift, right.repeat(1, len(some), 1), inverse)
        del inverse  # before the next is made
        if settled:
            found[:, some] = torch.unflatten(solved, 1, (-1, systems))
            unsolved = [group for group in unsolved if group not in groups]
    for group in unsolved:
        inverse = inverse_of(gram, 1, problems, [group], systems)
        solved = inverse.solve(right.repeat(1, len(group.members), 1))
        found[:, group.members] = torch.unflatten(solved, 1, (-1, systems))
    return found


def _refined(
    gram: Grams, shift: Annotated[Tensor, "system"], right: Vectors, rough: Inverse
) -> tuple[Vectors, bool]:
    """Solve in float32 for what is left in float64, and say whether that settled."""
    u, residual = torch.zeros_like(right), right
    for _ in range(1 + REFINEMENTS):
        unit = residual.abs().amax(-1, keepdim=True).clamp_(min=torch.finfo(right.dtype).tiny)
        correction = unit * rough.solve((residual / unit).float())
        u += correction
        if (correction.abs().amax(-1) <= SETTLED * u.abs().amax(-1)).all():
            return u, True
        residual = (right - matmul(u, gram)).addcmul_(u, shift[:, None], value=-1)
    return u, False
