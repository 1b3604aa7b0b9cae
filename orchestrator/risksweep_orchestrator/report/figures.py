"""The figures that a sweep calls for, and their files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.report.selection import arrange, representatives
from risksweep_orchestrator.store.files import atomic

MOST_STACKS = 9


class Exhibit(NamedTuple):
    svg: bytes
    curves: int  # how many it shows


def draw_figures(curves: list[Curve], decompose: bool) -> dict[str, Exhibit]:
    """Return each figure by name, leaving out any that would be empty."""
    results = [c for c in curves if (c.numbers("seeds") > c.numbers("failed")).any()]
    if not results:
        return {}

    # Importing matplotlib takes longer than planning a sweep, which shares this package.
    from risksweep_orchestrator.report.risk_figure import risk_figure
    from risksweep_orchestrator.report.stack_figure import ESTIMATION, RISK, stack_figure

    drawn = sum(len(block.curves) for block in arrange(results))
    figures = {"risk": Exhibit(risk_figure(results).svg().encode(), drawn)}
    finite = [c for c in results if decompose and np.isfinite(c.numbers("estimation_mean")).any()]
    if chosen := representatives(finite, MOST_STACKS):
        for name, stack in {"decomposition": RISK, "estimation": ESTIMATION}.items():
            svg = stack_figure(stack, chosen, len(results)).svg()
            figures[name] = Exhibit(svg.encode(), len(chosen))
    return figures


def save_figures(folder: Path, figures: dict[str, Exhibit]) -> set[str]:
    """Replace our earlier figures with these, and return the names that were free to use."""
    for path in folder.glob("*.svg"):
        if path.stem not in figures and _is_ours(path):
            path.unlink(missing_ok=True)
    saved = set()
    for name, figure in figures.items():
        path = folder / f"{name}.svg"
        if not path.exists() or _is_ours(path):
            with atomic(path) as file:
                file.write(_signature(path) + figure.svg)
            saved.add(name)
    return saved


def _signature(path: Path) -> bytes:
    """It holds the file's name, so a copy under another name belongs to whoever made it."""
    return f"<!-- {path.name}: risksweep replaces this file with each report -->\n".encode()


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_signature(path))) == _signature(path)
    except (OSError, UnicodeError):
        return False
