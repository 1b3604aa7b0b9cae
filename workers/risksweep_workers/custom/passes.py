"""Forward and backward passes of the user's module, for many θ at once: stacked, or in a loop."""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Annotated, Any

import torch
from torch import Tensor

from risksweep_workers.custom.code import agree, borrowed_generators, differentiating
from risksweep_workers.custom.replay import Pass, Slopes, recorded
from risksweep_workers.custom.wiring import KEY, KEY_BASE, Wiring
from risksweep_workers.losses import Loss, Scores
from risksweep_workers.models.base import Gradient, Predictions, Thetas

FEWEST_STACKED = 3  # `vmap` costs about as much as running the module this many times
RECORDED_AFTER = 400  # steps. A shorter run would not repay the loading of the recorder

Outcome = tuple[list[Tensor], list[Tensor]]  # the weights' gradients, and the state


@dataclass(frozen=True)
class Habits:
    """What a module does besides computing scores, and what it allows."""

    stacks: bool = False  # true if `vmap` gives what a loop does
    random: bool = False  # true if it draws random numbers in train mode
    remembers: bool = True  # true if train mode changes its state
    doubles: bool = True  # true if it runs in float64


@dataclass(frozen=True)
class Passes:
    wiring: Wiring
    habits: Habits
    training: bool = True  # the mode that gradients are taken in
    _uses: Counter[Hashable] = field(default_factory=Counter, init=False)
    _records: dict[Hashable, Pass[Outcome]] = field(default_factory=dict, init=False)

    def predict(self, lifted: Annotated[Tensor, "seed n d"], theta: Thetas) -> Predictions:
        """In eval mode."""
        dtype = theta.dtype if self.habits.doubles else torch.float32
        x, (seeds, jobs, _) = lifted.to(dtype).expand(len(theta), -1, -1), theta.shape
        tensors = self.wiring.copies(theta.flatten(0, 1), dtype)
        scores: Tensor
        with torch.no_grad(), self.wiring.running(False, x) as forward:
            if self._stacks(seeds * jobs):
                rows = x[:, None].repeat(1, jobs, 1, 1).flatten(0, 1)
                scores, _ = torch.func.vmap(forward)(tensors, rows)
            else:
                runs = (([t[run] for t in tensors], x[run // jobs]) for run in range(seeds * jobs))
                scores = torch.stack([forward(own, rows.clone())[0] for own, rows in runs])
        return scores.mT.to(theta.dtype).reshape(seeds, jobs, -1, x.shape[1])

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        """In train mode, each call also moves on the key and the state that θ holds."""
        wiring, runs, held = self.wiring, theta.shape[:-1], len(self.wiring.state)
        views, gradients = wiring.views(theta), wiring.views(out)[held:]
        states = views[:held] if self.training and self.habits.remembers else []
        random = self.training and self.habits.random

        def step(run: Pass[Outcome], at: Any, x: Tensor, y: Scores) -> None:
            """For the run `at`, or for all. The first axis of x says how many there are."""

            def slopes(scores: Tensor) -> Tensor:
                found = loss.gradient(scores.mT.reshape(y.shape).to(y.dtype), y)
                return found.mT.reshape(scores.shape).to(scores.dtype)

            with differentiating():
                tensors = wiring.copies(theta[at].reshape(*x.shape[:-2], -1), theta.dtype)
                found, state = run(tensors, x.clone(memory_format=torch.contiguous_format), slopes)
            for view, values in (
                *zip(gradients, found, strict=True),
                *zip(states, state, strict=False),
            ):
                view[at] = values.detach().reshape(view[at].shape)

        def write(lifted: Tensor, y: Scores) -> None:
            x, y = (rows.expand(*runs, -1, -1) for rows in (lifted, y))
            out[..., : wiring.untrained] = 0
            with wiring.running(self.training, x) as forward:
                if self._stacks(runs.numel()) and not random:
                    x = x.reshape(-1, *x.shape[-2:])
                    step(self._stacked(forward, x), ..., x, y)
                    return
                with borrowed_generators(theta.device) as seed:
                    for at in product(*map(range, runs)):
                        if random:
                            seed(_advance(theta[at][:KEY]))
                        step(partial(self._pass, forward), at, x[at], y[at])

        return write

    def _pass(
        self, forward: Callable[..., Any], tensors: list[Tensor], x: Tensor, slopes: Slopes
    ) -> Outcome:
        weights = [weight.requires_grad_() for weight in tensors[len(self.wiring.state) :]]
        scores, state = forward(tensors, x)
        found = torch.autograd.grad(
            scores, weights, slopes(scores.detach()), materialize_grads=True
        )
        return list(found), state

    def _stacked(self, forward: Callable[..., Any], x: Tensor) -> Pass[Outcome]:
        """The pass under `vmap`, or its record once this shape has come up often enough."""
        plain, key = partial(self._pass, torch.func.vmap(forward)), (x.shape, x.dtype, x.device)
        self._uses[key] += 1
        if self._uses[key] != RECORDED_AFTER:
            return self._records.get(key, plain)

        def record(tensors: list[Tensor], x: Tensor, slopes: Slopes) -> Outcome:
            outcome = plain([t.clone() for t in tensors], x.clone(), slopes)
            with suppress(Exception):  # whatever cannot be recorded still runs plainly
                replay = recorded(plain, [t.clone() for t in tensors], x.clone())
                # Gradients share one scale: that of a bias before a batch norm is mere rounding.
                if all(map(agree, _joined(outcome), _joined(replay(tensors, x, slopes)))):
                    self._records[key] = replay
            return outcome

        return record

    def _stacks(self, runs: int) -> bool:
        return self.habits.stacks and runs >= FEWEST_STACKED


def _joined(outcome: Outcome) -> list[Tensor]:
    gradients, state = outcome
    return [torch.cat([each.flatten() for each in gradients]), *state]


def _advance(key: Annotated[Tensor, "2"]) -> int:
    """Take a step of the 48-bit generator of `drand48`, in place, and return its top 32 bits."""
    # The key of a run that has diverged may be NaN.
    high, low = map(int, key.nan_to_num().tolist())
    number = ((high * KEY_BASE + low) * 0x5DEECE66D + 11) % KEY_BASE**2
    key[0], key[1] = divmod(number, KEY_BASE)
    return number >> 16
