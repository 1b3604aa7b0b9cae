"""A bad spec is refused before any work, with the key and the remedy."""

from pathlib import Path

import pytest

from risksweep import InputError
from support import spec, sweep

OLS = {"model": "linear", "solver": "exact"}
NET = {"model": "two_layer", "solver": "sgd", "steps": 5}


def grid(**keys):
    return spec(grid={"n": 10, "d": 5} | keys)


def algorithm(body):
    return spec(algorithms={"a": body})


def refusal(document):
    with pytest.raises(InputError) as error:
        sweep(document, out="out")
    assert not Path("out").exists()
    return str(error.value)


@pytest.mark.parametrize(
    ("document", "key", "remedy"),
    [
        (spec(decompos=False), "decompos", "did you mean 'decompose'?"),
        (spec(seeds=3), "seeds", "put it in grid"),
        (spec(data={"nosie": 1}), "data.nosie", "did you mean 'noise'?"),
        (spec(data={"target": "single"}), "data.target", "did you mean 'single_index'?"),
        (spec(data={"link": "cosh"}), "data.link", "choose from"),
        (spec(data={"noise": -1}), "data.noise", "at least 0"),
        (spec(data={"noise": float("nan")}), "data.noise", "must be a number"),
        (spec(data={"d": 5}), "grid.d", "also given as data.d; keep one"),
        (spec(data=[1]), "data", "must be a mapping"),
        (spec(loss="sqaure"), "loss", "did you mean 'square'?"),
        (spec(name="../up"), "name", "no slash"),
        (spec(n_test=1), "n_test", "at least 2"),
        (spec(decompose="maybe"), "decompose", "true or false"),
        (spec(report={"x": "lr"}), "report.x", "no job has lr"),
        (spec(tracking={"runs": "job"}), "tracking.runs", "did you mean 'jobs'?"),
        (spec(algorithms={}), "algorithms", "name at least one"),
        (spec(where="k < 3"), "where", "uses k, which no job has"),
        (spec(where="n < 0"), "algorithms.ols", "no cell is left"),
        (spec(grid={"d": 5}), "grid.n", "is missing"),
        (grid(n=0), "grid.n", "at least 1"),
        (grid(n="many"), "grid.n", "must be a whole number"),
        (grid(n=True), "grid.n", "must be a number"),
        (grid(n=None), "grid.n", "not nothing"),
        (grid(n=[]), "grid.n", "give at least one value"),
        (grid(n=[[1, 2]]), "grid.n", "must be a whole number"),
        (grid(n="= d - 5"), "grid.n", "which is what 'd - 5' gives"),
        (grid(n="= 1 / (d - 5)"), "grid.n", "at d = 5"),
        (grid(n="= d ^ 2"), "grid.n", "write **"),
        (grid(n="= 9 ** 9 ** 9 ** 9"), "grid.n", "cannot be computed"),
        (grid(n="= dd"), "grid.n", "did you mean 'd'?"),
        (grid(n="= 2 * m", m="= n"), "grid.", "depends on itself"),
        (grid(n="= n"), "grid.n", "give one of these a value"),
        (grid(n={"log": [0, 9], "count": 3}), "grid.n", "positive ends"),
        (grid(n={"log": [1, 9]}), "grid.n", "write a range as"),
        (grid(n={"linear": [1, 9], "count": 10**9}), "grid.n", "from 2 to 100,000"),
        (grid(n={"linear": [1, 9], "step": 0}), "grid.n", "step must lead"),
        (grid(seeds=0), "grid.seeds", "at least 1"),
        (grid(seeds=[-1]), "grid.seeds", "at least 0"),
        (grid(seed=3), "grid.seed", "did you mean 'seeds'?"),
        (grid(lamb=[1, 2]), "grid.lamb", "did you mean 'lam'?"),
        (grid(risk=2, n="= risk"), "grid.risk", "another name"),
        (grid(m=6), "algorithms.ols", "needs m ≤ d"),
        (grid(n=[1, 2, 3], seeds=7_000_000), "grid", "20,000,000 jobs"),
        (grid(seeds=10**15), "grid", "fewer seeds"),
        (grid(n=10**11), "grid.n", "GiB; lower these"),
        (algorithm({"solver": "exact"}), "algorithms.a.model", "choose from"),
        (algorithm(OLS | {"lamda": 1}), "algorithms.a.lamda", "did you mean 'lam'?"),
        (algorithm(OLS | {"lr": "fast"}), "algorithms.a.lr", "must be a number"),
        (algorithm(OLS | {"dtype": "float32"}), "algorithms.a.dtype", "give dtype only to"),
        (algorithm(OLS | {"solver": "gd"}), "algorithms.a.steps", "is missing"),
        (algorithm(OLS | {"model": "two_layer"}), "algorithms.a.solver", "use gd or sgd"),
        (algorithm(NET), "algorithms.a.lr", "give one"),
        (algorithm(NET | {"lr": 1, "m": 10**11}), "algorithms.a.m", "of memory"),
        (algorithm(NET | {"lr": 1, "d": 10**12}), "algorithms.a.d", "of memory"),
        (algorithm(NET | {"lr": 1, "model": "mlp", "m": 10**12}), "algorithms.a.m", "too many"),
    ],
)
def test_the_message_names_the_key_and_the_remedy(document, key, remedy):
    message = refusal(document)
    assert message.startswith(f"spec: {key}")
    assert remedy in message


def test_a_loss_that_the_data_cannot_take():
    assert "loss: hinge is for classes, and these labels are real; use square" in refusal(
        spec(loss="hinge")
    )


@pytest.mark.parametrize(
    "code",
    [
        "__import__('pathlib').Path('ran').touch()",
        "open('ran', 'w')",
        "eval('1')",
        "n.__class__",
        "max.__self__",
        "(lambda: 1)()",
        "[1 for _ in (1, 2)]",
        "'a' * 10**9",
        "f'{n}'",
        "(n := 3)",
        "max(*[1])",
        "n[0]",
        "1 << 10**9",
        "1; 2",
        "-" * 400 + "(" * 45,
        "1 + " * 1000 + "1",
    ],
)
def test_no_expression_runs_code(code):
    assert "grid.m: " in refusal(grid(m=f"= {code}"))
    assert "where: " in refusal(spec(where=code))
    assert not Path("ran").exists()
