"""Time every model, loss and solver on one core, and again with each size ten times larger.

Each figure is the core's CPU time on the batches that the planner cuts, and the memory that they
add, in a process of its own. Linux only.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from benchmarks.errors import BenchmarkError
from benchmarks.table import markdown
from risksweep.api import request
from risksweep_orchestrator import pipeline
from risksweep_orchestrator.execute.calls import compute, keep_freed_memory, slot
from risksweep_orchestrator.plan.batches import Schedule
from risksweep_workers.batch import Batch
from risksweep_workers.columns import Status

Settings = dict[str, Any]

USUAL = {"n": 500, "m": 50, "d": 20, "seeds": 10, "steps": 500}
GAUSSIAN = {"target": "single_index", "noise": 0.3}
CUBE = GAUSSIAN | {"inputs": "uniform"}
TWO, FIVE = {"kind": "mixture"}, {"kind": "mixture", "classes": 5}
PATH = {"lam": [1e-3, 1e-2, 1e-1]}
FEATURES = {"model": "random_features", **PATH}
NETWORK = {"model": "two_layer", "lr": 0.01, "batch": 16}


class Case(NamedTuple):
    algorithm: Settings
    sizes: str = "n m d"  # those that it has, besides the seeds
    data: Settings = GAUSSIAN
    fixed: Settings | None = None  # sizes other than the usual ones


CASES = {
    "linear": Case({"model": "linear", **PATH}, "n d"),
    "random_features": Case(FEATURES),
    "fourier_features": Case({"model": "fourier_features", **PATH}),
    "polynomial": Case({"model": "polynomial", **PATH}),
    "trigonometric": Case({"model": "trigonometric", **PATH}, data=CUBE),
    "wavelet": Case({"model": "wavelet", **PATH}, "n m", CUBE, {"d": 1}),
    "spline": Case({"model": "spline", **PATH}, "n m", CUBE, {"d": 1}),
    "kernel": Case({"model": "kernel", **PATH}, "n d"),
    "piecewise_constant": Case({"model": "piecewise_constant"}, "n m", CUBE, {"d": 2}),
    "knn": Case({"model": "knn"}),
    "memoriser": Case({"model": "memoriser"}, "n d"),
    "l1": Case(FEATURES | {"penalty": "l1"}),
    "absolute": Case(FEATURES | {"loss": "absolute"}),
    "huber": Case(FEATURES | {"loss": "huber"}),
    "logistic": Case(FEATURES | {"loss": "logistic"}, data=TWO),
    "hinge": Case(FEATURES | {"loss": "hinge"}, data=TWO),
    "cross_entropy": Case(FEATURES | {"loss": "cross_entropy"}, data=FIVE),
    "gd": Case(FEATURES | {"solver": "gd", "loss": "logistic"}, "n m d steps", TWO),
    "flow": Case(FEATURES | {"solver": "flow", "time": 10}),
    "newton": Case(FEATURES | {"solver": "newton", "loss": "logistic"}, data=TWO),
    "lbfgs": Case(FEATURES | {"solver": "lbfgs", "loss": "logistic"}, data=TWO),
    "glm, sgd": Case({**NETWORK, "model": "glm", "solver": "sgd"}, "n d steps"),
    "two_layer, sgd": Case(NETWORK | {"solver": "sgd"}, "n m d steps"),
    "mlp, adam": Case(NETWORK | {"model": "mlp", "solver": "adam"}, "n m d steps"),
}


class Use(NamedTuple):
    seconds: float
    mebibytes: float


def spec_of(case: Case, grown: str | None = None) -> Settings:
    sizes = {key: USUAL[key] for key in [*case.sizes.split(), "seeds"]} | (case.fixed or {})
    sizes = {key: size * (10 if key == grown else 1) for key, size in sizes.items()}
    steps = {"steps": sizes.pop("steps")} if "steps" in sizes else {}
    algorithms = {"only": case.algorithm | steps}
    return {"data": case.data, "grid": sizes, "algorithms": algorithms, "decompose": False}


def measure(spec: Settings) -> Use:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_measure, spec).result()


def _measure(spec: Settings) -> Use:
    keep_freed_memory()
    first = _schedule(spec | {"grid": spec["grid"] | {"seeds": 1, "n": USUAL["n"]}})
    schedule = _schedule(spec)
    held = _peak_mebibytes()
    _run(first)  # loads what is loaded on first use
    start = time.process_time()
    _run(schedule)
    return Use(time.process_time() - start, _peak_mebibytes() - held)


def _schedule(spec: Settings) -> Schedule:
    return pipeline.plan(request(spec, None, "inline", "cpu", ())).schedule


def _run(schedule: Schedule) -> None:
    with slot():
        for cut in schedule.cuts:
            batch = Batch(schedule.cells(cut.block.rows), [], decompose=False)
            rows = compute("cpu", (batch, {}), cut.block.seeds.tolist(), cut.stack)
            if (rows["status"] != Status.ok).any():
                raise BenchmarkError(f"jobs ended with {set(rows['message']) - {None}}")


def _peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _row(name: str, case: Case) -> dict[str, str]:
    print(name, file=sys.stderr)
    usual = measure(spec_of(case))
    grown = {size: measure(spec_of(case, size)) for size in [*case.sizes.split(), "seeds"]}
    factors = {size: f"{use.seconds / usual.seconds:.1f}×" for size, use in grown.items()}
    most = max(use.mebibytes for use in grown.values())
    row = {"Case": name, "Seconds": f"{usual.seconds:.2f}"} | dict.fromkeys(USUAL, "")
    return row | factors | {"Most MiB": f"{most:.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    names = parser.parse_args().cases
    _schedule(spec_of(CASES["linear"]))  # so that each process is spared the imports
    try:
        print(markdown(_row(name, CASES[name]) for name in names))
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
