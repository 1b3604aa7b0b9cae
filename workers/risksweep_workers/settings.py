"""How settings are declared.

A setting is a field of the frozen dataclass that uses it. Its type and `annotated_types` bounds
validate it, its default fills it in, and its name is its key in a spec and its column in the
results. The markers below cover what a plain field cannot say.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Annotated, Any, get_type_hints

from annotated_types import Ge, Gt, Le


@dataclass(frozen=True)
class Attachment:
    """The user's data or code, as the value of a setting. Keys see its digest, tables its name."""

    name: str = field(compare=False)
    digest: str
    content: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name


Tuned = tuple[float, ...]  # stands in a `TUNABLE` setting's field, and holds its candidates
Value = bool | int | float | str | Tuned | Attachment | None

Count = Annotated[int, Ge(1), Le(10**12)]
# The upper bounds keep squares, and sums of squares, finite.
NonNegative = Annotated[float, Ge(0), Le(1e100)]
Positive = Annotated[float, Gt(0), Le(1e100)]


# Each with the sign that sorts its candidates from the most cautious, which wins a tie.
TUNABLE = {"lam": -1, "lr": 1, "steps": 1}

# The metadata of a field that is no setting: a cell fills it in from its other parts.
DERIVED = {"derived": True}


@dataclass(frozen=True, eq=False)
class OneOf:
    """The setting names a class in `registry`, whose own fields then become settings."""

    registry: Mapping[str, type]
    default: str | None = None
    key: str | None = None  # the key in a spec, where it is not the field's name
    follows: str | None = None  # an earlier choice whose name is the default


@dataclass(frozen=True)
class SameAs:
    """The setting equals setting `key` when it is left out, or given as `word`."""

    key: str
    word: str


@dataclass(frozen=True)
class DefaultBy:
    """The default follows from the classes that the `OneOf` settings chose, by key."""

    choose: Callable[[Mapping[str, Any]], Value]


@dataclass(frozen=True)
class Canonical:
    """The setting is text. `form` rewrites it in one spelling, or raises a ValueError."""

    form: Callable[[str], str]


@dataclass(frozen=True)
class Refusal:
    """Why a cell cannot run: the setting to change, and how."""

    key: str
    reason: str


def marker[Marker](hint: object, kind: type[Marker]) -> Marker | None:
    """Find a marker in an `Annotated` type."""
    return next((m for m in getattr(hint, "__metadata__", ()) if isinstance(m, kind)), None)


@cache
def declared(owner: type) -> tuple[tuple[str, str, Any, OneOf | None], ...]:
    """List a dataclass's own settings as (field name, key, type, choice)."""
    hints = get_type_hints(owner, include_extras=True)
    names = [each.name for each in fields(owner) if each.metadata != DERIVED]
    choices = {name: marker(hints[name], OneOf) for name in names}
    return tuple(
        (name, (choice and choice.key) or name, hints[name], choice)
        for name, choice in choices.items()
    )


def flatten(part: object) -> dict[str, Value]:
    """Return every setting of a dataclass and of the parts chosen inside it, by key."""
    flat: dict[str, Value] = {}
    owner: type = type(part)
    for name, key, _, choice in declared(owner):
        value = getattr(part, name)
        if choice:
            flat[key] = next(k for k, kind in choice.registry.items() if kind is type(value))
            flat.update(flatten(value))
        else:
            flat[key] = value
    return flat


def build[Part](owner: type[Part], values: Mapping[str, Any]) -> Part:
    """Make a dataclass from settings by key, as `flatten` gives them. They are not checked.

    A choice that is None, as an ignored one is in the results, takes its default.
    """
    kind: type = owner
    parts = {
        name: build(choice.registry[str(values[key] or choice.default)], values)
        if choice
        else values[key]
        for name, key, _, choice in declared(kind)
    }
    return owner(**parts)
