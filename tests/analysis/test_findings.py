"""Each kind of finding on made-up curves, and on sweeps that leave little to go by."""

import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from analysis.made_up import made_up, records
from risksweep_orchestrator.analysis.findings import find, headlines

N = 2 ** np.arange(4, 11)


def noisy(curve, seeds=10, size=0.01):
    shape = (*np.shape(curve), seeds)
    return np.array(curve)[..., None] * np.exp(size * np.random.default_rng(0).normal(size=shape))


def exact(curve, seeds=3):
    return noisy(curve, seeds, size=0)


def along_m(risk, **options):
    return made_up({"m": np.arange(1, len(risk) + 1)}, risk=risk, **options)


def along_n(estimation, n=N, approximation=0.0, **options):
    excess = estimation + approximation
    terms = {"excess": excess, "estimation": estimation, "approximation": approximation}
    return made_up({"n": n}, risk=0.1 + excess, **terms, **options)


@pytest.mark.parametrize(
    ("curve", "shape", "peaks"),
    [
        ([4, 3, 2, 2], "decreasing", []),
        ([1, 1, 2, 3], "increasing", []),
        ([3, 1, 1, 2], "u_shaped", []),
        ([1, 2, 5, 3, 1], "peaked", [3]),
        ([1, 5, 2, 9], "peaked", [2]),
        ([2, 1, 3, 9, 0.5], "double_descent", [4]),
        ([2, 1, 3, 1, 4, 5, 1], "multiple_descent", [3, 6]),
        ([1, 1, 1], "unresolved", []),
        ([1, 0.5, math.inf], "u_shaped", []),
        ([1, math.inf, 1], "peaked", [2]),
        ([1, 0, 0], "decreasing", []),
        ([0, 0, 0], "unresolved", []),
        ([math.inf, math.inf], "unresolved", []),
    ],
)
def test_shapes(curve, shape, peaks):
    (found,) = records(along_m(noisy(curve)), "shape")
    assert (found["shape"], found["peaks"], found["at"]) == (shape, peaks, {})


def test_rounding_error_has_no_shape():
    fixed = {"labels": "real", "signal": 1.0}
    (found,) = records(along_m(noisy([1e-32, 1e-28, 1e-31]), fixed=fixed), "shape")
    assert "zero, up to rounding" in found["sentence"]
    (found,) = records(along_m(exact([1, 1 + 1e-12, 1])), "shape")
    assert found["shape"] == "unresolved"


def test_one_seed_resolves_no_shape_but_a_spike_is_mentioned():
    (found,) = records(along_m(noisy([1, 50, 1], seeds=1)), "shape")
    assert (found["shape"], found["peaks"]) == ("unresolved", [])
    assert "at m = 2, but more seeds" in found["sentence"]


def test_a_narrow_peak_on_a_long_axis_is_found_in_little_memory():
    curve = np.ones(20_000)
    curve[12_344] = 2
    tables = along_m(noisy(curve))
    records(along_m(noisy([1, 2])))  # so that imports are not counted
    tracemalloc.start()
    (found,) = records(tables, "shape")
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["peaks"] == [12_345]
    assert most < 50e6  # a byte for each pair would be 400e6


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_rate_above_an_unknown_floor(unit, seeds):
    (found,) = records(made_up({"n": N}, risk=exact(unit * (0.1 + 2 / np.sqrt(N)), seeds)), "rate")
    assert found["exponent"] == pytest.approx(-0.5, abs=1e-9)
    assert -0.501 < found["low"] <= -0.5 <= found["high"] < -0.499
    assert (found["metric"], found["floor"]) == ("risk", pytest.approx(0.1 * unit))


@pytest.mark.parametrize("seeds", [1, 10])
def test_a_curve_with_a_peak_gets_no_power_law(seeds):
    curve = noisy(2 / np.sqrt(N) * [1, 1, 1, 20, 1, 1, 1], seeds)
    for tables in (along_n(curve), made_up({"n": N}, risk=0.1 + curve)):
        assert not records(tables, "rate")
        assert len(records(tables, "no_rate", reason="peak")) == 1


def test_a_rate_is_fitted_well_past_a_peak():
    n = 2 ** np.arange(2, 12)
    (found,) = records(along_n(noisy(np.where(n == 16, 9, 1 / n)), n), "rate")
    assert (found["exponent"], found["fitted"][1]) == (pytest.approx(-1, abs=0.01), 2048)
    assert found["fitted"][0] >= 32


def test_an_early_slope_is_not_the_rate():
    def found(largest):
        n = np.geomspace(40, largest, 9).round().astype(int)
        return records(along_n(exact(2.5 / (n - 21)), n), metric="estimation")

    assert found(160) == []
    (early,) = found(400)
    assert (early["kind"], early["reason"]) == ("no_rate", "curved")
    assert early["local_slopes"][0] < -1.8 < -1.1 < early["local_slopes"][-1]
    (late,) = found(40_000)
    assert -1.03 < late["low"] <= -1 <= late["high"] < -0.97


@pytest.mark.parametrize(
    ("value", "reason"), [(-1.0, "not_positive"), (math.inf, "infinite")], ids=["negative", "inf"]
)
def test_awkward_values_are_never_dropped_in_silence(value, reason):
    late, early = noisy(1 / N), noisy(1 / N)
    late[-1, 0] = early[0, 0] = value
    (found,) = records(along_n(late), "no_rate", reason=reason)
    assert "n = 1,024" in found["sentence"]
    (found,) = records(along_n(early), "rate")
    assert found["fitted"][0] > 16
    assert "at n = 16" in found["sentence"]


def test_the_excess_has_a_rate_only_where_the_class_is_not_fixed():
    terms = {"risk": exact(0.1 + N**-0.8), "excess": exact(N**-0.8)}
    for m, metric in ((math.nan, "excess"), (5, "risk")):
        (found,) = records(made_up({"n": N}, fixed={"m": m}, **terms), "rate")
        assert (found["metric"], found["exponent"]) == (metric, pytest.approx(-0.8))


def test_exponents_follow_the_dimension_and_bounds_are_said():
    d = np.array([1, 2, 4])
    approximation = exact(N ** (-2 / d[:, None]))
    terms = {"risk": 1 + approximation, "approximation": approximation, "estimation": 1e-8}
    tables = made_up({"d": d, "m": N}, best_method="upper_bound", **terms)
    (found,) = records(tables, "rate_by_dimension")
    assert found["exponents"] == pytest.approx([-2, -1, -0.5])
    assert (found["trend"], found["over_d"]) == ("slower", pytest.approx(-2))
    for finding in records(tables, "rate") + records(tables, "dominant_term"):
        assert finding["bound"]
        assert "upper bound" in finding["sentence"]


@pytest.mark.parametrize(
    ("target", "n", "method"),
    [
        (1, 16, "at_most"),
        (0.01, 102, "interpolated"),
        (0.0006, 2000, "forecast"),
        (0.0003, None, "out_of_reach"),  # at n = 5,000, which is over four times the largest
        (0.00005, None, "below_approximation"),
    ],
)
def test_sample_complexity(target, n, method):
    tables = along_n(exact(1 / N), approximation=1e-4, target=target)
    (found,) = records(tables, "sample_complexity")
    assert (found["target"], found["n"], found["method"]) == (target, n, method)


def test_no_forecast_follows_a_failed_back_test():
    tables = along_n(exact(np.where(N < 1024, 1, 1.15) / N), target=0.0006)
    assert records(tables, "rate")
    assert records(tables, "sample_complexity")[0]["n"] is None


def test_a_bound_on_the_approximation_error_rules_no_target_out():
    tables = along_n(noisy(1 / N), approximation=0.1, target=0.05, best_method="upper_bound")
    (found,) = records(tables, "sample_complexity", method="out_of_reach")
    assert "upper bound" in found["sentence"]


def test_a_target_is_met_only_past_a_peak_or_a_diverged_run():
    errors = exact(1 / N)
    errors[4, 0] = math.inf
    assert records(along_n(errors, target=0.02), "sample_complexity")[0]["n"] == 512


def test_comparisons_are_paired_and_say_where_each_wins():
    luck = np.exp(2 * np.random.default_rng(1).normal(size=10))
    risk = luck * noisy([[1, 1, 1, 1], [1.2, 1.2, 1, 0.8]])
    (found,) = records(
        made_up({"algorithm": ["a", "b"], "m": [1, 2, 3, 4]}, risk=risk), "comparison"
    )
    assert (found["other"], found["lower"], found["higher"]) == ("b", [[1, 2]], [[4, 4]])
    assert found["low"] < (1.2 * 1.2 * 0.8) ** -0.25 < found["high"]


def test_diverged_runs_count_against_an_algorithm():
    risk = noisy([[1.0], [2.0]])
    risk[0, 0, :8] = math.inf
    (found,) = records(made_up({"algorithm": ["a", "b"], "n": [9]}, risk=risk), "comparison")
    assert (found["higher"], found["ratio"]) == ([[9, 9]], None)
    assert "infinite in 8 runs of a" in found["sentence"]


def busy(unit=1.0, spoil=None, seeds=6):
    """Every kind of finding. `spoil` is given the estimation errors, and returns what is absent."""
    axes = {"algorithm": ["a", "b"], "d": [1, 2], "n": N, "m": N // 16}
    a, d, n, m = np.meshgrid([1, 2], [1, 2], N, N // 16, indexing="ij")
    approximation, estimation = (
        unit * exact(m ** (-2 / d), seeds),
        unit * noisy(a * m / n, seeds, 0.1),
    )
    absent = spoil(estimation) if spoil else False
    excess = approximation + estimation
    terms = {"excess": excess, "approximation": approximation, "estimation": estimation}
    return made_up(axes, target=0.05 * unit, absent=absent, risk=excess + unit, **terms)


@pytest.mark.parametrize("unit", [1e-6, 1e40])
def test_findings_do_not_depend_on_units(unit):
    plain, scaled = records(busy()), records(busy(unit))
    assert len({finding["kind"] for finding in plain}) >= 7
    for first, second in zip(plain, scaled, strict=True):
        for key in first.keys() - {"sentence", "target", "risk"}:
            value = first[key]
            inexact = isinstance(np.ravel([value or 0])[0], float)
            assert second[key] == (pytest.approx(value, abs=1e-7) if inexact else value)


@pytest.mark.parametrize("seeds", [1, 2, 6])
@pytest.mark.parametrize("share", [0.02, 0.3, 1])
def test_any_mixture_of_trouble_gives_strict_json_and_clean_sentences(seeds, share):
    rng = np.random.default_rng(seeds)

    def spoil(errors):
        hit = rng.random(errors.shape) < share
        errors[hit] = rng.choice([np.nan, np.inf, 0, -1e-3, 1e200], hit.sum())
        return rng.random(errors.shape) < share / 2

    for finding in records(busy(spoil=spoil, seeds=seeds)):
        assert not {"nan", "inf", "None"} & set(finding["sentence"].replace(",", " ").split())


def test_nothing_is_found_before_the_first_result():
    assert find(busy(spoil=lambda errors: True)) == headlines([], 3) == []


def test_headlines_merge_like_curves_and_vary_in_kind():
    tables = made_up({"lam": [1.0, 2.0, 3.0], "m": [1, 2, 3]}, risk=noisy([[1, 5, 1]] * 3))
    first, *others = headlines(find(tables), 5)
    assert "has a peak" in first
    assert first.endswith("The same shape is found on 2 other curves.")
    assert not any("peak" in line or "resolved" in line for line in others)

    found = find(busy())
    lines = headlines(found, 4)
    assert len({f.kind for f in found for line in lines if line.startswith(f.sentence)}) == 4


def test_importing_loads_neither_torch_nor_scipy():
    code = "import sys, risksweep_orchestrator.analysis.findings; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"torch", "scipy"} & set(done.stdout.split())
