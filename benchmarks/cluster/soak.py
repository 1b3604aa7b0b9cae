"""Kill workers, nodes and the driver at random, and check that no row is lost or doubled.

The seed fixes what is killed and how long after work resumes. Where that falls in a batch is
the machine's to decide.
"""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
from ruamel.yaml import YAML

import risksweep
from benchmarks.cluster.loopback import Cluster, eventually
from benchmarks.ours import RISKSWEEP

VICTIMS = {"worker": 6, "node": 2, "driver": 2}  # with their odds
SEEDS_AT_ONCE = 600  # a sweep that finishes too soon is extended by this many
SPEC = {
    "name": "soak",
    "data": {"target": "single_index", "link": "tanh", "noise": 0.3},
    "grid": {"n": [40, 160], "m": [8, 32], "d": [4, 8]},
    "algorithms": {
        "ridge": {"model": "random_features", "solver": "exact", "lam": [1e-3, 0.1]},
        "sgd": {"model": "random_features", "solver": "sgd", "lr": 0.01, "steps": 1500},
    },
    "decompose": False,
    "closed_form": False,
    "n_test": 2000,
}


class Soak:
    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.cluster, self.folder, self.seeds = cluster, folder, SEEDS_AT_ONCE
        YAML().dump(SPEC, folder / "spec.yaml")
        self.start()

    def start(self) -> None:
        options = ["--address", self.cluster.address, "--set", f"grid.seeds={self.seeds}"]
        with (self.folder / "log").open("a") as log:
            self.driver = subprocess.Popen(
                [RISKSWEEP, "run", "spec.yaml", "--out", "out", "--no-tracking", *options],
                cwd=self.folder,
                env=self.cluster.environment,
                stdout=log,
                stderr=log,
            )

    def at_work(self) -> list[psutil.Process]:
        """The busy workers, extending the sweep if it has finished."""
        if self.driver.poll() is not None:
            self.finish()
            self.seeds += SEEDS_AT_ONCE
            self.start()
        return self.cluster.busy_workers()

    def kill(self, victim: str, chance: random.Random) -> None:
        delay, pick = chance.uniform(0, 1.5), chance.random()
        eventually(self.at_work)
        time.sleep(delay)
        workers = eventually(self.at_work)
        worker = workers[int(pick * len(workers))]
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
            eventually(lambda: not self.cluster.busy_workers())
            self.start()
        elif victim == "node":
            self.cluster.remove(self.cluster.nodes[int(pick * len(self.cluster.nodes))])
            self.cluster.add()
        else:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
            eventually(lambda: worker not in self.cluster.busy_workers())

    def finish(self) -> None:
        if status := self.driver.wait():
            sys.exit(f"the driver exited with {status}:\n{(self.folder / 'log').read_text()}")


def check(folder: Path, seeds: int) -> int:
    """Compare every stored row with an undisturbed inline run, and return how many there are."""
    options = {"executor": "inline", "no_tracking": True, "quiet": True}
    expected = risksweep.run(
        SPEC, out=folder / "calm", set={"grid.seeds": seeds}, **options
    ).results
    stored = pd.concat(map(pd.read_parquet, (folder / "out/parts").glob("[0-9]*.parquet")))
    jobs = set(zip(expected.cell, expected.seed, strict=True))
    found = Counter(zip(stored.cell, stored.seed, strict=True))
    lost, doubled = len(jobs - found.keys()), found.total() - len(found)
    if lost or doubled:
        sys.exit(f"of {len(jobs):,} rows, {lost:,} are lost and {doubled:,} doubled")
    results = pd.read_parquet(folder / "out/results.parquet")
    calm = pd.read_parquet(folder / "calm/results.parquet")
    pd.testing.assert_frame_equal(results, calm, rtol=1e-9, atol=1e-13)
    return len(jobs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    victims = chance.choices(list(VICTIMS), list(VICTIMS.values()), k=options.kills)

    with TemporaryDirectory() as name:
        with Cluster() as cluster:
            for _ in range(2):
                cluster.add()
            soak = Soak(cluster, Path(name))
            try:
                for number, victim in enumerate(victims, 1):
                    soak.kill(victim, chance)
                    print(f"{number}: killed a {victim}", file=sys.stderr, flush=True)
                soak.finish()
            finally:
                soak.driver.kill()
                soak.driver.wait()
        retried = Path(name, "log").read_text().count(". Trying ")
        rows = check(Path(name), soak.seeds)
    killed = ", ".join(f"{count} {victim}s" for victim, count in Counter(victims).most_common())
    print(f"Killed {killed}; {retried} batches were tried again.")
    print(f"All {rows:,} rows are stored once, and equal those of an undisturbed run.")


if __name__ == "__main__":
    main()
