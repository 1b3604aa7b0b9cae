"""The sections of a spec, and which settings each algorithm inherits from them."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from risksweep_orchestrator.errors import InputError, SpecError, shown, suggestion
from risksweep_orchestrator.spec.axes import Given, check_ranges, items
from risksweep_orchestrator.spec.catalogue import Setting, catalogue, catalogue_under
from risksweep_orchestrator.spec.expressions import Expression
from risksweep_orchestrator.spec.tables import names_table, read_tables, table_keys
from risksweep_orchestrator.store.schema import METRICS, RESERVED
from risksweep_orchestrator.usercode.naming import CODE_KEYS
from risksweep_workers.cell import PENALTY_KEYS
from risksweep_workers.models import MODELS
from risksweep_workers.settings import Count, Positive

SECTIONS = (
    "name",
    "data",
    "loss",
    "grid",
    "algorithms",
    "where",
    "decompose",
    "report",
    "tracking",
)
TOP_LEVEL_SETTINGS = ("n_test", "closed_form", "bias_variance", "dtype", "score", "lam", "penalty")
MAX_ALGORITHMS, MAX_OWN_AXES = 1000, 100

SEED = Setting("seeds", Annotated[int, Ge(0), Le(2**63 - 1)])
SEED_COUNT = Setting("seeds", Annotated[int, Ge(1), Le(10**18)])
DECOMPOSE = Setting("decompose", bool)
METRIC = Setting("metric", Literal[METRICS])
TARGET = Setting("target", Positive)
SIZE = Setting("verdict", Count)
RUNS = Setting("runs", Literal["curves", "jobs"])

Settings = dict[str, Given]


@dataclass(frozen=True)
class Algorithm:
    label: str
    variants: list[Settings]  # one per loss, since each loss brings settings of its own
    seeds: Sequence[int]


@dataclass(frozen=True)
class Spec:
    document: dict[str, Any]  # as the user wrote it, after overrides
    name: str
    algorithms: list[Algorithm]
    own_axes: Settings  # the grid keys that are not settings
    where: list[Expression]
    decompose: bool
    x: str | None
    y: list[str]  # the metrics to draw, if not the usual ones
    target: float | None  # an excess risk, for which the n needed is found
    verdict: dict[str, int] | None  # the operating point at which doublings are compared
    run_per_job: bool
    notes: list[str]  # what was assumed or left out in reading a table


def interpret(document: dict[str, Any], default_name: str, folder: Path = Path()) -> Spec:
    """A table's path starts from `folder`."""
    _section(document, "", (*SECTIONS, *TOP_LEVEL_SETTINGS))
    check_ranges(document)
    known = catalogue()
    grid = _section(document.get("grid"), "grid.")
    own_axes = {key: given for key, given in grid.items() if key not in {*known, "seeds"}}
    if len(own_axes) > MAX_OWN_AXES:
        raise SpecError("grid", f"may have at most {MAX_OWN_AXES} keys of your own")
    for key, given in own_axes.items():
        _check_own_key(key, given.where)

    shared = {
        key: Given(key, document[key]) for key in ("loss", *TOP_LEVEL_SETTINGS) if key in document
    }
    from_table, tables = names_table(document.get("data")), None
    data = _section(
        document.get("data"), "data.", table_keys() if from_table else catalogue_under("kind")
    )
    if from_table:
        tables = read_tables(document, folder)
        data = {key: given for key, given in data.items() if key.startswith("standardise")}
    for section in (data, grid):
        shared = _merged(shared, section)

    algorithms: list[Algorithm] = []
    notes, allowed = tables.notes if tables else [], {*known, *own_axes, "seeds"}
    seeds_of = cache(_seeds)  # the grid's are read once, for all algorithms
    for label, body in _section(document.get("algorithms"), "algorithms.").items():
        if not _is_label(label):
            raise SpecError("algorithms", f"{shown(label)} is no label; use one short line of text")
        own = _section(body.value, body.where + ".", allowed)
        settings = shared | own
        seeds = seeds_of(settings.pop("seeds", Given("grid.seeds", 1)))
        losses = _losses(settings.pop("loss")) if "loss" in settings else [{}]
        # An algorithm's own settings win over those of a loss that it inherits.
        kept = {key: given for key, given in own.items() if key not in ("loss", "seeds")}
        variants = [settings | loss | kept for loss in losses]
        if tables:
            variants = [joined for variant in variants for joined in tables.joined(variant)]
            if "n_test" in settings:
                notes.append(
                    f"{settings['n_test'].where} is ignored, as all held-out rows are used"
                )
        notes += _ignored_by_rule(settings, own)
        algorithms.append(Algorithm(label, variants, seeds))
        if sum(len(algorithm.variants) for algorithm in algorithms) > MAX_ALGORITHMS:
            problem = f"there may be {MAX_ALGORITHMS:,}, counting each once for each loss and table"
            raise SpecError("algorithms", f"{problem}; give a setting a list of values instead")
    if not algorithms:
        raise SpecError(
            "algorithms", "name at least one, as in ols: {model: linear, solver: exact}"
        )

    report = _section(document.get("report"), "report.", ["x", "y", "target", "verdict"])
    x, target = report.get("x"), report.get("target")
    if x and not (isinstance(x.value, str) and x.value in {*known, *own_axes}):
        hint = suggestion(str(x.value), {*known, *own_axes})
        raise SpecError(x.where, f"{shown(x.value)} is not a setting or an axis; {hint}")
    runs = _section(document.get("tracking"), "tracking.", ["runs"]).get("runs")
    return Spec(
        document=document | {"data": tables.section} if tables else document,
        name=_name(document.get("name") or default_name),
        algorithms=algorithms,
        own_axes=own_axes,
        where=_where(document.get("where")),
        decompose=bool(DECOMPOSE.check(document.get("decompose", True), "decompose")),
        x=x.value if x else None,
        y=[str(metric) for metric in items(METRIC, report["y"])] if "y" in report else [],
        target=float(str(TARGET.check(target.value, target.where))) if target else None,
        verdict=_operating_point(report["verdict"]) if "verdict" in report else None,
        run_per_job=runs is not None and RUNS.check(runs.value, runs.where) == "jobs",
        notes=list(dict.fromkeys(notes)),
    )


def as_mapping(document: object) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(
            f"a spec is a mapping with a grid and algorithms, not {shown(document)}; "
            "`risksweep studies double-descent` prints one to start from"
        )
    return document


def _section(body: object, prefix: str, allowed: Collection[str] | None = None) -> Settings:
    if body is None:
        return {}
    if not isinstance(body, Mapping):
        raise SpecError(prefix[:-1], f"must be a mapping of keys to values, not {shown(body)}")
    for key in body:
        if allowed is None or key in allowed:
            continue
        if key in {*catalogue(), "seeds"}:
            hint = "put it in grid, or in an algorithm"
        elif key in SECTIONS:
            hint = "it belongs at the top level, with no indent"
        elif ":" in key:
            hint = "put a space after the colon"
        elif key.isdigit():
            hint = "write decimals with a point, and lists in [brackets]"
        else:
            hint = suggestion(key, {*allowed} - CODE_KEYS.keys())
        raise SpecError(prefix + key, f"unknown key here; {hint}")
    return {key: Given(prefix + key, value) for key, value in body.items()}


def _merged(first: Settings, second: Settings) -> Settings:
    for key in first.keys() & second.keys():
        raise SpecError(second[key].where, f"is also given as {first[key].where}; keep one")
    return first | second


def _check_own_key(key: str, where: str) -> None:
    if key in SECTIONS:
        raise SpecError(where, "unknown key here; it belongs at the top level, with no indent")
    if key in RESERVED:
        hint = "did you mean 'seeds'?" if key == "seed" else "give your axis another name"
        raise SpecError(where, f"is the name of a result column; {hint}")
    if not key.isidentifier() or keyword.iskeyword(key):
        raise SpecError(where, f"unknown key; {suggestion(key, {*catalogue(), 'seeds'})}")


def _ignored_by_rule(settings: Settings, own: Settings) -> list[str]:
    """Note a penalty that an algorithm gives to a model that takes none."""
    name = settings["model"].value if "model" in settings else None
    if not (isinstance(name, str) and name in MODELS and MODELS[name].rule):
        return []
    ignored = (own[key].where for key in PENALTY_KEYS if key in own)
    return [f"{where} is ignored, as {name} takes no penalty" for where in ignored]


def _losses(given: Given) -> list[Settings]:
    """Read a loss, or a list of them: each a name, or {name: …} with settings."""
    allowed = {"name", "lam", "penalty", *catalogue_under("loss")} - {"loss"}
    variants = []
    for entry in given.entries or [given.value]:
        named = isinstance(entry, dict)
        settings = _section(entry, given.where + ".", allowed) if named else {}
        name = settings.pop("name", Given(given.where, "square" if named else entry))
        variants.append(settings | {"loss": name})
    return variants


def _seeds(given: Given) -> Sequence[int]:
    """A number k means 0 to k − 1. A list or a range names the seeds themselves."""
    if not isinstance(given.value, list | dict):
        return range(int(str(SEED_COUNT.check(given.value, given.where))))
    seeds = items(SEED, given)
    if not all(isinstance(seed, int) for seed in seeds):
        raise SpecError(given.where, "seeds must be whole numbers, not expressions")
    return sorted(seed for seed in seeds if isinstance(seed, int))


def _operating_point(given: Given) -> dict[str, int]:
    keys = ("n", "m", "steps")
    point = _section(given.value, given.where + ".", keys)
    if "n" not in point:
        raise SpecError(given.where, "give an operating point, as in {n: 800, m: 64, steps: 1000}")
    return {k: int(str(SIZE.check(point[k].value, point[k].where))) for k in keys if k in point}


def _where(condition: object) -> list[Expression]:
    if condition is None:
        return []
    if not isinstance(condition, str):
        raise SpecError("where", f"must be a condition such as m <= 10 * n, not {shown(condition)}")
    return Expression(condition.strip().removeprefix("="), "where").clauses()


def _name(name: object) -> str:
    """The name is also a folder's, so it must not lead anywhere else."""
    text = name.strip() if isinstance(name, str) else ""
    if not _is_label(text) or not re.fullmatch(r"[^./\\][^/\\]*", text):
        problem = "use up to 200 bytes of text, with no slash and no leading dot"
        raise SpecError("name", f"{shown(name)} cannot name a folder; {problem}")
    return text


def _is_label(text: str) -> bool:
    controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in text)
    return bool(text.strip()) and not controls and len(text.encode()) <= 200
