"""Text that fits a figure. Widths are counted in characters, since measuring text is slow."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

from risksweep_orchestrator.analysis.curves import Curve

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
NAMES = {
    "bayes_risk": "Bayes risk",
    "best_risk": "best risk in the class",
    "erm_risk": "risk of the exact minimiser",
    "excess": "excess risk",
    "error": "classification error",
    "lam_chosen": "chosen lam",
    "margin": "least margin",
    "norm": "norm of the weights",
    "risk_se": "test set's standard error",
    "train_risk": "training risk",
}
# These are measured in the score, so their values in two scores cannot be compared.
SCORED = {"risk", "train_risk", "risk_se", "bayes_risk", "best_risk", "erm_risk", "excess", "gap"}
SCORED |= {"approximation", "estimation", "algorithmic", "statistical", "theory_excess"}


def name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def quantity(metric: str, curves: Sequence[Curve]) -> str:
    """A metric's name, with its unit if that is a score other than the square loss."""
    scores = {curve.score for curve in curves}
    if metric not in SCORED or len(scores) > 1 or scores <= {"square", None}:
        return name(metric)
    return f"{name(metric)} ({unit(scores.pop())})"


def unit(score: str | None) -> str:
    return f"{(score or 'each').replace('zero_one', '0/1').replace('_', '-')} loss"


def number(value: float) -> str:
    """Write 2000 or 0.05 in full, and 2e-07 as 2×10⁻⁷. Mathtext would cost far more."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value + 0.0:g}".replace("-", "−")
    mantissa, exponent = f"{abs(value):.9e}".split("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):.10g}×"
    return f"{'−' * (value < 0)}{factor}10{str(int(exponent)).translate(SUPERSCRIPTS)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def settings(at: Mapping[str, str]) -> list[str]:
    """Write each as `key = value`; an expression brings its own sign."""
    return [f"{key} = {text.removeprefix('=').strip()}" for key, text in at.items()]


def width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def one_line(text: str, room: int) -> str:
    """Shorten in the middle, as the names of a figure's curves differ at one end or the other."""
    text = _printable(text)
    if width(text) <= room:
        return text
    half = max((_letters(text, room) - 1) // 2, 1)
    return f"{text[:half]}…{text[-half:]}"


def wrapped(text: str, room: int, lines: int) -> str:
    """Break into at most `lines` lines, between settings where it can be done."""
    glued = _printable(text).replace(" = ", "\0=\0")
    found = textwrap.wrap(glued, _letters(text, room), break_on_hyphens=False)
    found = [line.replace("\0", " ") for line in found]
    if len(found) > lines:
        found[lines - 1 :] = [one_line(" ".join(found[lines - 1 :]), room)]
    return "\n".join(found)


def _letters(text: str, room: int) -> int:
    return room * len(text) // width(text) if text else room


def _printable(text: str) -> str:
    """A control character would make the whole SVG file invalid."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
