"""Random streams, one per (seed, purpose).

Draws come from NumPy, in float64 on the CPU, so every device and dtype sees the same numbers.
Arrays are filled row by row, which makes a smaller draw a prefix of a larger one.
"""

from collections.abc import Callable, Sequence
from copy import copy
from enum import IntEnum
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


class Purpose(IntEnum):
    """These numbers seed the streams: changing one changes results."""

    INPUTS = 0
    NOISE = 1
    FEATURES = 2
    FEATURE_BIASES = 3
    INITIAL_WEIGHTS = 4
    BATCH_ORDER = 5
    TEST = 6
    REFERENCE = 7
    TEACHER = 8
    GRADIENT_NOISE = 9


def stream(seed: int, purpose: Purpose, replicate: bool = False) -> np.random.Generator:
    key = (int(purpose), 1) if replicate else (int(purpose),)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Streams:
    """One purpose's stream for each of several seeds. Each draw continues the last."""

    def __init__(
        self, seeds: Sequence[int], purpose: Purpose, device: torch.device, replicate: bool = False
    ) -> None:
        self.generators = [stream(seed, purpose, replicate) for seed in seeds]
        self.device = device

    @cached_property
    def companion(self) -> Streams:
        """Independent streams of the same seeds, for the labels of the inputs that these give."""
        companion = copy(self)
        companion.generators = [generator.spawn(1)[0] for generator in self.generators]
        return companion

    def normal(self, *shape: int) -> Tensor:
        """Draw N(0, 1) values of shape (seed, *shape)."""
        return self._filled(np.random.Generator.standard_normal, shape)

    def uniform(self, *shape: int) -> Tensor:
        """Draw values on [0, 1) of shape (seed, *shape)."""
        return self._filled(np.random.Generator.random, shape)

    def _filled(self, draw: Callable[..., object], shape: tuple[int, ...]) -> Tensor:
        values = np.empty((len(self.generators), *shape))
        for generator, out in zip(self.generators, values, strict=True):
            draw(generator, out=out)
        return torch.from_numpy(values).to(self.device)
