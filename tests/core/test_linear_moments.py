import numpy as np
import pytest
import torch

from core.jobs import assert_mean, cell
from risksweep_workers.trial import Trial


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("data", [{"inputs": "uniform"}, {"link": "relu", "spectrum": 1.0}])
def test_the_moments_of_coordinates_are_those_of_a_large_sample(data, intercept):
    job = cell(**data, n=20_000, d=3, m=2, intercept=intercept, weights="decaying")
    trial = Trial([job], [0], torch.device("cpu"))
    rows = np.c_[trial.lifted[0], trial.y[0, 0]]
    gram, cross, power = trial.family.moments
    expected = np.block([[gram[0].numpy(), cross.T.numpy()], [cross.numpy(), np.array([[power]])]])
    products = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
    assert_mean(products[:, int(intercept) :], expected.ravel()[int(intercept) :])
