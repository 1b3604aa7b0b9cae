"""The loss, the model and the solver that docs/architecture.md adds, each run from a spec."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from risksweep import InputError
from risksweep_workers import cell
from risksweep_workers.models import MODELS
from risksweep_workers.solvers import SOLVERS
from support import plan, spec, sweep

PAGE = Path(__file__).parent.parent / "docs/architecture.md"


@pytest.fixture(autouse=True)
def registered(in_empty_folder, monkeypatch):
    Path("added.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    added = runpy.run_path("added.py")
    monkeypatch.setitem(cell.ALL_LOSSES, "pseudo_huber", added["PseudoHuber"])
    monkeypatch.setitem(cell.ALL_SCORES, "pseudo_huber", added["PseudoHuber"])
    monkeypatch.setitem(MODELS, "sines", added["Sines"])
    monkeypatch.setitem(SOLVERS, "marginal", added["Marginal"])
    monkeypatch.setattr("risksweep_orchestrator.pipeline.write_report", lambda tables: None)


def test_a_new_loss_borrows_no_closed_form_from_the_others():
    document = spec(loss="pseudo_huber", data={"noise": 1}, grid={"n": 5000, "d": 2})
    with pytest.raises(InputError, match="exact cannot take"):
        plan(document)
    job = sweep(document, set={"algorithms.ols.solver": "newton"}).results.iloc[0]
    least = quad(lambda z: (np.hypot(1, z) - 1) * norm.pdf(z), -10, 10)[0]
    assert job.risk == pytest.approx(least, abs=4 * job.risk_se)
    assert np.isnan(job.bayes_risk)


def test_a_new_model_under_an_old_solver_and_a_new_one():
    algorithms = {"a": {"model": "sines", "pitch": 0.5, "solver": ["exact", "marginal"]}}
    done = sweep(spec(grid={"n": [20, 40], "m": [1, 3], "d": 2, "seeds": 2}, algorithms=algorithms))
    assert len(done.results) == 16
    for _, job in done.results.iterrows():
        fitted = done.predictor(job)
        a, y = np.sin(0.5 * fitted.x[:, :1] * np.arange(1, job.m + 1)), fitted.y
        theta = np.linalg.lstsq(a, y)[0] if job.solver == "exact" else y @ a / (a**2).sum(0)
        assert job.train_risk == pytest.approx(np.mean((a @ theta - y) ** 2) / 2)
        assert job.estimation > -4 * job.estimation_se
