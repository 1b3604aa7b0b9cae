"""A driver that runs on the cluster through Ray Jobs, and the files that travel to it."""

import os
import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

import risksweep
from benchmarks.cluster.loopback import eventually
from cluster.rigging import demand
from risksweep import InputError
from risksweep.cli import app
from risksweep_orchestrator.remote import export, luggage
from support import assert_same_rows, spec, sweep, write_spec

ENDLESS = {"model": "two_layer", "solver": "sgd", "lr": 1e-9, "steps": 10**9}


def invoke(cluster, *arguments, status=0):
    outcome = CliRunner().invoke(
        app, [*arguments, "--address", cluster.dashboard], catch_exceptions=False
    )
    assert outcome.exit_code == status, outcome.output
    return outcome.stdout


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def test_a_sweep_outlives_its_submitter_and_is_stopped_and_collected(cluster):
    quick = spec(name="it's $HOME", decompose=False)
    endless = {"endless": ENDLESS | {"n": 10, "m": 2, "seeds": 1}}
    document = quick | {"algorithms": quick["algorithms"] | endless}
    touch("project/.env", "project/notes.txt", "project/extra/numpy.py")
    path = write_spec(document, "project/my spec.yaml")
    options = ["--no-tracking", "--set", "grid.seeds=2", "--include", "project/extra"]
    assert "Sent 2 files: extra/numpy.py, my spec.yaml" in invoke(cluster, "submit", path, *options)

    eventually(lambda: list(cluster.home.glob("runs/*/parts/[0-9]*")))
    (on_head,) = cluster.home.glob("runs/*")
    eventually(lambda: len(risksweep.load(on_head).results) == 8)
    unpacked = cluster.folder.glob(
        "ray/session_latest/runtime_resources/working_dir_files/*/sweep/*"
    )
    assert {file.name for file in unpacked} == {"extra", "my spec.yaml"}

    assert "is stopped" in invoke(cluster, "stop", quick["name"])
    eventually(lambda: not cluster.busy_workers())
    assert demand(cluster) == []
    shown = invoke(cluster, "follow", status=130)
    assert shown.startswith("it's $HOME: 9 jobs, 9 to run on the cluster")
    assert "Traceback" not in shown

    assert "8 of 9 jobs stored" in invoke(cluster, "collect", "--out", "mine")
    expected = sweep(quick, set={"grid.seeds": 2}).results
    assert_same_rows(risksweep.load("mine").results[expected.columns], expected)
    assert Path("mine/report.html").exists()
    with pytest.raises(InputError, match="has no sweep 'other'"):
        invoke(cluster, "follow", "other")


def test_a_sweep_is_followed_to_its_end_on_s3(cluster, s3):
    options = ["--out", "s3://sweeps/submitted", "--follow", "--no-tracking"]
    document = spec(grid={"n": [10, 30], "d": [1, 2], "seeds": 3})
    shown = invoke(cluster, "submit", write_spec(document), *options)
    assert "12/12 jobs" in shown
    assert "Report: s3://sweeps/submitted/report.html" in shown
    assert "had already ended" in invoke(cluster, "stop")
    invoke(cluster, "collect")
    assert_same_rows(risksweep.load("runs/small").results, sweep(document).results)
    assert Path("runs/small/figures/fits.svg").exists()


def test_the_dashboard_wants_the_token(cluster):
    from http.client import HTTPConnection

    connection = HTTPConnection(cluster.head.dashboard)
    connection.request("GET", "/api/jobs/")
    assert connection.getresponse().status == 401
    connection.close()


def test_bad_input_is_refused_before_anything_is_sent():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for options, problem in [
            (["--address", f"http://{address}", "--set", "grid.n=0"], "grid.n: must be"),
            (["--address", f"http://{address}", "--out", "gs://a/b"], "no place for a sweep"),
            (["--address", f"http://{address}"], "does not answer.*ray dashboard"),
            (["--address", address], "is no http:// address"),
        ]:
            with pytest.raises(InputError, match=problem):
                CliRunner().invoke(
                    app, ["submit", write_spec(spec()), *options], catch_exceptions=False
                )


def test_a_large_record_is_exported_in_rounds(monkeypatch, capsys):
    monkeypatch.setattr(export, "BYTES_AT_ONCE", 1)
    touch("out/plan.parquet", "out/fits.parquet", "out/parts/.unfinished")
    touch(*(f"out/parts/{k}.parquet" for k in (1, 2, 3)))
    export.export(Path("out"), {"1.parquet"})
    lines = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert lines == ["plan.parquet", "fits.parquet", "2.parquet", "1"]


class TestLuggage:
    @pytest.fixture(autouse=True)
    def project(self):
        touch("spec.yaml", "data/train.csv", "data/other.csv", "nets.py", "layers/block.py")
        touch(".env", ".aws/config", ".hidden/tool.py", "secrets.py", "api_key.txt", "data/id_rsa")
        touch("runs/old/plan.parquet", "runs/old/copy.py", "venv/pyvenv.cfg", "venv/lib/site.py")
        Path("data/link.csv").symlink_to(Path(".env").absolute())

    def sent(self, document, *extra, spec="spec.yaml"):
        return list(map(str, luggage.luggage(Path(spec), document, map(Path, extra))))

    def test_only_what_the_spec_names(self):
        assert self.sent({"name": "data", "x": "= " + "1" * 5000 + ".0"}) == ["spec.yaml"]
        document = {"data": {"path": ["data/train.csv", os.devnull, "/on/the/head.csv"]}}
        assert self.sent(document) == ["data/train.csv", "spec.yaml"]

    @pytest.mark.parametrize("model", ["nets.py:build", "nets:build", "layers.block:Block"])
    def test_code_brings_its_neighbours(self, model):
        document = {"algorithms": {"mine": {"model": model}}}
        assert self.sent(document) == ["layers/block.py", "nets.py", "spec.yaml"]

    def test_an_included_folder_leaves_its_secrets_links_and_runs(self):
        sent = self.sent({}, ".")
        assert sent == [
            "data/other.csv",
            "data/train.csv",
            "layers/block.py",
            "nets.py",
            "spec.yaml",
        ]

    def test_what_cannot_be_sent_is_refused(self):
        for name in (".env", "api_key.txt", ".aws/config"):
            with pytest.raises(InputError, match="is hidden, or is named like a credential"):
                self.sent({}, name)
        touch("layers/spec.yaml")
        with pytest.raises(InputError, match="is outside the spec's folder"):
            self.sent({"path": "../data/train.csv"}, spec="layers/spec.yaml")
        os.truncate("data/train.csv", 96 * 2**20)
        with pytest.raises(InputError, match=r"at most 95 MiB.*copy data/train\.csv"):
            self.sent({"path": "data/train.csv"})
