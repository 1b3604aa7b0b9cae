"""A torch module as a function of one flat vector.

θ = (key, state, weights). The weights are the trained parameters. The state is every other tensor:
frozen parameters, buffers and plain attributes. The key seeds a module that draws random numbers
as it trains. So a copy of θ is a whole checkpoint, and a run needs nothing of its neighbours.
"""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from risksweep_workers.custom.code import CodeError, blaming, by_row, loaded, seeded
from risksweep_workers.settings import Attachment
from risksweep_workers.streams import Purpose, stream

KEY = 2  # entries of θ, each a whole number below KEY_BASE, which float32 holds exactly
KEY_BASE = 2**24
ARGUMENTS = ("d", "m", "outputs")
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Factory:
    """The user's `name(d, m, outputs)`, with its arguments."""

    code: Attachment
    d: int
    m: int | None
    outputs: int

    def build(self, seed: int) -> tuple[nn.Module, list[int]]:
        """A seed's module and its key."""
        generator, function = stream(seed, Purpose.INITIAL_WEIGHTS), loaded(self.code)
        given = {"d": self.d, "m": self.m, "outputs": self.outputs}
        arguments = [
            (p, p.default if given[role] is None and p.default is not p.empty else given[role])
            for role, p in parameters_of(self.code).items()
        ]
        leading = [value for p, value in arguments if p.kind is p.POSITIONAL_ONLY]
        named = {p.name: value for p, value in arguments if p.kind is not p.POSITIONAL_ONLY}
        doing = "failed" + " with m = None (the spec gives no m)" * (None in named.values())
        with seeded(generator), torch.inference_mode(False), blaming(self.code, doing):
            with torch.device("cpu"):
                module = function(*leading, **named)
            if not isinstance(module, nn.Module):
                kind = type(module).__name__
                raise CodeError.of(self.code, f"must return a torch.nn.Module, not {kind}")
            if any(map(nn.parameter.is_lazy, module.parameters())):
                module.eval()(torch.zeros(2, self.d, device="cpu"))
        return module, generator.integers(KEY_BASE, size=KEY).tolist()


def parameters_of(code: Attachment) -> dict[str, inspect.Parameter]:
    """The factory's parameters for d, m and outputs: by name if it uses ours, else by position."""
    factory = loaded(code)
    if isinstance(factory, nn.Module):
        remedy = "give a function (d, m, outputs) that builds one, so that each seed has its own"
        raise CodeError.of(code, f"is a module that is already built; {remedy}")
    with blaming(code, "is not a function"):
        signature = inspect.signature(factory, annotation_format=Format.STRING)
    found = [p for p in signature.parameters.values() if p.kind not in VARIADIC]
    required = [p for p in found if p.default is p.empty]
    if all(p.name in ARGUMENTS for p in required):
        return {p.name: p for p in found if p.name in ARGUMENTS}
    leading = dict(zip(ARGUMENTS, found, strict=False))
    misplaced = any(p.name in ARGUMENTS and p.name != role for role, p in leading.items())
    if len(leading) == len(ARGUMENTS) >= len(required) and not misplaced:
        return leading
    names = ", ".join(p.name for p in found)
    raise CodeError.of(code, f"takes ({names}); it must take (d, m, outputs), or some by name")


@dataclass(frozen=True)
class Slot:
    """One tensor, and every place where the module holds it: several, if it is tied."""

    tensor: Tensor
    places: list[tuple[dict[str, Any], str]]

    @property
    def trained(self) -> bool:
        return isinstance(self.tensor, nn.Parameter) and self.tensor.requires_grad

    def fill(self, tensor: Tensor) -> None:
        for table, name in self.places:
            table[name] = tensor

    def read(self) -> Tensor:
        table, name = self.places[0]
        tensor: Tensor = table[name]
        return tensor

    def copy(self, values: Tensor) -> Tensor:
        """Indices and masks keep their own type."""
        dtype = values.dtype if self.tensor.is_floating_point() else self.tensor.dtype
        return values.to(dtype).clone(memory_format=torch.contiguous_format)


def slots_of(module: nn.Module) -> tuple[list[Slot], list[Slot], list[Slot]]:
    """The state, the weights, and the constants: masks with infinities, which would spoil θ."""
    found: dict[int, Slot] = {}
    for part in module.modules():
        tables: list[dict[str, Any]] = [part._parameters, part._buffers, vars(part)]
        for table in tables:
            for name, value in table.items():
                if isinstance(value, Tensor):
                    found.setdefault(id(value), Slot(value, [])).places.append((table, name))
    if any(slot.tensor.is_complex() for slot in found.values()):
        raise TypeError("complex tensors are not supported; hold their two real parts")
    rest = [(slot, slot.tensor.isfinite().all()) for slot in found.values() if not slot.trained]
    return (
        [slot for slot, finite in rest if finite],
        [slot for slot in found.values() if slot.trained],
        [slot for slot, finite in rest if not finite],
    )


class Wiring:
    """A private copy of the module, which runs on whatever tensors it is handed."""

    def __init__(self, factory: Factory, seed: int = 0) -> None:
        self.factory, self.code = factory, factory.code
        module, _ = factory.build(seed)
        with torch.inference_mode(False), blaming(self.code, "cannot be copied"):
            # A tensor that is computed from parameters can be copied only without its history.
            computed = (slot.tensor for slot in slots_of(module)[0] if not slot.tensor.is_leaf)
            self.module = copy.deepcopy(module, {id(t): t.detach().clone() for t in computed})
            self.state, self.weights, self.constants = slots_of(self.module)
        self.training: bool | None = None
        self.slots = self.state + self.weights
        self.sizes = [slot.tensor.numel() for slot in self.slots]
        self.untrained = KEY + sum(self.sizes[: len(self.state)])
        self.size = KEY + sum(self.sizes)

    def start(self, seed: int) -> Annotated[Tensor, "p"]:
        """A seed's first θ, in float64 on the CPU."""
        module, key = self.factory.build(seed)
        state, weights, _ = slots_of(module)
        tensors = [slot.tensor.detach() for slot in state + weights]
        if [tensor.shape for tensor in tensors] != [slot.tensor.shape for slot in self.slots]:
            raise CodeError.of(self.code, "builds other layers for each seed; fix their sizes")
        parts = [torch.tensor(key, device="cpu"), *tensors]
        return torch.cat([part.cpu().double().flatten() for part in parts])

    def views(self, theta: Annotated[Tensor, "... p"]) -> list[Tensor]:
        """The state's tensors and then the weights, each with θ's leading axes."""
        parts = zip(theta[..., KEY:].split(self.sizes, -1), self.slots, strict=True)
        return [part.view(theta.shape[:-1] + slot.tensor.shape) for part, slot in parts]

    def copies(self, theta: Annotated[Tensor, "... p"], dtype: torch.dtype) -> list[Tensor]:
        """The same, as tensors of their own, which the module may change."""
        return list(map(Slot.copy, self.slots, self.views(theta.to(dtype)), strict=True))

    def with_own_state(self, views: list[Tensor]) -> list[Tensor]:
        """Copies of the state's views, and the weights' as they are."""
        held = len(self.state)
        return [*map(Slot.copy, self.state, views[:held], strict=True), *views[held:]]

    @contextmanager
    def running(self, training: bool, x: Tensor) -> Iterator[Callable[..., Any]]:
        """Yield `_forward`, for inputs of the type and device of x."""
        if training != self.training:
            self.module.train(training)
            self.training = training
        for slot in self.constants:
            with torch.inference_mode(False):
                slot.fill(slot.tensor.to(x.device, x.dtype))
        with blaming(self.code):
            yield self._forward

    def scores(self, theta: Annotated[Tensor, "p"], x: Tensor, training: bool) -> Tensor:
        """One run's scores, on copies of θ and x."""
        with self.running(training, x) as forward:
            scores: Tensor = forward(self.copies(theta, x.dtype), x.clone())[0]
        return scores

    def _forward(
        self, tensors: Sequence[Tensor], x: Annotated[Tensor, "n d"]
    ) -> tuple[Annotated[Tensor, "n output"], list[Tensor]]:
        """The scores, and the state that the module is left in."""
        for slot, tensor in zip(self.slots, tensors, strict=True):
            slot.fill(tensor)
        scores = self.module(x)
        if not (isinstance(scores, Tensor) and scores.is_floating_point()):
            kind = scores.dtype if isinstance(scores, Tensor) else type(scores).__name__
            raise CodeError.of(self.code, f"must return scores as a float tensor, not {kind}")
        shape = by_row(self.code, tuple(scores.shape), len(x), self.factory.outputs, "scores")
        return scores.reshape(shape), [slot.read() for slot in self.state]
