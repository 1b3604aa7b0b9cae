"""The commands, as a user meets them."""

import gc
import os
import pty
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from risksweep import InputError
from risksweep.cli import app
from support import COMMAND, command, plan, spec, sweep, write_spec

OLS = {"model": "linear", "solver": "exact"}


def output(*arguments):
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.stdout


def words(text, first):
    return next(line.split() for line in text.splitlines() if line.split()[:1] == [first])


def test_run_prints_plain_lines_in_a_pipe_and_writes_the_folder():
    label = "[red]:smile:[/x]"
    done = command("run", write_spec(spec(algorithms={label: OLS})), "--no-tracking")
    assert done.returncode == 0
    assert "12/12 jobs" in done.stderr
    assert not {"\r", "\x1b"} & set(done.stdout + done.stderr)
    assert f"{label}, n = 30" in done.stdout
    assert "runs/small/report.html" in done.stdout
    written = {path.name for path in Path("runs/small").iterdir()}
    assert written > {"results.parquet", "curves.parquet", "report.html", "resolved.yaml", "parts"}
    assert [path.name for path in Path("runs").iterdir()] == ["small"]


def test_a_terminal_gets_a_bar_with_an_eta():
    sgd = {"model": "linear", "solver": "sgd", "steps": 8000, "d": [5, 6, 7, 8]}
    screen, terminal = pty.openpty()
    arguments = [*COMMAND, "run", write_spec(spec(algorithms={"sgd": sgd})), "--no-tracking"]
    arguments += ["--executor", "inline"]
    shown = b""
    with subprocess.Popen(arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as driver:
        while b"48/48 jobs" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert driver.returncode == 0
    assert "━" in shown.decode(errors="replace")
    assert b"ETA 0:00:" in shown


def test_bad_input_exits_2_with_one_line():
    done = command("run", write_spec(spec()), "--set", "grid.n=0")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: spec.yaml: grid.n: must be a whole number, at least 1")
    assert len(done.stderr.splitlines()) == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "double-decent"], "did you mean 'double-descent'?"),
        (["studies", "nothing"], "there is no study"),
        (["status", "."], "holds no sweep"),
    ],
)
def test_a_wrong_name_exits_2(arguments, message):
    done = command(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_gpu_that_is_not_there():
    with pytest.raises(ValueError, match=r"has \d+ CPU cores, and no GPU"):
        sweep(spec(), device="cuda")


def test_plan_counts_what_is_stored_and_writes_nothing():
    sweep(spec(), out="out")
    before = sorted(Path().rglob("*"))
    larger = ["--set", "grid.seeds=5", "--set", "grid.m=[2, 5, 9]"]
    text = output("plan", write_spec(spec()), "--out", "out", *larger)
    assert words(text, "ols") == ["ols", "4", "20", "12", "0", "0", "8"]
    assert "2 cells dropped, as a linear model needs m ≤ d" in text
    assert "To run: 8 jobs in 1 batch," in text
    assert "Memory:" in text
    assert sorted(Path().rglob("*")) == sorted([*before, Path("spec.yaml")])


def test_status_and_report_need_only_the_record():
    sweep(spec(), out="out")
    results = Path("out/results.parquet").read_bytes()
    for name in ("results.parquet", "curves.parquet", "report.html"):
        Path("out", name).unlink()
    assert "12 of 12 jobs stored" in output("status", "out")
    output("report", "out")
    assert Path("out/results.parquet").read_bytes() == results
    assert "<html" in Path("out/report.html").read_text()


def test_a_printed_study_is_the_study():
    assert "\ndouble-descent  " in output("studies")
    Path("mine.yaml").write_text(output("studies", "double-descent"))
    keys = [[row.key for row in plan(name).grid.rows] for name in ("mine.yaml", "double-descent")]
    assert keys[0] == keys[1]


def test_reading_results_loads_no_heavy_library():
    sweep(spec(), out="out")
    script = "import sys, risksweep.cli; risksweep.load('out').curves; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "pandas" in loaded.split()
    assert not {"torch", "ray", "mlflow", "matplotlib"} & set(loaded.split())


def test_the_version_and_the_whole_of_each_commands_summary_are_shown():
    assert output("--version") == f"risksweep {version('risksweep')}\n"
    assert "..." not in output("--help").partition("Commands:")[2]


def test_diagnose_says_how_to_give_a_tables_keys():
    Path("t.csv").write_text("a;y\n" + "".join(f"1,{k:03};0,{k:03}\n" for k in range(30)))
    with pytest.raises(InputError, match=r"data.target: is missing.*\nGive these as --target"):
        output("diagnose", "t.csv")
    with pytest.raises(InputError, match="24 training rows are too few"):
        output("diagnose", "t.csv", "--target", "y", "--set", "data.decimal=,")


def test_a_run_leaves_the_programs_collector_as_it_was():
    before = gc.get_threshold()
    gc.set_threshold(1234)
    try:
        with pytest.raises(InputError):
            sweep(spec(grid={}))
        assert gc.get_threshold()[0] == 1234
    finally:
        gc.set_threshold(*before)
