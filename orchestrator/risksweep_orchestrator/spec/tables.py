"""The settings that follow from a table: `table`, `task`, `d`, `n_rows`, `n_train` and `n_test`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from risksweep_orchestrator.errors import SpecError
from risksweep_orchestrator.spec.axes import Given, items
from risksweep_orchestrator.spec.catalogue import catalogue
from risksweep_workers.losses import SCORES

TEST_FRACTION = 0.2
ALL_ROWS = "= n_train"


class Filled(Given):
    """A value that follows from the table, and so is never an axis of its own."""


class Tables(NamedTuple):
    variants: list[dict[str, Given]]  # one for each table and test fraction
    section: dict[str, Any]  # `data`, as it is stored
    notes: list[str]

    def joined(self, settings: dict[str, Given]) -> list[dict[str, Given]]:
        """An algorithm's settings on each table. n is all training rows, unless it is given."""
        for key in (self.variants[0].keys() - {"n_test"}) & settings.keys():
            filled = isinstance(self.variants[0][key], Filled)
            problem = "comes from the table; remove it" if filled else "belongs under data"
            raise SpecError(settings[key].where, problem)
        given = settings.get("n", Given("grid.n", "all"))
        n = Given(given.where, [ALL_ROWS if each == "all" else each for each in given.entries])
        return [settings | {"n": n} | variant for variant in self.variants]


def names_table(section: object) -> bool:
    """Whether `data` is of `kind: file`, which a path, a frame or arrays imply."""
    if not isinstance(section, Mapping):
        return False
    if "kind" in section:
        return str(section["kind"]).strip().lower() == "file"
    return not section.keys().isdisjoint(("path", "frame", "x", "dataset", "example"))


def table_keys() -> tuple[str, ...]:
    from risksweep_orchestrator.datasets.section import KEYS

    return "kind", "test_fraction", "standardise", "standardise_target", *KEYS


def read_tables(document: dict[str, Any], folder: Path) -> Tables:
    from risksweep_orchestrator.datasets.section import load, located

    section, variants = document["data"], []
    given = Given("data.test_fraction", _fraction(section))
    fractions = items(catalogue()["test_fraction"], given)
    if not all(isinstance(fraction, float) for fraction in fractions):
        raise SpecError(given.where, "must be a number between 0 and 1, or a list of them")
    named = (SCORES.get(str(document.get(key))) for key in ("loss", "score"))
    tables = load(section, folder, any(score and not score.regression for score in named))

    for loaded in tables:
        records = loaded.table.content
        separate = len(records.labels) > loaded.n_rows
        if separate and section.get("test_fraction") is not None:
            raise SpecError(given.where, "does not apply where test rows are given; remove it")
        for fraction in [None] if separate else fractions:
            n_train = (
                loaded.training_rows(fraction) if isinstance(fraction, float) else loaded.n_rows
            )
            filled = {
                "task": "classification" if records.classes else "regression",
                "d": len(records.indicators),
                "n_rows": loaded.n_rows,
                "n_train": n_train,
                "n_test": len(records.labels) - n_train,
            }
            own = {"kind": "file", "table": loaded.table, "test_fraction": fraction}
            variants.append(
                {key: Given(f"data.{key}", value) for key, value in own.items()}
                | {key: Filled(f"data.{key}", value) for key, value in filled.items()}
            )
    notes = list(dict.fromkeys(note for loaded in tables for note in loaded.notes))
    return Tables(variants, located(section, folder), notes)


def _fraction(section: dict[str, Any]) -> Any:
    return TEST_FRACTION if section.get("test_fraction") is None else section["test_fraction"]
