"""Tables from known distributions, each built to have one right answer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


def _interactions(x, random):
    signal = np.tanh(x[:, 0] + x[:, 1]) + x[:, 2] * x[:, 3] + np.abs(x[:, 4]) + x[:, 5] / 2
    return signal + 0.3 * random.standard_normal(len(x))


def _many_kinks(x, random):
    return np.abs(x).sum(axis=1) + 0.3 * random.standard_normal(len(x))


def _noisy_line(x, random):
    return x.sum(axis=1) / np.sqrt(x.shape[1]) + random.standard_normal(len(x))


def _noisy_halves(x, random):
    return np.where(x[:, 0] + x[:, 1] + random.logistic(size=len(x)) > 0, "yes", "no")


def _largest_of_four(x, random):
    scores = 6 * np.abs(x[:, :4]) + random.gumbel(size=(len(x), 4))
    return np.array(list("abcd"))[scores.argmax(axis=1)]


@dataclass(frozen=True)
class Scenario:
    advice: str  # as intended; `truth` checks it
    labels: Callable
    rows: int
    d: int
    options: dict = field(default_factory=dict)  # of `diagnose`

    def table(self, seed, rows=None):
        random = np.random.default_rng([seed, self.rows, self.d])
        x = random.standard_normal((rows or self.rows, self.d))
        return x, self.labels(x, random)


SCENARIOS = {
    "short-of-data": Scenario("more_data", _interactions, 500, 20),
    "small-model": Scenario("larger_model", _many_kinks, 3000, 8, {"m": 4}),
    "undertrained": Scenario("longer_training", _interactions, 4000, 10, {"steps": 40}),
    "noise-floor": Scenario("at_limit", _noisy_line, 5000, 5),
    "short-of-data-4-classes": Scenario("more_data", _largest_of_four, 600, 20),
    "noise-floor-2-classes": Scenario("at_limit", _noisy_halves, 5000, 5),
}
