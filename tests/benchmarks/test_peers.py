"""The peers do the jobs that risksweep does, and the check that says so can fail."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks import agreement
from benchmarks.contests import BREADTH, CONTESTS
from benchmarks.errors import BenchmarkError
from benchmarks.ours import risks_of
from benchmarks.peers import load
from benchmarks.workload import Workload, read_spec
from support import sweep

# A module's first contest is its published workload.
PEERS = {peer.module: name for name, c in reversed(CONTESTS.items()) for peer in c.peers}
PAIRS = {*PEERS.items(), *((p.module, name) for name, c in BREADTH.items() for p in c.peers)}


@cache
def shrunken(name):
    spec = read_spec(CONTESTS[name].spec, CONTESTS[name].quick)
    workload = Workload.of(spec)
    with patch("risksweep_orchestrator.pipeline.write_report"):  # most of a small sweep's time
        return workload, risks_of(sweep(spec).results, workload)


def compare(module, name, mistake=lambda cell: cell):
    workload, ours = shrunken(name)
    theirs = load(module)(workload, [*map(mistake, workload.cells)], range(workload.seeds))
    agreement.check(module, workload, ours, theirs, CONTESTS[name].tolerance)


@pytest.mark.parametrize(("module", "name"), sorted(PAIRS))
def test_a_peer_agrees(module, name):
    if module == "himalaya_ridge":
        pytest.importorskip("himalaya", reason="it is in the bench extra")
    compare(module, name)


@pytest.mark.parametrize(
    ("module", "mistake"),
    [
        pytest.param("numpy_eigh", lambda c: c._replace(lam=c.lam / c.n), id="loss summed"),
        pytest.param("numpy_eigh", lambda c: c._replace(lam=2 * c.lam), id="no half in penalty"),
        pytest.param("torch_ensemble", lambda c: c._replace(lr=2 * c.lr), id="no half in loss"),
        pytest.param("numpy_lstsq", lambda c: c._replace(n=c.n - 2), id="two rows short"),
        pytest.param("sklearn_lasso", lambda c: c._replace(lam=1.02 * c.lam), id="lam 2% off"),
    ],
)
def test_a_mistaken_peer_is_caught(module, mistake):
    with pytest.raises(BenchmarkError, match="disagrees"):
        compare(module, PEERS[module], mistake)


def test_a_missing_risk_is_caught():
    workload, ours = shrunken("descent")
    theirs = ours.copy()
    theirs[0, 0] = np.nan
    with pytest.raises(BenchmarkError, match="in 1 of"):
        agreement.check("peer", workload, ours, theirs)


def test_the_workloads_have_their_published_sizes():
    published = (contest for name, contest in CONTESTS.items() if name not in BREADTH)
    workloads = [Workload.of(read_spec(c.spec, c.overrides)) for c in published]
    assert [w.seeds * len(w.cells) for w in workloads] == [41_472, 1_152, 10**4, 10**6]
