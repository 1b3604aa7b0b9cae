"""`diagnose`, as its users meet it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import risksweep
from benchmarks.verdicts.scenarios import SCENARIOS
from risksweep.cli import app
from risksweep_orchestrator import pipeline
from risksweep_orchestrator.diagnosis.draft import Question, draft
from risksweep_orchestrator.diagnosis.rows import data_section
from support import plan, spec, sweep

QUIET = {"executor": "inline", "device": "cpu", "no_tracking": True, "quiet": True}
QUICK = {"m": 4, "steps": 10, "set": {"grid.seeds": 3}}


@pytest.fixture
def _no_report(monkeypatch):
    """Figures take longer than these sweeps do."""
    monkeypatch.setattr(pipeline, "write_report", lambda tables: None)


def diagnose(*data, **options):
    return risksweep.diagnose(*data, **QUIET | options)


def table(rows=200, d=3):
    return replace(SCENARIOS["noise-floor"], d=d).table(0, rows)


def gains(verdict):
    return [gain[key] for gain in verdict["gains"].values() for key in ("gain", "low", "high")]


def drafted(x, y, **given):
    sizes = dict.fromkeys(("rows", "m", "steps")) | given
    return draft(Question("t", data_section(x, y, {}), "two_layer", overrides=(), **sizes))


@pytest.mark.usefixtures("_no_report")
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_verdict_is_the_known_answer(name):
    scenario = SCENARIOS[name]
    found = diagnose(*scenario.table(1000), **{"steps": 200} | scenario.options)
    assert found.verdict["advice"] == scenario.advice
    assert found.findings[0] == found.verdict


def test_the_command_leads_with_the_verdict_and_saves_a_spec_that_gives_it_again():
    x, y = table()
    frame = pd.DataFrame(x).assign(id=[f"row {i}" for i in range(200)], shop=np.arange(200) // 5)
    frame.assign(**{"<b>price": y}).to_csv("my data.csv", index=False)
    inline = ["--no-tracking", "--executor", "inline", "--device", "cpu"]
    columns = ["--target", "<b>price", "--drop", "id", "--group", "shop"]
    sizes = ["--width", "4", "--steps", "10", "--set", "grid.seeds=3"]
    first = CliRunner().invoke(app, ["diagnose", "my data.csv", *columns, *sizes, *inline])
    assert first.exit_code == 0, first.output

    folder = Path("runs/diagnose-my-data-b-price")
    verdict = json.loads((folder / "findings.json").read_text())[0]
    assert (verdict["kind"], verdict["at"]) == ("verdict", {"n": 160, "m": 4, "steps": 10})
    assert first.stdout.splitlines()[0] == verdict["sentence"]
    assert (folder / "report.html").read_text().split("<li>")[1].startswith(verdict["sentence"])
    again = CliRunner().invoke(app, ["run", str(folder / "spec.yaml"), "--out", "new", *inline])
    assert again.stdout.splitlines()[0] == verdict["sentence"]


@pytest.mark.usefixtures("_no_report")
class TestFromPython:
    def test_the_labels_units_change_nothing(self):
        x, y = table()
        plain = diagnose(x, y, out="plain", **QUICK)
        for scale, offset in [(1e-6, 0), (1e6, 0), (1, 1e6)]:
            moved = diagnose(x, scale * y + offset, out=f"{scale} {offset}", **QUICK)
            assert gains(moved.verdict) == pytest.approx(gains(plain.verdict), abs=1e-4)
            predicted = (moved.predictor(0)(x) - offset) / scale
            assert predicted == pytest.approx(plain.predictor(0)(x), abs=1e-4)

    def test_a_frame_is_stored_with_its_spec_and_an_edited_spec_is_kept(self):
        x, y = table()
        frame = pd.DataFrame(x).assign(ward=pd.Categorical(np.arange(200) % 4), y=y > 0)
        first = diagnose(frame, target="y", time=np.arange(200), out="a", **QUICK)
        assert {*first.results["d"]} == {3 + 4}
        assert {*first.results["loss"]} == {"logistic"}
        Path("a").rename("b")
        assert sweep("b/spec.yaml").verdict == first.verdict

        Path("b/spec.yaml").write_text("# mine")
        diagnose(frame, target="y", time=np.arange(200), out="b", **QUICK)
        assert Path("b/spec.1.yaml").read_text() == "# mine"

    def test_a_model_of_the_users_own(self):
        source = "lambda d, m, outputs: nn.Sequential(nn.Linear(d, m), nn.Linear(m, outputs))"
        Path("net.py").write_text(f"from torch import nn\nmake = {source}\n")

        def make(d, m, outputs):
            return torch.nn.Sequential(torch.nn.Linear(d, m), torch.nn.Linear(m, outputs))

        from_file = diagnose(*table(), model="net.py:make", out="file", **QUICK)
        from_object = diagnose(*table(), model=make, out="object", **QUICK)
        assert gains(from_object.verdict) == pytest.approx(gains(from_file.verdict))

    def test_a_network_of_one_size(self):
        def make(d, width=3):
            return torch.nn.Sequential(torch.nn.Linear(d, width), torch.nn.Linear(width, 1))

        verdict = diagnose(*table(), model=make, **QUICK | {"m": None}).verdict
        assert [gain["doubled"] for gain in verdict["gains"].values()] == ["n", "steps"]
        with pytest.raises(risksweep.InputError, match="m: <make> has no argument named m"):
            diagnose(*table(), model=make, **QUICK)
        with pytest.raises(risksweep.InputError, match="does not say which function"):
            diagnose(*table(), model="net.py")

    @pytest.mark.parametrize(
        ("model", "asked"),
        [("linear", ["n"]), ("knn", ["n"]), ("random_features", ["n", "m"])],
    )
    def test_only_what_a_model_has_is_doubled(self, model, asked):
        verdict = diagnose(*table(400), model=model).verdict
        assert [gain["doubled"] for gain in verdict["gains"].values()] == asked
        assert None not in gains(verdict)

    def test_the_smallest_table_is_unresolved(self):
        assert diagnose(*table(50), m=8, steps=50).verdict["advice"] == "unresolved"

    def test_any_spec_may_ask_and_a_doubling_of_n_that_was_run_is_measured(self):
        """Least squares has risk ½σ²(1 + d / (n − d − 1))."""
        grid = {"n": [20, 40], "d": 10, "seeds": 200}
        verdict = sweep(spec(grid=grid, report={"verdict": {"n": 20}})).verdict
        gain = verdict["gains"]["more_data"]
        assert (verdict["advice"], gain["method"]) == ("more_data", "measured")
        assert gain["low"] < 1 - (1 + 10 / 29) / (1 + 10 / 9) < gain["high"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (30, {}, "24 training rows are too few"),
        (4, {}, "too few"),
        (200, {"m": 0}, "m: must be a whole number"),
        (200, {"rows": 500}, "has 160 training rows"),
        (200, {"model": "two_layers"}, "did you mean 'two_layer'"),
        (200, {"model": "knn", "steps": 5}, "not trained by steps"),
        (200, {"model": "linear", "m": 2}, "twice"),
        (200, {"target": "y"}, "not both"),
        (200, {"out": "s3://sweeps/diagnosis"}, "must be a local folder"),
    ],
)
def test_bad_input_gets_a_message_before_anything_is_written(rows, options, message):
    with pytest.raises(risksweep.InputError, match=message):
        diagnose(*table(rows), **options)
    assert not Path("runs").exists()


def test_a_constant_target_is_refused():
    with pytest.raises(risksweep.InputError, match="nothing to learn"):
        diagnose(table()[0], np.full(200, 0.1))


def test_a_verdict_that_the_grid_cannot_give_is_refused():
    with pytest.raises(risksweep.InputError, match=r"report\.verdict: needs .* n = 30, m = 4"):
        plan(spec(report={"verdict": {"n": 30, "m": 2}}))


@pytest.mark.parametrize(("rows", "d"), [(400_000, 10), (500, 3000)])
def test_work_on_a_long_or_wide_table_is_bounded_aloud(rows, d):
    document, notes = drafted(*table(rows, d))
    assert plan(document).seconds < 60
    assert any(note.startswith("to bound the work") for note in notes)


def test_sizes_that_the_user_gives_are_never_cut():
    document, notes = drafted(*table(500, 3000), m=64, steps=2000)
    assert document["report"]["verdict"] == {"n": 400, "m": 64, "steps": 2000}
    assert "of work on one core" in notes[-1]
