"""From a stack of starts to good predictors: Adam on them all, then L-BFGS on the best."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.cost import CALL, ELEMENT, FLOP, blocks
from risksweep_workers.losses import Loss, Score
from risksweep_workers.models.multistart.goal import (
    CHOOSING_SHARE,
    Candidates,
    Differentiable,
    Goal,
)
from risksweep_workers.models.multistart.objectives import Blurred, Tallied

RATE = 0.06  # Adam's largest step, in multiples of each parameter's reach
BATCH = 128
# L-BFGS would overfit fewer rows than this for each parameter.
ROWS_PER_PARAMETER = 24
# The widths of the blurred 0/1 losses, as shares of a typical score.
BLURS = (0.3, 0.08)


@dataclass(frozen=True)
class Climb:
    """How much work one class gets. It follows from sizes alone, never from a clock."""

    size: int  # of θ
    units: int  # values that one row passes through
    rows: int  # that the goal holds
    steps: int  # of Adam
    evaluations: int  # by L-BFGS

    def run(
        self, goal: Goal, net: Differentiable, starts: Candidates, reach: Annotated[Tensor, "... p"]
    ) -> tuple[Tensor, Tensor]:
        """Return the best θ in the surrogate, and the best in the score.

        `reach` is the size that each parameter may be expected to have. Zero freezes it.
        """
        found = torch.cat([starts, self._adam(goal, net, goal.surrogate, starts, reach)])
        theta, reach = goal.least(net, found), reach.view(-1, self.size)[0]
        polished = self._lbfgs(goal, net, goal.surrogate, theta, reach)
        theta = goal.least(net, torch.stack([theta, polished]))
        if isinstance(goal.score, Loss):
            return theta, theta

        refined, brief = [theta], self._brief()
        for share in BLURS:
            if typical := _typical_lead(goal.scores(net, refined[-1][None])[0]):
                loss = Blurred(share * typical)
                refined.append(brief._adam(goal, net, loss, refined[-1][None], share * reach)[0])
                refined.append(brief._lbfgs(goal, net, loss, refined[-1], reach))
        return theta, refined[goal.excesses(net, torch.stack(refined)).mean(-1).argmin()]

    def seconds(self, starts: int, score: Score) -> float:
        row = 3 * self.size * FLOP + (8 * self.units + 20) * ELEMENT
        adam = self.steps * (20 * CALL + starts * (BATCH * row + 6 * self.size * ELEMENT))
        lbfgs = self.evaluations * bool(self._polished_rows) * 40 * CALL
        lbfgs += self.evaluations * self._polished_rows * row
        choosing = (starts + 2) * self.rows / CHOOSING_SHARE * row
        if isinstance(score, Loss):
            return adam + lbfgs + choosing
        return adam + lbfgs + choosing + len(BLURS) * self._brief().seconds(1, Blurred(1))

    def _brief(self) -> Climb:
        return replace(self, steps=self.steps // 4, evaluations=self.evaluations // 4)

    @property
    def _polished_rows(self) -> int:
        fitting, needed = self.rows - self.rows // CHOOSING_SHARE, ROWS_PER_PARAMETER * self.size
        return min(fitting, max(needed, 2**13)) if needed <= min(fitting, 2**15) else 0

    def _adam(
        self, goal: Goal, net: Differentiable, loss: Loss, starts: Candidates, reach: Tensor
    ) -> Candidates:
        """The rate rises briefly and then falls to zero, which averages out the batches' noise."""
        (lifted, truth), theta = goal.fitting, starts.clone()
        gradient, mean, square = (torch.zeros_like(theta) for _ in range(3))
        differentiate = net.gradient(theta, loss, gradient)
        batches = list(zip(lifted.split(BATCH), truth.split(BATCH, -1), strict=True))
        for step in range(self.steps):
            differentiate(*batches[step % len(batches)])
            # The small offset keeps a dead unit's moments out of the slow subnormal range.
            mean.lerp_(gradient.add_(1e-15), 0.1)
            square.lerp_(gradient.square_(), max(0.01, 1 / (step + 1)))
            done = (step + 1) / self.steps
            rate = RATE * min(1, 20 * done) * (1 + math.cos(math.pi * done)) / 2
            theta.addcmul_(mean / square.sqrt().add_(1e-9), reach, value=-rate)
        return theta

    def _lbfgs(
        self, goal: Goal, net: Differentiable, loss: Loss, start: Tensor, reach: Tensor
    ) -> Tensor:
        from scipy.optimize import minimize  # slow to import, and most sweeps never search

        if not (rows := self._polished_rows):
            return start
        (lifted, truth), free = goal.fitting, reach > 0
        theta, gradient, tallied = start.clone(), torch.empty_like(start), Tallied(loss)
        differentiate = net.gradient(theta, tallied, gradient)

        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            theta[free], total = torch.from_numpy(flat).float(), torch.zeros_like(theta)
            tallied.sums.clear()
            for block in blocks(rows, 4 * self.units):
                differentiate(lifted[block], truth[:, block])
                total += gradient
            return float(sum(tallied.sums)) / rows, total[free].double().numpy() / rows

        options = {"maxfun": self.evaluations, "ftol": 0, "gtol": 0, "maxcor": 20}
        flat = start[free].double().numpy()
        found = minimize(objective, flat, jac=True, options=options, method="L-BFGS-B")
        theta[free] = torch.from_numpy(found.x).float()
        return theta


def _typical_lead(scores: Annotated[Tensor, "output n"]) -> float:
    """The mean distance from a tie."""
    if len(scores) == 1:
        return float(scores.abs().mean())
    first, second = scores.topk(2, dim=0).values
    return float((first - second).mean())
