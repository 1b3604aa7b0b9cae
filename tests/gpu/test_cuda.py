"""CUDA against the CPU, for every solver. These need only the core, pytest and a GPU:

PYTHONPATH=workers python -m pytest tests/gpu
"""

import warnings

import numpy as np
import pytest
import torch

from core.jobs import NUMERIC, PLAIN_NETWORK, grid, on_rows, searched
from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.columns import Status, concatenate
from risksweep_workers.settings import declared
from risksweep_workers.solvers import SOLVERS
from risksweep_workers.trial import Trial

SEEDS = [0, 1, 2]
DATA = {"d": 6, "link": "tanh", "noise": 0.3, "n_test": 500, "n": [12, 80], "lam": [0, 0.01]}
MODELS = {
    "linear": {"m": [2, 6]},
    "features": {"model": "random_features", "m": [5, 200]},
    "sampled-features": {"model": "random_features", "m": 5, "closed_form": False},
    "network": {**PLAIN_NETWORK, "activation": "erf", "m": 3},
}
# Short runs in float64, since rounding grows along a long one. Each solver gets those that it has.
TRAINING = {"lr": 0.002, "steps": [1, 8], "batch": 4, "time": [0.05, 0.5]}
# Iterative solvers agree to their tolerance, which is far below this.
RTOL, ATOL = 1e-6, 1e-9


def needs_gpu(test):
    skip = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
    return pytest.mark.gpu(skip(test))


def cells_of(solver, model):
    """The solver's cells on this model, or none where it refuses the model."""
    keys = set(_keys(SOLVERS[solver]))
    training = {key: value for key, value in TRAINING.items() if key in keys}
    cells = grid(**DATA | model | training, solver=solver)
    return [each for each in cells if not each.refusal()]


def _keys(owner):
    """Its settings, and those of the parts that it has by default."""
    for _, key, _, choice in declared(owner):
        yield key
        if choice and choice.default:
            yield from _keys(choice.registry[choice.default])


def rows(cells, device, decompose=True):
    batch = Batch(cells, SEEDS, len(SEEDS), decompose)
    references = {search: searched(search) for search in batch.searches}
    found = concatenate(list(run_batch(batch, device, references)))
    assert not (found["status"] == Status.failed).any(), set(found["message"])
    order = np.lexsort((found["cell"], found["seed"]))
    return {name: found[name][order] for name in NUMERIC if name in found}


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_has_cells_to_compare(solver):
    """This one runs anywhere, so that a new solver cannot slip past the others."""
    cells = cells_of(solver, MODELS["linear"])
    assert cells
    assert (rows(cells, "cpu")["status"] == Status.ok).all()


@needs_gpu
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_cuda_gives_the_rows_of_the_cpu(solver, model):
    cells = cells_of(solver, MODELS[model])
    if not cells:
        pytest.skip(f"{solver} refuses this model")
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    found, expected = rows(cells, "cuda"), rows(cells, "cpu")
    assert torch.cuda.max_memory_allocated() > idle
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], RTOL, ATOL, err_msg=name)


@needs_gpu
def test_float32_training_agrees_to_its_precision():
    training = {"solver": "sgd", "lr": 0.02, "steps": 200, "dtype": "float32"}
    cells = grid(**DATA | MODELS["network"] | training)
    found, expected = (rows(cells, device, decompose=False)["risk"] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@needs_gpu
def test_a_rank_deficient_fit_has_least_norm(monkeypatch):
    cells = on_rows(monkeypatch, [[1, 1], [2, 2], [3, 3]], [2, 4, 6])
    fit = cells[0].solver.solve(Trial(cells, [0], torch.device("cuda")), cells)
    assert fit.theta.is_cuda
    np.testing.assert_allclose(fit.theta.cpu().numpy().ravel(), [1, 1], rtol=1e-12)


@needs_gpu
@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_step_does_not_wait_for_the_host(solver):
    def synchronisations(steps):
        cells = grid(**DATA | MODELS["network"], solver=solver, lr=0.01, steps=steps)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                rows(cells, "cuda", decompose=False)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchroniz" in str(warning.message) for warning in caught)

    # Row numbers are copied over a block of steps at a time.
    assert synchronisations(1010) - synchronisations(10) < 100
