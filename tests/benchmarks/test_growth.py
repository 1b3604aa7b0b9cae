"""The growth benchmark leaves nothing out, and each of its cases is a valid spec."""

from benchmarks.growth import CASES, spec_of
from risksweep_workers.losses import LOSSES
from risksweep_workers.models import MODELS
from risksweep_workers.solvers import SOLVERS
from support import plan


def test_it_times_every_model_loss_and_solver():
    cells = [plan(spec_of(case)).grid.rows[0].point.cell for case in CASES.values()]
    for key, registry in {"model": MODELS, "loss": LOSSES, "solver": SOLVERS}.items():
        assert {cell.settings[key] for cell in cells} == registry.keys()
