"""Any rows, written in any parts, come back once and whole, and the rest are planned once."""

import tempfile
from collections import Counter
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import risksweep
from risksweep_orchestrator.plan.backlog import Backlog, Offer
from risksweep_orchestrator.store.writer import PartWriter
from risksweep_workers.columns import Status
from support import plan, seeded, spec

SEEDS = [0, 7, 2**63 - 1]
OLS = {"model": "linear"}
# The two labels share the jobs of seed 7.
DOCUMENT = spec(
    grid={"n": [10, 30], "d": [2, 3]},
    algorithms={"a": OLS | {"seeds": SEEDS[:2]}, "b": OLS | {"seeds": SEEDS[1:]}},
)
KINDS = {"cell": int, "seed": int, "status": float, "risk": float, "rank": float, "message": object}
ROW = st.tuples(
    st.integers(0, 3),
    st.sampled_from([*SEEDS, 5]),  # 5 is left from an earlier spec
    st.sampled_from(Status),
    st.floats(),
    st.integers(0, 2**53),
    st.none() | st.text(max_size=5),
)
# A batch's rows, whether it has the last two columns, and whether it ends a part.
BATCH = st.tuples(st.lists(ROW, min_size=1, max_size=6), st.booleans(), st.booleans())


def write(writer, batches):
    """Return the row that should answer each job: the newest, unless it is a later failure."""
    expected = {}
    for rows, complete, ends_part in batches:
        names = list(KINDS)[: None if complete else -2]
        columns = zip(names, zip(*rows, strict=True), strict=False)
        writer.add([0, 1, 2, 3], {k: np.array(v, KINDS[k]) for k, v in columns}, {"host": "here"})
        if ends_part:
            writer.flush()
        for cell, seed, status, risk, rank, message in rows:
            earlier = expected.get((cell, seed), ("failed",))
            if status != Status.failed or earlier[0] == "failed":
                rest = (rank, message) if complete else (None, None)
                expected[cell, seed] = (status.name, None if np.isnan(risk) else risk, *rest)
    writer.flush()
    return expected


@seeded(40)
@given(st.lists(BATCH, max_size=6))
def test_rows_come_back_and_only_the_others_are_run(batches):
    out = tempfile.mkdtemp(dir=".")
    empty = plan(DOCUMENT, out=out).snapshot
    empty.folder.begin(empty.manifest)
    written = write(PartWriter(empty.folder, empty.manifest), batches)
    keys = empty.manifest.cells["cell"].to_pylist()

    results = risksweep.load(out).results
    shown = results[["algorithm", "cell", "seed", "status", "risk", "rank", "message"]]
    found = shown.astype(object).where(shown.notna(), None).itertuples(index=False, name=None)
    assert Counter(found) == Counter(
        (label, keys[cell], seed, *row)
        for (cell, seed), row in written.items()
        for label, algorithm in DOCUMENT["algorithms"].items()
        if seed in algorithm["seeds"]
    )

    backlog = Backlog(plan(DOCUMENT, out=out).schedule)
    backlog.release()
    tasks = iter(lambda: backlog.take(Offer()), None)
    to_run = [job for task in tasks for job in product(task.lot.rows, task.batch.seeds)]
    done = {job for job, row in written.items() if row[0] != "failed"}
    assert sorted(to_run) == sorted({*product(range(4), SEEDS)} - done)
