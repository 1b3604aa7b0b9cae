"""The report: one HTML file that needs no script, no network and no file beside it."""

import base64
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.findings import headlines
from risksweep_orchestrator.analysis.summary import lowest_points, summary_rows
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.report import facts
from risksweep_orchestrator.report.figure_files import is_ours, save_figures
from risksweep_orchestrator.report.figures import exhibits
from risksweep_orchestrator.report.labels import counted, name
from risksweep_orchestrator.store.files import atomic
from risksweep_orchestrator.store.folder import resolved_spec

if TYPE_CHECKING:
    from jinja2 import Template

MOST_ROWS, MOST_HEADLINES = 200, 8


def write_report(tables: Tables) -> None:
    """Write the page and its figures, from whatever is stored so far."""
    folder, manifest = tables.snapshot.folder, tables.manifest
    curves = curves_of(manifest, tables.curves)
    shown = list(exhibits(tables, curves))
    svgs = save_figures(folder.figures, {exhibit.name: exhibit.figure for exhibit in shown})
    header, rows = summary_rows(lowest_points(curves), MOST_ROWS)
    page = _template("page.html").render(
        manifest=manifest,
        problem=facts.problem(manifest),
        seeds=facts.seeds(manifest),
        jobs=facts.job_counts(tables),
        curves=len(curves),
        headlines=headlines(tables.findings, MOST_HEADLINES),
        exhibits=shown,
        svgs=svgs,
        saved={name for name in svgs if is_ours(folder.figures / f"{name}.svg")},
        oddities=facts.oddities(tables),
        infinite_mean=facts.heavy_tails(curves, "infinite_mean"),
        infinite_variance=facts.heavy_tails(curves, "infinite_variance"),
        risk_methods=facts.methods(tables, "risk_method"),
        best_methods=facts.methods(tables, "best_method"),
        sampling_error=facts.sampling_error(tables),
        header=header,
        rows=rows,
        failures=tables.failures(),
        spec=resolved_spec(manifest),
    )
    with atomic(folder.report) as file:
        file.write(page.encode())


@cache
def load_drawing() -> None:
    """Load what `write_report` would, which is half of its time on a small sweep."""
    import_module(f"{__package__}.curve_figure")
    import_module("matplotlib.backends.backend_pdf")
    import_module("fontTools.subset")
    _template("page.html")


def overview(tables: Tables) -> str:
    """A fragment of HTML for a notebook: the counts, the findings and the main figure."""
    from risksweep_orchestrator.report.sheet import rendered

    first = next(exhibits(tables, curves_of(tables.manifest, tables.curves)), None)
    return _template("overview.html").render(
        manifest=tables.manifest,
        jobs=facts.job_counts(tables),
        headlines=headlines(tables.findings, MOST_HEADLINES),
        svg=first and rendered(first.figure, "svg"),
    )


@cache
def _template(file: str) -> Template:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "grouped": "{:,}".format, "embedded": _embedded}
    environment.filters["named"] = name
    return environment.get_template(file)


def _embedded(svg: bytes) -> str:
    """As an image, a figure keeps its ids and styles apart from the others and from the page."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
