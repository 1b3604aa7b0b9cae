"""What theory predicts for the mean excess risk over seeds, where its assumptions hold.

Every theory here is for a linear target, real labels and the square loss.
"""

import math
from functools import lru_cache
from typing import TypeGuard

import numpy as np

from risksweep_workers.cell import Cell
from risksweep_workers.distributions.inputs import Gaussian, Uniform
from risksweep_workers.distributions.targets import LinearTarget, unit_vector
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.models.linear import Linear
from risksweep_workers.models.local.grid import cells_per_axis
from risksweep_workers.models.local.piecewise import Fitted, PiecewiseConstant
from risksweep_workers.models.random_features import RandomFeatures
from risksweep_workers.penalties import L2
from risksweep_workers.solvers.base import Solver
from risksweep_workers.solvers.sampling import OnePass
from risksweep_workers.solvers.sgd import StochasticGradientDescent
from risksweep_workers.theory import piecewise, proportional, regression
from risksweep_workers.theory.regression import Array

# Random features behave as in the limit once d is this large, and while n is too small to learn
# their d²/2 quadratic components.
FEWEST_INPUTS, MOST_ROWS_PER_SQUARE = 50, 0.05


@lru_cache(maxsize=4096)
def theory_excess(cell: Cell) -> float:
    """NaN where no theory applies."""
    data, model = cell.data, cell.model
    if not isinstance(data, Teacher) or not isinstance(data.target, LinearTarget):
        return math.nan
    if data.n_classes or cell.tuned or not (cell.loss.quadratic and cell.score.quadratic):
        return math.nan
    beta = data.target.signal * unit_vector(data.target.weights, data.d)
    noise = data.noise**2 * data.noise_law.variance if data.noise else 0.0

    if isinstance(model, PiecewiseConstant) and isinstance(data.inputs, Uniform):
        k = cells_per_axis(model.m, data.d)
        if not isinstance(model.values, Fitted):
            return piecewise.corner_rule(beta, k)
        return piecewise.cell_means(beta, k, cell.n, noise, model.values.empty == "constant")

    plain = not model.intercepts(cell.shape) and (not cell.lam or cell.penalty == L2())
    if not (plain and isinstance(data.inputs, Gaussian)):
        return math.nan
    variances = data.inputs.sd(data.d) ** 2
    if isinstance(model, Linear):
        return _linear(cell, model.m, variances, beta, noise)
    if isinstance(model, RandomFeatures) and (variances == 1).all():
        return _random_features(cell, model, float(beta @ beta), noise)
    return math.nan


def _linear(cell: Cell, m: int, variances: Array, beta: Array, noise: float) -> float:
    """The coordinates past m act as more noise."""
    powers, solver = variances * beta**2, cell.solver
    reached, missed = float(powers[:m].sum()), float(powers[m:].sum())
    isotropic, estimation = np.ptp(variances[:m]) == 0, math.nan
    if solver.minimises and not cell.lam and (isotropic or m <= cell.n):
        estimation = regression.least_norm(cell.n, m, reached, noise + missed)
    elif solver.minimises:
        spectrum = proportional.Spectrum(variances[:m], np.ones(m), powers[:m])
        estimation = proportional.ridge(spectrum, cell.n, cell.lam, noise + missed)
    elif isotropic and not cell.lam and _is_plain_one_pass(solver):
        rates = ((solver.lr or 0) * variances[0] * factor for factor in solver.schedule.factors())
        steps = cell.n // solver.batch
        estimation = regression.one_pass(rates, steps, solver.batch, m, reached, noise + missed)
    return missed / 2 + estimation


def _is_plain_one_pass(solver: Solver) -> TypeGuard[StochasticGradientDescent]:
    return (
        type(solver) is StochasticGradientDescent
        and solver.sampling == OnePass()
        and solver.lr is not None
        and not (solver.momentum or solver.init_scale)
    )


def _random_features(cell: Cell, model: RandomFeatures, power: float, noise: float) -> float:
    d = cell.data.d
    in_limit = d >= FEWEST_INPUTS and cell.n <= MOST_ROWS_PER_SQUARE * d**2
    if not (in_limit and cell.solver.minimises and cell.lam and not model.bias):
        return math.nan
    spectrum = proportional.random_features(model.activation, model.m, d, power)
    missed = power - float(spectrum.powers.sum())
    lam = cell.lam / model.gain**2
    return missed / 2 + proportional.ridge(spectrum, cell.n, lam, noise + missed)
