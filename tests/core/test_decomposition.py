"""Each column against its definition, and the best predictor of each class."""

import numpy as np
import pytest

from core import twins
from core.jobs import NUMERIC, PLAIN_NETWORK, assert_same_rows, cell, grid, run, search
from risksweep_workers.columns import COLUMNS, Method, Status
from risksweep_workers.streams import Purpose

DATA = {"d": 2, "link": "sin", "noise": 0.3, "spectrum": 0.5, "weights": "decaying"}
SOLVERS = [
    {"solver": "exact"},
    {"solver": "gd", "lr": 0.2, "steps": 6},
    {"solver": "sgd", "lr": 0.1, "steps": 6, "batch": 2},
]
SQUARED = ["train_risk", "risk", "risk_se", "bayes_risk", "excess", "gap", "best_risk", "best_se"]
SQUARED += ["approximation", "estimation", "estimation_se", "algorithmic", "statistical"]
SQUARED += ["optimisation", "erm_risk", "erm_se"]


def by_definition(job, seed, theta, best, excess):
    floor, weights = job.data.noise**2 / 2, theta[job.model.intercept :]
    risk, best_risk = floor + excess(theta), floor + excess(best)
    train_risk = twins.train_risk(job, seed, theta)
    algorithmic = train_risk - twins.train_risk(job, seed, best)
    row = {
        "status": Status.ok,
        "train_risk": train_risk,
        "risk": risk,
        "bayes_risk": floor,
        "excess": risk - floor,
        "gap": risk - train_risk,
        "best_risk": best_risk,
        "approximation": best_risk - floor,
        "estimation": risk - best_risk,
        "algorithmic": algorithmic,
        "statistical": risk - best_risk - algorithmic,
        "norm": np.linalg.norm(weights),
        "optimisation": np.nan,
        "erm_risk": np.nan,
    }
    if job.settings["model"] != "two_layer":
        erm = twins.minimiser(job, seed)
        row["erm_risk"] = floor + excess(erm)
        row["optimisation"] = twins.objective(job, seed, theta) - twins.objective(job, seed, erm)
    return row


@pytest.mark.parametrize("closed_form", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        {"m": [1, 2]},
        {"m": [1, 2], "intercept": True, "link": "relu"},
        {"model": "random_features", "m": [2, 5]},
        {"model": "random_features", "m": [2, 4], "activation": "erf", "normalise": True},
        {"model": "random_features", "m": [2, 4], "intercept": True, "normalise": True},
    ],
)
def test_every_column_of_a_convex_problem(model, closed_form):
    shared = DATA | model | {"n": [3, 14], "lam": [0, 0.1], "closed_form": closed_form}
    cells, seed = [c for solver in SOLVERS for c in grid(**shared, **solver, n_test=300)], 6
    table = run(cells, [2, seed])
    for column, job in enumerate(cells):
        x, weight = twins.quadrature(job, seed)
        if not closed_form:
            x, weight = twins.inputs(job, seed, 300, Purpose.TEST), np.full(300, 1 / 300)
        theta = (twins.minimiser if job.solver.minimises else twins.descend)(job, seed)
        best = twins.best_in_class(job, seed)

        def losses(theta, job=job, x=x):
            return twins.excess_losses(job, seed, theta, x)

        expected = by_definition(job, seed, theta, best, lambda t, w=weight: w @ losses(t))
        method = Method.exact if closed_form else Method.sampled
        expected |= dict.fromkeys(["risk_method", "best_method", "erm_method"], method)
        for name, values in [
            ("risk_se", losses(theta)),
            ("best_se", losses(best)),
            ("erm_se", losses(twins.minimiser(job, seed))),
            ("estimation_se", losses(theta) - losses(best)),
        ]:
            expected[name] = 0 if closed_form else values.std(ddof=1) / np.sqrt(300)
        assert_same_rows({name: table[name][1, column] for name in table}, expected, expected)


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize(("link", "method"), [("sin", Method.exact), ("he2", Method.upper_bound)])
def test_every_column_of_a_network(solver, link, method):
    [job] = grid(**DATA | {"link": link}, **PLAIN_NETWORK, **solver, m=3, n=12, lam=0.1)
    table, best = run([job]), search(job).theta
    expected = by_definition(job, 0, twins.descend(job, 0), best, lambda t: twins.excess(job, 0, t))
    expected |= {"best_method": method, "erm_method": np.nan, "rank": np.nan}
    assert_same_rows(table, expected, expected)


def test_a_sampled_risk_beside_an_exact_infimum_gives_estimation_its_whole_error():
    table = run(grid(model="two_layer", d=3, m=4, n=12, **SOLVERS[1]))
    assert (table["best_method"].item(), table["best_risk"].item()) == (Method.exact, 0)
    assert table["estimation_se"].item() == table["risk_se"].item() > 0


def test_without_decomposing_exactly_those_columns_are_null():
    cells = grid(**DATA, **SOLVERS[1], n=9) + grid(**DATA, n=9)
    whole, plain = run(cells), run(cells, decompose=False)
    lost = {name for name in NUMERIC if np.isnan(plain[name]).all() > np.isnan(whole[name]).all()}
    assert lost == {name for name, column in COLUMNS.items() if column.decomposition}


@pytest.mark.parametrize("factor", [1e-3, 1e-20, 1e20])
@pytest.mark.parametrize(
    "model",
    [
        {"m": [1, 2]},
        {"model": "random_features", "m": [3, 20], "intercept": True},
        {"model": "random_features", "m": [3, 9], "activation": "tanh", "bias": True},
    ],
)
def test_scaling_the_labels_scales_every_term_by_the_square(model, factor):
    def table(scale):
        shared = DATA | model | {"signal": scale, "noise": 0.3 * scale, "n": [5, 30], "n_test": 99}
        solvers = [*SOLVERS, {"solver": "gd", "lr": 50.0, "steps": 9}]
        return run([c for solver in solvers for c in grid(**shared, **solver, lam=[0, 0.1])])

    scaled = table(factor)
    scaled |= {
        name: scaled[name] / factor**2
        for name in [*SQUARED, "target_distance", "target_distance_se"]
    }
    assert_same_rows(scaled | {"norm": scaled["norm"] / factor}, table(1.0), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("link", ["tanh", "he2"])
def test_the_best_random_features_never_worsen_with_m_and_no_fit_beats_them(link):
    sizes = {"m": [1, 2, 10, 60, 61, 200], "n": [20, 2000]}
    table = run(grid(model="random_features", d=8, link=link, **sizes), range(3))
    assert (table["best_method"] == Method.exact).all()
    assert (np.diff(table["approximation"][:, ::2]) < 0).all()
    assert (table["estimation"] > 0).all()
    assert (table["algorithmic"] < 0).all()


@pytest.mark.parametrize("link", ["tanh", "he2"])
def test_a_singular_kernel_matrix_gives_a_bound_that_is_tight(link):
    cells = grid(model="random_features", d=1, link=link, n=9, m=[1, 3, 8, 70])
    table = run(cells, range(6))
    assert (table["best_method"][:, 0] == Method.exact).all()
    assert (table["best_method"][:, 1:] == Method.upper_bound).all()
    expected = [[twins.excess(c, s, twins.best_in_class(c, s)) for c in cells] for s in range(6)]
    np.testing.assert_allclose(table["approximation"], expected, rtol=1e-10)


@pytest.mark.parametrize("link", ["tanh", "sin", "relu"])
def test_an_ill_conditioned_best_in_class_claims_no_more_than_it_knows(link):
    shared = {"model": "random_features", "activation": "erf", "d": 1, "link": link, "n": 5}
    cells = grid(**shared, m=[1, 2, 3, 4, 5, 6, 8, 30])
    table = run(cells, range(6))
    bests = [[twins.best_in_class(c, s) for c in cells] for s in range(6)]
    least = np.array(
        [[twins.excess(c, s, bests[s][j]) for j, c in enumerate(cells)] for s in range(6)]
    )
    exact = table["best_method"] == Method.exact
    assert exact[:, 0].all()
    assert (table["best_method"][:, -1] == Method.upper_bound).all()
    np.testing.assert_allclose(table["approximation"][exact], least[exact], 1e-5, 1e-14)
    assert (table["approximation"] > least * (1 - 1e-5) - 1e-14)[table["best_se"] == 0].all()

    # These errors lie in tails that the test set seldom reaches, so they are compared on that set.
    sampled = np.argwhere(table["best_method"] == Method.sampled).tolist()
    assert sampled or link == "relu"  # whose even part keeps the excess far above rounding
    for seed, job in sampled:
        x, best = twins.inputs(cells[job], seed, 10_000, Purpose.TEST), bests[seed][job]
        expected = twins.excess_losses(cells[job], seed, best, x).mean()
        assert table["approximation"][seed, job] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("model", [{"activation": "tanh"}, {"bias": True, "intercept": True}])
def test_features_without_a_closed_form_get_a_close_bound(model):
    cells = grid(**model, model="random_features", d=1, link="sin", n=9, m=[1, 3], n_test=40_000)
    table = run(cells, range(4))
    least = np.array(
        [[twins.excess(c, s, twins.best_in_class(c, s)) for c in cells] for s in range(4)]
    )
    assert (table["best_method"] == Method.upper_bound).all()
    assert (np.abs(table["approximation"] - least) < 4 * table["best_se"] + 0.01 * least).all()


def test_the_best_linear_predictor_under_a_spectrum():
    job = cell(n=5, d=6, m=2, spectrum=1.0, weights="decaying", signal=2.0)
    left_out = (2 * twins.target_weights(job) * twins.input_sd(job))[2:]
    assert run([job])["approximation"].item() == pytest.approx(left_out @ left_out / 2, rel=1e-14)
