"""Errors that the user can put right. Each is one message, with the cause and the remedy."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A bad spec, option or folder."""


class SpecError(InputError):
    """A fault at one key of a spec."""

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(where, problem)

    def __str__(self) -> str:
        return ": ".join(self.args)


class TrackingError(RuntimeError):
    """MLflow could not be reached or written."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Offer the nearest of the known names, or all of them."""
    names = sorted(known)
    if nearest := get_close_matches(name[:100].lower(), names, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}"


def shown(value: object) -> str:
    """Quote a user's value, cut short if it is long."""
    return "nothing" if value is None else reprlib.repr(value)


def counted(number: int, noun: str, plural: str = "") -> str:
    """1 job, or 1,200 jobs."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
