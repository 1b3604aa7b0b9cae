"""Two algorithms on the same problems and the same seeds."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pyarrow as pa

from risksweep_orchestrator.analysis.findings.bundle import groups, stacks
from risksweep_orchestrator.analysis.findings.finding import Finding, Settings
from risksweep_orchestrator.analysis.findings.inference import (
    LEVEL,
    Floats,
    Integers,
    logs,
    mean,
    mean_interval,
    signs,
)
from risksweep_orchestrator.analysis.findings.panel import PROBLEM, Panel
from risksweep_orchestrator.analysis.findings.wording import amount, count, named, spans, stretches
from risksweep_orchestrator.store.manifest import Manifest

MOST_ALGORITHMS = 6  # with more, each is compared with the first alone
MOST_VARIANTS = 6  # of the settings that the other algorithm lacks
MOST_CURVES, MOST_DIFFERENCES = 1000, 2_000_000  # over all pairs


def comparisons(panels: list[Panel], manifest: Manifest) -> Iterator[Finding]:
    pairs = list(combinations(panels, 2))
    if len(panels) > MOST_ALGORITHMS:
        pairs = pairs[: len(panels) - 1]
    problem = sorted(PROBLEM.intersection(manifest.cells.column_names))
    for first, second in pairs:
        yield from _compared(first, second, problem, share=1 / len(pairs))


def _compared(first: Panel, second: Panel, problem: list[str], share: float) -> Iterator[Finding]:
    _, *seeds = np.intersect1d(first.seeds, second.seeds, return_indices=True)
    if not len(seeds[0]):
        return
    both = {*first.axes} & {*second.axes} | {"m"}
    matched = problem + [k for k in sorted(both - {*problem}) if _overlap(first, second, k)]
    # A single cell, such as a kernel's, is compared along the other's curve.
    moving = sorted((first, second), key=lambda p: p.axis_of(p.layout.x) not in p.axes)
    drawn = [panel.layout.x for panel in moving]
    along = next(
        key
        for key in (*drawn, "n")
        if key in matched or np.isnan(first.column(key)).all() or np.isnan(second.column(key)).all()
    )
    others = [[k for k in panel.axes if k != panel.axis_of(along)] for panel in (first, second)]
    own = [[key for key in keys if key not in matched] for keys in others]
    a, b = _join(first, second, matched, _variants(first, own[0]), _variants(second, own[1]))
    x = np.fmax(first.column(along)[a], second.column(along)[b])
    a, b, x = a[~np.isnan(x)], b[~np.isnan(x)], x[~np.isnan(x)]
    if not len(x):
        return

    codes = [first.axes[k].codes[a] for k in others[0]] + [
        second.axes[k].codes[b] for k in others[1]
    ]
    curve = groups(codes, len(x))
    curves, differences = int(curve.max()) + 1, len(x) * len(seeds[0])
    most = share * min(MOST_CURVES, curves * MOST_DIFFERENCES / differences)
    kept = np.flatnonzero(np.isin(curve, _spread(curves, max(int(most), 1))))
    whole = pa.types.is_integer(first.cells[along].type)
    for found in stacks(curve[kept], x[kept]):
        rows = kept[found]
        risks = (
            first.metric("risk")[a[rows]][..., seeds[0]],
            second.metric("risk")[b[rows]][..., seeds[1]],
        )
        at = first.settings(a[rows[:, 0]], others[0]), second.settings(b[rows[:, 0]], others[1])
        ticks = (x[rows].astype(np.int64) if whole else x[rows]).tolist()
        yield from _findings((first.label, second.label), along, ticks, at, risks)


def _findings(
    labels: tuple[str, str],
    along: str,
    ticks: list[list[float]],
    settings: tuple[list[Settings], list[Settings]],
    risks: tuple[Floats, Floats],
) -> Iterator[Finding]:
    joined, points = np.concatenate(risks, axis=1), len(ticks[0])
    logged = logs(joined)
    gaps = logged[:, :points] - logged[:, points:]
    higher = signs(gaps, LEVEL / points).tolist()
    # Only a seed with a result at every point averages over the same cells as the others.
    overall, half = mean_interval(gaps.mean(axis=1))
    with np.errstate(over="ignore"):
        ratios = np.exp([overall, overall - half, overall + half]).T
    ratios[(np.isinf(joined) | (joined <= 0)).any(axis=(1, 2))] = np.nan
    paired = (~np.isnan(gaps)).sum(axis=2).max(axis=1).tolist()
    infinite = np.stack([np.isinf(risk).sum(axis=(1, 2)) for risk in risks], axis=1).tolist()
    size = np.nan_to_num(mean(np.abs(mean(gaps))))

    for curve, (at, other_at) in enumerate(zip(*settings, strict=True)):
        if not paired[curve]:
            continue
        runs = spans(ticks[curve], higher[curve])
        name = named(labels[0], at)
        other = named(labels[1], {k: v for k, v in other_at.items() if at.get(k) != v})
        ways = [
            f"{word} at {stretches(along, runs[sign])}"
            for sign, word in ((-1, "lower"), (1, "higher"))
            if sign in runs
        ]
        seeds = count(paired[curve], "paired seed")
        if ways:
            sentence = f"Against {other}, the risk of {name} is {', and '.join(ways)}"
            sentence += f" ({seeds}; significant at 5%)."
        else:
            sentence = f"No difference in risk is resolved between {name} and {other} at any "
            sentence += f"{along} ({seeds})."
        known = np.isfinite(ratios[curve]).all()
        ratio, low, high = ratios[curve].tolist() if known else (None, None, None)
        if ratio and low and high:
            sentence += (
                f" The risk of {labels[0]} is {amount(ratio)} times that of {labels[1]} in "
                f"geometric mean (95% interval {amount(low)} to {amount(high)})."
            )
        for label, lost in zip(labels, infinite[curve], strict=True):
            sentence += f" The risk is infinite in {count(lost, 'run')} of {label}." if lost else ""
        facts = {"other": labels[1], "other_at": other_at, "seeds": paired[curve]}
        facts |= {"lower": runs.get(-1, []), "higher": runs.get(1, [])}
        facts |= {"ratio": ratio, "low": low, "high": high}
        interest = (6.8 if ways else 1) + round(float(0.5 * size[curve] / (1 + size[curve])), 6)
        gist = f"{labels} {-1 in runs} {1 in runs}"
        yield Finding("comparison", labels[0], along, at, sentence, facts, gist, interest)


def _codes(first: Panel, second: Panel, key: str) -> Integers:
    """Number a setting's values over the cells of both, with 0 for null."""
    values = pa.concat_arrays([*first.cells[key].chunks, *second.cells[key].chunks])
    return np.asarray(values.dictionary_encode().indices.fill_null(-1), dtype=np.int64) + 1


def _overlap(first: Panel, second: Panel, key: str) -> bool:
    codes, split = _codes(first, second, key), len(first.cells)
    return bool(np.intersect1d(codes[:split], codes[split:]).any())


def _variants(panel: Panel, own: list[str]) -> Integers:
    """The cells of a few evenly spread values of the axes that only this algorithm has."""
    variant = groups([panel.axes[key].codes for key in own], len(panel.cells))
    return np.flatnonzero(np.isin(variant, _spread(int(variant.max()) + 1, MOST_VARIANTS)))


def _spread(size: int, most: int) -> Integers:
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.int64)


def _join(
    first: Panel, second: Panel, keys: list[str], left: Integers, right: Integers
) -> tuple[Integers, Integers]:
    """Every pair of a `left` and a `right` cell that agree on the keys."""
    columns = {key: _codes(first, second, key) for key in keys}
    if "delta" in columns:  # part of the problem only where it shapes the score
        columns["delta"] *= np.append(first.has("score", "huber"), second.has("score", "huber"))
    split = len(first.cells)
    group = groups([c for c in columns.values() if np.ptp(c)], split + len(second.cells))
    right = right[np.argsort(group[split + right], kind="stable")]
    start, stop = (np.searchsorted(group[split + right], group[left], s) for s in ("left", "right"))
    counts = stop - start
    places = np.arange(counts.sum()) + np.repeat(start - (np.cumsum(counts) - counts), counts)
    return np.repeat(left, counts), right[places]
