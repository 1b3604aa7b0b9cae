"""Building cells from flat settings, and running them through the core."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import torch

from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.cell import Cell
from risksweep_workers.columns import COLUMNS
from risksweep_workers.distributions import DISTRIBUTIONS
from risksweep_workers.distributions.base import Sample
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.grouping import positions
from risksweep_workers.models.kernels.machine import KernelMachine
from risksweep_workers.settings import DefaultBy, declared, marker
from risksweep_workers.trial import Trial

NUMERIC = [name for name in COLUMNS if name != "message"]
LINKS = ["tanh", "relu", "erf", "sin", "he2", "he3"]
ACTIVATIONS = ["relu", "tanh", "erf"]
SAMPLINGS = ["replacement", "shuffle", "cyclic", "one_pass"]
PLAIN_NETWORK = {"model": "two_layer", "bias": False, "intercept": False}


def cell(offered=(), **given):
    """A cell from the keys of a spec. It is linear least squares unless told otherwise.

    It must have every setting `given`, and takes whichever of those `offered` it has.
    """
    settings = {"model": "linear", "solver": "exact", "dtype": "float64", "m": given.get("d")}
    settings |= {"target": "single_index"} if "link" in given else {}
    settings |= dict(offered) | given

    chosen = {}

    def choose(owner):
        for _, key, _, choice in declared(owner):
            if choice:
                name = settings.setdefault(key, settings.get(choice.follows, choice.default))
                chosen[key] = choice.registry[name]
                choose(chosen[key])

    choose(Cell)

    def build(owner):
        values = {}
        for name, key, hint, choice in declared(owner):
            if choice:
                values[name] = build(chosen[key])
            elif key in settings:
                values[name] = settings[key]
            elif default := marker(hint, DefaultBy):
                values[name] = default.choose(chosen)
        return owner(**values)

    built = build(Cell).canonical()
    assert given.keys() <= built.settings.keys(), "a setting that this cell does not have"
    return built


def grid(**given):
    """A cell for each combination of the settings that are lists."""
    axes = [value if isinstance(value, list) else [value] for value in given.values()]
    return [cell(**dict(zip(given, values, strict=True))) for values in product(*axes)]


@cache
def searched(search):
    return search.run()


def search(each):
    """The best predictor of a cell's class."""
    return searched(each.search)


def run(cells, seeds=(0,), *, stack=None, decompose=True):
    """Each column as a (seed, cell) array. Cells are batched as the planner would batch them."""
    seeds = list(seeds)
    shape, row_of = (len(seeds), len(cells)), {seed: row for row, seed in enumerate(seeds)}
    table = {name: np.full(shape, np.nan) for name in NUMERIC}
    table["message"], rows = np.full(shape, None), np.zeros(shape)
    groups = positions(each.sharing() for each in cells)
    # So that a test of fusion cannot pass by running its cells apart. Only kernel ridge parts.
    assert len(groups) <= 1 + isinstance(cells[0].model, KernelMachine)
    for places in groups.values():
        batch = Batch([cells[place] for place in places], seeds, stack or len(seeds), decompose)
        references = {search: searched(search) for search in batch.searches}
        for part in run_batch(batch, "cpu", references):
            where = [row_of[seed] for seed in part["seed"].tolist()], np.take(places, part["cell"])
            np.add.at(rows, where, 1)
            for name in part.keys() - {"seed", "cell"}:
                table[name][where] = part[name]
    assert (rows == 1).all(), "every job leaves one row"
    return table


def solve(cells, seeds=(0,)):
    """Fit cells in one call of their solver. Return θ, as (seed, cell, p), and its columns."""
    trial = Trial(cells, list(seeds), torch.device("cpu"))
    fit = cells[0].solver.solve(trial, cells)
    theta = fit.theta.numpy().copy()
    theta[..., trial.intercepts :] /= np.array([each.model.gain for each in cells])[:, None]
    return theta, {name: values.numpy() for name, values in fit.columns.items()}


def assert_same_rows(found, expected, names=NUMERIC, rtol=1e-8, atol=1e-11):
    for name in names:
        np.testing.assert_allclose(found[name], expected[name], rtol, atol, err_msg=name)


def assert_near(found, expected, tolerance):
    """Compare vectors in norm, as error bounds for linear systems do."""
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


def assert_mean(values, expected, errors=4):
    """The mean along the first axis is within this many standard errors."""
    se = np.std(values, axis=0, ddof=1) / np.sqrt(len(values))
    np.testing.assert_array_less(np.abs(np.mean(values, axis=0) - expected), errors * se)


@dataclass(frozen=True, kw_only=True)
class Written(Teacher):
    """Training rows given by hand."""

    x: tuple = ()
    y: tuple = ()

    def sample(self, population, seeds, n, replicate=False):
        x, y = (population.zeros(0).new_tensor(rows[:n]) for rows in (self.x, self.y))
        return Sample(x.repeat(len(seeds), 1, 1), y.repeat(len(seeds), 1, 1))


def on_rows(monkeypatch, x, y, **given):
    """Cells that train on these rows."""
    monkeypatch.setitem(DISTRIBUTIONS, "written", Written)
    cells = grid(**{"n": len(x), "d": len(x[0])} | given)
    data = Written(**vars(cells[0].data), x=tuple(map(tuple, x)), y=tuple(y))
    return [replace(each, data=data) for each in cells]
