"""Find out on a few rows what the user's module is like, or what is wrong with it."""

import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from risksweep_workers.custom.code import (
    PROBED_ROWS,
    CodeError,
    agree,
    borrowed_generators,
    differentiating,
)
from risksweep_workers.custom.memory import check_memory
from risksweep_workers.custom.passes import FEWEST_STACKED, Habits, Passes
from risksweep_workers.custom.wiring import KEY, Factory, Wiring
from risksweep_workers.distributions.base import Distribution, Sample
from risksweep_workers.losses import Square
from risksweep_workers.settings import Attachment

RANDOM_TRIES = 4


@dataclass(frozen=True)
class Survey:
    habits: Habits
    size: int  # of θ
    untrained: int  # its leading entries
    modal: bool  # true if it trains as another function than it predicts with
    seeded: bool  # true if the seed changes its state, and so its class
    lone_row: bool  # true if it can train on a batch of one
    singles: bool  # true if it runs in float32
    units: int  # values that one row passes through
    calls: int  # to torch, in one forward pass

    @property
    def stacks_steps(self) -> bool:
        return self.habits.stacks and not self.habits.random


@lru_cache(maxsize=1024)
def survey(code: Attachment, m: int | None, data: Distribution) -> Survey:
    with torch.inference_mode(False), torch.no_grad(), borrowed_generators() as seed:
        seed(0)
        wiring = Wiring(Factory(code, data.d, m, data.outputs))
        if not wiring.weights:
            raise CodeError.of(code, "has no parameter to train")
        theta = torch.stack([wiring.start(each) for each in range(FEWEST_STACKED)])
        x = probe_sample(data).x[0]
        habits = Habits(doubles=_works(lambda: wiring.scores(theta[0], x, False)))
        if not habits.doubles:
            theta, x = theta.float(), x.float()
        scores = _check_predictions(wiring, theta, x)

        before = _generator_states()
        trained = [wiring.scores(theta[0], x, True) for _ in range(RANDOM_TRIES)]
        habits = replace(habits, random=_generator_states() != before)
        units, calls = _work(wiring, theta[0], x)
        check_memory(wiring.factory, x)
        moved, gradient = _step(Passes(wiring, habits), theta, x)
        habits = replace(habits, remembers=not torch.equal(moved[:, KEY:], theta[:, KEY:]))

        def stacked() -> bool:
            loop, stack = Passes(wiring, habits), Passes(wiring, replace(habits, stacks=True))
            pairs = zip((moved, gradient), _step(stack, theta, x), strict=True)
            steps_alike = all(agree(a[:, KEY:], b[:, KEY:]) for a, b in pairs)
            return steps_alike and agree(*(p.predict(x[None], theta[None]) for p in (loop, stack)))

        state = theta[:, KEY : wiring.untrained]
        return Survey(
            habits=replace(habits, stacks=_works(stacked, strictly=True)),
            size=wiring.size,
            untrained=wiring.untrained,
            modal=habits.random or habits.remembers or not agree(scores, trained[0]),
            seeded=not (state == state[0]).all(),
            lone_row=_works(lambda: wiring.scores(theta[0], x[:1], True)),
            singles=_works(lambda: wiring.scores(theta[0], x.float(), True)),
            units=units + data.d,  # each stacked run gets a copy of its rows
            calls=calls,
        )


def probe_sample(data: Distribution) -> Sample:
    """Rows of the data itself, since code need not be defined at others."""
    cpu, n = (
        torch.device("cpu"),
        next(n for n in range(PROBED_ROWS, 0, -1) if not data.shortage(n, False)),
    )
    split = data.split([0], cpu, n, n, False)
    x, y = split.sample if split else data.sample(data.population(cpu), [0], n)
    rows = torch.arange(PROBED_ROWS, device=cpu) % n
    return Sample(x[:, rows], y[..., rows])


def _check_predictions(wiring: Wiring, theta: Tensor, x: Tensor) -> Tensor:
    """In eval mode a score must follow from θ and its own row, or no risk has a meaning."""
    code, scores = wiring.code, wiring.scores(theta[0], x, False)
    if not agree(scores, wiring.scores(theta[0], x, False)):
        remedy = "draw random numbers only if self.training"
        raise CodeError.of(code, f"gives random scores in eval mode; {remedy}")
    if not agree(scores[: PROBED_ROWS // 2], wiring.scores(theta[0], x[: PROBED_ROWS // 2], False)):
        remedy = "use running statistics, or normalise each row alone"
        raise CodeError.of(code, f"mixes the rows of a batch in eval mode; {remedy}")

    own = Wiring(wiring.factory, seed=1)
    if not torch.equal(own.start(1).to(x.dtype), theta[1]):
        remedy = "draw them from torch's global generator, which each job seeds"
        raise CodeError.of(code, f"builds other weights each time from one seed; {remedy}")
    if not agree(own.scores(theta[1], x, False), wiring.scores(theta[1], x, False)):
        remedy = "keep what is drawn in parameters or buffers"
        raise CodeError.of(code, f"holds random values outside its tensors; {remedy}")
    return scores


def _step(passes: Passes, theta: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """θ after a pass in train mode, and the gradient."""
    moved, gradient = theta.clone(), torch.empty_like(theta)
    y = x.new_ones(passes.wiring.factory.outputs, len(x))
    passes.gradient(moved, Square(), gradient)(x, y)
    return moved, gradient


def _works(attempt: Callable[[], object], strictly: bool = False) -> bool:
    """`vmap` warns where it would only loop, and more slowly than we do."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error" if strictly else "ignore")
            return attempt() is not False
    except CodeError:
        return False


def _generator_states() -> object:
    of_numpy: Any = np.random.get_state()
    return bytes(torch.get_rng_state().numpy()), bytes(of_numpy[1]), of_numpy[2], random.getstate()


class _Tally(TorchFunctionMode):
    """Counts calls, and the values that they return or keep for the backward pass."""

    calls = values = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.calls += 1
            self.keep(result)
        return result

    def keep(self, tensor: Tensor) -> None:
        self.values += tensor.numel()


def _work(wiring: Wiring, theta: Tensor, x: Tensor) -> tuple[int, int]:
    """The values per row and the calls of a pass in train mode, which must be differentiable."""
    tallies = [_Tally(), _Tally()]
    for tally, rows in zip(tallies, (x, x[: PROBED_ROWS // 2]), strict=True):
        with differentiating(), wiring.running(True, x) as forward:
            tensors = wiring.copies(theta, x.dtype)
            for weight in tensors[len(wiring.state) :]:
                weight.requires_grad_()
            with tally, torch.autograd.graph.saved_tensors_hooks(tally.keep, lambda _: x):
                scores = forward(tensors, rows.clone())[0]
        if not scores.requires_grad:
            remedy = "look for detach, no_grad or a trip through NumPy"
            raise CodeError.of(wiring.code, f"is not differentiable in its parameters; {remedy}")
    return max((tallies[0].values - tallies[1].values) // (PROBED_ROWS // 2), 1), tallies[0].calls
