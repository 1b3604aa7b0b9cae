"""Small tables, and the ways that tests look at them."""

from pathlib import Path

import numpy as np
import pandas as pd

from risksweep_orchestrator.plan.plan import read_grid

OLS = {"ols": {"model": "linear"}}


def houses(rows=60, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": random.uniform(500, 4000, rows).round(2),
            "rooms": random.integers(1, 7, rows).astype(float),
            "town": random.choice(["Köln", "Málaga", "York"], rows),
        }
    )
    table["price"] = (table["area"] / 9 + 40 * (table["town"] == "York")).round(1)
    table["price"] = (table["price"] + random.normal(0, 20, rows)).round(1)
    table.loc[[3, 17], "rooms"] = np.nan
    return table


def document(data, algorithms=OLS, **sections):
    return {"data": {"kind": "file"} | data, "algorithms": algorithms} | sections


def grid(data, **sections):
    return read_grid(document(data, **sections), ())


def cell(data, **sections):
    return grid(data, **sections).rows[0].point.cell


def saved(content, name="houses.csv", **options):
    """The `data` of a file with this content."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return {"path": name, "target": "price"} | options
