"""Objectives for autograd, from torch's own losses. Rows and starts are taken from the core."""

import numpy as np
import torch
from torch.nn import functional as F  # noqa: N812

from risksweep_workers.trial import Trial

REAL = {"d": 3, "link": "sin", "noise": 0.2}
TWO = {"d": 3, "kind": "mixture", "flip": 0.2}
THREE = {**TWO, "classes": 3}
SMOOTH = {
    "square": {**REAL, "loss": "square"},
    "huber": {**REAL, "loss": "huber", "delta": 0.3},
    "logistic": {**TWO, "loss": "logistic"},
    "cross_entropy": {**THREE, "loss": "cross_entropy"},
    "one_hot": {**THREE, "loss": "square"},
}
PROBLEMS = SMOOTH | {"absolute": {**REAL, "loss": "absolute"}, "hinge": {**TWO, "loss": "hinge"}}
FEATURES = {"model": "random_features", "m": 4, "normalise": True, "intercept": True}
NETWORK = {"model": "two_layer", "m": 3, "activation": "tanh"}
WAVES = {"d": 1, "inputs": "uniform", "link": "sin", "noise": 0.2, "model": "trigonometric", "m": 4}


class Plain:
    """One job's objective, in the model's own units."""

    def __init__(self, job, seed):
        self.job, self.trial = job, Trial([job], [seed], torch.device("cpu"))
        self.x, self.y = self.trial.x[0], self.trial.y[0].T
        self.start = job.solver.start(self.trial, job)[0, 0]
        self.weights = self.trial.penalty_weights(job.size)[0]
        rates = self.trial.family.rates()
        self.rates = torch.ones_like(self.start) if rates is None else rates

    def scores(self, theta, x):
        gain = torch.full_like(theta, self.job.model.gain)
        gain[: self.trial.intercepts] = 1
        family = self.trial.family
        if self.job.model.linear_in_theta:
            return family.lift(x[None])[0] @ (gain * theta).view(-1, self.y.shape[1])
        model, k = self.job.model, self.y.shape[1]
        assert (model.bias, model.intercept, self.job.settings["activation"]) == (1, 1, "tanh")
        outer, bias, inner = theta[k:].view(-1, model.m).split([k, 1, x.shape[1]])
        return (x @ inner + bias).tanh() @ outer.T + theta[:k]

    def risk(self, theta, rows=slice(None)):
        f, y, settings = self.scores(theta, self.x[rows]), self.y[rows], self.job.settings
        return {
            "square": lambda: F.mse_loss(f, y) * y.shape[1] / 2,
            "absolute": lambda: F.l1_loss(f, y),
            "huber": lambda: F.huber_loss(f, y, delta=settings["delta"]),
            "logistic": lambda: F.soft_margin_loss(f, y),
            "hinge": lambda: F.relu(1 - y * f).mean(),
            "cross_entropy": lambda: F.cross_entropy(f, y),
        }[settings["loss"]]()

    def value(self, theta, rows=slice(None)):
        """The objective, without any l1 term."""
        ridge = self.job.lam * (self.job.settings["penalty"] != "l1")
        return self.risk(theta, rows) + ridge * (self.weights * theta).square().sum() / 2

    def gradient(self, theta, rows=slice(None)):
        theta = torch.tensor(np.array(theta), requires_grad=True)
        return torch.autograd.grad(self.value(theta, rows), theta)[0].numpy()

    def both(self, theta):
        return self.value(torch.tensor(theta)).item(), self.gradient(theta)
