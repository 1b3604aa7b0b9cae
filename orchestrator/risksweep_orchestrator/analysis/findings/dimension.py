"""How the exponent of a rate changes with the dimension."""

from collections.abc import Iterator

from risksweep_orchestrator.analysis.findings.finding import Finding
from risksweep_orchestrator.analysis.findings.rates import NAMES
from risksweep_orchestrator.analysis.findings.wording import named, power, setting
from risksweep_workers.grouping import positions


def rates_by_dimension(findings: list[Finding]) -> list[Finding]:
    return list(
        _trends([f for f in findings if f.kind == "rate" and isinstance(f.at.get("d"), int)])
    )


def _trends(rates: list[Finding]) -> Iterator[Finding]:
    alike = positions(
        (f.algorithm, f.along, f.facts["metric"], tuple(i for i in f.at.items() if i[0] != "d"))
        for f in rates
    )
    for (algorithm, against, metric, at), group in alike.items():
        if len(group) < 2:
            continue
        ordered = sorted((rates[i] for i in group), key=lambda rate: int(rate.at["d"]))
        d = [int(rate.at["d"]) for rate in ordered]
        exponents, low, high = (
            [rate.facts[key] for rate in ordered] for key in ("exponent", "low", "high")
        )
        trend = "slower" if low[-1] > high[0] else "faster" if high[-1] < low[0] else "unresolved"

        # The curse of dimensionality gives exponents c / d. Is any c inside every interval?
        least = max(size * end for size, end in zip(d, low, strict=True))
        most = min(size * end for size, end in zip(d, high, strict=True))
        cursed = trend == "slower" and len(d) > 2 and least <= most < 0
        constant = (least + most) / 2 if cursed else None

        subject = f"the rate in {against} of the {NAMES[metric]} of {named(algorithm, dict(at))}"
        ends = [
            f"{power(exponents[i])} ({power(low[i])} to {power(high[i])}) at d = {setting(d[i])}"
            for i in (0, -1)
        ]
        claim = (
            f"No change with d is resolved in {subject}"
            if trend == "unresolved"
            else f"As d grows, {subject} gets {trend}"
        )
        sentence = f"{claim}: the exponent, with its 95% interval, is {ends[0]} and {ends[1]}."
        if constant is not None:
            sentence += f" All {len(d)} exponents agree with {power(constant)}/d."
        if bound := any(rate.facts["bound"] for rate in ordered):
            sentence += " These are rates of bounds, as the best in class is not certain."
        facts = {"metric": metric, "against": against, "trend": trend, "d": d}
        facts |= {
            "exponents": exponents,
            "low": low,
            "high": high,
            "over_d": constant,
            "bound": bound,
        }
        gist, interest = f"{metric} {trend}", 4 if trend == "unresolved" else 8.5
        yield Finding(
            "rate_by_dimension", algorithm, "d", dict(at), sentence, facts, gist, interest
        )
