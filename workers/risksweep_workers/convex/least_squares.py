"""Many least-squares problems on the leading rows and columns of one matrix A.

Each minimises |Aθ − y|² + shift·|θ|², and takes the least norm among minimisers. A tall problem
is solved through AᵀA and a wide one through AAᵀ. Those Gram matrices grow by updates, and one
factorisation serves many problems. A Gram matrix loses half the digits, so every solution is
refined against A itself, and a job that does not settle is solved alone by SVD.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.convex.nested import (
    Grams,
    Inverse,
    Joined,
    SharedShift,
    SharedSize,
    Tridiagonal,
    Vectors,
)
from risksweep_workers.convex.stages import TRIDIAGONAL_FROM, Group, Problem, Shared, rounds, stages
from risksweep_workers.cost import CALL, ELEMENT, FLOP, Cost
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import EPS, add_gram, matmul, svd

# A correction this small, relative to the solution, leaves an error at the level of QR's.
SETTLED = 1e-8
REFINEMENTS = 6

Solutions = Annotated[Tensor, "seed problem output columns"]


def least_squares(
    a: Annotated[Tensor, "seed rows columns"],
    y: Annotated[Tensor, "seed output rows"],
    problems: Sequence[Problem],
    centre: Annotated[Tensor, "seed columns"] | None = None,
) -> tuple[Solutions, Annotated[Tensor, "seed problem"]]:
    """Return each problem's θ, and its matrix's rank where the shift is zero (else NaN).

    If A has been centred, `centre` is a typical row from before. A still carries the rounding
    errors of such rows, and they must not count as rank.
    """
    outputs, widest = y.shape[1], max(problem.columns for problem in problems)
    theta = a.new_zeros(len(a), len(problems), outputs, widest)
    rank = a.new_tensor([problem.size for problem in problems]).repeat(len(a), 1)
    solved = rank == 0

    for wide in (False, True):
        b = a.mT if wide else a
        gram, summed = None, 0
        for terms, size, groups in stages(problems, wide):
            gram, summed = add_gram(gram, b[:, summed:terms, :size]), terms
            for together in rounds(groups):
                some = [i for group in together for i in group.members]
                block = b[:, :terms, : together[0].size]
                shift = a.new_tensor([problems[i].shift for i in some for _ in range(outputs)])
                labels = y if outputs == 1 else y.repeat(1, len(some), 1)
                inverse = inverse_of(gram, terms, problems, together, outputs)
                fit, settled = _refined(block, gram, labels, wide, inverse, shift)
                del inverse  # before the next is made
                solved[:, some] = settled.view(len(a), -1, outputs).all(-1)
                theta[:, some, :, : fit.shape[-1]] = torch.unflatten(fit, 1, (-1, outputs))

    unsolved = (~solved).any(0).nonzero()[:, 0].tolist()
    for (rows, columns), some in positions(problems[i][:2] for i in unsolved).items():
        group = [unsolved[i] for i in some]
        seeds = (~solved[:, group]).any(1).nonzero()[:, 0]
        shift = a.new_tensor([problems[i].shift for i in group])
        removed = a.new_zeros(1, 1) if centre is None else centre[seeds, :columns]
        fit, found = _by_svd(a[seeds, :rows, :columns], y[seeds, :, :rows], shift, removed)
        fit = torch.nn.functional.pad(fit, (0, theta.shape[-1] - columns))
        for position, i in enumerate(group):
            redo = ~solved[seeds, i]
            theta[seeds[redo], i], rank[seeds[redo], i] = fit[redo, position], found[redo]

    rank[:, [i for i, problem in enumerate(problems) if problem.shift > 0]] = torch.nan
    return theta, rank


def least_squares_cost(problems: Sequence[Problem], outputs: int) -> Cost:
    calls, flops, elements, largest = 20, 0.0, 0.0, 0
    for wide in (False, True):
        summed = 0
        for terms, size, groups in stages(problems, wide):
            flops += (terms - summed) * size**2
            summed, largest = terms, max(largest, size)
            for together in rounds(groups):
                k, systems = together[0].size, outputs * sum(len(g.members) for g in together)
                calls += 40 + 40 * len(together)
                flops += sum(group.work for group in together) / 3 + 6 * systems * k * (terms + k)
                elements += 2 * k * (k * len(together) + terms) + 8 * systems * (k + terms) + 8000
    columns = max(problem.columns for problem in problems)
    # Room for the SVD of the largest problem, which any job may need, or for a round's factors.
    scratch = 8 * (6 * largest**2 + 3 * max(problem.rows * problem.columns for problem in problems))
    scratch += 48 * outputs * sum(problem.rows + problem.columns for problem in problems)
    seconds = flops * FLOP + elements * ELEMENT
    return Cost(calls * CALL, seconds, 8 * outputs * len(problems) * columns, scratch)


def inverse_of(
    gram: Grams, terms: int, problems: Sequence[Problem], groups: list[Group], outputs: int
) -> Inverse:
    parts: list[Inverse] = []
    for members, size, shared in groups:
        # Each output is one more system for the same factorisation.
        systems = [problems[i] for i in members for _ in range(outputs)]
        if shared is Shared.shift:
            parts.append(SharedShift(gram, terms, [s.size for s in systems], systems[0].shift))
        else:
            kind = Tridiagonal if gram.is_cpu and size >= TRIDIAGONAL_FROM else SharedSize
            parts.append(kind(gram, terms, size, [s.shift for s in systems]))
    return Joined(parts) if len(parts) > 1 else parts[0]


def _refined(
    b: Annotated[Tensor, "seed terms k"],
    gram: Grams,
    y: Annotated[Tensor, "seed system rows"],  # or one row for all systems
    wide: bool,
    inverse: Inverse,
    shift: Annotated[Tensor, "system"],
) -> tuple[Annotated[Tensor, "seed system columns"], Annotated[Tensor, "seed system"]]:
    """Solve (BᵀB + shift)u = right, and return θ and whether it settled.

    Tall: B = A, right = Aᵀy and θ = u. Wide: B = Aᵀ, right = y and θ = Aᵀu.
    """
    y = y[..., : b.shape[2 if wide else 1]]

    def residual(u: Vectors, image: Tensor) -> Vectors:
        unshifted = y - matmul(image, b) if wide else matmul(y - image, b)
        return unshifted.addcmul_(u, shift[:, None], value=-1)

    u = inverse.solve(y if wide else matmul(y, b))
    settled = torch.zeros_like(inverse.trusted)
    for _ in range(REFINEMENTS):
        correction = inverse.solve(residual(u, matmul(u, b.mT)))
        u += correction.masked_fill_(settled[..., None], 0)
        settled = correction.abs().amax(-1) <= SETTLED * u.abs().amax(-1)
        if (settled | ~inverse.trusted).all():
            break
    if not wide:
        return u, settled & inverse.trusted

    # Where A lacks rank, u holds residual / shift, and Aᵀu cancels that only up to rounding.
    theta = matmul(u, b.mT)
    row_squares = gram.diagonal(dim1=-2, dim2=-1)[:, None, : u.shape[-1]]
    rounding = EPS * (u.square_() * row_squares).sum(-1).sqrt_()
    settled &= rounding <= SETTLED * torch.linalg.vector_norm(theta, dim=-1)
    return theta, settled & inverse.trusted


def _by_svd(
    a: Annotated[Tensor, "seed rows columns"],
    y: Annotated[Tensor, "seed output rows"],
    shift: Annotated[Tensor, "problem"],
    centre: Annotated[Tensor, "seed columns"],
) -> tuple[Solutions, Annotated[Tensor, "seed"]]:
    """θ = V·diag(s / (s² + shift))·Uᵀy, where s below max(rows, columns)·ε·s₁ counts as zero.

    Here s₁ is that of A before `centre` was taken from its rows.
    """
    u, s, vh = svd(a)
    largest = (s[:, 0].square() + a.shape[1] * centre.square().sum(-1)).sqrt()
    kept = s > max(a.shape[1:]) * EPS * largest[:, None]
    gain = torch.where(kept[:, None], 1 / (s[:, None] + shift[:, None] / s[:, None]), 0)
    theta = (gain[:, :, None] * (y @ u)[:, None]).flatten(1, 2) @ vh
    return torch.unflatten(theta, 1, (len(shift), -1)), kept.sum(-1).to(a.dtype)
