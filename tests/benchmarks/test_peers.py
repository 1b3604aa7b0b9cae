"""The peers do the jobs that risksweep does, and the check that says so can fail."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks import agreement
from benchmarks.contests import BREADTH, CONTESTS, SMALL
from benchmarks.errors import BenchmarkError
from benchmarks.ours import risks_of
from benchmarks.peers import load
from benchmarks.workload import Workload, read_spec
from support import sweep

# A module's first contest is its published workload.
PEERS = {p.module: (name, p) for name, c in reversed(CONTESTS.items()) for p in reversed(c.peers)}
FAMILIES = [(name, peer) for name, contest in BREADTH.items() for peer in contest.peers]
PAIRS = {f"{peer.name}-{name}": (name, peer) for name, peer in [*PEERS.values(), *FAMILIES]}


@cache
def shrunken(name):
    spec = read_spec(CONTESTS[name].spec, CONTESTS[name].quick)
    workload = Workload.of(spec)
    with patch("risksweep_orchestrator.pipeline.write_report"):  # most of a small sweep's time
        return workload, risks_of(sweep(spec).results, workload)


def compare(name, peer, mistake=lambda cell: cell):
    workload, ours = shrunken(name)
    workload = replace(workload, converge=peer.tolerance == agreement.CONVERGED)
    theirs = load(peer.module)(workload, [*map(mistake, workload.cells)], range(workload.seeds))
    agreement.check(peer.name, workload, ours, theirs, peer.tolerance)


@pytest.mark.parametrize("pair", sorted(PAIRS))
def test_a_peer_agrees(pair):
    name, peer = PAIRS[pair]
    if peer.module == "himalaya_ridge":
        pytest.importorskip("himalaya", reason="it is in the bench extra")
    compare(name, peer)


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
        compare(*PEERS[module], mistake)


def test_a_missing_risk_is_caught():
    workload, ours = shrunken("descent")
    theirs = ours.copy()
    theirs[0, 0] = np.nan
    with pytest.raises(BenchmarkError, match="in 1 of"):
        agreement.check("peer", workload, ours, theirs)


def test_the_workloads_have_their_published_sizes():
    published = (contest for name, contest in CONTESTS.items() if name not in BREADTH | SMALL)
    workloads = [Workload.of(read_spec(c.spec, c.overrides)) for c in published]
    assert [w.seeds * len(w.cells) for w in workloads] == [41_472, 1_152, 10**4, 10**6]
