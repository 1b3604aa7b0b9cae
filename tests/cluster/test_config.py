"""cluster.yaml, checked by Ray's own validator. Nothing here contacts a cloud."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from risksweep_orchestrator.execute import local_ray
from risksweep_orchestrator.execute.cluster import growth

ROOT = Path(__file__).parents[2]
# In a process of its own, as `ray up` would read it: with PyYAML, and Ray's defaults filled in.
VALIDATE = """
import json, sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
config = prepare_config(yaml.safe_load(sys.stdin))
validate_config(config)
print("\\n" + json.dumps(config))
"""


def validated(text):
    command = [sys.executable, "-c", VALIDATE]
    return subprocess.run(
        command, input=text, env=local_ray.environment(), capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def prepared():
    done = validated((ROOT / "cluster.yaml").read_text())
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.fixture
def config(prepared):
    return YAML(typ="safe").load(prepared)


def test_the_validator_would_notice_a_mistake():
    text = (ROOT / "cluster.yaml").read_text().replace("idle_timeout_minutes", "idle_minutes")
    assert "'idle_minutes' was unexpected" in validated(text).stderr


def test_workers_scale_to_zero_and_the_driver_sees_what_they_would_bring(
    config, prepared, monkeypatch
):
    kinds = config["available_node_types"]
    assert {kind["min_workers"] for kind in kinds.values()} == {0}
    assert kinds["cpu"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert "InstanceMarketOptions" not in kinds["head"]["node_config"]
    assert config["provider"]["cache_stopped_nodes"] is False

    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert growth() == []
    Path("ray_bootstrap_config.yaml").write_text(prepared)
    assert growth() == [{"CPU": 64}, {"CPU": 8, "GPU": 1}]


def test_only_ssh_is_open_and_none_of_rays_default_commands_is_left(config, prepared):
    assert config["auth_mode"] == "token"
    for unwanted in ("security_group", "SecurityGroup", "0.0.0.0", "ray-wheels", "anaconda"):
        assert unwanted not in prepared
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    for role in ("head", "worker"):
        assert "RAY_USAGE_STATS_ENABLED=0" in config[f"{role}_start_ray_commands"][-1]
        assert "'.[cluster]'" in config[f"{role}_setup_commands"][-1]


def test_it_mounts_all_that_the_package_is_built_from(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", project["project"]["readme"]}
    needed |= {Path(package).parts[0] for package in packages}
    assert config["file_mounts"] == {f"~/checkout/{name}": name for name in needed}
