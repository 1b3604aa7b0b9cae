"""Which term of the excess risk is the largest, along a curve."""

from collections.abc import Iterator

import numpy as np

from risksweep_orchestrator.analysis.findings.bundle import Bundle
from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.inference import LEVEL, Floats, signs
from risksweep_orchestrator.analysis.findings.wording import listed, spans, stretches

TERMS = ("unresolved", "approximation", "estimation", "solver")
UNRESOLVED, APPROXIMATION, ESTIMATION, SOLVER = range(4)
NAMES = {
    APPROXIMATION: "approximation error",
    ESTIMATION: "estimation error",
    SOLVER: "what an exact solver would remove",
}


def dominant_terms(bundle: Bundle) -> Iterator[Finding]:
    approximation, estimation = bundle.metric("approximation"), bundle.metric("estimation")
    level = LEVEL / bundle.cells.shape[1]
    larger = signs(_lead(estimation, approximation), level)
    if not larger.any():
        return
    term = np.select([larger > 0, larger < 0], [ESTIMATION, APPROXIMATION], UNRESOLVED)
    with np.errstate(invalid="ignore"):
        # This part of the estimation error is what an exact solver would remove.
        removable = bundle.metric("risk") - bundle.metric("erm_risk")
        rest = np.where(removable == np.inf, 0, estimation - removable)
    term[signs(_lead(removable, np.maximum(rest, approximation)), level) > 0] = SOLVER

    bounded = bundle.panel.bounded[bundle.cells]
    doubted = np.asarray((bounded & (term == APPROXIMATION)).any(axis=1))
    bounds = np.asarray(bounded.any(axis=1))
    for curve, terms in enumerate(term.tolist()):
        runs = spans(bundle.ticks[curve], terms)
        if not (resolved := [found for found in runs if found != UNRESOLVED]):
            continue
        parts = [f"{NAMES[found]} at {stretches(bundle.along, runs[found])}" for found in resolved]
        sentence = (
            f"The largest part of the excess risk of {bundle.names[curve]} is {listed(parts)} "
            f"({bundle.evidence[curve][2]}; significant at 5%)."
        )
        if bounds[curve]:
            sentence += " The best risk in the class is only an upper bound, so "
            sentence += (
                "part of that approximation error may be estimation error."
                if doubted[curve]
                else "the estimation error may be larger still."
            )
        facts = {
            "terms": {TERMS[k]: found for k, found in runs.items()},
            "bound": bool(bounds[curve]),
        }
        interest = 5.5 if len(resolved) > 1 else 3.5
        yield bundle.finding(curve, "dominant_term", sentence, facts, str(resolved), interest)


def _lead(first: Floats, second: Floats) -> Floats:
    """(a − b) / (|a| + |b|), which is bounded, so that no heavy tail or diverged run swamps it."""
    with np.errstate(invalid="ignore"):
        lead = (first - second) / (np.abs(first) + np.abs(second))
        limit = np.sign(first - second)
    return np.where(np.isnan(lead), limit, lead)
