"""The losses that a search descends, in place of a score."""

from dataclasses import dataclass, field

from torch import Tensor

from risksweep_workers.losses import Loss, PerRow, Scores, over_outputs


@dataclass(frozen=True)
class Rescaled(Loss):
    """A loss of the residual, for labels in multiples of `unit` and with a slope of 1 at one unit.

    `gain` takes a score to those units.
    """

    loss: Loss
    unit: float
    gain: float
    slope: float

    def value(self, score: Scores, y: Scores) -> PerRow:
        residual = self._residual(score, y)
        zero = residual.new_zeros(1, 1)
        above = self.loss.value(residual, zero) - self.loss.value(zero, zero)
        return (above / self.slope / self.unit).float()

    def gradient(self, score: Scores, y: Scores) -> Scores:
        residual = self._residual(score, y)
        gradient = self.loss.gradient(residual, residual.new_zeros(1, 1))
        return (gradient * (self.gain / self.slope)).float()

    def _residual(self, score: Scores, y: Scores) -> Scores:
        return (score * self.gain - y).double().mul_(self.unit)


@dataclass(frozen=True)
class Blurred(Loss):
    """The 0/1 loss of a class drawn with chances softmax(score / width). It is not convex."""

    width: float

    def value(self, score: Scores, y: Scores) -> PerRow:
        if score.shape[-2] == 1:
            return over_outputs(y.abs() - y * (score / (2 * self.width)).tanh()) / 2
        return y.amax(-2) - (y * (score / self.width).softmax(-2)).sum(-2)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        # Bounded, since exp would fall into float32's slow subnormal range.
        if score.shape[-2] == 1:
            sech = (score / (2 * self.width)).clamp_(-15, 15).cosh_().reciprocal_()
            return sech.square_().mul_(y).div_(-4 * self.width)
        behind = (score - score.amax(-2, keepdim=True)).div_(self.width)
        chances = behind.clamp_(min=-30).softmax(-2)
        return chances * ((chances * y).sum(-2, keepdim=True) - y) / self.width


@dataclass(frozen=True)
class Tallied(Loss):
    """A loss that notes its sum whenever its gradient is taken, which saves a forward pass."""

    loss: Loss
    sums: list[Tensor] = field(default_factory=list)

    def value(self, score: Scores, y: Scores) -> PerRow:
        return self.loss.value(score, y)

    def gradient(self, score: Scores, y: Scores) -> Scores:
        self.sums.append(self.value(score, y).double().sum())
        return self.loss.gradient(score, y)
