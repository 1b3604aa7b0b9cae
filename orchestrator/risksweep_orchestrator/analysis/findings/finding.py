"""One thing that a sweep found, and the few that sum it up."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from risksweep_orchestrator.analysis.findings.wording import count, listed, power, setting
from risksweep_workers.grouping import positions

Settings = dict[str, bool | int | float | str]
# A finding of less interest says only that nothing was resolved.
TELLING = 2.0
# The number whose range a headline gives, over the curves that it speaks for.
RANGES: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "rate": ("exponent", "the exponent", power),
    "sample_complexity": ("n", "that n", setting),
    "best_m": ("m", "the best m", setting),
}


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    algorithm: str
    along: str
    at: Settings  # the curve's value, or its expression, on each other axis
    sentence: str
    facts: dict[str, Any]  # the fields of its kind, with None for what is unknown or infinite
    gist: str  # findings of one kind and axis with the same gist say the same thing
    interest: float  # from 0 to 10, for ordering

    def to_json(self) -> dict[str, Any]:
        where = {"algorithm": self.algorithm, "along": self.along, "at": dict(self.at)}
        return {"kind": self.kind, **where, **self.facts, "sentence": self.sentence}


def headlines(findings: list[Finding], most: int) -> list[str]:
    """At most `most` sentences. The first of each gist speaks for the others."""
    telling = [f for f in findings if f.interest >= TELLING] or findings[:1]
    groups = positions((f.kind, f.along, f.gist) for f in telling).values()

    # Each further sentence of a kind counts for less, so that no kind crowds out the rest.
    said: Counter[str] = Counter()
    ranked = []
    for group in groups:
        first = telling[group[0]]
        ranked.append((first.interest - 2 * said[first.kind], group))
        said[first.kind] += 1
    ranked.sort(key=lambda entry: -entry[0])
    return [_merged([telling[i] for i in group]) for _, group in ranked[: max(most, 0)]]


def _merged(alike: list[Finding]) -> str:
    first, *others = alike
    if not others:
        return first.sentence
    labels = list(dict.fromkeys(other.algorithm for other in others))
    whose = "" if labels == [first.algorithm] else f", of {listed(labels)}"
    curves = f"{count(len(others), 'other curve')}{whose}"
    key, noun, written = RANGES.get(first.kind, ("", "", str))
    if not (values := [f.facts[key] for f in others if f.facts.get(key) is not None]):
        claim = "shape is found" if first.kind == "shape" else "pattern holds"
        return f"{first.sentence} The same {claim} on {curves}."
    ends = " to ".join(dict.fromkeys(map(written, (min(values), max(values)))))
    return f"{first.sentence} On {curves}{',' * bool(whose)} {noun} is {ends}."
