"""One job at a time, from the definitions. Only the random streams are shared with the core."""

from itertools import pairwise

import numpy as np
import torch
from scipy import linalg, special

from risksweep_workers.streams import Purpose, stream

EPS = np.finfo(float).eps
FUNCTIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "erf": special.erf,
    "sin": np.sin,
    "he2": lambda z: special.eval_hermitenorm(2, z),
    "he3": lambda z: special.eval_hermitenorm(3, z),
}


def input_sd(cell):
    return np.sqrt(np.arange(1.0, cell.data.d + 1) ** -cell.settings["spectrum"])


def target_weights(cell):
    d = cell.data.d
    w = {
        "flat": np.ones(d),
        "decaying": 1 / np.arange(1, d + 1),
        "random": stream(0, Purpose.TEACHER).standard_normal(d),
    }[cell.settings["weights"]]
    return w / np.linalg.norm(w)


def target(cell, x):
    w = target_weights(cell)
    if cell.settings["target"] == "linear":
        return cell.settings["signal"] * x @ w
    link = FUNCTIONS[cell.settings["link"]]
    return cell.settings["signal"] * link(x @ w / np.linalg.norm(w * input_sd(cell)))


def inputs(cell, seed, rows, purpose=Purpose.INPUTS):
    return stream(seed, purpose).standard_normal((rows, cell.data.d)) * input_sd(cell)


def sample(cell, seed):
    x = inputs(cell, seed, cell.n)
    noise = stream(seed, Purpose.NOISE).standard_normal(cell.n)
    return x, target(cell, x) + cell.data.noise * noise


def units(cell, seed, theta=None):
    """The inner weights (m, d) and biases (m) of random features, or of the network θ."""
    m, d, model = cell.model.m, cell.data.d, cell.model
    if cell.settings["model"] == "two_layer":
        inner = theta[model.intercept + m :].reshape(-1, m)
        return inner[model.bias :].T, inner[0] * model.bias
    w = stream(seed, Purpose.FEATURES).standard_normal((m, d)) / np.sqrt(d)
    return w, stream(seed, Purpose.FEATURE_BIASES).standard_normal(m) * model.bias


def design(cell, seed, x, theta=None):
    """The values that the outer weights multiply, after a column of ones for an intercept."""
    if cell.settings["model"] == "linear":
        columns = x[:, : cell.model.m]
    else:
        w, b = units(cell, seed, theta)
        columns = FUNCTIONS[cell.settings["activation"]](x @ w.T + b)
        columns = columns / np.sqrt(len(w) if cell.settings.get("normalise") else 1)
    return np.c_[np.ones(len(x)), columns] if cell.model.intercept else columns


def predict(cell, seed, theta, x):
    columns = design(cell, seed, x, theta)
    return columns @ theta[: columns.shape[1]]


def train_risk(cell, seed, theta):
    x, y = sample(cell, seed)
    return np.mean((predict(cell, seed, theta, x) - y) ** 2) / 2


def objective(cell, seed, theta):
    weights = theta[cell.model.intercept :]
    return train_risk(cell, seed, theta) + cell.lam * weights @ weights / 2


def by_qr(a, y, shift=0.0):
    """Minimise |aθ − y|² + shift·|θ|², with the least norm, where a has full rank."""
    n, p = a.shape
    if shift:
        a, y = np.r_[a, np.sqrt(shift) * np.eye(p)], np.r_[y, np.zeros(p)]
    elif p > n:
        q, r = linalg.qr(a.T, mode="economic")
        return q @ linalg.solve_triangular(r.T, y, lower=True)
    q, r = linalg.qr(a, mode="economic")
    return linalg.solve_triangular(r, q.T @ y)


def by_svd(a, y, shift=0.0):
    """The same for any rank: singular values below max(n, p)·ε·σ₁ are zero."""
    u, s, vh = linalg.svd(a, full_matrices=False, lapack_driver="gesvd")
    kept = s > max(a.shape) * EPS * s[0]
    return vh[kept].T @ (s[kept] / (s[kept] ** 2 + shift) * (y @ u[:, kept]))


def minimiser(cell, seed, solver=by_svd):
    x, y = sample(cell, seed)
    a, shift = design(cell, seed, x), cell.n * cell.lam
    if not cell.model.intercept:
        return solver(a, y, shift)
    basis = linalg.null_space(np.ones((1, cell.n))).T
    weights = solver(basis @ a[:, 1:], basis @ y, shift) if cell.n > 1 else 0 * a[0, 1:]
    return np.r_[np.mean(y - a[:, 1:] @ weights), weights]


def batches(cell, seed):
    """The rows of each step."""
    settings, n = cell.settings, cell.n
    if settings["solver"] == "gd":
        return [np.arange(n)] * settings["steps"]
    size, generator = settings["batch"], stream(seed, Purpose.BATCH_ORDER)
    steps = settings.get("steps", n // size)
    rows = []
    while len(rows) < steps * size:
        if settings["sampling"] == "replacement":
            rows.append(generator.integers(n))
        else:
            rows.extend(generator.permutation(n) if settings["sampling"] == "shuffle" else range(n))
    return np.reshape(rows[: steps * size], (steps, size))


def descend(cell, seed, lr=None):
    """Train with `torch.nn` layers and autograd, and return θ."""
    x, y = sample(cell, seed)
    model, d = cell.model, cell.data.d
    outer = torch.nn.Linear(model.m, 1, bias=model.intercept, dtype=torch.float64)
    first = {"weight": np.zeros((1, model.m)), "bias": np.zeros(1)}
    penalised, hidden = [outer.weight], lambda rows: rows
    if cell.settings["model"] == "two_layer":
        generator = stream(seed, Purpose.INITIAL_WEIGHTS)
        c, drawn = generator.uniform(-1, 1, 1), generator.uniform(-1, 1, (model.m, 2 + d))
        first = {"weight": drawn[None, :, 0] / np.sqrt(model.m), "bias": c / np.sqrt(model.m)}
        inner = torch.nn.Linear(d, model.m, bias=model.bias, dtype=torch.float64)
        _load(inner, weight=drawn[:, 2:] / np.sqrt(d), bias=drawn[:, 1] / np.sqrt(d))
        penalised += [inner.bias] * model.bias + [inner.weight]
        activation = getattr(torch, cell.settings["activation"])
        hidden = lambda rows: activation(inner(rows))  # noqa: E731
    else:
        x = design(cell, seed, x)[:, model.intercept :]
    _load(outer, **first)

    x, y, parameters = torch.tensor(x), torch.tensor(y), [outer.bias] * model.intercept + penalised
    for rows in batches(cell, seed):
        loss = torch.nn.functional.mse_loss(outer(hidden(x[rows]))[:, 0], y[rows]) / 2
        loss = loss + cell.lam * sum(p.square().sum() for p in penalised) / 2
        for p, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            p.data -= (lr or cell.solver.lr) * gradient
    return np.concatenate([p.detach().numpy().T.ravel() for p in parameters])


def _load(layer, **values):
    layer.load_state_dict({name: torch.tensor(values[name]) for name in layer.state_dict()})


def _gauss_legendre(edges, order):
    t, weight = np.polynomial.legendre.leggauss(order)
    pieces = [((a + b) / 2, (b - a) / 2) for a, b in pairwise(np.unique(edges))]
    return (
        np.concatenate([middle + half * t for middle, half in pieces]),
        np.concatenate([half * weight for _, half in pieces]),
    )


def quadrature(cell, seed, theta=None):
    """Inputs and weights that integrate over x, in pieces that end wherever a unit bends.

    This needs d = 1, or d = 2 and no biases.
    """
    sd, w, b = input_sd(cell), target_weights(cell)[None], np.zeros(1)
    if cell.settings["model"] != "linear":
        more = units(cell, seed, theta)
        w, b = np.r_[w, more[0]], np.r_[b, more[1]]
    w, b = (w * sd)[w.any(1)], b[w.any(1)]
    if cell.data.d == 1:
        z, weight = _gauss_legendre(np.r_[-12:12:97j, np.clip(-b / w[:, 0], -12, 12)], 16)
        return z[:, None] * sd, weight * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    assert cell.data.d == 2
    assert not b.any()
    bends = (np.arctan2(w[:, 1], w[:, 0]) + np.pi / 2) % np.pi
    angle, arc = _gauss_legendre(np.r_[0 : 2 * np.pi : 25j, bends, bends + np.pi], 10)
    r, length = _gauss_legendre([0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 5.5, 7, 10], 12)
    g = r[:, None, None] * np.c_[np.cos(angle), np.sin(angle)]
    weight = np.outer(length * r * np.exp(-r * r / 2), arc) / (2 * np.pi)
    return g.reshape(-1, 2) * sd, weight.ravel()


def excess_losses(cell, seed, theta, x):
    return (predict(cell, seed, theta, x) - target(cell, x)) ** 2 / 2


def excess(cell, seed, theta):
    """R(θ) − R⋆, by quadrature."""
    x, weight = quadrature(cell, seed, theta)
    return weight @ excess_losses(cell, seed, theta, x)


def best_in_class(cell, seed):
    """θ̄ of a model that is linear in θ, by quadrature."""
    x, weight = quadrature(cell, seed)
    root = np.sqrt(weight)
    return by_svd(root[:, None] * design(cell, seed, x), root * target(cell, x))
