"""Which peers run which workloads, on what share of the jobs, and the ratios that we aim for."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from benchmarks.agreement import CONVERGED, ROUGHLY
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
    tolerance: float | None = None  # None where its risks have sampling errors of their own

    def share(self, workload: Workload, cores: int) -> Workload:
        """The jobs that this peer runs, with as many seeds for each core."""
        cells = [
            cell
            for cell in workload.cells
            if all(getattr(cell, key) in values for key, values in self.only.items())
        ]
        seeds = min(workload.seeds, self.seeds + -self.seeds % cores)
        return replace(workload, cells=cells, seeds=seeds, converge=self.tolerance == CONVERGED)


class Contest(NamedTuple):
    spec: str
    overrides: Overrides
    quick: Overrides  # further overrides, for a smoke test
    peers: list[Peer]


def _against(
    spec: str, quick: Overrides, name: str, module: str, seeds: int, converging: int = 0
) -> Contest:
    """One family beside the library that is known for it, and again at our accuracy."""
    peers = [Peer(name, module, BY_SEED, seeds, target=2, tolerance=ROUGHLY)]
    if converging:
        peers += [
            replace(peers[0], name=f"{name}-converged", seeds=converging, tolerance=CONVERGED)
        ]
    return Contest(spec, {}, {"grid.seeds": 3, **quick}, peers)


def _small(name: str, seeds: int, **grid: int | list[int]) -> Contest:
    """A family on small problems, with enough seeds to take its first peer about a minute."""
    contest, sizes = BREADTH[name], {f"grid.{key}": value for key, value in grid.items()}
    peer = replace(contest.peers[0], seeds=seeds // 6)
    if peer.only:  # an ensemble, which gains from large stacks
        peer = replace(peer, seeds=seeds // 2, only={"n": [64]})
    quick = {key: value for key, value in contest.quick.items() if key not in sizes}
    return Contest(contest.spec, sizes | {"grid.seeds": seeds}, quick, [peer])


def _against_torch(spec: str, looped: int, stacked: int) -> Contest:
    quick = {"grid.n": 256, "grid.m": 16, "grid.seeds": 3, "algorithms.network.steps": 100}
    peers = [
        Peer("torch-ensemble", "torch_ensemble", BY_SHAPE, stacked, target=2, only={"n": [256]}),
        Peer("torch-loop", "torch_loop", BY_SEED, looped, target=2),
    ]
    return Contest(spec, {}, quick, peers)


NARROW = {"grid.n": [60, 240], "grid.d": 80}
SHORT = {"grid.n": [50, 200]}

BREADTH = {
    "curve": _against("curve", SHORT, "learning_curve", "sklearn_curve", seeds=120),
    "logistic": _against("logistic", NARROW, "LogisticRegression", "sklearn_logistic", 132, 56),
    "softmax": _against("softmax", NARROW, "LogisticRegression", "sklearn_logistic", 66, 30),
    "hinge": _against("hinge", NARROW, "LinearSVC", "sklearn_svm", seeds=14),
    "lasso": _against("lasso", NARROW, "lasso_path", "sklearn_lasso", 132, 50),
    "ridge": _against("ridge", NARROW, "himalaya", "himalaya_ridge", seeds=160),
    "kernel": _against("kernel", SHORT, "KernelRidge", "sklearn_kernel", seeds=40),
    "bins": _against("bins", SHORT, "bincount", "numpy_bincount", seeds=2400),
    "knn": _against("knn", SHORT, "NearestNeighbors", "sklearn_neighbours", seeds=30),
    "deep": _against_torch("deep", looped=4, stacked=16),
    "module": _against_torch("module", looped=4, stacked=16),
}

FEW = [30, 60, 120, 240]
SMALL = {
    f"{contest.spec}-small": contest
    for contest in [
        _small("curve", 1400, n=[20, 40, 80]),
        _small("logistic", 1700, n=FEW, d=12),
        _small("softmax", 1500, n=[160, 240, 320], d=12),
        _small("hinge", 4000, n=FEW, d=12),
        _small("lasso", 14_000, n=FEW, d=40),
        _small("ridge", 50_000, n=FEW, d=40),
        _small("kernel", 2300, n=FEW, d=3),
        _small("bins", 90_000, n=FEW, m=[4, 25, 100]),
        _small("knn", 2000, n=FEW, m=[1, 3, 9], d=3),
        _small("deep", 460, n=[64, 512], m=[6, 12], d=5),
        _small("module", 320, n=[64, 512], m=[6, 12], d=5),
    ]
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
    **SMALL,
}

# What `--workloads` takes.
GROUPS = {name: [name] for name in CONTESTS} | {"breadth": list(BREADTH), "small": list(SMALL)}
