"""A teacher's target function f⋆. It belongs to the distribution, so no seed changes it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from annotated_types import Ge, Le
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.custom.code import PROBED_ROWS, RowFunction, loaded
from risksweep_workers.distributions.inputs import Inputs
from risksweep_workers.functions import LINKS, Identity, Link, Relu
from risksweep_workers.linalg import matmul
from risksweep_workers.settings import Attachment, OneOf
from risksweep_workers.streams import Purpose, Streams, stream

Function = Callable[[Annotated[Tensor, "... n d"]], Annotated[Tensor, "... n"]]
Weights = Literal["flat", "decaying", "random"]


@dataclass(frozen=True, eq=False)
class Ridges:
    """f⋆(x) = Σ outerₖ·link(⟨innerₖ,x⟩ + offsetₖ)."""

    outer: Annotated[Tensor, "k"]
    inner: Annotated[Tensor, "k d"]
    offset: Annotated[Tensor, "k"]
    link: Link

    def __call__(self, x: Tensor) -> Tensor:
        units = self.link(matmul(x, self.inner.T).add_(self.offset))
        return units[..., 0] * self.outer if len(self.outer) == 1 else matmul(units, self.outer)


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    signal: Annotated[float, Ge(-1e100), Le(1e100)] = 1.0

    @abstractmethod
    def function(self, inputs: Inputs, d: int, device: torch.device) -> Function: ...

    def one_signed(self, inputs: Inputs, d: int) -> bool:
        """Whether almost every x gets the same sign, counting zero as positive."""
        return self.signal == 0


class Constant(Target):
    """1."""

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        return _ridges([self.signal], np.zeros((1, d)), [1.0], Identity(), device)

    def one_signed(self, inputs: Inputs, d: int) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class LinearTarget(Target):
    """⟨w,x⟩."""

    weights: Weights = "flat"

    link: ClassVar[Link] = Identity()

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        return _ridges([self.signal], unit_vector(self.weights, d)[None], [0.0], self.link, device)

    def one_signed(self, inputs: Inputs, d: int) -> bool:
        positive = (inputs.bounds(d) or (-1, 1))[0] >= 0
        return self.signal == 0 or (positive and np.ptp(np.sign(unit_vector(self.weights, d))) == 0)


@dataclass(frozen=True, kw_only=True)
class SingleIndex(Target):
    """link(z), where z is ⟨w,x⟩ standardised."""

    weights: Weights = "flat"
    link: Annotated[Link, OneOf(LINKS, "tanh")]

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        inner, offset = _standardised(unit_vector(self.weights, d)[None], inputs)
        return _ridges([self.signal], inner, offset, self.link, device)

    def one_signed(self, inputs: Inputs, d: int) -> bool:
        return self.signal == 0 or (self.link == Relu() and self.signal > 0)


@dataclass(frozen=True, kw_only=True)
class TwoLayerTarget(Target):
    """Σ link(zₖ) / √teacher_width, where zₖ is ⟨wₖ,x⟩ standardised, for random wₖ."""

    teacher_width: Annotated[int, Ge(1), Le(1024)] = 4
    link: Annotated[Link, OneOf(LINKS, "relu")]

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        w = stream(0, Purpose.TEACHER).standard_normal((self.teacher_width, d))
        outer = np.full(self.teacher_width, self.signal / math.sqrt(self.teacher_width))
        return _ridges(outer, *_standardised(w, inputs), self.link, device)

    def one_signed(self, inputs: Inputs, d: int) -> bool:
        return self.signal == 0 or (self.link == Relu() and self.signal > 0)


class Lipschitz(Target):
    """A sum of five triangle waves in s = Σ|xⱼ − cⱼ| / √d, with Lipschitz constant 1.

    |∇s| = 1, and the waves' slopes sum to 1 where they rise together. Each wave has a third of
    the period and slope of the last. All have a trough at the mean of s, whose spread does not
    depend on d, so the target neither fades nor turns additive as d grows.
    """

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Function:
        sd = inputs.sd(d)
        # Off the mean, so that the target has no symmetry for a model to match or to miss.
        centre = torch.from_numpy(inputs.mean + sd / 3).to(device)
        typical = inputs.mean_distance(1 / 3) * sd.sum() / math.sqrt(d)
        periods = 4 * math.sqrt(np.mean(sd**2)) / 3.0 ** np.arange(5)
        slopes = self.signal * 3.0 ** np.arange(4, -1, -1) / 121

        def waves(x: Tensor) -> Tensor:
            s = (x - centre).abs_().sum(-1).div_(math.sqrt(d)).sub_(typical)
            total = torch.zeros_like(s)
            for period, slope in zip(periods.tolist(), slopes.tolist(), strict=True):
                turns = s / period
                total.add_(turns.sub_(turns.round()).abs_().sub_(0.25), alpha=slope * period)
            return total

        return waves


@dataclass(frozen=True, kw_only=True)
class CustomTarget(Target):
    """The user's function, from x of shape (rows, d) to a value for each row."""

    target_code: Attachment

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Function:
        values = _as_target(self.target_code)
        return lambda x: self.signal * values(x)[..., 0]

    def check(self, inputs: Inputs, d: int) -> None:
        _check_target(self.target_code, inputs, d)


def _as_target(code: Attachment) -> RowFunction:
    return RowFunction(code, loaded(code), 1, "a target")


@lru_cache(maxsize=1024)
def _check_target(code: Attachment, inputs: Inputs, d: int) -> None:
    streams = Streams([0], Purpose.REFERENCE, torch.device("cpu"))
    _as_target(code).check(inputs.draw(streams, PROBED_ROWS, d)[0])


def unit_vector(weights: Weights, d: int) -> NDArray[np.float64]:
    w = np.ones(d)
    if weights == "decaying":
        w /= np.arange(1, d + 1)
    elif weights == "random":
        w = stream(0, Purpose.TEACHER).standard_normal(d)
    return np.asarray(w / np.linalg.norm(w))


def _standardised(
    w: NDArray[np.float64], inputs: Inputs
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scale each row w, and find its offset b, so that ⟨w,x⟩ + b has mean 0 and variance 1."""
    w = w / np.linalg.norm(w * inputs.sd(w.shape[1]), axis=1, keepdims=True)
    return w, -inputs.mean * w.sum(1)


def _ridges(
    outer: object, inner: object, offset: object, link: Link, device: torch.device
) -> Ridges:
    outer, inner, offset = (
        torch.tensor(values, dtype=torch.float64, device=device)
        for values in (outer, inner, offset)
    )
    return Ridges(outer, inner, offset, link)


TARGETS: dict[str, type[Target]] = {
    "constant": Constant,
    "linear": LinearTarget,
    "single_index": SingleIndex,
    "two_layer": TwoLayerTarget,
    "lipschitz": Lipschitz,
    "custom": CustomTarget,
}
