"""The user's code in a spec, and in the cells that a folder stores."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any

from risksweep_orchestrator.errors import InputError, SpecError
from risksweep_orchestrator.spec.axes import Given
from risksweep_orchestrator.spec.document import Settings, Spec
from risksweep_orchestrator.spec.reading import check_size
from risksweep_orchestrator.usercode import references
from risksweep_orchestrator.usercode.naming import ADAPTERS
from risksweep_workers.settings import Attachment


class Objects:
    """Turns the objects in one spec into attachments, each with a name of its own."""

    def __init__(self) -> None:
        self.made: dict[int, Attachment] = {}

    def held(self, value: object, where: str = "") -> Any:
        """`value` is a whole spec, or what stands at the dotted key `where`."""
        check_size(value, where)
        return _mapped(value, where, self._attached)

    def _attached(self, value: object, where: str) -> object:
        is_sampler = where.endswith("kind") and hasattr(value, "sample")
        if not (callable(value) or is_sampler):
            return value
        if id(value) not in self.made:
            own = getattr(value, "__name__", None) or getattr(value, "func", type(value))
            stem = str(getattr(own, "__name__", own)).strip("<>")
            taken = {code.name for code in self.made.values()}
            names = (f"<{stem} {i}>" if i > 1 else f"<{stem}>" for i in count(1))
            name = next(name for name in names if name not in taken)
            self.made[id(value)] = references.from_object(value, name, where)
        return self.made[id(value)]


def with_code(spec: Spec, folder: Path) -> Spec:
    """Load the code that a spec names. Its document then names files by their full paths."""
    found: dict[str, Attachment] = {}

    def attached(entry: object, where: str) -> object:
        if not references.names_code(entry):
            return entry
        if (text := str(entry)) not in found:
            found[text] = references.from_text(text, folder, where)
        return found[text]

    def adapted(settings: Settings) -> Settings:
        changed: Settings = {}
        for key, adapter in ADAPTERS.items():
            if own := settings.get(f"{key}_code"):
                raise SpecError(own.where, f"unknown key; write {key}: file.py:name")
            if given := settings.get(key):
                if any(entry in ADAPTERS.values() for entry in given.entries):
                    raise SpecError(given.where, f"name your code; {references.FORMS}")
                entries = [attached(entry, given.where) for entry in given.entries]
                if codes := [entry for entry in entries if isinstance(entry, Attachment)]:
                    names = [adapter if entry in codes else entry for entry in entries]
                    changed[key] = Given(given.where, names)
                    changed[f"{key}_code"] = Given(given.where, codes)
        return settings | changed

    def in_full(entry: object, where: str) -> object:
        code = found.get(entry) if isinstance(entry, str) else None
        return references.absolute(code, folder) if code else entry

    algorithms = [replace(a, variants=[*map(adapted, a.variants)]) for a in spec.algorithms]
    return replace(spec, algorithms=algorithms, document=_mapped(spec.document, "", in_full))


def stored_code(document: Mapping[str, Any], row: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each way to fill in the code that a stored cell names. Its key tells which is right."""
    options = []
    for key, adapter in ADAPTERS.items():
        if references.names_code(name := row.get(key)):
            found = _candidates(document, key, str(name))
            ways: list[dict[str, Any]] = [{key: adapter, f"{key}_code": code} for code in found]
            follows = key == "score" and name == row["loss"]
            options.append([{key: ADAPTERS["loss"]}] * follows + ways)
    return (dict(ChainMap(*picked)) for picked in product(*options))


def _candidates(document: Mapping[str, Any], key: str, name: str) -> list[Attachment]:
    """The objects of this name, or else the spec's references that end as it does."""
    texts: dict[str, None] = {}
    _mapped(document, "", lambda entry, _: texts.setdefault(str(entry)))
    found, errors = [], []
    attempts = [partial(references.from_object, v, name) for v in references.objects_named(name)]
    alike = (text for text in texts if text.endswith(name.rpartition(":")[2].strip()))
    texts_alike = filter(references.names_code, alike)
    for attempt in attempts or [partial(references.from_text, t, Path()) for t in texts_alike]:
        try:
            found.append(replace(attempt(key), name=name))
        except SpecError as error:
            errors.append(error)
    if errors and not found:
        raise InputError(f"this job cannot be fitted again without its code; {errors[0]}")
    return found


def _mapped(value: Any, where: str, change: Callable[[object, str], object]) -> Any:
    """Copy a part of a spec, changing each value that stands where code may."""
    if isinstance(value, Mapping):
        inside = f"{where}." if where else ""
        return {k: _mapped(v, f"{inside}{k}", change) for k, v in value.items()}
    if not (where.rpartition(".")[2] in ADAPTERS or where.endswith("loss.name")):
        return value
    if isinstance(value, list | tuple):
        return [_mapped(entry, where, change) for entry in value]
    return change(value, where)
