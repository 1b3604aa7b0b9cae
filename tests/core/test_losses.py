"""Losses against torch's own, and their means over noise against adaptive quadrature."""

import mpmath
import numpy as np
import pytest
import torch
from torch.nn import functional

from risksweep_workers.distributions.labels import Additive
from risksweep_workers.distributions.noise import Laplace, Normal, StudentT
from risksweep_workers.losses import (
    Absolute,
    CrossEntropy,
    Hinge,
    Huber,
    Logistic,
    Square,
    ZeroOne,
    decode,
)

LAWS = [Normal(), Laplace(), StudentT(3.0), StudentT(1.2)]


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(
    ("loss", "labels", "twin"),
    [
        (Square(), "real", lambda f, y: functional.mse_loss(f, y) / 2),
        (Square(), "classes", lambda f, y: functional.mse_loss(f, y, reduction="sum") / 2),
        (Absolute(), "real", functional.l1_loss),
        (Huber(0.7), "real", lambda f, y: functional.huber_loss(f, y, delta=0.7)),
        (Logistic(), "signs", functional.soft_margin_loss),
        (CrossEntropy(), "signs", functional.soft_margin_loss),
        (CrossEntropy(), "classes", lambda f, y: functional.cross_entropy(f, y.argmax())),
        (Hinge(), "signs", lambda f, y: functional.margin_ranking_loss(f, 0 * f, y, margin=1)),
    ],
)
def test_values_and_derivatives_match_autograd(loss, labels, twin):
    shape = (2, 4 if labels == "classes" else 1, 12)
    score, y = tensor(2 * np.random.default_rng(0).standard_normal(shape))
    y = y if labels == "real" else decode(y)
    value, gradient, hessian = (f(score, y) for f in (loss.value, loss.gradient, loss.hessian))
    for row, (f, label) in enumerate(zip(score.T, y.T, strict=True)):
        plain = lambda f, label=label: twin(f, label)  # noqa: E731
        second = torch.autograd.functional.hessian(plain, f)
        torch.testing.assert_close(value[row], plain(f))
        torch.testing.assert_close(gradient[:, row], torch.autograd.functional.jacobian(plain, f))
        torch.testing.assert_close(hessian[..., row], second)
        assert torch.linalg.eigvalsh(second).max() <= (loss.curvature or 0)


def test_wrong_classes_count_in_the_cross_entropy():
    found = CrossEntropy().value(tensor([[1], [5], [5]]), tensor([[1], [0], [0]]))
    assert found.item() == pytest.approx(4.702, abs=5e-4)


def test_a_tie_predicts_one_class_and_can_be_wrong():
    assert ZeroOne().value(tensor([[0, 0]]), tensor([[1, -1]])).tolist() == [0, 1]
    assert ZeroOne().value(tensor([[0] * 3] * 3), torch.eye(3)).tolist() == [0, 1, 1]


def test_the_logistic_loss_keeps_its_digits_far_out():
    score, y = tensor([[50, -1000]]), tensor([[1, 1]])
    np.testing.assert_allclose(Logistic().value(score, y), [np.exp(-50), 1000], rtol=1e-14)
    np.testing.assert_allclose(Logistic().gradient(score, y), [[-np.exp(-50), -1]], rtol=1e-14)


@pytest.mark.parametrize("loss", [Square(), Logistic(), Hinge()])
def test_the_bayes_score_has_the_least_conditional_risk(loss):
    mean, scores = tensor([[-0.9, -0.2, 0.5]]), tensor(np.linspace(-4, 4, 801))[:, None, None]

    def risk(score):
        score, one = score.expand(-1, 1, 3), torch.ones_like(mean)
        return (1 + mean) / 2 * loss.value(score, one) + (1 - mean) / 2 * loss.value(score, -one)

    assert (risk(scores) >= risk(loss.bayes_score(mean)[None]) - 1e-15).all()


def precise_density(law):
    if isinstance(law, StudentT):
        dof = mpmath.mpf(law.dof)
        peak = 1 / (mpmath.sqrt(dof) * mpmath.beta(dof / 2, 0.5))
        return lambda z: peak * (1 + z * z / dof) ** (-(dof + 1) / 2)
    return mpmath.npdf if law == Normal() else lambda z: mpmath.exp(-z) / 2


@pytest.mark.parametrize("law", LAWS, ids=repr)
@pytest.mark.parametrize("delta", [0, 1e-6, 1.5, 40])
def test_the_conditional_loss_at_tiny_and_huge_residuals(law, delta):
    def plain(r):
        return abs(r) if not delta else min(abs(r), delta) * (abs(r) - min(abs(r), delta) / 2)

    loss = Additive(1.0, law).conditional(Huber(delta) if delta else Absolute())
    for r in 1e-7, 1.3, 1e6:
        with mpmath.workdps(32):
            t, p = mpmath.mpf(r), precise_density(law)
            # Further out the loss is straight, and the second difference is zero.
            bends = {0, t, delta, abs(t - delta), t + delta}
            edges = sorted(
                bends | {z for z in (1, 4, *(10**k for k in range(1, 6))) if z < t + delta}
            )
            second = lambda z, t=t, p=p: (plain(z + t) + plain(z - t) - 2 * plain(z)) * p(z)  # noqa: E731
            expected = float(mpmath.quad(second, edges, method="gauss-legendre", maxdegree=4))
        np.testing.assert_allclose(loss.value(tensor([[r, -r]]), tensor(0)), expected, rtol=2e-10)


@pytest.mark.parametrize("law", LAWS, ids=repr)
@pytest.mark.parametrize("plain", [Absolute(), Huber(0.4)])
def test_the_conditional_loss_is_smooth_and_vanishes_at_the_truth(law, plain):
    loss, y = Additive(0.3, law).conditional(plain), tensor(2.0)
    score = (y + tensor([[-30, -0.41, -1e-3, 0, 0.2, 0.4, 3]])).requires_grad_()
    (first,) = torch.autograd.grad(loss.value(score, y).sum(), score, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), score)
    torch.testing.assert_close(loss.gradient(score, y), first)
    assert loss.value(score, y)[3] == 0
    hessian = loss.hessian(score, y)[0]
    second[0, 3] = loss.curvature  # autograd gives |r| no slope at zero
    torch.testing.assert_close(hessian, second)
    assert hessian.max() <= loss.curvature
    assert loss.value(score.float(), y.float()).dtype == torch.float32
    assert loss.value(tensor([[np.inf, np.nan]]), y).isfinite().tolist() == [False, False]


@pytest.mark.parametrize("scale", [1e-3, 1e20])
def test_the_conditional_loss_scales_with_the_labels(scale):
    r = tensor([[0.01, 0.7, 9]])
    unit, scaled = (
        Additive(0.5 * s, StudentT()).conditional(Huber(s)).value(s * r, 0 * r) for s in (1, scale)
    )
    np.testing.assert_allclose(scaled, scale**2 * unit, rtol=1e-12)
