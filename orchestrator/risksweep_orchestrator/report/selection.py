"""Which curves are drawn, and which of them share a panel."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from risksweep_orchestrator.analysis.curves import Curve
from risksweep_orchestrator.report.labels import SCORED, settings
from risksweep_workers.grouping import positions

MOST_LINES = 8  # in a panel: as many colours as can be told apart
MOST_SHADES = 12  # in the user's own axes, where there is no other panel to go to
MOST_PANELS = 12
MOST_BLOCKS = 4
COMFORTABLE_PANELS = 6


@dataclass(frozen=True)
class Block:
    """Panels that share their axes and a legend."""

    labels: list[str]  # in the order of their colours
    panels: dict[str, dict[str, Curve]]  # by title, then by label

    @property
    def curves(self) -> list[Curve]:
        return [curve for panel in self.panels.values() for curve in panel.values()]


def arrange(
    curves: list[Curve], y: str, by: Sequence[str] | None = None, one_panel: bool = False
) -> list[Block]:
    """Facet the curves. If there are too many, keep an even spread of them.

    `by` names the axes that tell a panel's lines apart, which leaves the others to the panels.
    """
    alike = _split(curves, lambda curve: (curve.x, y in SCORED and curve.score))
    if one_panel:
        return [_block(spread(alike[0], MOST_SHADES), [], 1)]
    groups = spread([group for some in alike for group in _legends(some, by)], MOST_BLOCKS)
    return [_block(group, keys, MOST_PANELS // len(groups)) for group, keys in groups]


def representatives(curves: list[Curve], most: int) -> list[Curve]:
    """Up to `most` curves, shared fairly among the algorithms and spread over their settings."""
    groups = spread(_split(curves, lambda curve: curve.algorithm), most)
    turns = chain(*zip_longest(*([index] * len(group) for index, group in enumerate(groups))))
    taken = [index for index in turns if index is not None][:most]
    return [c for index, group in enumerate(groups) for c in spread(group, taken.count(index))]


def illustrations(
    curves: list[Curve], usable: NDArray[np.bool_], most: int
) -> Iterator[tuple[Curve, int]]:
    """Up to `most` usable rows, of a few curves.

    Along n they run from few rows to many. Otherwise they are the lowest risk, then the two ends.
    """
    chosen = representatives([curve for curve in curves if usable[curve.rows].any()], most)
    shown = []
    for curve in chosen:
        kept = usable[curve.rows]
        rows, lowest = curve.rows[kept], int(np.argmin(curve.numbers("risk_median")[kept]))
        last = len(rows) - 1
        wanted = [last // 3, last, 2 * last // 3] if curve.x == "n" else [lowest, last, 0]
        places = [*dict.fromkeys(wanted)][: most // len(chosen)]
        shown.append([(curve, int(rows[place])) for place in sorted(places)])
    # A row of panels holds three, so three curves get a column each.
    yield from filter(None, chain(*(zip_longest(*shown) if len(shown) == 3 else shown)))


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items at even intervals, from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(place)] for place in places]


def _legends(curves: list[Curve], by: Sequence[str] | None) -> list[tuple[list[Curve], list[str]]]:
    """Divide curves into groups that one legend can name, each with the axes to facet it by."""
    shared = [key for key in curves[0].at if all(key in curve.at for curve in curves)]
    keys = _facets(curves, shared) if by is None else [key for key in shared if key not in by]
    lines = _split(curves, lambda curve: _label(curve, keys))
    algorithms = _split(curves, lambda curve: curve.algorithm)
    if len(lines) > MOST_LINES and 1 < len(algorithms) <= MOST_BLOCKS:
        return [group for algorithm in algorithms for group in _legends(algorithm, by)]
    if len(lines) > MOST_LINES * MOST_BLOCKS:  # some must go, so let each panel span the range
        lines = spread(lines, MOST_LINES)
    parts = np.array_split(np.arange(len(lines)), -(-len(lines) // MOST_LINES))
    return [([curve for line in part for curve in lines[line]], keys) for part in parts]


def _facets(curves: list[Curve], shared: list[str]) -> list[str]:
    """Give panels to the axes that set the problem, and then to others while lines are too many."""

    def lines(keys: list[str]) -> int:
        return len({_label(curve, keys) for curve in curves})

    # An axis that several algorithms share belongs to the problem that they are compared on.
    compared = len({curve.algorithm for curve in curves}) > 1
    keys: list[str] = []
    for key in shared:
        panels = len({_title(curve, [*keys, key]) for curve in curves})
        natural = (compared or key in ("n", "m", "d")) and panels <= COMFORTABLE_PANELS
        if (natural or lines(keys) > MOST_LINES) and lines([*keys, key]) > 1:
            keys.append(key)
    return keys


def _block(curves: list[Curve], keys: list[str], most_panels: int) -> Block:
    panels = {
        _title(panel[0], keys): {_label(curve, keys): curve for curve in panel}
        for panel in spread(_split(curves, lambda curve: _title(curve, keys)), most_panels)
    }
    return Block(list(dict.fromkeys(chain(*panels.values()))), panels)


def _title(curve: Curve, keys: list[str]) -> str:
    return ", ".join(settings({key: curve.at[key] for key in keys}))


def _label(curve: Curve, keys: list[str]) -> str:
    rest = {key: text for key, text in curve.at.items() if key not in keys}
    return ", ".join([curve.algorithm, *settings(rest)])


def _split(curves: list[Curve], key: Callable[[Curve], Hashable]) -> list[list[Curve]]:
    return [[curves[i] for i in places] for places in positions(map(key, curves)).values()]
