"""The linear system of one Newton step: (E + ZᵀWZ)·du = g + ZᵀW·h.

E is diagonal, and W holds each row's curvature. A solver also returns W·(Z·du − h), the change in
each row's slope.
"""

from itertools import combinations_with_replacement
from typing import Annotated

from torch import Tensor

from risksweep_workers.convex.stacks import Design, Weights, each
from risksweep_workers.linalg import cholesky, matmul, substitute
from risksweep_workers.losses import Hessians, Scores

# Shares of the diagonal that are added to it, each only if the last gave no factor. They shorten
# a step in directions that rounding hides, and do not move the point that steps converge to.
DAMPING = (1e-15, 1e-13, 1e-11, 1e-8, 1e-4)


class Factor:
    """Solves with positive semidefinite matrices."""

    def __init__(self, matrices: Annotated[Tensor, "job k k"]) -> None:
        self.lower, failed = self._attempt(matrices.clone(), DAMPING[0])
        for damping in DAMPING[1:]:
            if not failed.any():
                break
            jobs = failed.nonzero()[:, 0]
            self.lower[jobs], failed[jobs] = self._attempt(matrices[jobs], damping)

    def solve(self, right: Annotated[Tensor, "job row k"]) -> Annotated[Tensor, "job row k"]:
        return substitute(self.lower, substitute(self.lower, right, back=False), back=True)

    def step(self, g: Weights) -> Weights:
        """For one unknown for each weight, in the type of g."""
        right = g.flatten(1)[:, None].to(self.lower.dtype)
        return self.solve(right).reshape(g.shape).to(g.dtype)

    @staticmethod
    def _attempt(matrices: Tensor, damping: float) -> tuple[Tensor, Tensor]:
        diagonal = matrices.diagonal(dim1=-2, dim2=-1)
        diagonal.mul_(1 + damping).masked_fill_(diagonal <= 0, 1)
        lower, factored = cholesky(matrices)
        return lower, factored < matrices.shape[-1]


class Primal:
    """One unknown for each weight."""

    def __init__(self, z: Design, curvature: Hessians, diagonal: Weights) -> None:
        self.z, self.curvature = z, curvature
        self.factor = Factor(with_diagonal(weighted_gram(z, curvature), diagonal))

    def solve(self, g: Weights, h: Scores) -> tuple[Weights, Scores]:
        du = self.factor.step(g + matmul(_curved(self.curvature, h), self.z))
        return du, _curved(self.curvature, matmul(du, self.z.mT) - h)


class Dual:
    """One unknown for each row, for one output. E must be positive, an intercept apart."""

    def __init__(self, z: Design, curvature: Hessians, diagonal: Weights, intercept: bool) -> None:
        self.z, self.root, self.intercept = z, curvature[:, 0].sqrt(), intercept
        self.compliance = 1 / diagonal
        self.compliance[..., :intercept] = 0
        scaled = (z * self.compliance.sqrt()).mul_(self.root.mT)
        matrices = matmul(scaled, scaled.mT)
        matrices.diagonal(dim1=-2, dim2=-1).add_(1)
        self.factor = Factor(matrices)
        if intercept:
            self.constant = self.root * z[:, None, :, 0]
            self.response = self.factor.solve(self.constant)

    def solve(self, g: Weights, h: Scores) -> tuple[Weights, Scores]:
        v = self.factor.solve(self.root * (matmul(self.compliance * g, self.z.mT) - h))
        if self.intercept:
            unmet = g[:, 0, 0] - (self.constant * v).sum((1, 2))
            shift = each(unmet / (self.constant * self.response).sum((1, 2)))
            v = v + shift * self.response
        slopes = self.root * v
        du = self.compliance * (g - matmul(slopes, self.z))
        if self.intercept:
            du[..., :1] = shift
        return du, slopes


def _curved(curvature: Hessians, change: Scores) -> Scores:
    if change.shape[1] == 1:
        return curvature[:, 0] * change
    return (curvature * change[:, None]).sum(2)


def with_diagonal(gram: Annotated[Tensor, "job k k"], diagonal: Weights) -> Tensor:
    """Add E in place. One row of it may serve every output."""
    gram.diagonal(dim1=-2, dim2=-1).unflatten(-1, (-1, diagonal.shape[-1])).add_(diagonal)
    return gram


def weighted_gram(z: Design, curvature: Hessians) -> Annotated[Tensor, "job k k"]:
    """ZᵀWZ, with one block for each pair of outputs."""
    (jobs, _, p), outputs = z.shape, curvature.shape[1]
    if outputs == 1:
        scaled = z * curvature[:, 0].sqrt().mT
        return matmul(scaled.mT, scaled)
    gram = z.new_empty(jobs, outputs, p, outputs, p)
    for k, other in combinations_with_replacement(range(outputs), 2):
        block = matmul((z * curvature[:, k, other, :, None]).mT, z)
        gram[:, k, :, other] = gram[:, other, :, k] = block
    return gram.view(jobs, outputs * p, outputs * p)
