"""What to spend on next: more data, a larger model or longer training."""

import math
from collections.abc import Iterator

import numpy as np

from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.gains import (
    CONFIDENCE,
    Gain,
    Splits,
    forecast,
    measured,
)
from risksweep_orchestrator.analysis.findings.inference import Flags, mean, seed_counts
from risksweep_orchestrator.analysis.findings.panel import Panel
from risksweep_orchestrator.analysis.findings.wording import finite, listed, named
from risksweep_orchestrator.store.manifest import Manifest

NEGLIGIBLE = 0.02  # of the risk
ADVICE = {"n": "more_data", "m": "larger_model", "steps": "longer_training"}
REMEDIES = {"n": "more data", "m": "a larger model", "steps": "longer training"}
DOUBLED = {"n": "the {:,} training rows", "m": "m from {:,}", "steps": "the {:,} steps"}

Point = dict[str, int]  # n, and m and steps where they are asked about
Gains = dict[str, Gain | None]


def verdicts(panels: list[Panel], manifest: Manifest) -> Iterator[Finding]:
    """One for each cell at the spec's operating point."""
    if not (point := manifest.verdict):
        return
    places = [(panel, int(cell)) for panel in panels for cell in np.flatnonzero(_at(panel, point))]
    for panel, cell in places:
        moving = {panel.axis_of(key) for key in point}
        others = [key for key in panel.axes if key not in moving]
        at = panel.settings(np.array([cell]), others)[0]
        splits = _splits(panel, cell, manifest)
        gains, forecasts = _gains(panel, cell, others, point, splits)
        advice = advise(gains)
        sentence = _sentence(advice, gains, point, forecasts)
        if len(places) > 1:
            sentence = f"{named(panel.label, at)}: {sentence}"
        risks = panel.metric("risk")[cell]
        facts = {
            "advice": advice,
            "risk": finite(float(mean(risks[None])[0])),
            "gains": {
                ADVICE[key]: _record(key, gain, forecasts and key == "n")
                for key, gain in gains.items()
            },
            "confidence": CONFIDENCE,
            "seeds": int(seed_counts(risks[None])[0]),
        }
        # The sentence is its own gist, so that no verdict speaks for another.
        yield Finding("verdict", panel.label, "n", {**point, **at}, sentence, facts, sentence, 10)


def advise(gains: Gains) -> str:
    """Name the largest gain if it is surely positive, matters, and stands clear of the others.

    Two gains stand clear if neither interval passes the other's estimate by a share that matters.
    """
    known = {key: gain for key, gain in gains.items() if gain}
    if len(known) < len(gains):
        return "unresolved"
    if all(gain.high < NEGLIGIBLE for gain in known.values()):
        return "at_limit"
    key = max(known, key=lambda key: known[key].value)
    best = known.pop(key)
    leads = (min(best.low - other.value, best.value - other.high) for other in known.values())
    sure = best.low > 0 and best.value >= NEGLIGIBLE and all(lead > -NEGLIGIBLE for lead in leads)
    return ADVICE[key] if sure else "unresolved"


def _at(panel: Panel, point: Point) -> Flags:
    return np.asarray(np.all([panel.column(key) == value for key, value in point.items()], axis=0))


def _splits(panel: Panel, cell: int, manifest: Manifest) -> Splits:
    test, training, share = (panel.column(k)[cell] for k in ("n_test", "n_train", "test_fraction"))
    if math.isnan(training):
        return Splits()
    in_order = manifest.spec["data"].get("time") is not None
    return Splits(float(test / training), same_test_rows=in_order or math.isnan(share))


def _gains(
    panel: Panel, cell: int, others: list[str], point: Point, splits: Splits
) -> tuple[Gains, bool]:
    """Also whether the gain from n is a forecast, as it is unless 2n was run."""
    alike = np.ones(len(panel.cells), dtype=bool)
    for key in others:
        alike &= panel.axes[key].codes == panel.axes[key].codes[cell]
    risk = panel.metric("risk")
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = mean(panel.metric("risk_se")[[cell]])[0] / mean(risk[[cell]])[0]
    test_error = float(relative) if np.isfinite(relative) else 0.0

    def gain(key: str, before: int, after: int) -> Gain | None:
        ends = [risk[alike & _at(panel, point | {key: value})] for value in (before, after)]
        return measured(ends[0][0], ends[1][0], test_error, splits) if all(map(len, ends)) else None

    gains, n = {key: gain(key, value, 2 * value) for key, value in point.items()}, point["n"]
    if gains["n"]:
        return gains, False
    earlier, last = gain("n", n // 4, n // 2), gain("n", n // 2, n)
    return gains | {"n": forecast(earlier, last) if earlier and last else None}, True


def _record(key: str, gain: Gain | None, is_forecast: bool) -> dict[str, object]:
    numbers = dict(zip(("gain", "low", "high"), gain or [None] * 3, strict=False))
    return {"doubled": key, **numbers, "method": "forecast" if is_forecast else "measured"}


def _sentence(advice: str, gains: Gains, point: Point, forecasts: bool) -> str:
    doubled = {key: DOUBLED[key].format(value) for key, value in point.items()}
    known = {key: gain for key, gain in gains.items() if gain}
    if unknown := [doubled[key] for key in gains if key not in known]:
        return (
            f"Unresolved: the gain from doubling {listed(unknown)} is unknown, as too few jobs "
            "have a finite risk above zero."
        )

    parts: list[str] = []
    for key in sorted(known, key=lambda key: -known[key].value):
        value, low, high = map(_percent, known[key][:3])
        verb = "" if parts else " should cut the risk"
        level = "" if parts else f"{CONFIDENCE:.0%} interval "
        how = ", a forecast" * (forecasts and key == "n")
        parts.append(f"doubling {doubled[key]}{verb} by {value} ({level}{low} to {high}{how})")
    return f"{_conclusion(advice, known)}: {listed(parts)}."


def _conclusion(advice: str, gains: dict[str, Gain]) -> str:
    if advice == "at_limit":
        model = "This model" if "m" in gains else "This model, whose size is not varied,"
        return f"{model} is at its limit, with every gain under {NEGLIGIBLE:.0%}"
    for key in gains:
        if advice == ADVICE[key]:
            return f"{REMEDIES[key].capitalize()} would help most"
    helping = [
        REMEDIES[k] for k, gain in gains.items() if gain.low > 0 and gain.value >= NEGLIGIBLE
    ]
    if helping:
        return f"It is unresolved which would help most, though {listed(helping)} would help"
    return "It is unresolved whether any doubling is worth its cost"


def _percent(share: float) -> str:
    digits = 1 if abs(share) < 0.1 else 0
    return f"{round(100 * share, digits) + 0.0:,.{digits}f}%".replace("-", "−")
