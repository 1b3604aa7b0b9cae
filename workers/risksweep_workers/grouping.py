"""Finding which jobs can share a computation."""

from collections.abc import Hashable, Iterable


def positions[Key: Hashable](keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Map each distinct key to where it occurs, in order of first appearance."""
    found: dict[Key, list[int]] = {}
    for position, key in enumerate(keys):
        found.setdefault(key, []).append(position)
    return found
