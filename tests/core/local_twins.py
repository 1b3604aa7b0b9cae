"""Plain twins of the local models."""

from fractions import Fraction

import numpy as np
import torch
from scipy.optimize import brentq

from risksweep_workers.trial import Trial

REGRESSION = [{"loss": "square"}, {"loss": "absolute"}, {"loss": "huber", "delta": 0.1}]
SIGNS = {"labels": "sign", "flip": 0.2, "target": "single_index"}
LOSSES = [
    *(loss | {"noise": 0.5} for loss in REGRESSION),
    SIGNS | {"loss": "square"},
    SIGNS | {"loss": "hinge"},
]


def name(settings):
    return "-".join(map(str, settings.values()))


def best_constant(y, loss="square", delta=None, **_):
    """The point nearest zero among the minimisers, for labels of shape (output, n)."""
    if loss == "square":
        return y.mean(-1)
    if loss == "hinge":
        return np.sign(y.sum(-1))
    y = np.sort(y[0])
    if loss == "absolute":
        costs = [sum(abs(Fraction(c) - Fraction(each)) for each in y) for c in y]
        minimisers = y[[cost == min(costs) for cost in costs]]
        return np.clip([0], minimisers.min(), minimisers.max())

    def end(side):
        """Tilting the loss a little picks one end of its minimisers."""

        def slope(c):
            return np.clip((c - y) / delta, -1, 1).sum() - side * 1e-12

        return brentq(slope, y[0] - delta, y[-1] + delta, xtol=1e-15)

    return np.clip([0], end(-1), end(1))


def fitted(cells, seed=0):
    """Fit cells together. Return x, y, and a function from rows to (cell, output, row) scores."""
    trial = Trial(cells, [seed], torch.device("cpu"))
    predict = trial.family.predictor(cells[0].solver.solve(trial, cells).theta)

    def scores(x):
        return predict(torch.tensor(x, dtype=torch.float64)[None])[0].numpy()

    return trial.x[0].numpy(), trial.y[0].numpy(), scores


def neighbours(x, queries, m):
    return np.array([np.argsort(((x - q) ** 2).sum(1), kind="stable")[:m] for q in queries])
