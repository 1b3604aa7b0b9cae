"""From a table and a model to an ordinary spec that asks for a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from risksweep_orchestrator.datasets.section import Loaded
from risksweep_orchestrator.diagnosis.sizes import BATCH, SEEDS, STEPS, WIDTH, Sizes, bounded
from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.options import Overrides
from risksweep_orchestrator.plan.grid import expand
from risksweep_orchestrator.spec import reading
from risksweep_orchestrator.spec.catalogue import REQUIRED, catalogue
from risksweep_orchestrator.spec.document import SIZE, interpret
from risksweep_orchestrator.usercode.references import names_code
from risksweep_orchestrator.usercode.specs import Objects, with_code
from risksweep_workers.cell import Cell
from risksweep_workers.distributions.table.distribution import Table
from risksweep_workers.models import MODELS
from risksweep_workers.settings import build

Document = dict[str, Any]

LABEL = "model"
FEWEST_ROWS = 40  # for training, so that a quarter of them still has two to validate on
MOST_TEST_ROWS = 50_000
# Inputs and real labels are standardised, so these suit a table in any units.
RATES = [0.003, 0.02, 0.1]
PENALTIES = [1e-4, 1e-3, 1e-2, 1e-1]
# Of lam·n. A few validation rows would sometimes choose a weaker one, which then overfits.
WEAKEST_PENALTY = 0.1
EXACT_PENALTIES = [1e-6, 1e-5, *PENALTIES, 1.0, 10.0]


@dataclass(frozen=True)
class Question:
    """What the user asked. A size that is None is left to the defaults."""

    name: str
    data: Document
    model: object
    rows: int | None
    m: int | None
    steps: int | None
    overrides: Overrides


class Draft(NamedTuple):
    document: Document
    notes: list[str]


def draft(question: Question) -> Draft:
    """Read the table and try the model, so that a fault shows before anything is written."""
    given = {"n": question.rows, "m": question.m, "steps": question.steps}
    for key, option in zip(given, ("rows", "m", "steps"), strict=True):
        if given[key] is not None:
            given[key] = int(str(SIZE.check(given[key], option)))
    algorithm, m, steps = _algorithm(question.model, given["m"], given["steps"])
    sizes = Sizes(FEWEST_ROWS, m, steps)
    one_cell = {
        "name": question.name,
        "data": {"kind": "file", **question.data, "standardise_target": True},
        "grid": sizes.point,
        "algorithms": {LABEL: algorithm},
    }
    objects, overrides = Objects(), _pairs(question.overrides)
    asked = _overridden({}, overrides, objects)
    spec = interpret(_overridden(one_cell, overrides, objects), question.name)
    settings = spec.algorithms[0].variants[0]
    _check_table(settings["table"].value, given["n"] or settings["n_train"].value)
    spec = with_code(spec, Path())
    document, like = dict(spec.document), expand(spec).rows[0].point.cell

    table = like.data
    assert isinstance(table, Table)
    changes = {} if "loss" in asked else _loss(table)
    document = changes | document
    if "score" not in asked and changes:
        changes["score"] = changes["loss"]
    notes = []
    if sizes.m and like.settings["m"] is None:
        problem = f"{like.name('model')} has no argument named m"
        if given["m"]:
            raise InputError(f"m: {problem}; name its size so, or leave this out")
        notes.append(f"{problem}, so its size is not doubled")
        sizes = replace(sizes, m=None)
    if (fraction := _smaller_test_share(table)) and "test_fraction" not in asked.get("data", {}):
        document["data"] = document["data"] | {"test_fraction": fraction}
        n_train = Loaded(table.table, table.n_rows, []).training_rows(fraction)
        changes |= {"n_train": n_train, "n_test": table.n_rows - n_train}
        notes.append(f"to bound the work, this tests on {changes['n_test']:,} rows")
    n = given["n"] or int(str(changes.get("n_train", table.n_train)))
    own = document["algorithms"][LABEL]
    if own.get("lam") == {"tune": PENALTIES}:
        own["lam"] = {"tune": [lam for lam in PENALTIES if lam * n >= WEAKEST_PENALTY]}
    like = build(Cell, like.settings | changes)

    own_grid, seeds = asked.get("grid", {}), len(spec.algorithms[0].seeds)
    wanted = replace(sizes, n=n, seeds=seeds if "seeds" in own_grid else SEEDS)
    sizes, savings = bounded(wanted, like, {*own_grid, *(key for key in given if given[key])})
    _check_sizes(sizes, like)
    generated = {"decompose": False, "where": _one_at_a_time(sizes)}
    document = {key: value for key, value in generated.items() if value is not None} | document
    document["grid"] = {**sizes.axes, "seeds": sizes.seeds, **own_grid}
    document["report"] = {"x": "n", **asked.get("report", {})}
    document["report"]["verdict"] = sizes.point | document["report"].get("verdict", {})
    return Draft(document, notes + savings)


def _algorithm(
    model: object, m: int | None, steps: int | None
) -> tuple[Document, int | None, int | None]:
    """The algorithm's settings, with the m and the steps to double, if it has any."""
    known = isinstance(model, str) and not names_code(model)
    kind = MODELS.get(str(catalogue()["model"].check(model, "model"))) if known else None
    size = catalogue(kind).get("m") if kind else None
    if kind and m and not size:
        raise InputError(f"m: {model} has no size; leave it out")
    if not kind or (size and size.default in (REQUIRED, None)):
        m = m or WIDTH

    if kind and kind.rule:
        if steps:
            raise InputError(f"steps: {model} is not trained by steps; leave it out")
        # Its m counts neighbours or cells, so twice as many need not make a larger class.
        return {"model": model, "solver": "exact"} | ({"m": m} if m else {}), None, None
    if kind and kind.linear_in_theta is True and not steps:
        return {"model": model, "solver": "exact", "lam": {"tune": EXACT_PENALTIES}}, m, None
    # Each budget anneals to zero, or the last step's noise would hide the differences.
    adam = {"solver": "adam", "batch": BATCH, "schedule": "cosine", "horizon": "= steps"}
    tuned = {"lr": {"tune": RATES}, "lam": {"tune": PENALTIES}}
    return {"model": model, **adam, **tuned}, m, steps or STEPS


def _pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    return [*map(reading.assignment, [overrides] if isinstance(overrides, str) else overrides)]


def _overridden(document: Document, overrides: list[tuple[str, Any]], objects: Objects) -> Document:
    copy: Document = reading.plain(objects.held(document))
    for key, value in overrides:
        reading.override(copy, key, objects.held(value, key))
    return copy


def _check_table(table: Any, rows: Any) -> None:
    if (labels := table.content.labels).min() == labels.max():
        raise InputError(f"{table}: every label is {labels[0]:g}, so there is nothing to learn")
    if rows < FEWEST_ROWS:
        raise InputError(
            f"{table}: {rows} training rows are too few to compare models on; "
            f"a diagnosis needs {FEWEST_ROWS}, beside the rows held out for testing"
        )


def _check_sizes(sizes: Sizes, like: Cell) -> None:
    if shortage := like.data.shortage(sizes.n, replicate=False):
        raise InputError(f"rows: {shortage.reason.partition(';')[0]}; leave it out to use all")
    if sizes.m and (wider := build(Cell, like.settings | {"m": 2 * sizes.m}).impossibility()):
        raise InputError(f"m: twice {sizes.m:,} is impossible, as {wider.reason}; lower it")


def _loss(table: Table) -> Document:
    return {"loss": {0: "square", 2: "logistic"}.get(table.n_classes, "cross_entropy")}


def _smaller_test_share(table: Table) -> float | None:
    if table.test_fraction and table.n_rows - table.n_train > 1.1 * MOST_TEST_ROWS:
        return float(f"{MOST_TEST_ROWS / table.n_rows:.2g}")
    return None


def _one_at_a_time(sizes: Sizes) -> str | None:
    moved = [f"({key} != {size})" for key, size in sizes.point.items()]
    return f"{' + '.join(moved)} <= 1" if len(moved) > 1 else None
