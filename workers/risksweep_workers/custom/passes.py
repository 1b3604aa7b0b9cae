"""Forward and backward passes of the user's module, for many θ at once: stacked, or in a loop."""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Annotated, Any

import torch
from torch import Tensor

from risksweep_workers.custom.code import agree, borrowed_generators, differentiating
from risksweep_workers.custom.replay import Outcome, Pass, Replay, Slopes, recorded
from risksweep_workers.custom.wiring import KEY, KEY_BASE, Factory, Wiring
from risksweep_workers.losses import Loss, Scores
from risksweep_workers.models.base import Gradient, Predictions, Thetas

FEWEST_STACKED = 3  # `vmap` costs about as much as running the module this many times
# Fewer steps would not repay the loading of the recorder. A tenth of them repay a later record.
RECORDED_AFTER = 400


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
        stacked = self._stacks(runs.numel()) and not random
        replayable = stacked and theta.is_contiguous() and out.is_contiguous()
        if replayable:
            flat = theta.view(runs.numel(), -1)
            own, outputs = wiring.views(flat), wiring.views(out.view(flat.shape))[held:]

        def keep(at: Any, places: list[Tensor], found: list[Tensor]) -> None:
            for view, values in zip(places, found, strict=True):
                view[at] = values.detach().reshape(view[at].shape)

        def step(forward: Callable[..., Any], at: Any, x: Tensor, y: Scores) -> None:
            """For the run `at`, or for all. The first axis of x says how many there are."""
            with differentiating():
                tensors = wiring.copies(theta[at].reshape(*x.shape[:-2], -1), theta.dtype)
                found, state = self._pass(forward, tensors, _own(x), partial(_slopes, loss, y))
            keep(at, gradients + states, found + state[: len(states)])

        def write(lifted: Tensor, y: Scores) -> None:
            x, y = (rows.expand(*runs, -1, -1) for rows in (lifted, y))
            out[..., : wiring.untrained] = 0
            if stacked:
                x = x.reshape(-1, *x.shape[-2:])
            with wiring.running(self.training, x) as forward:
                if replayable and (replay := self._replay(forward, flat, x)):
                    tensors = wiring.with_own_state(own)
                    state = replay(tensors, _own(x), outputs, partial(_slopes, loss, y))
                    keep(..., states, state[: len(states)])
                elif stacked:
                    step(torch.func.vmap(forward), ..., x, y)
                else:
                    with borrowed_generators(theta.device) as seed:
                        for at in product(*map(range, runs)):
                            if random:
                                seed(_advance(theta[at][:KEY]))
                            step(forward, at, x[at], y[at])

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

    def _replay(self, forward: Callable[..., Any], theta: Tensor, x: Tensor) -> Replay | None:
        """The record of the pass under `vmap`, once this shape has come up often enough."""
        uses, records = _history(self.wiring.factory, self.training)
        if (key := (x.shape, x.dtype, x.device)) not in records:
            uses[key] += 1
            if uses[key] < RECORDED_AFTER / (10 if records else 1):
                return None
            records[key] = None  # whatever cannot be recorded still runs plainly
            plain = partial(self._pass, torch.func.vmap(forward))
            with suppress(Exception), differentiating():
                records[key] = self._checked(plain, theta, x)
        return records[key]

    def _checked(self, plain: Pass, theta: Annotated[Tensor, "run p"], x: Tensor) -> Replay | None:
        """A record that reads the weights where θ holds them, if it does what `plain` does."""
        wiring, held = self.wiring, len(self.wiring.state)
        own, out = theta.clone(), torch.zeros_like(theta)

        def arguments() -> tuple[list[Tensor], Tensor, list[Tensor]]:
            return wiring.with_own_state(wiring.views(own)), _own(x), wiring.views(out)[held:]

        gradients, state = plain(wiring.copies(theta, theta.dtype), _own(x), torch.cos)
        replay, out = recorded(plain, *arguments()), torch.zeros_like(theta)
        alike = all(map(agree, state, replay(*arguments(), torch.cos), strict=True))
        # Gradients share one scale: that of a bias before a batch norm is mere rounding.
        joined = torch.cat([each.reshape(len(theta), -1) for each in gradients], 1)
        alike &= agree(joined, out[:, wiring.untrained :])
        return replay if alike and torch.allclose(own, theta, 0, 0, equal_nan=True) else None

    def _stacks(self, runs: int) -> bool:
        return self.habits.stacks and runs >= FEWEST_STACKED


@lru_cache(maxsize=256)
def _history(
    factory: Factory, training: bool
) -> tuple[Counter[Hashable], dict[Hashable, Replay | None]]:
    """How often each shape has come up in this process, and its record."""
    return Counter(), {}


def _own(x: Tensor) -> Tensor:
    """A copy, which the module may change."""
    return x.clone(memory_format=torch.contiguous_format)


def _slopes(loss: Loss, y: Scores, scores: Tensor) -> Tensor:
    found = loss.gradient(scores.mT.reshape(y.shape).to(y.dtype), y)
    return found.mT.reshape(scores.shape).to(scores.dtype)


def _advance(key: Annotated[Tensor, "2"]) -> int:
    """Take a step of the 48-bit generator of `drand48`, in place, and return its top 32 bits."""
    # The key of a run that has diverged may be NaN.
    high, low = map(int, key.nan_to_num().tolist())
    number = ((high * KEY_BASE + low) * 0x5DEECE66D + 11) % KEY_BASE**2
    key[0], key[1] = divmod(number, KEY_BASE)
    return number >> 16
