"""What a sweep found, as sentences and as records, each with its uncertainty."""

from risksweep_orchestrator.analysis.findings.best import best_sizes
from risksweep_orchestrator.analysis.findings.comparisons import comparisons
from risksweep_orchestrator.analysis.findings.complexity import sample_complexities
from risksweep_orchestrator.analysis.findings.dimension import rates_by_dimension
from risksweep_orchestrator.analysis.findings.finding import Finding, headlines
from risksweep_orchestrator.analysis.findings.panel import panels_of
from risksweep_orchestrator.analysis.findings.rates import rates
from risksweep_orchestrator.analysis.findings.shapes import shapes
from risksweep_orchestrator.analysis.findings.terms import dominant_terms
from risksweep_orchestrator.analysis.tables import Tables

__all__ = ["Finding", "find", "headlines"]


def find(tables: Tables) -> list[Finding]:
    """Every finding of the jobs stored so far, most telling first."""
    panels, target = panels_of(tables), tables.manifest.target
    found = list(comparisons(panels, tables.manifest))
    for panel in panels:
        for axis in panel.numeric_axes:
            for bundle in panel.bundles(axis):
                found += shapes(bundle)
        for bundle in panel.bundles(panel.layout.x):
            found += dominant_terms(bundle)
        for bundle in panel.growing("m"):
            found += best_sizes(bundle)
            found += rates(bundle)
        for bundle in panel.growing("n"):
            found += rates(bundle)
            found += sample_complexities(bundle, target) if target is not None else []
    found += rates_by_dimension(found)
    return sorted(found, key=lambda finding: -finding.interest)
