import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import make_url

from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.tracking.location import redacted, resolve, scrubbed


def test_the_flag_wins_over_the_environment_which_wins_over_the_default(monkeypatch, tmp_path):
    assert make_url(resolve(None)).database == str(tmp_path / "runs" / "mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:5001")
    assert resolve(None) == "http://127.0.0.1:5001"
    assert resolve("http://127.0.0.1:5002/") == "http://127.0.0.1:5002"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("folder", ["plain", "a b", "100%", "%41", "why?", "a?b=c", "#1", "é@"])
@pytest.mark.parametrize("given", ["x.db", "sqlite:///x.db", "sqlite:///x.db?timeout=30"])
def test_a_relative_database_is_the_file_that_sqlalchemy_opens(folder, given, monkeypatch):
    Path(folder).mkdir()
    monkeypatch.chdir(folder)
    uri = resolve(given)
    assert make_url(uri).database == str(Path.cwd() / "x.db")
    assert make_url(uri).query == ({"timeout": "30"} if "timeout" in given else {})
    assert resolve(uri) == uri


@pytest.mark.parametrize(
    "given",
    [
        "mlruns",
        "file:///mlruns",
        "folder.db",
        "sqlite://",
        "sqlite:///:memory:",
        "s3://bucket/x.db",
        "http://",
        "127.0.0.1:5000",
        "http://me:hunter2@127.0.0.1:port",
        "http://me:hunter2/x@127.0.0.1",
        "me:hunter2@127.0.0.1:5000",
    ],
)
def test_what_can_never_work_is_refused_with_the_remedy(given):
    Path("folder.db").mkdir()
    with pytest.raises(InputError, match=r"--tracking-uri a file such as runs/mlflow\.db") as info:
        resolve(given)
    assert "hunter2" not in str(info.value)


@pytest.mark.parametrize(
    "uri",
    [
        "https://me:hunter2@localhost/a",
        "https://hunter2@localhost/a",
        "https://me:p@ss/hunter2@localhost/a",
        "postgresql://localhost/a?user=me@work&password=hunter2",
    ],
)
def test_credentials_are_hidden(uri):
    assert redacted(uri).endswith("://localhost/a")
    assert "hunter2" not in scrubbed(f"no answer from {uri}/api", uri)


def test_the_driver_never_imports_mlflow():
    package = "risksweep_orchestrator.tracking"
    code = f"import sys, {package}.tracker, {package}.ui; sys.exit('mlflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
