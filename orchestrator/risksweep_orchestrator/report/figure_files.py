"""A sweep's figures on disk, as SVG, PNG and PDF. A file of the user's own is never replaced."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from risksweep_orchestrator.store.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("svg", "png", "pdf")


def save_figures(folder: Path, figures: Mapping[str, Figure]) -> dict[str, bytes]:
    """Replace our earlier figures with these, and return each one's SVG."""
    for path in folder.glob("*.*"):
        if path.stem not in figures and is_ours(path):
            path.unlink(missing_ok=True)
    drawn: dict[str, bytes] = {}
    for name, figure in figures.items():
        from risksweep_orchestrator.report.sheet import rendered

        for kind in FORMATS:
            path = folder / f"{name}.{kind}"
            content = rendered(figure, kind, _signature(path))
            drawn.setdefault(name, content)
            if not path.exists() or is_ours(path):
                with atomic(path) as file:
                    file.write(content)
    return drawn


def is_ours(path: Path) -> bool:
    try:
        return path.suffix[1:] in FORMATS and _signature(path).encode() in path.read_bytes()
    except OSError, UnicodeError:
        return False


def _signature(path: Path) -> str:
    """It holds the file's name, so a copy under another name belongs to whoever made it."""
    return f"risksweep replaces figures/{path.name} with each report"
