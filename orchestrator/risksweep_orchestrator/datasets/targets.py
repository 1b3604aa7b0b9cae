"""The target column: which task it sets, and its labels."""

from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.datasets.columns import Columns, places_in
from risksweep_orchestrator.datasets.sheet import listed
from risksweep_orchestrator.errors import InputError, shown
from risksweep_workers.distributions.table.records import Floats

MAX_CLASSES = 1000
# So few whole numbers may be classes or amounts. So may more, if they count up from 0 or 1.
FEW = 20


class Target(NamedTuple):
    labels: Floats  # NaN where one is missing
    classes: tuple[str, ...]  # empty for regression


def read_target(columns: Columns, name: str, task: str | None) -> Target:
    if columns.is_category(name) and task != "regression":
        codes, levels = columns.category(name)
        present = np.array([level != "" for level in levels])
        labels = np.where(present, present.cumsum() - 1, np.nan)[codes]
        return _checked(name, Target(labels, tuple(filter(None, levels))))

    values = columns.numbers(name)
    if values.shape[1] > 1:
        problem = f"the target {shown(name)} has {values.shape[1]:,} values a row"
        raise InputError(f"{problem}; give one number or class, such as the argmax of one-hot rows")
    labels = values[:, 0]
    distinct = np.unique(labels[~np.isnan(labels)])
    if (task or _task(name, distinct)) == "regression":
        return Target(labels, ())
    places = np.where(np.isnan(labels), np.nan, np.searchsorted(distinct, labels))
    classes = (repr(value).removesuffix(".0") for value in distinct[: MAX_CLASSES + 1].tolist())
    return _checked(name, Target(places, tuple(classes)))


def later_labels(columns: Columns, name: str, classes: tuple[str, ...]) -> Floats:
    """A test file's labels, by the classes of the training file."""
    if not classes:
        return read_target(columns, name, "regression").labels
    if not columns.is_category(name):
        columns.sheet.columns[name] = columns.numbers(name)
    codes, levels = columns.category(name)
    places = places_in(classes, levels)
    if new := [level for level, p in zip(levels, places, strict=True) if level and p < 0]:
        raise InputError(f"has classes that no training row has: {listed(new, form=shown)}")
    return np.where(places < 0, np.nan, places).take(codes)


def _task(name: str, distinct: Floats) -> str:
    if len(distinct) < 2 or (distinct != np.round(distinct)).any():
        return "regression"
    if len(distinct) == 2:
        return "classification"
    counts_up = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    if len(distinct) > MAX_CLASSES or (len(distinct) > FEW and not counts_up):
        return "regression"
    raise InputError(
        f"the target {shown(name)} holds {len(distinct)} whole numbers, which may be classes or "
        "amounts; set task: classification or task: regression"
    )


def _checked(name: str, target: Target) -> Target:
    if len(target.classes) > MAX_CLASSES:
        problem = f"has more than {MAX_CLASSES:,} classes, which is the limit"
        raise InputError(f"the target {shown(name)} {problem}; merge some, or use task: regression")
    if len(target.classes) < 2:
        raise InputError(f"the target {shown(name)} needs two classes or more; choose another")
    return target
