"""A sweep on S3, against a real server on loopback."""

import gc
import io
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import risksweep
from risksweep import InputError
from risksweep.cli import app
from risksweep_orchestrator.store import bucket
from risksweep_orchestrator.store.places import open_folder
from support import assert_same_rows, spec, sweep


def keys(s3, prefix):
    listed = s3.list_objects_v2(Bucket="sweeps", Prefix=f"{prefix}/").get("Contents", [])
    return sorted(item["Key"].removeprefix(f"{prefix}/") for item in listed if item["Size"])


def table(s3, key):
    return pd.read_parquet(io.BytesIO(s3.get_object(Bucket="sweeps", Key=key)["Body"].read()))


def test_the_bucket_is_the_record(s3):
    out = "s3://sweeps/a b/first"
    copy = sweep(spec(), out=out).folder
    wider = spec(grid=spec()["grid"] | {"seeds": 5})
    done, expected = sweep(wider, out=out), sweep(wider).results
    assert_same_rows(done.results, expected)
    assert_same_rows(table(s3, "a b/first/results.parquet"), expected)
    stored = keys(s3, "a b/first")
    assert {"plan.parquet", "resolved.yaml", "curves.parquet", "report.html"} < set(stored)
    assert any(key.startswith("figures/") for key in stored)
    parts = [table(s3, f"a b/first/{key}") for key in stored if key.startswith("parts/")]
    assert sum(map(len, parts)) == 20
    assert not s3.list_objects_v2(Bucket="sweeps", Prefix="a b/first/.lock")["KeyCount"]

    s3.delete_object(Bucket="sweeps", Key="a b/first/report.html")
    assert f"20 of 20 jobs stored in {out}" in CliRunner().invoke(app, ["status", out]).stdout
    assert f"Report: {out}/report.html" in CliRunner().invoke(app, ["report", out]).stdout
    assert keys(s3, "a b/first") == stored
    assert_same_rows(risksweep.load(out).results, expected)
    gc.collect()
    assert not copy.exists()
    assert not Path("s3:").exists()


def test_a_truncated_part_is_named_by_its_address(s3):
    whole = sweep(spec(), out="s3://sweeps/cut").results
    (part,) = (f"cut/{key}" for key in keys(s3, "cut") if key.startswith("parts/"))
    s3.put_object(Bucket="sweeps", Key=part, Body=b"PAR1")
    with pytest.raises(InputError, match=f"s3://sweeps/{part} cannot be read.*delete it"):
        sweep(spec(), out="s3://sweeps/cut")
    s3.delete_object(Bucket="sweeps", Key=part)
    assert_same_rows(sweep(spec(), out="s3://sweeps/cut").results, whole)


def test_a_second_run_is_refused_until_the_first_has_ended_or_died(s3, monkeypatch):
    def lock():
        return open_folder(Path("s3://sweeps/busy")).locked()

    with lock(), pytest.raises(InputError, match="in use by another run"):
        sweep(spec(), out="s3://sweeps/busy")

    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    s3.put_object(Bucket="sweeps", Key=f"busy/.lock-{socket.gethostname()}-{ended.pid}-0")
    with lock():
        s3.put_object(Bucket="sweeps", Key="busy/.lock-far-away-1-0")
    with pytest.raises(InputError, match="on far-away; wait for it"), lock():
        pass
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 0)
    with lock():
        assert s3.list_objects_v2(Bucket="sweeps", Prefix="busy/.lock")["KeyCount"] == 1


def test_a_users_own_objects_are_not_overwritten(s3):
    s3.put_object(Bucket="sweeps", Key="site/report.html", Body=b"mine")
    with pytest.raises(InputError, match=r"would overwrite its report\.html"):
        sweep(spec(), out="s3://sweeps/site")


@pytest.mark.parametrize(
    ("out", "problem"),
    [
        ("s3://absent/x", "cannot write s3://absent/x.*Check the bucket's name"),
        ("s3://sweeps", "must read s3://BUCKET/PREFIX"),
        ("s3://me:hunter2@sweeps/x", "must read s3://BUCKET/PREFIX"),
        ("gs://sweeps/x", "no place for a sweep"),
    ],
)
def test_a_bad_address_is_one_message_without_secrets(s3, out, problem):
    with pytest.raises(InputError, match=problem) as info:
        sweep(spec(), out=out)
    assert "hunter2" not in str(info.value)
    assert "dummy-secret" not in str(info.value)
