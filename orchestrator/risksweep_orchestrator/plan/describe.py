"""Write down a grid as a manifest, from which all later steps work without the spec."""

import json
import platform
from importlib.metadata import version

import pyarrow as pa

from risksweep_orchestrator.diagnosis.point import checked_point
from risksweep_orchestrator.plan.grid import Grid, Row
from risksweep_orchestrator.spec.catalogue import catalogue
from risksweep_orchestrator.store.manifest import Layout, Manifest
from risksweep_orchestrator.store.schema import ARROW_TYPES, LEADING
from risksweep_orchestrator.usercode.naming import CODE_KEYS, as_named
from risksweep_workers.grouping import positions
from risksweep_workers.settings import Attachment

LIBRARIES = ("risksweep", "torch", "numpy", "scipy", "ray", "mlflow", "pyarrow")


def describe(grid: Grid, sweep_id: str) -> Manifest:
    spec, known = grid.spec, catalogue()
    layouts = {}
    for label, found in positions(row.algorithm.label for row in grid.rows).items():
        layouts[label] = _layout([grid.rows[i] for i in found], spec.x)

    records = []
    for row in grid.rows:
        cell, label = row.point.cell, row.algorithm.label
        position = [(k, v) for k, v in row.point.position.items() if k in layouts[label].axes]
        settings = as_named(cell.settings)
        records.append(
            {"algorithm": label, "cell": row.key, "position": position}
            | row.point.own
            | {k: str(v) if isinstance(v, Attachment) else v for k, v in settings.items()}
            | cell.derived()
            | dict.fromkeys(cell.tuned)
            | {"tuned": json.dumps(cell.tuned) if cell.tuned else None}
        )

    mentioned = {key for record in records for key in record}
    mentioned |= {key for a in spec.algorithms for given in a.variants for key in given}
    mentioned -= CODE_KEYS.keys()
    types = {key: ARROW_TYPES[known[key].kind] for key in known if key in mentioned}
    fields = (
        {key: types.get(key, pa.string()) for key in LEADING}
        | dict.fromkeys(spec.own_axes, pa.float64())
        | types
        | dict.fromkeys(("n_params", "outputs"), pa.int64())
        | dict.fromkeys(("tuned", "heavy_tail", "cell"), pa.string())
        | {"position": pa.map_(pa.string(), pa.string())}
    )
    return Manifest(
        name=spec.name,
        id=sweep_id,
        cells=pa.Table.from_pylist(records, pa.schema(fields.items())),
        algorithms=layouts,
        own_axes=list(spec.own_axes),
        decompose=spec.decompose,
        y=spec.y,
        target=spec.target,
        verdict=checked_point(grid),
        run_per_job=spec.run_per_job,
        notes=grid.notes,
        spec=json.loads(json.dumps({"name": spec.name} | spec.document, default=str)),
        versions={"python": platform.python_version()} | {lib: version(lib) for lib in LIBRARIES},
    )


def _layout(rows: list[Row], wanted: str | None) -> Layout:
    """Find one algorithm's axes, and the one that its curves lie along."""
    seen: dict[str, set[str]] = {}
    for row in rows:
        for key, text in row.point.position.items():
            seen.setdefault(key, set()).add(text)
    axes = sorted((key for key in seen if len(seen[key]) > 1), key=lambda key: -len(seen[key]))

    subgrids = list(dict.fromkeys(row.subgrid for row in rows))
    own = {key for subgrid in subgrids for key in subgrid.own}
    numeric = {k for sub in subgrids for k in sub.items if sub.settings[k].kind in (int, float)}
    follows = {}
    for key in sorted(numeric - {*axes}):
        sources = [axis for axis in axes if any(axis in sub.sources(key) for sub in subgrids)]
        if sources:
            follows[key] = min(sources, key=lambda axis: axis not in own)

    candidates = [key if key in axes else follows.get(key) for key in ("m", "n")]
    preferred = [key for key in candidates if key in {"m", "n", *own}]
    default = next(iter(preferred + [axis for axis in axes if axis in numeric]), "n")
    has_wanted = any(wanted in subgrid.items for subgrid in subgrids)
    seeds = rows[0].algorithm.seeds
    return Layout(
        seeds=len(seeds) if isinstance(seeds, range) else list(seeds),
        axes=axes,
        follows=follows,
        x=str(wanted if has_wanted else default),
    )
