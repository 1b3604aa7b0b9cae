"""The settings that the core declares, and the checking of their values."""

import re
from dataclasses import MISSING, dataclass, fields
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from risksweep_orchestrator.errors import SpecError, shown, suggestion
from risksweep_orchestrator.usercode.naming import ADAPTERS
from risksweep_workers.cell import Cell
from risksweep_workers.settings import (
    Attachment,
    Canonical,
    DefaultBy,
    OneOf,
    SameAs,
    Value,
    declared,
    marker,
)

REQUIRED = object()
KINDS: dict[str, type] = {"integer": int, "number": float, "boolean": bool, "string": str}


@dataclass(frozen=True, eq=False)
class Setting:
    key: str
    hint: Any
    default: Any = REQUIRED  # or a value, a `SameAs` or a `DefaultBy`
    choice: OneOf | None = None

    @cached_property
    def adapter(self) -> TypeAdapter[Value]:
        return TypeAdapter(self.hint)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of a value that is not null."""
        if self.choice:
            return {"type": "string", "enum": self.choice.registry}
        if self.hint is Attachment:
            return {"type": "string"}
        schema = self.adapter.json_schema()
        return dict(schema.get("anyOf", [schema])[0])

    @property
    def kind(self) -> type:
        return KINDS[self.schema["type"]]

    def check(self, value: object, where: str, context: str = "") -> Value:
        """Return the value in its one canonical form, which is what job keys hash."""
        if self.hint is Attachment:
            if not isinstance(value, Attachment):
                raise SpecError(where, "is filled in from your data or code; remove it")
            return value
        if names := self.schema.get("enum"):
            name = re.sub(r"[- ]", "_", str(value).strip().lower())
            if name not in names:
                hint = suggestion(name, {*names} - {*ADAPTERS.values()})
                raise SpecError(where, f"{shown(value)} is not a known {self.key}; {hint}")
            return name
        if (text := marker(self.hint, Canonical)) and value is not None:
            try:
                return text.form(str(value))
            except ValueError as error:
                raise SpecError(where, f"{shown(value)} will not do; {error}") from None
        if isinstance(value, bool) and self.kind is not bool:
            raise SpecError(where, f"must be a number, not {str(value).lower()}")
        try:
            checked = self.adapter.validate_python(value)
        except ValidationError:
            raise SpecError(
                where, f"must be {self.wanted()}, not {shown(value)}{context}"
            ) from None
        return checked + 0.0 if isinstance(checked, float) else checked  # −0.0 becomes 0.0

    def wanted(self) -> str:
        """What a value must be, in words."""
        if self.kind is str:
            return " or ".join(self.schema.get("enum", ["text"]))
        words = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}
        words["exclusiveMaximum"] = "below"
        bounds = [f"{text} {self.schema[k]:g}" for k, text in words.items() if k in self.schema]
        noun = {int: "a whole number", float: "a number", bool: "true or false"}[self.kind]
        return f"{noun}, {' and '.join(bounds)}" if bounds else noun


@cache
def settings_of(owner: type) -> dict[str, Setting]:
    """A dataclass's own settings, by field name."""
    defaults = {f.name: REQUIRED if f.default is MISSING else f.default for f in fields(owner)}
    found = {}
    for name, key, hint, choice in declared(owner):
        default = marker(hint, SameAs) or marker(hint, DefaultBy) or defaults[name]
        if choice:
            default = choice.default or REQUIRED
        found[name] = Setting(key, hint, default, choice)
    return found


def catalogue(owner: type = Cell) -> dict[str, Setting]:
    """Every setting that `owner`, or any class that it may choose, declares."""
    found: dict[str, Setting] = {}
    for setting in settings_of(owner).values():
        found[setting.key] = setting
        for part in setting.choice.registry.values() if setting.choice else ():
            found = catalogue(part) | found
    return found


def catalogue_under(key: str) -> dict[str, Setting]:
    """One of a cell's choices, with every setting of the classes that it may name."""
    setting = catalogue()[key]
    assert setting.choice
    parts = [catalogue(part) for part in setting.choice.registry.values()]
    return {key: setting} | {k: found for part in parts for k, found in part.items()}


@cache
def own_axis(key: str) -> Setting:
    """A grid key of the user's own, which may be any number."""
    return Setting(key, _NUMBER)


_NUMBER = Annotated[float, Field(allow_inf_nan=False)]
