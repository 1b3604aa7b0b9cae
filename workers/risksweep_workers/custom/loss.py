"""The user's `loss(score, y)`. It need not be convex or symmetric, or have a best score."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.custom.code import (
    CodeError,
    agree,
    blaming,
    borrowed_generators,
    by_row,
    differentiating,
    loaded,
)
from risksweep_workers.custom.survey import probe_sample
from risksweep_workers.distributions.base import Distribution
from risksweep_workers.losses import Hessians, Loss, PerRow, Score, Scores
from risksweep_workers.settings import Attachment

ByRow = Annotated[Tensor, "rows output"]


@dataclass(frozen=True)
class CustomScore(Score):
    """A function to measure in, which needs no derivative."""

    score_code: Attachment

    regression, most_classes, opaque = True, torch.inf, True

    def value(self, score: Scores, y: Scores) -> PerRow:
        return _value(self.score_code, score, y)

    def check(self, data: Distribution) -> None:
        _check(self.score_code, data, differentiable=False)


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Derivatives come from autograd. The function may declare its `curvature`."""

    loss_code: Attachment

    regression, most_classes, opaque = True, torch.inf, True

    @property
    def curvature(self) -> float | None:  # type: ignore[override]
        declared = getattr(loaded(self.loss_code), "curvature", None)
        if declared is not None and not (isinstance(declared, Real) and float(declared) > 0):
            problem = f"has curvature {declared!r}; give a positive bound, or math.inf"
            raise CodeError.of(self.loss_code, problem)
        return None if declared is None else float(declared)

    def value(self, score: Scores, y: Scores) -> PerRow:
        return _value(self.loss_code, score, y)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        with differentiating(), blaming(self.loss_code):
            rows, labels, shape = _by_rows(score, y)
            slopes = _slopes(_losses(self.loss_code, rows.requires_grad_(), labels), rows)
        return slopes.view(shape).mT

    def hessian(self, score: Scores, y: Scores) -> Hessians:
        with differentiating(), blaming(self.loss_code):
            rows, labels, shape = _by_rows(score, y)
            losses = _losses(self.loss_code, rows.requires_grad_(), labels)
            bends = [_slopes(each, rows, True) for each in _slopes(losses, rows, True).unbind(1)]
        return torch.stack(bends, -1).detach().view(*shape, -1).movedim(-3, -1)

    def check(self, data: Distribution) -> None:
        _check(self.loss_code, data, differentiable=True)


def _by_rows(score: Scores, y: Scores) -> tuple[ByRow, ByRow, torch.Size]:
    """Copies, which the user's function may overwrite, and the shape that they came from."""
    score, y = torch.broadcast_tensors(score.mT, y.mT.to(score.dtype))
    rows, labels = (each.clone(memory_format=torch.contiguous_format) for each in (score, y))
    return rows.flatten(0, -2), labels.flatten(0, -2), score.shape


def _losses(code: Attachment, rows: ByRow, labels: ByRow) -> Annotated[Tensor, "rows"]:
    """One output is a vector on both sides, so that the two can never broadcast to a matrix."""
    with blaming(code):
        losses = loaded(code)(rows.clone().squeeze(1), labels.squeeze(1))
    if not isinstance(losses, Tensor) or losses.is_complex():
        kind = losses.dtype if isinstance(losses, Tensor) else type(losses).__name__
        raise CodeError.of(code, f"must return a real tensor, not {kind}")
    by_row(code, tuple(losses.shape), len(rows), 1, "a loss for each row, with no mean or sum,")
    return losses.reshape(-1).to(rows.dtype)


def _value(code: Attachment, score: Scores, y: Scores) -> PerRow:
    rows, labels, shape = _by_rows(score, y)
    with torch.no_grad():
        return _losses(code, rows, labels).reshape(shape[:-1])


def _slopes(values: Annotated[Tensor, "rows"], rows: ByRow, again: bool = False) -> ByRow:
    if not values.requires_grad:
        return torch.zeros_like(rows)
    (slopes,) = torch.autograd.grad(values.sum(), rows, create_graph=again, materialize_grads=True)
    return slopes.contiguous()


@lru_cache(maxsize=1024)
def _check(code: Attachment, data: Distribution, differentiable: bool) -> None:
    """Try it on the data's own labels, at small scores of both signs."""
    y = probe_sample(data).y[0]
    with differentiating(), borrowed_generators():
        rows, labels, _ = _by_rows(torch.linspace(-1, 1, y.numel()).to(y).view(y.shape), y)
        losses = _losses(code, rows.requires_grad_(differentiable), labels.clone())
        half = _losses(code, rows[: len(rows) // 2], labels[: len(rows) // 2])
        if not losses.isfinite().all():
            raise CodeError.of(code, "returned NaN or infinity; it must take any real score")
        if not agree(losses[: len(half)], half):
            problem = "is random, or depends on the other rows; make it a function of one row"
            raise CodeError.of(code, f"gives a row a loss that {problem}")
        if differentiable and not losses.requires_grad:
            remedy = "use torch's functions alone, or give it as score"
            raise CodeError.of(code, f"is not differentiable in the score; {remedy}")
        with blaming(code):
            _slopes(losses, rows)
