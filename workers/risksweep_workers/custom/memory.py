"""Runs share one module, which works on copies of θ. Refuse one that keeps anything elsewhere."""

from numbers import Real
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.custom.code import CodeError, agree, borrowed_generators
from risksweep_workers.custom.wiring import Factory, Wiring

FAR = 1e3  # a step that takes a weight outside any bound that a module may hold it to


def check_memory(factory: Factory, x: Annotated[Tensor, "n d"]) -> None:
    code, (module, _) = factory.code, factory.build(0)
    if any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters()):
        remedy = "hook a copy of it inside forward"
        raise CodeError.of(code, f"has a hook on a parameter, which would never run; {remedy}")

    fresh, used = Wiring(factory), Wiring(factory)
    theta = fresh.start(0).to(x)
    _probe(used, theta, x[torch.arange(len(x), device=x.device) // 2])
    alike = agree(_probe(fresh, theta, x), _probe(used, theta, x))
    if (name := _difference(fresh.module, used.module, "self", set())) or not alike:
        problem = f"keeps {name or 'something'} from one call to the next, which runs would share"
        remedy = "hold it in a buffer from the start, and draw from torch's global generator"
        raise CodeError.of(code, f"{problem}; {remedy}")

    for shift in (0, FAR, -FAR):
        moved = theta.clone()
        moved[used.untrained :] += shift
        try:
            _probe(used, moved, x)
        except CodeError:
            continue  # it need not be defined so far out
        given = used.views(moved)[len(used.state) :]
        if not all(map(torch.equal, given, (slot.read() for slot in used.weights), strict=True)):
            remedy = "compute with a constrained copy, and leave the parameter as it is"
            raise CodeError.of(code, f"changes a trained parameter in forward; {remedy}")


def _probe(wiring: Wiring, theta: Tensor, x: Tensor) -> Tensor:
    """The scores in train mode, with the same random numbers each time."""
    with torch.no_grad(), borrowed_generators(x.device) as seed:
        seed(0)
        return wiring.scores(theta, x, training=True)


def _difference(one: Any, other: Any, name: str, seen: set[int]) -> str | None:
    """The name of a number that two like objects differ in. A log that only grows has none."""
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        comparable = one.shape == other.shape and not (one.is_sparse or one.is_complex())
        return name if comparable and not agree(one, other) else None
    if isinstance(one, Real | np.ndarray):
        return name if repr(one) != repr(other) else None  # which lets NaN equal NaN
    if type(one) is not type(other) or one is other or id(one) in seen:
        return None
    seen.add(id(one))
    if isinstance(one, dict | list | tuple):
        values = (each.values() if isinstance(each, dict) else each for each in (one, other))
        pairs = zip(*values, strict=True) if len(one) == len(other) else ()
        parts = [(*pair, name) for pair in pairs]
    else:
        own, others = (getattr(each, "__dict__", {}) for each in (one, other))
        parts = [(value, others.get(key), f"self.{key}") for key, value in own.items()]
    return next(filter(None, (_difference(a, b, key, seen) for a, b, key in parts)), None)
