"""Diagnose tables whose right answer is known, and count how often the verdict gives it.

The exit status is 1 if under 90% are right, or over 5% are wrong rather than unresolved.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import risksweep
from benchmarks.verdicts.scenarios import SCENARIOS
from benchmarks.verdicts.truth import true_advice, true_gains

HEADER = ("Scenario", "True gains (n, m, steps)", "True answer", "Right", "Unresolved", "Wrong")
HEADER += ("Intervals that cover", "CPU seconds each")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=10, help="tables for each scenario")
    parser.add_argument("--first-seed", type=int, default=0, help="develop on 1000 and up")
    options = parser.parse_args()
    seeds, total = range(options.first_seed, options.first_seed + options.seeds), Counter()
    _print_row(HEADER)
    _print_row(["---"] * len(HEADER))
    for name in options.scenarios:
        with tempfile.TemporaryDirectory() as folder:
            total += _evaluate(name, seeds, Path(folder))
    right, wrong = (total[outcome] / total.total() for outcome in ("right", "wrong"))
    print(f"\nOf {total.total()} verdicts, {right:.1%} are right and {wrong:.1%} wrong.")
    sys.exit(right < 0.9 or wrong > 0.05)


def _evaluate(name, seeds, folder):
    scenario, verdicts, start = SCENARIOS[name], [], time.process_time()
    options = scenario.options | {"executor": "inline", "no_tracking": True, "quiet": True}
    for seed in seeds:
        sweep = risksweep.diagnose(*scenario.table(seed), out=folder / str(seed), **options)
        verdicts.append(sweep.verdict)
        print(f"{name} {seed}: {sweep.verdict['sentence']}", file=sys.stderr)
    seconds = (time.process_time() - start) / len(seeds)

    gains = true_gains(scenario, sweep.folder / "spec.yaml", folder / "truth")
    if (answer := true_advice(gains)) != scenario.advice:
        sys.exit(f"error: {name} is built to need {scenario.advice}, but its gains are {gains}")
    outcomes = {answer: "right", "unresolved": "unresolved"}
    counts = Counter(outcomes.get(verdict["advice"], "wrong") for verdict in verdicts)
    covered = [
        gain["low"] is not None and gain["low"] <= gains[advice] <= gain["high"]
        for verdict in verdicts
        for advice, gain in verdict["gains"].items()
    ]
    truth = ", ".join(f"{gain:.1%}" for gain in gains.values())
    tally = (counts[outcome] for outcome in ("right", "unresolved", "wrong"))
    _print_row([name, truth, answer, *tally, f"{sum(covered)} of {len(covered)}", f"{seconds:.0f}"])
    return counts


def _print_row(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
