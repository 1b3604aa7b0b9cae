"""The m of least risk on each curve, and the others that cannot be told from it."""

from collections.abc import Iterator

import numpy as np

from risksweep_orchestrator.analysis.findings.bundle import Bundle
from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.inference import LEVEL, logs, signs
from risksweep_orchestrator.analysis.findings.wording import amount, setting, spans, stretches


def best_sizes(bundle: Bundle) -> Iterator[Finding]:
    """The true best is ruled out only if another m beats it: one-sided tests, one for each."""
    curves, points = bundle.cells.shape
    if points < 2:
        return
    medians, logged = bundle.panel.median_risk[bundle.cells], logs(bundle.metric("risk"))
    best = medians.argmin(axis=1)
    gaps = logged - logged[np.arange(curves), best][:, None]
    tied = (signs(gaps, 2 * LEVEL / max(points - 1, 2)) <= 0).tolist()

    for curve, (place, risk) in enumerate(
        zip(best.tolist(), medians.min(axis=1).tolist(), strict=True)
    ):
        if risk == np.inf:
            continue
        x, (seeds, _, evidence) = bundle.ticks[curve], bundle.evidence[curve]
        alike = [m for m, flag in zip(x, tied[curve], strict=True) if flag]
        edge = {0: "smallest", points - 1: "largest"}.get(place)
        if seeds == 1:
            doubt = "one seed cannot tell it from any other"
        elif len(alike) == 1:
            doubt = "every other m is worse"
        elif len(alike) == points:
            doubt = "no other m can be told from it"
        else:
            doubt = f"the best lies among {stretches('m', spans(x, tied[curve])[True])}"
        sentence = (
            f"The median risk of {bundle.names[curve]} is least, {amount(risk)}, at "
            f"m = {setting(x[place])}{f', the {edge} tried' if edge else ''}; {doubt} "
            f"({evidence}; 95% confidence)."
        )
        facts = {"m": x[place], "risk": risk, "tied": alike, "at_edge": edge is not None}
        interest = 1 if len(alike) == points else 3 if edge else 5
        yield bundle.finding(curve, "best_m", sentence, facts, edge or "inside", interest)
