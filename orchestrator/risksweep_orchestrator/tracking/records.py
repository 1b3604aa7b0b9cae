"""What each child run holds, as plain data."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.curves import Curve, curves_of
from risksweep_orchestrator.store.manifest import Manifest
from risksweep_orchestrator.store.schema import METRICS, RESULTS
from risksweep_orchestrator.tracking import tags

# MLflow commits each run several times and writes each value as a row. Parquet holds everything.
MAX_CURVES = 500
MAX_POINTS = 500
MAX_NAME = 250  # MLflow's limit on a key, and on a run's name

TROUBLE = ("diverged", "failed")
NOT_SETTINGS = {"cell", "position", "heavy_tail"}
METHODS = [name for name in RESULTS.names if name.endswith("_method")]

Series = list[tuple[int, float]]  # (step, value)


@dataclass(frozen=True)
class Record:
    name: str
    params: dict[str, str]
    metrics: dict[str, Series]  # finite values only: MLflow can rank a NaN as the lowest of all
    tags: dict[str, str]

    @cached_property
    def digest(self) -> str:
        return _hash(json.dumps([self.name, self.params, self.metrics, self.tags], sort_keys=True))


def curve_records(manifest: Manifest, table: pa.Table) -> tuple[list[Record], list[str]]:
    """A record for each curve of the curves table, and a warning for each limit that it passes."""
    curves = curves_of(manifest, table)
    kept = [curves[i] for i in _spread(len(curves), MAX_CURVES)]
    warnings = []
    if len(kept) < len(curves):
        warnings.append(f"MLflow gets {len(kept):,} of the {len(curves):,} curves")
    if any(len(curve.rows) > MAX_POINTS for curve in kept):
        warnings.append(f"MLflow gets at most {MAX_POINTS:,} points of a curve")
    whole = {x: _is_whole(table[x]) for x in {curve.x for curve in kept}}
    records = [_curve_record(manifest, curve, whole[curve.x]) for curve in kept]
    return records, [f"{text}, evenly spread; curves.parquet has them all" for text in warnings]


def job_records(manifest: Manifest, results: pa.Table) -> Iterator[Record]:
    """A record for each row of the results table."""
    numeric = [field.name for field in RESULTS if field.type != pa.string()]
    settings = [*_settings(manifest), "seed"]
    for job in results.to_pylist():
        axes = [key for key in manifest.algorithms[job["algorithm"]].axes if key in job]
        at = [f"{key} = {_text(job[key])}" for key in [*axes, "seed"] if job[key] is not None]
        measured = {key: job[key] for key in numeric if job["status"] == "ok"}
        measured |= {status: job["status"] == status for status in TROUBLE}
        notes = {key: job[key] for key in ("status", "message", *METHODS) if job[key]}
        yield Record(
            name=", ".join([job["algorithm"], *at])[:MAX_NAME],
            params=_params({key: job[key] for key in settings}),
            metrics={key: _series([0], [value]) for key, value in measured.items()},
            tags={tags.KIND: "job"} | notes,
        )


def _curve_record(manifest: Manifest, curve: Curve, whole: bool) -> Record:
    points = curve.table.take(curve.rows)
    along = curve.values(curve.x)
    by_value = whole and len(set(along)) == len(along)
    steps = np.array(along if by_value else range(len(along)), dtype=np.int64)

    # MLflow searches and sorts by a metric's last value. Were the diverged end of a curve simply
    # left out, its last finite point would stand for it, and might rank first.
    risk = curve.numbers("risk_median")
    suffix = "_before_divergence" if np.isinf(risk[~np.isnan(risk)][-1:]).any() else ""
    shown = _spread(len(along), MAX_POINTS)
    finite = shown[np.isfinite(risk[shown])]
    metrics = {
        name + suffix: _series(steps[finite], curve.numbers(f"{name}_median")[finite])
        for name in METRICS
    }
    metrics |= {status: _series([0], [curve.numbers(status).sum()]) for status in TROUBLE}

    notes = {tags.KIND: "curve", "axis": curve.x}
    notes["step"] = curve.x if by_value else "index"
    if isinstance(along[0], str):
        notes["axis_values"] = ", ".join(along[i] for i in shown)
    elif not by_value:
        metrics[_key(curve.x)] = _series(steps[shown], curve.numbers(curve.x)[shown])
    for key in METHODS:
        if methods := points[key].drop_null().unique().to_pylist():
            notes[key] = ", ".join(sorted(methods))

    # An expression such as "= 0.5 / m" is fixed along the curve though its value is not.
    fixed = dict(curve.at)
    for key in [*_settings(manifest), "seeds"]:
        if len(points[key].unique()) == 1:
            fixed[key] = points[key][0].as_py()
    return Record(curve.name[:MAX_NAME], _params(fixed), metrics, notes)


def _settings(manifest: Manifest) -> list[str]:
    return [key for key in manifest.cells.column_names if key not in NOT_SETTINGS]


def _spread(count: int, most: int) -> NDArray[np.int64]:
    """Up to `most` of the indices below `count`, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _is_whole(column: pa.ChunkedArray) -> bool:
    """Whether the values can be MLflow's steps, judged on all curves so that they share a chart."""
    values = column.drop_null().unique().to_pylist()
    return all(not isinstance(x, str) and x % 1 == 0 and abs(x) < 2**53 for x in values)


def _series(steps: Any, values: Any) -> Series:
    pairs = zip(steps, np.asarray(values, dtype=np.float64), strict=True)
    return [(int(step), float(value)) for step, value in pairs if np.isfinite(value)]


def _params(settings: Mapping[str, object]) -> dict[str, str]:
    return {_key(key): _text(value) for key, value in settings.items() if value is not None}


def _text(value: object) -> str:
    """A value as a spec would write it, since MLflow compares params as text."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _key(name: str) -> str:
    """The name of a user's axis, or a distinct stand-in where MLflow would refuse it."""
    safe = re.sub(r"\W", "_", name)[:MAX_NAME]
    return name if safe == name else f"{safe[: MAX_NAME - 9]}_{_hash(name)[:8]}"


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
