"""The peers do the jobs that risksweep does, and the check that says so can fail."""

from functools import cache

import numpy as np
import pytest

from benchmarks import agreement
from benchmarks.contests import CONTESTS
from benchmarks.errors import BenchmarkError
from benchmarks.ours import risks_of
from benchmarks.peers import load
from benchmarks.workload import Workload, read_spec
from support import sweep

PEERS = {peer.module: name for name, contest in CONTESTS.items() for peer in contest.peers}


@cache
def shrunken(name):
    spec = read_spec(CONTESTS[name].spec, CONTESTS[name].quick)
    workload = Workload.of(spec)
    return workload, risks_of(sweep(spec).results, workload)


def compare(module, mistake=lambda cell: cell):
    workload, ours = shrunken(PEERS[module])
    cells = [mistake(cell) for cell in workload.cells]
    agreement.check(module, workload, ours, load(module)(workload, cells, range(workload.seeds)))


@pytest.mark.parametrize("module", PEERS)
def test_a_peer_agrees(module):
    compare(module)


@pytest.mark.parametrize(
    ("module", "mistake"),
    [
        pytest.param("numpy_eigh", lambda c: c._replace(lam=c.lam / c.n), id="loss summed"),
        pytest.param("numpy_eigh", lambda c: c._replace(lam=2 * c.lam), id="no half in penalty"),
        pytest.param("torch_ensemble", lambda c: c._replace(lr=2 * c.lr), id="no half in loss"),
        pytest.param("numpy_lstsq", lambda c: c._replace(n=c.n - 2), id="two rows short"),
    ],
)
def test_a_mistaken_peer_is_caught(module, mistake):
    with pytest.raises(BenchmarkError, match="disagrees"):
        compare(module, mistake)


def test_a_missing_risk_is_caught():
    workload, ours = shrunken("descent")
    theirs = ours.copy()
    theirs[0, 0] = np.nan
    with pytest.raises(BenchmarkError, match="in 1 of"):
        agreement.check("peer", workload, ours, theirs)


def test_the_workloads_have_their_published_sizes():
    workloads = [Workload.of(read_spec(c.spec, c.overrides)) for c in CONTESTS.values()]
    assert [w.seeds * len(w.cells) for w in workloads] == [41_472, 1_152, 10**4, 10**6]
