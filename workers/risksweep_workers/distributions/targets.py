"""A teacher's target function f⋆. It belongs to the distribution, so no seed changes it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from annotated_types import Ge, Le
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.distributions.inputs import Inputs
from risksweep_workers.functions import LINKS, Identity, Link
from risksweep_workers.linalg import matmul
from risksweep_workers.settings import OneOf
from risksweep_workers.streams import Purpose, stream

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
        return matmul(self.link(matmul(x, self.inner.T).add_(self.offset)), self.outer)


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    signal: Annotated[float, Ge(-1e100), Le(1e100)] = 1.0

    @abstractmethod
    def function(self, inputs: Inputs, d: int, device: torch.device) -> Function: ...


class Constant(Target):
    """1."""

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        return _ridges([self.signal], np.zeros((1, d)), [1.0], Identity(), device)


@dataclass(frozen=True, kw_only=True)
class LinearTarget(Target):
    """⟨w,x⟩."""

    weights: Weights = "flat"

    link: ClassVar[Link] = Identity()

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        return _ridges([self.signal], unit_vector(self.weights, d)[None], [0.0], self.link, device)


@dataclass(frozen=True, kw_only=True)
class SingleIndex(Target):
    """link(z), where z is ⟨w,x⟩ standardised."""

    weights: Weights = "flat"
    link: Annotated[Link, OneOf(LINKS, "tanh")]

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        inner, offset = _standardised(unit_vector(self.weights, d)[None], inputs)
        return _ridges([self.signal], inner, offset, self.link, device)


@dataclass(frozen=True, kw_only=True)
class TwoLayerTarget(Target):
    """Σ link(zₖ) / √teacher_width, where zₖ is ⟨wₖ,x⟩ standardised, for random wₖ."""

    teacher_width: Annotated[int, Ge(1), Le(1024)] = 4
    link: Annotated[Link, OneOf(LINKS, "relu")]

    def function(self, inputs: Inputs, d: int, device: torch.device) -> Ridges:
        w = stream(0, Purpose.TEACHER).standard_normal((self.teacher_width, d))
        outer = np.full(self.teacher_width, self.signal / math.sqrt(self.teacher_width))
        return _ridges(outer, *_standardised(w, inputs), self.link, device)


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
}
