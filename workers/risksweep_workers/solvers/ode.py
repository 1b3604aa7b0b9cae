"""Gradient flow θ′ = −rates·∇F(θ), by the Dormand–Prince pair of orders 5 and 4.

Each run has its own step sizes, and interpolates the times that it passes. So neither the other
runs nor the times asked for change its path.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.iterative import soft_threshold
from risksweep_workers.solvers.objective import Objective

FIRST_STEP = 1e-3  # only a guess: each try may cut a step by 5, or raise it by 10


def integrate(
    objective: Objective,
    start: Thetas,
    runs: Sequence[int],
    times: Annotated[Tensor, "job"],
    tolerance: float,
    max_steps: int,
) -> tuple[Thetas, PerJob]:
    """θ of each job's run at its time, and whether `max_steps` tries got there.

    A job that falls short has the last θ that was reached. Each step's estimated error is at
    most `tolerance` times the largest |θ| so far, frozen entries apart.
    """
    from scipy.integrate import RK45

    a, b, e, dense = (start.new_tensor(table) for table in (RK45.A, RK45.B, RK45.E, RK45.P))
    run_of = torch.tensor(runs, device=start.device)
    rates = objective.family.rates()
    moving = 1 if rates is None else rates > 0
    theta, size = start.clone(), torch.linalg.vector_norm(start * moving, dim=-1)
    now, step = torch.zeros_like(size), torch.full_like(size, FIRST_STEP)
    end = times.new_zeros(size.shape[1]).scatter_reduce_(0, run_of, times, "amax")
    out, slopes = theta[:, run_of], theta.new_empty(len(e), *theta.shape)
    slopes[0] = _velocity(objective, theta, theta)

    for _ in range(max_steps):
        if not (going := now < end).any():
            break
        part, where = objective.part(going)
        here, h = theta[where], step[where][..., None]
        k = slopes[:, where[0], where[1]]
        for stage in range(1, len(a)):
            inner = here + h * torch.tensordot(a[stage, :stage], k[:stage], 1)
            k[stage] = _velocity(part, inner, here)
        free = here + h * torch.tensordot(b, k[:-1], 1)
        k[-1] = _velocity(part, free, here)
        there = free if part.lasso is None else _cut(free, here, part.lasso)
        error = torch.linalg.vector_norm(
            (h * torch.tensordot(e, k, 1)).abs() + (free - there).abs(), dim=-1
        )
        larger = torch.maximum(size[where], torch.linalg.vector_norm(there * moving, dim=-1))
        ratio = torch.where(error == 0, 0, error / (tolerance * larger)).nan_to_num(torch.inf)
        taken = torch.zeros_like(going)
        taken[where] = going[where] & (ratio <= 1) & larger.isfinite()
        slopes[:, where[0], where[1]] = k

        share = (times - now[:, run_of]) / step[:, run_of]
        passed = taken[:, run_of] & (share > 0) & (times <= (now + step)[:, run_of])
        if passed.any():
            seed, job = passed.nonzero().T
            run, powers = run_of[job], share[seed, job, None].expand(-1, 4).cumprod(-1)
            move = torch.einsum("jk,kjp->jp", powers @ dense.T, slopes[:, seed, run])
            old = theta[seed, run]
            new = old + step[seed, run, None] * move
            lasso = objective.lasso
            out[seed, job] = new if lasso is None else _cut(new, old, lasso[seed, run])

        moved = taken[where][..., None]
        theta[where], size[where] = (
            there.where(moved, here),
            larger.where(taken[where], size[where]),
        )
        last = k[-1] if objective.lasso is None else _velocity(part, there, there)
        slopes[0][where] = last.where(moved, k[0])
        now += step * taken
        step[where] *= torch.where(going[where], (0.9 * ratio**-0.2).clamp(0.2, 10), 1)

    reached = now[:, run_of] >= times
    return out.where(reached[..., None], theta[:, run_of]), reached


def _velocity(objective: Objective, theta: Thetas, origin: Thetas) -> Thetas:
    """Under l1, the signs are those at the step's origin, and a zero takes the least slope."""
    gradient = objective.gradient(theta)
    if (lasso := objective.lasso) is not None:
        signed = gradient + lasso * origin.sign()
        gradient = torch.where(origin == 0, soft_threshold(gradient, lasso), signed)
    rates = objective.family.rates()
    return -gradient if rates is None else -rates * gradient


def _cut(theta: Tensor, origin: Tensor, lasso: Tensor) -> Tensor:
    """An entry under l1 stops at zero. How far it overshot counts as error."""
    return theta.masked_fill((theta * origin.sign() < 0) & (lasso > 0), 0)
