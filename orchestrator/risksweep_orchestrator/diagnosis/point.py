"""The operating point that `report.verdict` names, and the cells that a verdict compares."""

from risksweep_orchestrator.errors import SpecError
from risksweep_orchestrator.plan.grid import Grid


def checked_point(grid: Grid) -> dict[str, int] | None:
    """Refuse a verdict that the grid could never give."""
    if not (point := grid.spec.verdict):
        return None
    sizes: dict[str, set[tuple[object, ...]]] = {}
    for row in grid.rows:
        values = tuple(map(row.point.cell.settings.get, point))
        sizes.setdefault(row.algorithm.label, set()).add(values)

    n = point["n"]
    doubled = [point | {key: 2 * value} for key, value in point.items() if key != "n"]
    asked = {label: found for label, found in sizes.items() if tuple(point.values()) in found}
    for label, found in (asked or sizes).items():
        measurable = tuple((point | {"n": 2 * n}).values()) in found
        smaller = [] if measurable else [point | {"n": n // 2}, point | {"n": n // 4}]
        for cell in (point, *doubled, *smaller):
            if tuple(cell.values()) not in found:
                at = ", ".join(f"{key} = {value}" for key, value in cell.items())
                remedy = "make the grid, `where` and report.verdict agree"
                raise SpecError("report.verdict", f"needs a cell of {label} at {at}; {remedy}")
    return point
