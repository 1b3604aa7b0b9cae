import pytest

from support import sweep


@pytest.fixture
def study(monkeypatch):
    """Run a study with some keys overridden. Drawing would take longer than the jobs do."""
    for writer in ("pipeline.write_report", "execute.refit.write_sketches"):
        monkeypatch.setattr(f"risksweep_orchestrator.{writer}", lambda tables: None)

    def run(name, overrides):
        result = sweep(name, set=overrides)
        assert (result.results.status == "ok").all()
        return result

    return run
