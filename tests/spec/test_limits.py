"""A spec that is too large, too deep or too repetitive is refused before it is expanded."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest

from risksweep import InputError
from support import plan, spec

DOUBLING = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
MERGING = DOUBLING.replace("[1, 1]", "{x: 1}").replace("[*", "{<<: [*").replace("]\n", "]}\n")
FILES = {
    "long": ("#" * 200_000, "larger than 128 KiB"),
    "wide": ("grid: [" + "1," * 60_000 + "]", "over 10,000 values; write long lists as ranges"),
    "deep": ("grid: " + "{a: " * 5000, "nested more than 16 deep"),
    "doubling": (DOUBLING, "aliases expand"),
    "merging": (MERGING, "aliases expand"),
    "circular": ("grid: &loop [*loop]", "aliases expand"),
    "one long text": (f"name: &s {'x' * 60_000}\ngrid: [{'*s,' * 100}]", "aliases expand"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file(case):
    Path("spec.yaml").write_text(FILES[case][0])
    with pytest.raises(InputError, match=rf"^spec\.yaml: .*{FILES[case][1]}"):
        plan("spec.yaml")


def many(count, **settings):
    return {f"a{i}": {"model": "linear"} | settings for i in range(count)}


def nested(wrap, depth):
    return spec(grid={"n": reduce(lambda inner, _: wrap(inner), range(depth), 1)})


CHOICES = {
    "inputs": ["gaussian", "uniform", "sphere"],
    "link": ["relu", "tanh", "erf", "sin", "he2", "he3"],
    "target": "single_index",
}
DICTS = {
    "deep": (nested(lambda inner: [inner], 5000), "nested more than 16 deep"),
    "shared lists": (nested(lambda inner: [inner] * 10, 12), "over 100,000 values"),
    "shared dicts": (nested(lambda inner: dict.fromkeys("abcdefgh", inner), 12), "over 100,000"),
    "ranges": (spec(algorithms=many(900, m={"linear": [1, 2], "count": 60_000})), "in all"),
    "expressions": (spec(lam={"linear": ["= n", "= 2 * n"], "count": 6000}), "5,000 expressions"),
    "losses": (spec(algorithms=many(900), loss=["square"] * 900), "there may be 1,000"),
    "own axes": (spec(grid={f"k{i}": 1 for i in range(101)}), "100 keys of your own"),
    "choices": (spec(algorithms=many(300, **CHOICES)), "over 5,000 combinations"),
}


@pytest.mark.parametrize("case", DICTS)
def test_a_dict(case):
    with pytest.raises(InputError, match=DICTS[case][1]):
        plan(DICTS[case][0])


def test_rows_from_python_do_not_count():
    x = np.random.default_rng(0).normal(size=(400, 300))
    rows = {"x": x.tolist(), "y": x[:, 0].tolist()}
    assert plan(spec(data=rows, grid={})).grid.jobs == 1
