"""The true gains: really double each of the three, on fresh rows of the known distribution."""

import numpy as np
from ruamel.yaml import YAML

import risksweep

POOL, TEST_ROWS, SEEDS = 100_000, 20_000, 20
POOL_SEED = 2**31  # of no table that is diagnosed
DOUBLED = {"more_data": "n", "larger_model": "m", "longer_training": "steps"}


def true_gains(scenario, spec_file, out):
    """Train what a diagnosis trained, with each seed's rows from a pool far larger than n."""
    asked = YAML(typ="safe").load(spec_file)
    point, algorithm = asked["report"]["verdict"], asked["algorithms"]["model"]
    cells = {"as is": point} | {a: point | {key: 2 * point[key]} for a, key in DOUBLED.items()}
    x, y = scenario.table(POOL_SEED, POOL)
    spec = {
        "data": {"x": x, "y": y, "test_fraction": TEST_ROWS / POOL, "standardise_target": True},
        "loss": asked["loss"],
        "grid": {"seeds": SEEDS},
        "algorithms": {label: algorithm | cell for label, cell in cells.items()},
        "decompose": False,
    }
    sweep = risksweep.run(spec, out=out, executor="inline", no_tracking=True, quiet=True)
    risks = sweep.results.groupby("algorithm")["risk"].apply(np.mean)
    return {advice: 1 - risks[advice] / risks["as is"] for advice in DOUBLED}


def true_advice(gains):
    best = max(gains, key=gains.get)
    return best if gains[best] >= 0.02 else "at_limit"
