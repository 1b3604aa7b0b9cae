"""Time the core on one GPU beside a `torch.func` ensemble on the same GPU, on the nets workload.

It needs only the core's libraries: PYTHONPATH=workers python -m benchmarks.cuda
Both sides draw their data on the host and pay for that. The target is 5×.
"""

import argparse
import sys
import time
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from risksweep_workers.batch import Batch, run_batch
from risksweep_workers.cell import Cell
from risksweep_workers.columns import Status, concatenate
from risksweep_workers.settings import DefaultBy, declared, marker
from risksweep_workers.streams import Purpose, stream

SIZES, WIDTHS, RATES = (256, 1024, 4096), (8, 32, 128), (0.03, 0.1)
D, NOISE, BATCH, N_TEST = 32, 0.3, 32, 10_000
SETTINGS = {"d": D, "target": "single_index", "link": "tanh", "noise": NOISE, "batch": BATCH}
SETTINGS |= {"model": "two_layer", "bias": False, "intercept": False, "solver": "sgd"}
SETTINGS |= {"dtype": "float32", "n_test": N_TEST}
TOLERANCE = 0.1  # between median risks, of which the ensemble's are sampled

Risks = dict[tuple[int, int, float], float]  # the median over seeds, by (n, m, lr)


def core(seeds: list[int], steps: int, device: str) -> Risks:
    """A batch for each width, with every seed in one stack, as a GPU slot would get them."""
    risks = {}
    for m in WIDTHS:
        keys = list(product(SIZES, [m], RATES))
        cells = [
            _build(Cell, SETTINGS | {"n": n, "m": m, "lr": lr, "steps": steps}, {}).canonical()
            for n, _, lr in keys
        ]
        rows = concatenate(list(run_batch(Batch(cells, seeds, len(seeds), False), device)))
        if (rows["status"] == Status.failed).any():
            sys.exit(f"error: jobs failed with {set(rows['message']) - {None}}")
        risks |= {key: np.median(rows["risk"][rows["cell"] == i]) for i, key in enumerate(keys)}
    return risks


def ensemble(seeds: list[int], steps: int, device: str) -> Risks:
    """`vmap` over every (seed, lr) of one (n, m), with all its batches on the device beforehand."""

    def stacked(arrays: Any) -> Tensor:
        return torch.from_numpy(np.stack(list(arrays))).to(device, torch.float32)

    def sample(n: int, inputs: Purpose, noise: Purpose) -> tuple[Tensor, Tensor]:
        x = stacked(stream(seed, inputs).standard_normal((n, D)) for seed in seeds)
        errors = stacked(stream(seed, noise).standard_normal(n) for seed in seeds)
        return x, torch.tanh(x.sum(-1) / D**0.5) + NOISE * errors

    def loss(inner: Tensor, outer: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.nn.functional.mse_loss(outer @ (inner @ x.T).relu(), y) / 2

    risks, losses = {}, torch.func.vmap(loss)
    lr = torch.tensor(RATES, device=device).repeat(len(seeds))
    test = sample(N_TEST, Purpose.TEST, Purpose.REFERENCE)
    for n in SIZES:
        x, y = (t.flatten(0, 1) for t in sample(n, Purpose.INPUTS, Purpose.NOISE))
        order = [stream(s, Purpose.BATCH_ORDER).integers(n, size=(steps, BATCH)) for s in seeds]
        rows = torch.from_numpy(np.stack(order, 1) + n * np.arange(len(seeds))[:, None])
        rows = rows.to(device).repeat_interleave(len(RATES), 1)
        for m in WIDTHS:
            # The stream holds an intercept, then (a, bias, w) for each unit.
            drawn = (
                stream(s, Purpose.INITIAL_WEIGHTS).uniform(-1, 1, 1 + m * (2 + D)) for s in seeds
            )
            units = stacked(drawn)[:, 1:].unflatten(1, (m, -1)).repeat_interleave(len(RATES), 0)
            weights = [(units[..., 2:] / D**0.5), (units[..., 0] / m**0.5)]
            weights = [weight.requires_grad_() for weight in weights]
            for batch in rows:
                gradients = torch.autograd.grad(losses(*weights, x[batch], y[batch]), weights, lr)
                with torch.no_grad():
                    torch._foreach_sub_(weights, gradients)
            with torch.no_grad():
                for i, rate in enumerate(RATES):
                    found = losses(*(weight[i :: len(RATES)] for weight in weights), *test)
                    risks[n, m, rate] = float(np.median(found.cpu()))
    return risks


def _build(owner: type, settings: dict[str, Any], chosen: dict[str, type]) -> Any:
    """A cell, or one of its parts, from the keys of a spec."""
    fields = list(declared(owner))
    for _, key, _, choice in fields:
        if choice:
            name = settings.setdefault(key, settings.get(choice.follows, choice.default))
            chosen[key] = choice.registry[name]
    values = {}
    for name, key, hint, choice in fields:
        if choice:
            values[name] = _build(chosen[key], settings, chosen)
        elif key in settings:
            values[name] = settings[key]
        elif default := marker(hint, DefaultBy):
            values[name] = default.choose(chosen)
    return owner(**values)


def _timed(
    side: Callable[..., Risks], seeds: list[int], steps: int, device: str
) -> tuple[Risks, float]:
    """Each side ends by copying its risks to the host, which waits for the device."""
    side(seeds[:2], 2, device)  # creates the context and loads the kernels
    start = time.perf_counter()
    return side(seeds, steps, device), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("--seeds", type=int, default=64)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--device", default="cuda", help="cpu checks the script without a GPU")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit(f"error: torch {torch.__version__} sees no GPU")

    arguments = list(range(options.seeds)), options.steps, options.device
    (ours, our_seconds), (theirs, their_seconds) = (_timed(s, *arguments) for s in (core, ensemble))
    gap = np.max([abs(theirs[key] / ours[key] - 1) for key in ours])
    if not gap <= TOLERANCE:
        sys.exit(f"error: the two sides' median risks differ by {gap:.1%}")
    jobs = len(ours) * options.seeds
    name = "the CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{jobs:,} jobs on {name}, torch {torch.__version__}; risks agree within {gap:.1%}")
    print(f"core: {jobs / our_seconds:,.1f} jobs/s; ensemble: {jobs / their_seconds:,.1f} jobs/s")
    print(f"ratio: {their_seconds / our_seconds:.2f}×, for a target of 5×")


if __name__ == "__main__":
    main()
