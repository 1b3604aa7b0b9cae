"""The few routines for which NumPy or SciPy beats torch on the CPU.

torch's x86 wheels use MKL, which is 1.5 to 13 times slower at these on AMD processors. CPU tensors
are handed over without a copy; other devices, and anything autograd follows, stay in torch.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import torch
from scipy.linalg import blas, lapack
from torch import Tensor

EPS = 2.0**-52
LOOPED_CHOLESKY = 48  # from this size up, a LAPACK call per matrix beats torch's batched one
LOOPED_BLAS = 192  # the same for Gram matrices and triangular solves
HUGE_PAGES = 2**22  # NumPy asks for them from this many bytes up


def _in_numpy(tensor: Tensor) -> bool:
    return tensor.is_cpu and not tensor.requires_grad


def empty(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty`. Huge pages make the first write to a large array several times faster."""
    if _in_numpy(like) and math.prod(shape) * like.element_size() >= HUGE_PAGES:
        return torch.from_numpy(np.empty(shape, like.numpy().dtype))
    return like.new_empty(shape)


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """a @ b. NumPy also notices a @ a.mT, and computes half of it."""
    if not (_in_numpy(a) and _in_numpy(b)):
        return a @ b if out is None else out.copy_(a @ b)
    if out is None:
        return torch.from_numpy(np.matmul(a.numpy(), b.numpy()))
    np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return out


def add_gram(
    gram: Annotated[Tensor, "seed size size"] | None, rows: Annotated[Tensor, "seed terms k"]
) -> Annotated[Tensor, "seed k k"]:
    """gram[:k, :k] + rowsᵀ·rows in float64, of which only the upper triangles mean anything.

    `gram` may be overwritten. Mirroring a large triangle can cost more than computing it.
    """
    seeds, _, k = rows.shape
    if not (_in_numpy(rows) and k >= LOOPED_BLAS):
        update = matmul(rows.mT, rows)
        return update if gram is None else update.add_(gram[:, :k, :k])
    gram = empty(rows, seeds, k, k).zero_() if gram is None else gram[:, :k, :k].contiguous()
    by_column = rows.stride(1) == 1
    for total, a in zip(gram.mT.numpy(), (rows if by_column else rows.mT).numpy(), strict=True):
        blas.dsyrk(1, a, 1, total, trans=by_column, lower=1, overwrite_c=1)
    return gram


def _elementwise(
    with_numpy: Callable[[Any], Any], with_torch: Callable[[Tensor], Tensor]
) -> Callable[[Tensor], Tensor]:
    return lambda t: torch.from_numpy(with_numpy(t.numpy())) if _in_numpy(t) else with_torch(t)


acos = _elementwise(np.arccos, torch.acos)
asin = _elementwise(np.arcsin, torch.asin)
tanh = _elementwise(np.tanh, torch.tanh)


def cholesky(
    matrices: Annotated[Tensor, "seed k k"],
) -> tuple[Annotated[Tensor, "seed k k"], Annotated[Tensor, "seed"]]:
    """Factor contiguous symmetric matrices, which may be overwritten, from their upper triangles.

    Returns the factors, of which only the lower triangles mean anything, and the size of the
    leading block of each that could be factored.
    """
    k = matrices.shape[-1]
    if _in_numpy(matrices) and k >= LOOPED_CHOLESKY:
        # A symmetric matrix is its own transpose, which has the column order LAPACK wants.
        factors = matrices.mT
        factor = lapack.get_lapack_funcs("potrf", dtype=factors.numpy().dtype)
        codes = [factor(a, lower=1, clean=0, overwrite_a=1)[1] for a in factors.numpy()]
        info = torch.tensor(codes, device=matrices.device)
    else:
        factors, info = torch.linalg.cholesky_ex(matrices.mT)
    return factors, torch.where(info == 0, k, info - 1)


def substitute(
    factors: Annotated[Tensor, "seed k k"], rows: Annotated[Tensor, "seed system k"], back: bool
) -> Annotated[Tensor, "seed system k"]:
    """L⁻¹r for each row r, or L⁻ᵀr if `back`, where L is a regular factor from `cholesky`."""
    if _in_numpy(factors) and factors.shape[-1] >= LOOPED_BLAS:
        solved = rows.numpy().copy()
        solve = lapack.get_lapack_funcs("trtrs", dtype=solved.dtype)
        for factor, right in zip(factors.numpy(), solved, strict=True):
            solve(factor, right.T, lower=1, trans=back, overwrite_b=1)
        return torch.from_numpy(solved)
    triangles = factors.mT if back else factors
    columns: Tensor = torch.linalg.solve_triangular(triangles, rows.mT, upper=back)
    return columns.mT


def svd(matrices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U, s and Vᵀ, with no more columns in U than there are singular values."""
    if _in_numpy(matrices):
        u, s, vh = map(torch.from_numpy, np.linalg.svd(matrices.numpy(), full_matrices=False))
    else:
        # CUDA's default, Jacobi's method, is not meant for ill-conditioned matrices.
        driver = "gesvd" if matrices.is_cuda else None
        u, s, vh = torch.linalg.svd(matrices, full_matrices=False, driver=driver)
    return u, s, vh


def eigh(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of symmetric matrices, in rising order, and their eigenvectors."""
    if _in_numpy(matrices):
        values, vectors = map(torch.from_numpy, np.linalg.eigh(matrices.numpy()))
    else:
        values, vectors = torch.linalg.eigh(matrices)
    return values, vectors
