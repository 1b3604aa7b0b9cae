"""Cells hold `model: custom` with a `model_code`. Specs and tables say `model: net.py:make`."""

from collections.abc import Mapping
from typing import Any

# The keys that take code, each with the registry's name for its adapter.
ADAPTERS = dict.fromkeys(("model", "kind", "target", "loss"), "custom") | {"score": "custom_score"}
CODE_KEYS = {f"{key}_code": key for key in ADAPTERS}


def as_named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """These settings, with the user's own name in place of each adapter's."""
    named = dict(settings)
    for code in CODE_KEYS.keys() & named.keys():
        named[CODE_KEYS[code]] = str(named.pop(code))
    if named.get("score") == ADAPTERS["loss"]:  # it follows the loss
        named["score"] = named["loss"]
    return named
