"""Which peers run which workloads, on what share of the jobs, and the ratios that we aim for."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from benchmarks.agreement import EQUAL_ACCURACY
from benchmarks.peers import pool, tune
from benchmarks.workload import Measurement, Overrides, Workload

BY_SEED, BY_SHAPE = partial(pool.measure, pool.by_seed), partial(pool.measure, pool.by_shape)


@dataclass(frozen=True)
class Peer:
    name: str
    module: str  # in `peers`
    measure: Callable[[str, Workload, int], Measurement]
    seeds: int  # enough for 10 to 20 s on two cores
    target: float | None = None
    first_step: float | None = None
    # Values to keep, of settings that a job's cost hardly depends on.
    only: Mapping[str, Container[float]] = field(default_factory=dict)

    def share(self, workload: Workload, cores: int) -> Workload:
        """The jobs that this peer runs, with as many seeds for each core."""
        cells = [
            cell
            for cell in workload.cells
            if all(getattr(cell, key) in values for key, values in self.only.items())
        ]
        seeds = min(workload.seeds, self.seeds + -self.seeds % cores)
        return replace(workload, cells=cells, seeds=seeds)


class Contest(NamedTuple):
    spec: str
    overrides: Overrides
    quick: Overrides  # further overrides, for a smoke test
    peers: list[Peer]
    tolerance: float | None = None  # None where the peers' risks have sampling errors of their own


def _against(spec: str, quick: Overrides, name: str, module: str, seeds: int) -> Contest:
    """One family beside the library that is known for it."""
    peer = Peer(name, module, BY_SEED, seeds, target=2)
    return Contest(spec, {}, {"grid.seeds": 3, **quick}, [peer], EQUAL_ACCURACY)


def _against_torch(spec: str, looped: int, stacked: int) -> Contest:
    quick = {"grid.n": 256, "grid.m": 16, "grid.seeds": 3, "algorithms.network.steps": 100}
    peers = [
        Peer("torch-ensemble", "torch_ensemble", BY_SHAPE, stacked, target=2, only={"n": [256]}),
        Peer("torch-loop", "torch_loop", BY_SEED, looped, target=2),
    ]
    return Contest(spec, {}, quick, peers)


SMALL = {"grid.n": [60, 240], "grid.d": 80}
SHORT = {"grid.n": [50, 200]}

BREADTH = {
    "curve": _against("curve", SHORT, "learning_curve", "sklearn_curve", seeds=120),
    "logistic": _against("logistic", SMALL, "LogisticRegression", "sklearn_logistic", seeds=132),
    "softmax": _against("softmax", SMALL, "LogisticRegression", "sklearn_logistic", seeds=66),
    "hinge": _against("hinge", SMALL, "LinearSVC", "sklearn_svm", seeds=14),
    "lasso": _against("lasso", SMALL, "lasso_path", "sklearn_lasso", seeds=132),
    "ridge": _against("ridge", SMALL, "himalaya", "himalaya_ridge", seeds=160),
    "kernel": _against("kernel", SHORT, "KernelRidge", "sklearn_kernel", seeds=40),
    "bins": _against("bins", SHORT, "bincount", "numpy_bincount", seeds=2400),
    "knn": _against("knn", SHORT, "NearestNeighbors", "sklearn_neighbours", seeds=30),
    "deep": _against_torch("deep", looped=4, stacked=16),
    "module": _against_torch("module", looped=4, stacked=16),
}

CONTESTS = {
    "descent": Contest(
        spec="descent",
        overrides={},
        quick={"grid.n": [64, 128], "grid.m": [16, 64, 128, 256], "grid.seeds": 4},
        peers=[
            Peer("numpy-eigh", "numpy_eigh", BY_SEED, seeds=28, first_step=1.5, target=3),
            Peer("scipy-cholesky", "scipy_cholesky", BY_SEED, seeds=72),
            Peer("sklearn-ridge", "sklearn_ridge", BY_SEED, seeds=18, target=20),
            Peer(
                "ray-tune", "sklearn_ridge", tune.measure, seeds=4, target=100, only={"lam": [1e-3]}
            ),
        ],
    ),
    "nets": Contest(
        spec="nets",
        overrides={},
        quick={"grid.n": 256, "grid.seeds": 4, "algorithms.network.steps": 200},
        peers=[
            # With fewer seeds its stacks would be smaller and so less efficient.
            Peer(
                "torch-ensemble",
                "torch_ensemble",
                BY_SHAPE,
                seeds=64,
                first_step=3,
                target=5,
                only={"n": [256, 4096]},
            ),
            Peer("torch-loop", "torch_loop", BY_SEED, seeds=8, target=30),
            Peer("ray-tune", "torch_loop", tune.measure, seeds=4, target=40),
        ],
    ),
    "tiny-1e4": Contest(
        spec="tiny",
        overrides={},
        quick={"grid.n": [40, 420], "grid.seeds": 4},
        peers=[Peer("ray-tune", "numpy_lstsq", tune.measure, seeds=4, first_step=100, target=150)],
    ),
    "tiny-1e6": Contest(
        spec="tiny",
        overrides={"grid.seeds": 10_000},
        quick={"grid.seeds": 20},
        peers=[Peer("numpy-lstsq", "numpy_lstsq", BY_SEED, seeds=3800, target=3)],
    ),
    **BREADTH,
}

# What `--workloads` takes.
GROUPS = {name: [name] for name in CONTESTS} | {"breadth": list(BREADTH)}
