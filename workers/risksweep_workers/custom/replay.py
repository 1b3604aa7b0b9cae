"""A stacked forward and backward pass, recorded once as a plain list of tensor operations.

Replaying it spares each step the module's Python, `vmap` and autograd, and lets `linalg` take the
matrix products. A module that `vmap` accepts cannot branch on values, so the list never changes.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Graph

from risksweep_workers.linalg import matmul

Result = TypeVar("Result")
Slopes = Callable[[Tensor], Tensor]  # from scores to the loss's derivatives in them
Pass = Callable[[list[Tensor], Tensor, Slopes], Result]  # of the module's tensors, and rows x


def recorded(run: Pass[Result], tensors: list[Tensor], x: Tensor) -> Pass[Result]:
    """`run`, for arguments of these shapes. The loss is not recorded, so it may be any code."""
    from torch.fx.experimental.proxy_tensor import make_fx  # a slow import, which few runs need

    def marked(tensors: list[Tensor], x: Tensor, mark: Tensor) -> Result:
        return run(tensors, x, lambda scores: scores.contiguous() + mark)

    record: Any = make_fx(marked)(tensors, x, x.new_zeros(()))
    (loss,) = record.graph.find_nodes(op="placeholder")[-1].users
    loss.target = _slopes
    _streamline(record.graph)
    record.recompile()
    replay: Pass[Result] = record.forward
    return replay


def _streamline(graph: Graph) -> None:
    """Drop the views that change nothing, and hand the products to `linalg`."""
    aten = torch.ops.aten
    for node in list(graph.nodes):
        if node.target in (aten.view.default, aten.expand.default, aten._unsafe_view.default):
            source = node.all_input_nodes[0]
            if source.meta["val"].shape == node.meta["val"].shape:
                node.replace_all_uses_with(source)
                graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=aten.bmm.default):
        # Autograd finds a layer's gradient transposed, and θ would take that in slowly.
        turned = all(
            user.target is aten.transpose.int and all(last.op == "output" for last in user.users)
            for user in node.users
        )
        node.target = _turned_product if turned else _product


def _slopes(scores: Tensor, slopes: Slopes) -> Tensor:
    return slopes(scores).contiguous()


def _product(a: Tensor, b: Tensor) -> Tensor:
    # NumPy has no fast loop for outer products, nor any for the types that torch alone has.
    return matmul(a, b) if a.shape[-1] > 1 and a.itemsize >= 4 else torch.bmm(a, b)


def _turned_product(a: Tensor, b: Tensor) -> Tensor:
    return _product(b.mT, a.mT).mT
