"""Tables whose per-seed values a test writes itself, so that the truth is known."""

import json
from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.analysis.findings import find
from risksweep_orchestrator.store.manifest import Layout
from risksweep_orchestrator.store.schema import RESULTS
from risksweep_orchestrator.store.snapshot import ABSENT, Jobs
from risksweep_workers.columns import Status


def made_up(axes, *, target=None, fixed=None, best_method="exact", absent=False, **metrics):
    """Each metric is [*axes, seed]. An axis `algorithm` comes first. A NaN risk is a failure."""
    shape = (*map(len, axes.values()), np.shape(metrics["risk"])[-1])
    seeds, grid = shape[-1], list(product(*(np.asarray(v).tolist() for v in axes.values())))
    declared = [key for key in axes if key != "algorithm"]
    constants = {"n": 100, "m": 1, "d": 1, "algorithm": "a"} | (fixed or {})
    columns = {key: [value] * len(grid) for key, value in constants.items()}
    columns |= dict(zip(axes, zip(*grid, strict=True), strict=True))
    columns.setdefault("heavy_tail", pa.nulls(len(grid), pa.string()))
    position = [
        [(k, str(v)) for k, v in zip(axes, at, strict=True) if k in declared] for at in grid
    ]
    cells = pa.table(columns | {"position": pa.array(position, pa.map_(pa.string(), pa.string()))})
    layout = Layout(seeds, declared, {}, "m" if "m" in axes else "n")
    algorithms = dict.fromkeys(columns["algorithm"], layout)

    flat = {name: np.broadcast_to(values, shape).ravel() for name, values in metrics.items()}
    stored = ~np.broadcast_to(absent, shape).ravel()
    status = np.select([~stored, np.isnan(flat["risk"])], [ABSENT, Status.failed], Status.ok)
    row, seed = np.divmod(np.arange(len(stored)), seeds)
    measured = {field.name: pa.nulls(stored.sum(), field.type) for field in RESULTS}
    measured |= {k: pa.array(v[stored].astype(float), from_pandas=True) for k, v in flat.items()}
    measured["best_method"] = pa.repeat(best_method, stored.sum())
    return SimpleNamespace(
        manifest=SimpleNamespace(
            cells=cells, algorithms=algorithms, own_axes=[], target=target, verdict=None
        ),
        snapshot=SimpleNamespace(jobs=Jobs(row, seed, np.where(stored, 0, ABSENT), status)),
        measurements=pa.table(measured),
    )


def records(tables, kind=None, **wanted):
    """The findings as a reader of strict JSON sees them."""
    found = json.loads(json.dumps([f.to_json() for f in find(tables)], allow_nan=False))
    wanted |= {"kind": kind} if kind else {}
    return [f for f in found if all(f.get(key) == value for key, value in wanted.items())]


def trials(key, x, kind, **arguments):
    """The findings of a kind on independent curves. Metrics are [trial, point, seed]."""
    axes = {"trial": [f"t{i}" for i in range(len(arguments["risk"]))], key: x}
    return records(made_up(axes, **arguments), kind, along=key)


def least_norm(rng, n, m, shape, *, signal, noise):
    """Draw the estimation error of least norm on Gaussian features from its exact law.

    `signal` is |β|² on the m features, and `noise` the variance of all that they leave out.
    """
    n, m, signal, noise = (np.asarray(v, dtype=float)[..., None] for v in (n, m, signal, noise))
    ratio = rng.chisquare(np.minimum(m, n), shape) / rng.chisquare(np.abs(m - n) + 1, shape)
    missed = (m > n) * signal * rng.beta(np.maximum(m - n, 1) / 2, n / 2, shape)
    return (noise * ratio + missed) / 2
