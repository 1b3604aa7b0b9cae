"""scikit-learn's `learning_curve` on the digits, standardised by each job's own training rows."""

from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.draws import Purpose, stream
from benchmarks.peers.paths import Axes, each_seed
from benchmarks.workload import Array, Workload

Integers = NDArray[np.int64]

SOLVER, TOLERANCE = "newton-cg", 1e-5
TRAINING_ROWS = 1438

digits = cache(partial(load_digits, return_X_y=True))


class OfMeanLoss(LogisticRegression):  # type: ignore[misc]
    """alpha is set against the mean of the losses, not their sum, so that it is lam at every n."""

    def fit(self, x: Array, y: Integers) -> Self:
        self.set_params(alpha=self.get_params()["alpha"] * len(y))
        super().fit(x, y)
        return self


def one(workload: Workload, axes: Axes, seed: int) -> Array:
    x, y = digits()
    split = np.split(_order(y, seed), [TRAINING_ROWS])
    curve = partial(learning_curve, train_sizes=axes.n, cv=[split], scoring=_loss)
    model = partial(OfMeanLoss, solver=SOLVER, tol=TOLERANCE, max_iter=10_000)
    pipelines = (make_pipeline(StandardScaler(), model(alpha=lam)) for lam in axes.lam)
    return np.hstack([curve(pipeline, x, y)[2] for pipeline in pipelines])


def _loss(model: OfMeanLoss, x: Array, y: Integers) -> float:
    """`neg_log_loss` spends far longer on checks, and clips the chances."""
    return -float(np.log(model.predict_proba(x)[np.arange(len(y)), y]).mean())


def _order(y: Integers, seed: int) -> Integers:
    """risksweep's shuffle: one row of each class, and then each class evenly spread."""
    random = stream(seed, Purpose.INPUTS)
    order, places = random.permutation(len(y)), np.empty(len(y))
    for label, offset in enumerate(random.random(y.max() + 1)):
        (members,) = np.nonzero(y[order] == label)
        places[members] = (np.arange(len(members)) + offset) / len(members)
        places[members[0]] -= 1
    return order[places.argsort(kind="stable")]


risks = partial(each_seed, one)
