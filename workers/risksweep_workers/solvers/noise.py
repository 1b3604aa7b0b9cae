"""The effective noise of SGD: ε = the loss's mean gradient on a batch − ∇R(θ).

noise_mean     = |Eε|
noise_size     = √E|ε|²
noise_kurtosis = Σⱼ E(εⱼ − Eεⱼ)⁴ / Σⱼ (Var εⱼ)², which is 3 for Gaussian noise

The expectations are over the batch, with θ and the training rows held fixed. They follow from
the moments of single rows, so no batch is drawn. Frozen parameters are left out.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

import torch
from torch import Tensor

from risksweep_workers.columns import Method
from risksweep_workers.cost import CALL, DRAW, ELEMENT, Cost, blocks
from risksweep_workers.grouping import positions
from risksweep_workers.linalg import matmul
from risksweep_workers.models.base import PerJob, Thetas
from risksweep_workers.solvers.iterative import design
from risksweep_workers.solvers.objective import Objective, batch_gradients
from risksweep_workers.solvers.population import exact_quadratic, lifted_blocks, training_law
from risksweep_workers.solvers.sampling import Sampling
from risksweep_workers.streams import Purpose, Streams
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell

Gradients = Iterator[Annotated[Tensor, "seed job draw p"]]

# A sampled ∇R takes at least this many rows for each training row, so that its error is small
# beside that of ∇R̂.
OVERSAMPLING = 32


class Moments(NamedTuple):
    """Of each entry of a gradient. The last two are central, and in units of `unit`."""

    mean: Thetas
    unit: Annotated[Tensor, "seed job 1"]
    second: Thetas
    fourth: Thetas


def gradient_noise(
    trial: Trial, cells: Sequence[Cell], theta: Thetas, sampling: Sampling, batch: int
) -> dict[str, PerJob]:
    names = "noise_mean", "noise_size", "noise_kurtosis", "gradient_method"
    columns = theta.new_empty(len(names), *theta.shape[:2])
    rates = trial.trainable.rates()
    free = 1 if rates is None else rates > 0
    for jobs in positions(0 if sampling.fresh else cell.n for cell in cells).values():
        cell, these, method = cells[jobs[0]], theta[:, jobs], Method.sampled
        if sampling.fresh:
            moments = _moments(_on_fresh_rows(trial, cell, these))
            offset = torch.zeros_like(these)  # a fresh row is unbiased
        else:
            moments = _moments(_on_training_rows(trial, cell, these, sampling, batch))
            truth, method = _population_gradient(trial, cell, these)
            offset = (moments.mean - truth) * free
        second, fourth = sampling.averaged(
            moments.second * free, moments.fourth * free, cell.n, batch
        )
        mean = torch.linalg.vector_norm(offset, dim=-1)
        size = mean.hypot(moments.unit[..., 0] * second.sum(-1).sqrt())
        kurtosis = fourth.sum(-1) / second.square().sum(-1)
        kurtosis.masked_fill_(kurtosis.isinf(), torch.nan)
        columns[:, :, jobs] = torch.stack([mean, size, kurtosis, torch.full_like(mean, method)])
    return dict(zip(names, columns, strict=True))


def noise_cost(cells: Sequence[Cell], sampling: Sampling, batch: int) -> Cost:
    cost = Cost()
    for jobs in positions(0 if sampling.fresh else cell.n for cell in cells).values():
        cell = cells[jobs[0]]
        rows = cell.n_test if sampling.fresh else _rows(cell)
        draws, each = (rows, 1) if sampling.fresh else sampling.draws(cell.n, batch).shape
        seconds = rows * (cell.data.d * DRAW + cell.model.lift_cost(cell.shape))
        seconds += len(jobs) * draws * (16 * cell.size + 400) * ELEMENT
        block = 32 * (6 * len(jobs) * cell.size + each * cell.model.width(cell.shape))
        cost += Cost(200 * CALL, seconds, scratch=8 * (3 * rows * cell.data.d + block))
        cost += Cost(per_seed=Objective.cost(cell, rows + draws * each, len(jobs), 1).per_seed)
    return cost


def _rows(cell: Cell) -> int:
    return max(cell.n_test, OVERSAMPLING * cell.n)


def _on_fresh_rows(trial: Trial, cell: Cell, theta: Thetas) -> Gradients:
    law, streams = training_law(trial), Streams(trial.seeds, Purpose.GRADIENT_NOISE, trial.device)
    x, y = law.observe(streams, streams, cell.n_test)
    y = y.mT[..., None]
    for rows, lifted in lifted_blocks(trial, cell, x, theta[0].numel()):
        yield batch_gradients(trial.trainable, trial.loss, theta, lifted[:, :, None], y[:, rows])


def _on_training_rows(
    trial: Trial, cell: Cell, theta: Thetas, sampling: Sampling, batch: int
) -> Gradients:
    draws = torch.from_numpy(sampling.draws(cell.n, batch)).to(trial.device)
    lifted, each = design(trial, cell, cell.n), draws.shape[1]
    for some in blocks(len(draws), theta.numel() * each):
        rows = lifted[:, draws[some]], trial.y.mT[:, draws[some]].mT
        yield batch_gradients(trial.trainable, trial.loss, theta, *rows) / each


def _population_gradient(trial: Trial, cell: Cell, theta: Thetas) -> tuple[Thetas, Method]:
    """∇R(θ): from exact moments, or else on fresh inputs with the label integrated out."""
    if risk := exact_quadratic(trial, cell):
        weights = torch.unflatten(theta, -1, (-1, cell.data.outputs))
        return (matmul(risk.gram[:, None], weights) - risk.cross[:, None]).flatten(2), Method.exact
    law = training_law(trial)
    x, truth = law.draw(Streams(trial.seeds, Purpose.GRADIENT_NOISE, trial.device), _rows(cell))
    total, block = torch.zeros_like(theta), theta.new_empty(theta.shape)
    differentiate = trial.trainable.gradient(theta, law.labels.conditional(trial.loss), block)
    for rows, lifted in lifted_blocks(trial, cell, x, theta.shape[1] * cell.model.units):
        differentiate(lifted[:, None], truth[:, None, :, rows])
        total += block
    return total / x.shape[1], Method.sampled


def _moments(gradients: Gradients) -> Moments:
    """Sum powers about the first block's mean, and in its units, lest they cancel or overflow."""
    count = 0
    for block in gradients:
        if not count:
            centre, largest = block.mean(2), block.abs().amax((2, 3))[..., None]
            unit, sums = torch.where(largest > 0, largest, 1), block.new_zeros(4, *centre.shape)
        count += block.shape[2]
        power = block.sub_(centre[:, :, None]).div_(unit[:, :, None]).clone()
        for total in sums:
            total += power.sum(2)
            power.mul_(block)
    m1, m2, m3, m4 = sums / count
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return Moments(centre + unit * m1, unit, m2 - m1**2, fourth)
