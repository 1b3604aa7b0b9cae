"""Time risksweep beside its peers, check that they agree, and print the ratios.

Run it on an idle machine. The table goes to standard output, and progress to standard error.
"""

import argparse
import sys
from collections.abc import Iterator

import joblib

from benchmarks import agreement, ours, table
from benchmarks.contests import CONTESTS, GROUPS, Peer
from benchmarks.errors import BenchmarkError
from benchmarks.workload import Workload, read_spec


def main() -> None:
    names = sorted({peer.name for contest in CONTESTS.values() for peer in contest.peers})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=GROUPS, default=list(CONTESTS))
    parser.add_argument("--peers", nargs="+", choices=names, default=names)
    parser.add_argument("--quick", action="store_true", help="a smoke test, on shrunken workloads")
    parser.add_argument("--python", action="store_true", help="time risksweep.run, not the command")
    options = parser.parse_args()
    chosen = {
        name: peers
        for group in options.workloads
        for name in GROUPS[group]
        if (peers := [peer for peer in CONTESTS[name].peers if peer.name in options.peers])
    }
    if not chosen:
        parser.error("none of those peers runs any of those workloads")

    cores = joblib.cpu_count()  # as risksweep counts them
    print(table.machine(cores), flush=True)
    if options.quick:
        print("Shrunken workloads: these ratios mean nothing.\n", flush=True)
    rows: list[table.Row] = []
    try:
        for name, peers in chosen.items():
            rows.extend(_contest(name, peers, options.quick, options.python, cores))
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    finally:
        if rows:  # those that were checked before a failure still stand
            print(table.markdown(row.columns() for row in rows))


def _contest(
    name: str, peers: list[Peer], quick: bool, python: bool, cores: int
) -> Iterator[table.Row]:
    contest = CONTESTS[name]
    spec = read_spec(contest.spec, {**contest.overrides, **(contest.quick if quick else {})})
    workload = Workload.of(spec)
    _announce(name, "risksweep", workload)
    run = ours.measure(spec, python)
    for peer in peers:
        share = peer.share(workload, cores)
        _announce(name, peer.name, share)
        theirs = peer.measure(peer.module, share, cores)
        cells = [workload.cells.index(cell) for cell in share.cells]
        same_jobs = run.measurement.risks[: share.seeds, cells]
        gap = agreement.check(peer.name, share, same_jobs, theirs.risks, peer.tolerance)
        yield table.Row(name, peer, run, theirs, gap)


def _announce(name: str, runner: str, workload: Workload) -> None:
    print(f"{name}: {runner}, {workload.seeds * len(workload.cells):,} jobs", file=sys.stderr)
