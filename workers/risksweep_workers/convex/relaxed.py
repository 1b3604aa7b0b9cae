"""Smooth stand-ins for scores with a kink or a jump. Their labels are the truth E[y|x]."""

from dataclasses import dataclass

import torch
from torch import Tensor

from risksweep_workers.convex.kinks import Kinks, kinks_of
from risksweep_workers.losses import CERTAIN, Loss, PerRow, Score, Scores, decode, over_outputs


@dataclass(frozen=True)
class Rounded(Loss):
    """A piecewise linear loss, with a parabola across each kink. `rounding` is in score units."""

    loss: Loss
    rounding: Tensor  # broadcasts against scores

    def value(self, score: Scores, y: Scores) -> PerRow:
        first, *rest = (share * kinks.value(score) for share, kinks in self._parts(y))
        return over_outputs(sum(rest, first))

    def gradient(self, score: Scores, y: Scores) -> Scores:
        first, *rest = (share * kinks.slope(score) for share, kinks in self._parts(y))
        return sum(rest, first)

    def bayes_score(self, mean: Scores) -> Scores:
        return self.loss.bayes_score(mean)

    def _parts(self, y: Scores) -> list[tuple[Tensor, Kinks]]:
        """Each label that may occur, with its chance."""
        one = y.new_ones(1)
        if self.loss.regression:
            return [(one, self._centred(kinks_of(self.loss, one)._replace(centre=y)))]
        return [((1 + c * y) / 2, self._centred(kinks_of(self.loss, c))) for c in (one, -one)]

    def _centred(self, kinks: Kinks) -> Kinks:
        """Spread the parabola evenly, so that minimisers move only by the square of its width."""
        centre = kinks.centre - self.rounding * (kinks.low + kinks.high) / 2
        return kinks._replace(centre=centre, rounding=self.rounding)


class SoftError(Score):
    """The chance of an error, for a class drawn from softmax(score). It is not convex."""

    def value(self, score: Scores, y: Scores) -> PerRow:
        if score.shape[-2] == 1:
            return over_outputs((1 + y) / 2 - y * score.sigmoid())
        return 1 - (y * score.softmax(-2)).sum(-2)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        if score.shape[-2] == 1:
            chance = score.sigmoid()
            return y * chance * (chance - 1)
        chances = score.softmax(-2)
        return chances * (torch.sum(y * chances, -2, keepdim=True) - y)

    def bayes_score(self, mean: Scores) -> Scores:
        return CERTAIN * decode(mean)
