"""A figure that grows downwards: rows of panels, and legends under them.

Everything is placed by arithmetic, in inches. A layout engine would draw the figure twice.
"""

import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox

from risksweep_orchestrator.report.labels import one_line, width, wrapped
from risksweep_orchestrator.report.scales import Abscissa, Scale
from risksweep_orchestrator.report.style import house_style

WIDTH = 9.0
LEFT, RIGHT = 0.9, 0.15
GAP, GAP_WITH_TICKS = 0.2, 0.75  # between the panels of a row
BELOW = 0.5  # for a panel's ticks and x label
LINE, LETTER = 0.18, 0.072  # the height of a line of text, and a generous width of a letter
HANDLE = 9  # a legend's sample and spacing, in letters
TITLE_LINES = 4
REMARK = "#555555"  # not italics, as each further font adds a tenth of a second to a PDF

DPI = 160


def rendered(figure: Figure, kind: str, note: str = "") -> bytes:
    """The figure as an svg, png or pdf file. It holds the note, and no date."""
    blank = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("CreationDate",), "png": ()}
    metadata: dict[str, Any] = dict.fromkeys(blank[kind]) | (
        {} if kind == "svg" else {"Creator": note}
    )
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
    file = io.BytesIO()
    with house_style(), warnings.catch_warnings():
        # A label in a script that our font lacks is still right in the SVG, which has no fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        figure.savefig(file, format=kind, dpi=DPI, metadata=metadata, **options)
    if kind != "svg":
        return file.getvalue()
    return f"<!-- {note} -->\n<svg".encode() + file.getvalue().partition(b"<svg")[2]


class Drawing(Figure):
    """A figure that a notebook can display, though pyplot does not know of it."""

    def _repr_svg_(self) -> str:
        return rendered(self, "svg").decode().partition("\n")[2]


class Panel(NamedTuple):
    title: str
    x: Abscissa
    y: Scale


class Canvas(Protocol):
    def panels(self, panels: Sequence[Panel], quantity: str, tall: bool = False) -> list[Axes]: ...

    def legend(self, entries: dict[str, Artist]) -> None: ...

    def remark(self, text: str) -> None: ...

    def finished(self) -> Figure: ...


class Borrowed:
    """The user's own axes, which hold one panel and its legend."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.entries: dict[str, Artist] = {}
        self.title: str | None = None

    def panels(self, panels: Sequence[Panel], quantity: str, tall: bool = False) -> list[Axes]:
        (panel,) = panels
        panel.x.apply(self.axes, room=60)
        panel.y.apply(self.axes, "y")
        self.axes.set_ylabel(quantity)
        return [self.axes]

    def legend(self, entries: dict[str, Artist]) -> None:
        self.entries |= entries

    def remark(self, text: str) -> None:
        self.title = text

    def finished(self) -> Figure:
        labels = [f" {label}" for label in self.entries]  # matplotlib hides one that starts with _
        handles = list(self.entries.values())
        self.axes.legend(handles, labels, title=self.title, fontsize="small", frameon=False)
        figure = self.axes.get_figure(root=True)
        assert figure
        return figure


class Sheet:
    def __init__(self) -> None:
        self.figure = Drawing()
        self.depth = 0.1  # how far down the next row starts
        self.boxes: dict[Axes, Bbox] = {}  # in inches from the top left corner
        self.from_top = Affine2D()

    def panels(self, panels: Sequence[Panel], quantity: str, tall: bool = False) -> list[Axes]:
        """Add empty panels, in as many rows as they need."""
        columns = 2 if len(panels) == 4 else min(len(panels), 3)
        shared = len({panel.y for panel in panels}) == 1
        gap = GAP if shared else GAP_WITH_TICKS
        across = (WIDTH - LEFT - RIGHT + gap) / columns - gap
        height = 2.0 if len(panels) > columns else min(across, 3.4 if tall else 2.6)
        room = int(across / LETTER)
        self.depth += 0.15 * bool(self.boxes)  # so that a legend stays with the panels above it

        added = []
        for start in range(0, len(panels), columns):
            row = panels[start : start + columns]
            titles = [wrapped(panel.title, room, TITLE_LINES) for panel in row]
            self.depth += LINE * max(len(title.splitlines()) for title in titles) + 0.1 + height
            for column, (panel, title) in enumerate(zip(row, titles, strict=True)):
                axes = self._axes(LEFT + column * (across + gap), across, height)
                axes.set_title(title)
                panel.x.apply(axes, room)
                panel.y.apply(axes, "y")
                if column == 0:
                    axes.set_ylabel(quantity)
                elif shared:
                    axes.tick_params(labelleft=False)
                added.append(axes)
            self.depth += BELOW
        return added

    def legend(self, entries: dict[str, Artist]) -> None:
        if not entries:
            return
        room = int((WIDTH - LEFT - RIGHT) / LETTER)
        labels = [one_line(label, room - HANDLE) for label in entries]
        widths = [width(label) + HANDLE for label in labels]
        columns = len(labels) if sum(widths) <= room else max(room // max(widths), 1)
        rows = -(-len(labels) // columns)
        legend = self.figure.legend(
            list(entries.values()),
            ["…"] * len(labels),  # some releases leave out a label that starts with an underscore
            ncols=-(-len(labels) // rows),
            loc="upper left",
            bbox_to_anchor=(LEFT, -self.depth),
            bbox_transform=self.from_top + self.figure.transFigure,
            borderaxespad=0,
            borderpad=0.2,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        self.depth += (LINE + 0.01) * rows + 0.06

    def colour_bar(self, colours: ScalarMappable, label: str, saturated: bool) -> None:
        self.depth += 0.2
        axes = self._axes(LEFT, 4.0, 0.12)
        extend = "max" if saturated else "neither"
        self.figure.colorbar(colours, axes, orientation="horizontal", extend=extend)
        low, high = colours.get_clim()
        Scale(low, high, isinstance(colours.norm, LogNorm)).apply(axes, "x")
        axes.set_xlabel(label)
        self.depth += BELOW

    def remark(self, text: str) -> None:
        """Add a line that must travel with the figure, wherever its caption is left."""
        self.depth += LINE
        place = self.from_top + self.figure.transFigure
        self.figure.text(LEFT, -self.depth, text, transform=place, color=REMARK)

    def finished(self) -> Figure:
        height = self.depth + 0.1
        self.figure.set_size_inches(WIDTH, height)
        self.from_top.translate(0, height).scale(1 / WIDTH, 1 / height)
        for axes, box in self.boxes.items():
            axes.set_position(box.transformed(self.from_top))
        return self.figure

    def _axes(self, left: float, across: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self.boxes[axes] = Bbox.from_bounds(left, -self.depth, across, height)
        # Fixed places spare matplotlib from measuring every tick label to find them.
        axes.xaxis.set_label_coords(0.5, -0.26 / height)
        axes.yaxis.set_label_coords(-0.7 / across, 0.5)
        return axes
