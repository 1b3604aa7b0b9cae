"""What a sweep found, as sentences and as records, each with its uncertainty."""

from collections.abc import Iterator

from risksweep_orchestrator.analysis.findings.best import best_sizes
from risksweep_orchestrator.analysis.findings.bundle import bundles_of
from risksweep_orchestrator.analysis.findings.comparisons import comparisons
from risksweep_orchestrator.analysis.findings.complexity import sample_complexities
from risksweep_orchestrator.analysis.findings.dimension import rates_by_dimension
from risksweep_orchestrator.analysis.findings.finding import Finding, headlines
from risksweep_orchestrator.analysis.findings.panel import Panel, panels_of
from risksweep_orchestrator.analysis.findings.rates import rates
from risksweep_orchestrator.analysis.findings.shapes import shapes
from risksweep_orchestrator.analysis.findings.terms import dominant_terms
from risksweep_orchestrator.analysis.findings.verdict import verdicts
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.garbage import seldom_collected

__all__ = ["Finding", "find", "headlines"]


def find(tables: Tables) -> list[Finding]:
    """Every finding of the jobs stored so far, most telling first."""
    with seldom_collected():
        panels = panels_of(tables)
        found = [*verdicts(panels, tables.manifest), *comparisons(panels, tables.manifest)]
        for panel in panels:
            found += _of_algorithm(panel, tables.manifest.target)
        found += rates_by_dimension(found)
        return sorted(found, key=lambda finding: -finding.interest)


def _of_algorithm(panel: Panel, target: float | None) -> Iterator[Finding]:
    for key in dict.fromkeys([*panel.numeric_axes, panel.layout.x, "m", "n"]):
        for bundle in bundles_of(panel, key):
            if key in panel.axes:
                yield from shapes(bundle)
            if key == panel.layout.x:
                yield from dominant_terms(bundle)
            if key not in ("m", "n") or not panel.isolates(key):
                continue
            yield from rates(bundle)
            if key == "m":
                yield from best_sizes(bundle)
            elif target is not None:
                yield from sample_complexities(bundle, target)
