"""What holds for every iterative solver: a job's row depends on its own settings alone."""

import numpy as np
import pytest
import torch

from core.jobs import assert_same_rows, grid, run
from core.objectives import FEATURES, NETWORK, REAL, SMOOTH
from risksweep_workers import cost, linalg
from risksweep_workers.columns import Status
from risksweep_workers.jobs import jobs_cost

STEPPED = {"lr": [0.02, 0.1], "steps": [2, 6], "n": [7, 40]}
SOLVERS = {
    "heavy-ball": {"solver": "gd", "momentum": 0.5, "schedule": "inverse", "penalty": "l1"}
    | STEPPED,
    "adam": {"solver": "adam", "batch": 2, "gradient_noise": True} | STEPPED,
    "one-pass": {"solver": "sgd", "sampling": "one_pass", "gradient_noise": True, "lr": 0.05},
    "flow": {"solver": "flow", "time": [0.2, 1.0]},
    "population": {"solver": "flow", "objective": "population", "n_reference": 70, "time": 1.0},
    "newton": {"solver": "newton", "steps": [2, 6]},
    "lbfgs": {"solver": "lbfgs", "steps": [2, 6], "history": 3},
}
MODELS = {
    "features": {**REAL, **FEATURES, "m": [2, 5], "init_scale": 0.5},
    "network": {**SMOOTH["cross_entropy"], **NETWORK},
    "kernel": {**SMOOTH["logistic"], "model": "kernel", "n": 20},
}


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_job_fused_equals_the_job_alone_in_small_blocks_on_another_device(
    monkeypatch, solver, model
):
    cells = grid(**{"n": 40, "lam": [0.01, 0.3], "n_test": 70} | solver | model)
    fused = run(cells, [4, 1, 9], decompose=False)
    assert (fused["status"] == Status.ok).all(), fused["message"]
    assert 0 < jobs_cost(cells, False).seconds(1) < np.inf

    monkeypatch.setattr(cost, "BLOCK", 1)
    monkeypatch.setattr(linalg, "_in_numpy", lambda _: False)
    for job in (0, len(cells) - 1):
        with torch.device("meta"):
            alone = run([cells[job]], [1], decompose=False)
        assert_same_rows(alone, {name: values[1:2, [job]] for name, values in fused.items()})
