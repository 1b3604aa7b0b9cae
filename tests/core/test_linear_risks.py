"""The linear model's exact risks and best predictors, against quadrature and drawn labels."""

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

from core.jobs import assert_mean, cell, run
from risksweep_workers.columns import Method
from risksweep_workers.distributions.base import Measure
from risksweep_workers.losses import Absolute, Huber
from risksweep_workers.models.linear_risks.normals import logistic_scales, ramp
from risksweep_workers.trial import Trial

CPU = torch.device("cpu")
MIXTURE = {"kind": "mixture", "separation": 1.2, "weights": "decaying", "flip": 0.1}
SIGN = {"labels": "sign", "spectrum": 1.0, "signal": -2.0, "flip": 0.1}
HEAVY = {"noise": 0.5, "noise_law": "student_t", "spectrum": 1.0, "weights": "random"}
CASES = [
    {"inputs": "uniform", "weights": "random", "noise": 0.3},
    {"inputs": "uniform", "target": "constant", "signal": 2.0},
    {"inputs": "sphere", "signal": 2.0},
    {"target": "two_layer", "spectrum": 1.0},
    SIGN | {"link": "relu", "noise": 0.2},
    MIXTURE | {"classes": 4},
    HEAVY | {"loss": "absolute"},
    HEAVY | {"loss": "huber", "delta": 0.6},
    {"target": "constant", "loss": "absolute"},
    *(
        data | {"score": score}
        for data in (MIXTURE, SIGN | {"noise": 0.7}, SIGN | {"link": "tanh"})
        for score in ("square", "logistic", "hinge", "zero_one")
    ),
]


class Case:
    def __init__(self, **settings):
        self.cell = cell(**{"n": 1, "d": 3} | settings)
        self.family = Trial([self.cell], [0], CPU).family
        self.population, self.score = self.family.population, self.cell.score

    def expected(self, theta, to_target=False):
        theta = torch.tensor(np.array(theta, dtype=float)).view(1, -1, self.cell.size)
        return self.family.expected(theta, Measure(self.score, to_target))[0].numpy()

    def risk(self, theta):
        return self.expected(theta) + self.population.bayes_risk(self.score).value

    def best(self):
        best = self.family.best([self.cell.model], self.score)
        assert best.method.item() == Method.exact
        return best.theta[0, 0].numpy()


@pytest.mark.parametrize("settings", CASES, ids=str)
@pytest.mark.parametrize(("m", "intercept"), [(2, False), (3, True)])
def test_closed_forms_match_a_plain_sample_and_nothing_beats_the_best(settings, m, intercept):
    case, generator = Case(**settings, m=m, intercept=intercept), np.random.default_rng(0)
    theta = generator.standard_normal(case.cell.size)
    x, y = case.cell.data.sample(case.population, [1], 40_000)
    scores = case.family.predictor(torch.tensor(theta)[None, None])(x)[0]
    assert_mean(case.score.value(scores, y)[0].numpy(), case.risk(theta))
    distance = case.population.pointwise(
        Measure(case.score, True), scores, case.population.truth(x)
    )
    assert_mean(distance[0].numpy(), case.expected(theta, True))

    best = case.best()
    steps = generator.standard_normal((40, len(best))) * np.logspace(-5, 0, 40)[:, None]
    assert case.expected(best) >= -1e-12
    assert (case.expected([best + steps, best - steps]) >= case.expected(best) - 1e-13).all()


@pytest.mark.parametrize(
    ("loss", "flip", "risk", "length"),
    [
        ("hinge", 0.0, 0.38108560, 1.43396),
        ("hinge", 0.1, 0.55970029, 0.96817),
        ("logistic", 0.0, 0.35631636, 2),
        ("logistic", 0.1, 0.50529383, 1.12669),
    ],
)
def test_the_best_linear_classifiers_of_two_clouds(loss, flip, risk, length):
    case = Case(kind="mixture", loss=loss, flip=flip)
    np.testing.assert_allclose(case.best() * np.sqrt(3), length, atol=5e-6)
    assert case.risk(case.best()) == pytest.approx(risk, abs=5e-9)


def test_ramps_sum_to_the_logistic_loss():
    scales, weights = map(torch.tensor, logistic_scales())
    u = torch.linspace(-60, 60, 1201).double()
    found = ramp(u[:, None], scales, False) @ weights
    np.testing.assert_allclose(found, np.logaddexp(0, u.numpy()), rtol=0, atol=1e-12)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("theta", [(0, 0), (0.4, 0), (0, 1e-9), (0.3, 2), (-7, -40), (0, 1e4)])
def test_a_predictor_parallel_to_the_boundarys_normal(loss, theta):
    case = Case(labels="sign", flip=0.2, loss=loss, d=1, intercept=True)
    plain = {"logistic": lambda u: np.logaddexp(0, -u), "hinge": lambda u: max(1 - u, 0)}[loss]

    def weighted(z):
        margin = np.sign(z) * (theta[0] + theta[1] * z)
        return (0.8 * plain(margin) + 0.2 * plain(-margin)) * np.exp(-z * z / 2)

    bends = (np.array([-30, -1, 0, 1, 30]) - theta[0]) / (theta[1] or 1)
    total = integrate.quad(weighted, -9, 9, points=[0, *bends.clip(-9, 9)], epsabs=0, epsrel=1e-11)
    assert case.risk(theta) == pytest.approx(total[0] / np.sqrt(2 * np.pi), rel=1e-10)


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-7, 1, np.pi / 2, 3, np.pi])
@pytest.mark.parametrize("length", [1e-200, 1, 1e200])
def test_the_error_on_sign_labels_is_an_angle(angle, length):
    case = Case(labels="sign", score="zero_one", d=2)
    theta = length * np.array([np.cos(np.pi / 4 + angle), np.sin(np.pi / 4 + angle)])
    assert case.risk(theta) == pytest.approx(angle / np.pi, abs=1e-15)


def test_the_error_on_two_clouds():
    case = Case(kind="mixture", flip=0.1, score="zero_one", d=4)
    expected = [0.1 + 0.8 * stats.norm.sf(0.5), 0.5]
    np.testing.assert_allclose(case.risk([[3, 0, 0, 0], [0] * 4]), expected, rtol=1e-14)


@pytest.mark.parametrize("noise", [0.0, 1e-3, 1.0])
@pytest.mark.parametrize("loss", [Absolute(), Huber(0.5)])
def test_gaussian_residuals_only_widen_gaussian_noise(noise, loss):
    settings = {"loss": "huber", "delta": 0.5} if loss == Huber(0.5) else {"loss": "absolute"}
    case = Case(**settings, noise=noise, d=1)
    for error in 0, 1e-4, 0.03, 1, 1e3, 1e12:
        wider = Case(**settings, noise=np.hypot(noise, error), d=1).population.bayes_risk(loss)
        assert case.risk([1 + error]) == pytest.approx(wider.value, rel=1e-9, abs=0)


@pytest.mark.parametrize("shift", [1e-9, 0.1, 2, 8, 300])
@pytest.mark.parametrize("error", [0, 1e-3, 1])
def test_an_intercept_folds_the_residual(shift, error):
    case, sd = Case(loss="absolute", noise=0.01, d=1, intercept=True), np.hypot(0.01, error)
    expected = stats.foldnorm.mean(shift / sd, scale=sd)
    assert case.risk([shift, 1 + error]) == pytest.approx(expected, rel=1e-9)


def test_the_distance_to_the_target_is_not_the_excess_risk():
    case = Case(loss="absolute", noise=1.0, d=1, intercept=True)
    assert case.expected([0.1, 1], to_target=True) == pytest.approx(0.1)
    assert case.expected([0.1, 1]) == pytest.approx(0.00399, abs=5e-6)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_separable_labels_have_their_infimum_at_infinity(loss):
    table = run([cell(labels="sign", loss=loss, n=30, d=3, m=m, lam=0.1) for m in (2, 3)])
    assert table["best_risk"][0, 1] == 0
    narrow = Case(labels="sign", loss=loss, m=2)
    found = optimize.minimize(lambda t: narrow.risk(t)[0], [1, 0], method="Nelder-Mead", tol=1e-9)
    assert table["best_risk"][0, 0] == pytest.approx(found.fun, abs=1e-12)


def test_flipped_signs_have_terms_that_add_up():
    table = run([cell(labels="sign", flip=0.2, loss="logistic", n=200, d=5)], range(3))
    np.testing.assert_allclose(table["bayes_error"], 0.2, rtol=1e-15)
    np.testing.assert_allclose(table["bayes_risk"], stats.entropy([0.2, 0.8]), rtol=1e-15)
    terms = table["approximation"] + table["statistical"] + table["algorithmic"]
    np.testing.assert_allclose(terms, table["risk"] - table["bayes_risk"], rtol=1e-12)
    assert (table["risk_method"] == Method.exact).all()
    assert (table["approximation"] > 0.01).all()
    assert (table["estimation"] > 0).all()
    assert (table["algorithmic"] < 0).all()


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_a_class_is_the_same_alone_and_keeps_to_its_device(settings):
    # A d of its own, so that nothing comes from a cache.
    with torch.device("meta"):
        wide = Case(**settings, d=5, intercept=True)
        narrow = Case(**settings, d=5, m=2, intercept=True)
        both = wide.family.best([narrow.cell.model, wide.cell.model], wide.score).theta
        together = [wide.family.expected(both, Measure(wide.score, to)) for to in (False, True)]
    alone = [narrow.expected(narrow.best(), to)[0] for to in (False, True)]
    np.testing.assert_allclose([values[0, 0] for values in together], alone, rtol=1e-6)
