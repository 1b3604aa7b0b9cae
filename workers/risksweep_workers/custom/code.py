"""Calling the user's code: with its random numbers seeded, and its errors put in its own terms."""

import random
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from risksweep_workers.settings import Attachment

LONGEST_CAUSE = 400  # characters
PROBED_ROWS = 14  # an unusual size for a layer, so that a transposed result is noticed


class Code(Protocol):
    """The content of an attachment that holds code."""

    def load(self) -> Any:
        """The object that the user named."""

    def place(self, filename: str) -> str | None:
        """A short name for this source file, if it is one of the user's."""


class CodeError(Exception):
    """A fault in the user's code. The message names the code and the cause."""

    @staticmethod
    def of(code: Attachment, problem: str) -> CodeError:
        return CodeError(f"{code.name} {problem}")


def loaded(code: Attachment) -> Any:
    with blaming(code, "cannot be loaded"):
        return code.content.load()


@contextmanager
def blaming(code: Attachment, doing: str = "failed") -> Iterator[None]:
    """Turn an exception into one line, which points at the innermost of the user's frames."""
    try:
        yield
    except CodeError, MemoryError, torch.OutOfMemoryError:
        raise
    except (Exception, SystemExit) as error:
        content: Code = code.content
        frames = [
            (f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)
        ]
        places = [f" at {name} line {line}" for at, line in frames if (name := content.place(at))]
        cause = " ".join(str(error).split())[:LONGEST_CAUSE]
        problem = f"{doing}{''.join(places[-1:])}: {type(error).__name__}: {cause}"
        raise CodeError.of(code, problem) from None


@contextmanager
def borrowed_generators(device: torch.device | None = None) -> Iterator[Callable[[int], None]]:
    """Lend the global generators of torch, NumPy and Python. Yield a function that seeds them."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index or 0])
    states = [generator.get_state() for generator in generators]
    of_numpy, of_python = np.random.get_state(), random.getstate()

    def seed(number: int) -> None:
        for generator in generators:
            generator.manual_seed(number)
        np.random.seed(number)
        random.seed(number)

    try:
        yield seed
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        np.random.set_state(of_numpy)
        random.setstate(of_python)


@contextmanager
def seeded(generator: np.random.Generator) -> Iterator[None]:
    """Make the global generators follow from this one, for the length of the block."""
    with borrowed_generators() as seed:
        seed(int(generator.integers(2**32)))
        yield


@contextmanager
def differentiating() -> Iterator[None]:
    """Switch autograd on. Tensors from outside the block must be cloned before it can use them."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def numbers(code: Attachment, values: object, what: str) -> NDArray[np.float64]:
    """A copy in float64 of an array that the user's code returned."""
    if isinstance(values, Tensor) and not values.is_complex():
        values = values.detach().cpu().double().numpy()
    with blaming(code, f"returned {what} that is not an array"):
        array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        kind = array.dtype if array.ndim else type(values).__name__
        raise CodeError.of(code, f"must return {what} as real numbers, not {kind}")
    if not np.isfinite(array).all():
        raise CodeError.of(code, f"returned {what} with NaN or infinity in it")
    return array.astype(np.float64)


def by_row(
    code: Attachment, shape: tuple[int, ...], rows: int, columns: int, what: str
) -> tuple[int, int]:
    """Check for (rows, columns), whose axes of length 1 may be missing, and return that shape."""
    full = rows, columns
    squeezed = tuple(size for size in full if size != 1)
    if shape not in (full, squeezed, (rows,) if columns == 1 else full):
        wanted = f"({rows},) or ({rows}, 1)" if columns == 1 else str(full)
        raise CodeError.of(code, f"must return {what} of shape {wanted} here, not {shape}")
    return full


class RowFunction:
    """The user's function of rows x, written for NumPy or for torch, as one of tensors."""

    def __init__(self, code: Attachment, function: Any, columns: int, what: str) -> None:
        self.code, self.function, self.columns, self.what = code, function, columns, what
        self.takes_tensors = False

    def __call__(self, x: Tensor) -> Tensor:
        """From (..., n, d) to (..., n, columns)."""
        rows = x.reshape(-1, x.shape[-1]).cpu()
        with blaming(self.code):
            values = numbers(self.code, self._call(rows), self.what)
        by_row(self.code, values.shape, len(rows), self.columns, self.what)
        return torch.from_numpy(values).to(x.device).reshape(*x.shape[:-1], self.columns)

    def check(self, x: Tensor) -> None:
        """Raise unless each of these rows' values follows from that row alone."""
        with borrowed_generators():
            whole, half = self(x), self(x[: len(x) // 2])
        if not agree(whole[: len(half)], half):
            problem = "is random, or depends on the other rows; make it a function of one row"
            raise CodeError.of(self.code, f"gives a row {self.what} that {problem}")

    def _call(self, rows: Tensor) -> object:
        """Each call gets a copy, which the function may overwrite."""
        if not self.takes_tensors:
            try:
                return self.function(rows.numpy().copy())
            except (TypeError, AttributeError) as error:
                if "ndarray" not in str(error) and "dim" not in str(error):
                    raise
                self.takes_tensors = True
        return self.function(rows.clone())


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by no more than float32's rounding, on the scale of the largest."""
    if not first.numel():
        return True
    first, second = (values.detach().double().nan_to_num(0, 0, 0) for values in (first, second))
    return bool((first - second).abs().max() <= 1e-4 * first.abs().max())
