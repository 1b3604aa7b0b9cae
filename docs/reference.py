"""Write settings.md and columns.md from the declarations: `python docs/reference.py`.

Names, types, bounds, defaults and formulas come from the code. A test fails if the pages are out of
date, or if meanings.yaml misses a name.
"""

import inspect
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from ruamel.yaml import YAML

from risksweep_orchestrator.spec.catalogue import REQUIRED, Setting, catalogue, settings_of
from risksweep_orchestrator.store.schema import RESULTS
from risksweep_workers.cell import Cell
from risksweep_workers.columns import COLUMNS
from risksweep_workers.settings import Attachment, DefaultBy, SameAs

HERE = Path(__file__).parent
MEANINGS = YAML(typ="safe").load(HERE / "meanings.yaml")
WRITTEN = "<!-- Written by reference.py. Edit the declarations or meanings.yaml. -->"


def pages() -> dict[str, str]:
    parts = {"settings.md": _settings(), "columns.md": _columns()}
    return {name: "\n".join([WRITTEN, *lines]) + "\n" for name, lines in parts.items()}


def _settings() -> Iterator[str]:
    yield "# Settings\n"
    yield "Any of these may be a list, which makes it an axis; see [the spec](spec.md). A choice"
    yield "brings settings of its own, shown with their defaults. Bold ones must be given.\n"
    yield f"Every job has {_own(Cell)}.\n"
    elsewhere = MEANINGS["described elsewhere"]
    for setting in _choices():
        yield f"## `{setting.key}`\n\n{MEANINGS['settings'][setting.key]}\n"
        names = {k: kind for k, kind in setting.choice.registry.items() if k != "custom"}
        if setting.key in MEANINGS["listed only"]:
            yield ", ".join(f"`{name}`" for name in names) + ".\n"
            continue
        yield from _table(
            ["", "What it is", "Its settings"],
            (
                [f"`{name}`", _summary(kind), elsewhere.get(name) or _own(kind)]
                for name, kind in names.items()
            ),
        )
    yield "## Values\n"
    plain = [s for s in _written(catalogue()) if not s.choice]
    rows = ([f"`{s.key}`", s.wanted(), MEANINGS["settings"][s.key]] for s in plain)
    yield from _table(["Setting", "Must be", "Meaning"], sorted(rows))


def _columns() -> Iterator[str]:
    yield "# Columns\n\n## `results.parquet`\n"
    yield "A row per job. Each setting has a column under its own key, which is null where a job"
    yield "ignores or tunes it. The terms are defined in [the mathematics](mathematics.md).\n"
    described = MEANINGS["descriptions"].items()
    yield from _table(["Column", "Meaning"], ([f"`{name}`", text] for name, text in described))
    yield "A result is null where it does not apply or cannot be known. Metrics are summarised in"
    yield "the curves, and can be drawn. Those marked D need `decompose`.\n"
    yield from _table(["Column", "Kind", "Meaning"], map(_result, RESULTS.names))
    yield f"## `curves.parquet`\n\n{MEANINGS['curves']}"


def _result(name: str) -> list[str]:
    kind, column = "text", COLUMNS.get(name)
    if column and not issubclass(column.kind, IntEnum | str):
        kind = "metric" if column.metric else "flag" if column.kind is bool else "number"
    kind += ", D" * bool(column and column.decomposition)
    return [f"`{name}`", kind, MEANINGS["columns"][name]]


def _choices(owner: type = Cell) -> list[Setting]:
    """Each choice once, followed by those that it brings."""
    found: dict[str, Setting] = {}
    for setting in _written(settings_of(owner)):
        if setting.choice:
            found.setdefault(setting.key, setting)
            for kind in setting.choice.registry.values():
                found |= {s.key: s for s in _choices(kind) if s.key not in found}
    return list(found.values())


def _written(settings: dict[str, Setting]) -> list[Setting]:
    """The settings that a user writes."""
    return [
        s
        for s in settings.values()
        if s.hint is not Attachment and s.key not in MEANINGS["filled in"]
    ]


def _own(owner: type) -> str:
    return ", ".join(map(_with_default, _written(settings_of(owner))))


def _with_default(setting: Setting) -> str:
    default = setting.default
    if setting.choice and setting.choice.follows:
        return f"`{setting.key}` (as `{setting.choice.follows}`)"
    if default is REQUIRED:
        return f"**`{setting.key}`**"
    if default is None or isinstance(default, DefaultBy):
        return f"`{setting.key}`"
    if isinstance(default, SameAs):
        return f"`{setting.key}` ({default.key})"
    shown = f"{default:g}" if isinstance(default, float) else str(default).lower()
    return f"`{setting.key}` ({shown})"


def _summary(kind: type) -> str:
    """The first paragraph of the class's own docstring."""
    text = inspect.cleandoc(kind.__doc__ or "")
    assert text, kind
    assert not text.startswith(f"{kind.__name__}("), f"{kind} needs a docstring"
    return text.partition("\n\n")[0]


def _table(header: list[str], rows) -> Iterator[str]:
    for row in [header, ["---"] * len(header), *rows]:
        yield "| " + " | ".join(" ".join(text.split()).replace("|", "\\|") for text in row) + " |"
    yield ""


if __name__ == "__main__":
    for file, text in pages().items():
        (HERE / file).write_text(text, encoding="utf-8")
