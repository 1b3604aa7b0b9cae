"""The driver's answer to each fault, in a slot that fails on cue and costs no new process."""

from collections import Counter
from itertools import count

import pytest

from risksweep_orchestrator.execute import calls, driver
from risksweep_orchestrator.execute.inline import Inline
from risksweep_orchestrator.execute.pool import TimeLimitError, WorkerLostError, WorkerMemoryError
from risksweep_orchestrator.store import writer
from risksweep_workers.trial import Trial
from support import assert_same_rows, spec, stored_rows, sweep

DOCUMENT = spec(grid={"n": [10, 20, 30, 40], "d": 3, "seeds": 16})


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return sweep(DOCUMENT, out=tmp_path_factory.mktemp("undisturbed")).results


@pytest.fixture
def run(monkeypatch):
    """Call fault(ns, seeds, stack) before each batch. Return the rows and the batches."""

    def run(fault, document=DOCUMENT):
        batches, healthy = [], calls.compute

        def compute(device, shared, seeds, stack, patience):
            batches.append(([cell.n for cell in shared[0].cells], seeds, stack))
            fault(*batches[-1])
            return healthy(device, shared, seeds, stack, patience)

        with monkeypatch.context() as patch:
            patch.setattr(calls, "compute", compute)
            results = sweep(document, out="out").results
        assert len(stored_rows("out")) == len(results)
        return results, batches

    return run


def failed(results):
    rows = results.query("status == 'failed'")
    return set(zip(rows.n, rows.seed, strict=True))


def test_a_batch_that_loses_its_worker_once_is_tried_again_whole(run, undisturbed):
    losses = [WorkerLostError()]

    def fault(*_):
        if losses:
            raise losses.pop()

    results, (first, second) = run(fault)
    assert first == second
    assert_same_rows(results, undisturbed)


def test_a_job_that_always_crashes_is_isolated_and_runs_next_time(run, undisturbed):
    def fault(ns, seeds, stack):
        if 30 in ns and 11 in seeds:
            raise WorkerLostError("it died")

    with pytest.warns(RuntimeWarning, match="1 jobs failed with WorkerLostError: it died"):
        results, batches = run(fault)
    assert failed(results) == {(30, 11)}
    # Twice whole, once for each halving of 64 jobs, and once more alone.
    assert sum(30 in ns and 11 in seeds for ns, seeds, _ in batches) == 2 + 6 + 1
    assert_same_rows(sweep(DOCUMENT, out="out").results, undisturbed)
    assert len(stored_rows("out")) == 65


def test_a_cell_that_always_crashes_does_not_cost_a_process_for_every_seed(run):
    def fault(ns, seeds, stack):
        if 20 in ns:
            raise WorkerLostError("it died")

    with pytest.warns(RuntimeWarning):
        results, batches = run(fault, spec(grid=DOCUMENT["grid"] | {"seeds": 5000}))
    assert failed(results) == {(20, seed) for seed in range(5000)}
    assert Counter(results.message.dropna()) == {
        "WorkerLostError: it died": 5,
        "NotTriedError: 5 seeds of this cell failed with WorkerLostError: it died": 4995,
    }
    assert sum(20 in ns for ns, *_ in batches) < 40


def test_out_of_memory_halves_the_stack_at_once(run, undisturbed):
    def fault(ns, seeds, stack):
        if stack > 2:
            raise WorkerMemoryError

    results, batches = run(fault)
    assert_same_rows(results, undisturbed)
    assert batches[1][2] <= batches[0][2] // 2
    assert {len(ns) for ns, *_ in batches} == {4}, "cells stay fused while seeds can part"


def test_a_failed_allocation_halves_the_stack_within_the_worker(monkeypatch, undisturbed):
    healthy = Trial.__init__

    def cramped(self, cells, seeds, *rest, **named):
        if len(seeds) > 3:
            raise MemoryError
        healthy(self, cells, seeds, *rest, **named)

    monkeypatch.setattr(Trial, "__init__", cramped)
    assert_same_rows(sweep(DOCUMENT).results, undisturbed)


def test_a_batch_past_its_limit_is_halved_and_a_lone_job_is_not_tried_twice(run):
    def fault(ns, seeds, stack):
        if len(seeds) > 4 or (10 in ns and 0 in seeds):
            raise TimeLimitError("too slow")

    with pytest.warns(RuntimeWarning, match="1 jobs failed with TimeLimitError: too slow"):
        results, batches = run(fault)
    assert failed(results) == {(10, 0)}
    assert [(ns, seeds) for ns, seeds, _ in batches].count(([10], [0])) == 1


def test_a_batch_that_proves_long_returns_the_seeds_that_are_done(run, monkeypatch, undisturbed):
    monkeypatch.setattr(driver, "PATIENCE", 0)
    monkeypatch.setattr("risksweep_orchestrator.plan.batches.AMORTISE", 1e-9)
    results, batches = run(lambda *_: None)
    assert [len(seeds) for _, seeds, _ in batches] == list(range(16, 0, -1))
    assert_same_rows(results, undisturbed)


@pytest.mark.parametrize("deaths", [2, 3])
def test_a_search_that_loses_its_worker_is_tried_three_times(monkeypatch, recwarn, deaths):
    losses, healthy = [WorkerLostError("it died")] * deaths, calls.search

    def search(device, wanted):
        if losses:
            raise losses.pop()
        return healthy(device, wanted)

    monkeypatch.setattr(calls, "search", search)
    network = {"model": "two_layer", "solver": "gd", "lr": 0.1, "steps": 1}
    results = sweep(
        spec(grid={"n": 9, "m": 2, "d": 2, "seeds": 1}, algorithms={"net": network})
    ).results
    assert list(results.status) == ["ok" if deaths < 3 else "failed"]


@pytest.mark.parametrize(
    ("owner", "name", "turn", "kept"),
    [(Inline, "collect", 3, 6), (writer, "write_parquet", 1, 3)],
    ids=["with rows waiting", "as a part is written"],
)
def test_ctrl_c_stores_every_finished_row_once(monkeypatch, owner, name, turn, kept):
    healthy, turns = getattr(owner, name), count(1)

    def interrupted(*arguments):
        result = healthy(*arguments)
        if next(turns) == turn:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, interrupted)
    monkeypatch.setattr(writer, "SHORTEST", 60)
    with pytest.raises(KeyboardInterrupt):
        sweep(spec(grid={"n": 10, "d": [2, 3, 4, 5], "seeds": 3}), out="out")
    rows = stored_rows("out")
    assert len(rows) == kept
    assert not rows.duplicated(["cell", "seed"]).any()


def test_a_disk_that_fills_mid_run_keeps_the_earlier_parts(monkeypatch):
    healthy, parts = writer.write_parquet, []

    def full(descriptor):
        raise OSError(28, "No space left on device")

    def write(path, *rest):
        if parts:
            monkeypatch.setattr("os.fsync", full)
        parts.append(path)
        healthy(path, *rest)

    monkeypatch.setattr(writer, "write_parquet", write)
    with pytest.raises(ValueError, match=r"No space left on device\. Rows stored so far are safe"):
        sweep(spec(grid={"n": 10, "d": [2, 3], "seeds": 3}), out="out")
    assert list(parts[0].parent.iterdir()) == parts[:1]
    assert len(stored_rows("out")) == 3


def test_a_time_limit_needs_a_process_that_can_be_ended():
    with pytest.raises(ValueError, match="--batch-timeout needs Ray's workers"):
        sweep(DOCUMENT, batch_timeout=5)
    with pytest.raises(ValueError, match="must be above 0 seconds"):
        sweep(DOCUMENT, executor="auto", batch_timeout=float("nan"))
