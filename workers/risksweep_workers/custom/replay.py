"""A stacked forward and backward pass, recorded once as a plain list of tensor operations.

Replaying it spares each step the module's Python, `vmap` and autograd, and lets `linalg` take the
matrix products. A module that `vmap` accepts cannot branch on values, so the list never changes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from risksweep_workers.linalg import matmul

Slopes = Callable[[Tensor], Tensor]  # from scores to the loss's derivatives in them
Outcome = tuple[list[Tensor], list[Tensor]]  # the weights' gradients, and the state
Pass = Callable[[list[Tensor], Tensor, Slopes], Outcome]  # of the module's tensors, and rows x
# The same, which writes the gradients to its third argument and returns the state.
Replay = Callable[[list[Tensor], Tensor, list[Tensor], Slopes], list[Tensor]]

ATEN = torch.ops.aten


def recorded(run: Pass, tensors: list[Tensor], x: Tensor, out: list[Tensor]) -> Replay:
    """`run`, for arguments of these layouts. The loss is not recorded, so it may be any code."""
    from torch.fx.experimental.proxy_tensor import make_fx  # a slow import, which few runs need

    def marked(tensors: list[Tensor], x: Tensor, out: list[Tensor], mark: Tensor) -> list[Tensor]:
        gradients, state = run(tensors, x, lambda scores: scores.contiguous() + mark)
        for place, gradient in zip(out, gradients, strict=True):
            place.copy_(gradient)
        return state

    record: Any = make_fx(marked)(tensors, x, out, x.new_zeros(()))
    (loss,) = record.graph.find_nodes(op="placeholder")[-1].users
    loss.target = _slopes
    _streamline(record.graph)
    record.recompile()
    replay: Replay = record.forward
    return replay


def _streamline(graph: Graph) -> None:
    """Drop the views that change nothing, and hand the products to `linalg`."""
    for node in list(graph.nodes):
        if node.target in (ATEN.view.default, ATEN.expand.default, ATEN._unsafe_view.default):
            source = node.all_input_nodes[0]
            if source.meta["val"].shape == node.meta["val"].shape:
                node.replace_all_uses_with(source)
                graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=ATEN.bmm.default):
        node.target = _product
        # Autograd finds a layer's gradient transposed. It can go straight to its place instead.
        turn = _only_user(node, ATEN.transpose.int)
        copy = turn and turn.args[1:] == (1, 2) and _only_user(turn, ATEN.copy_.default)
        if turn and copy and copy.args[1] is turn and copy.all_input_nodes[0].op == "placeholder":
            node.target, node.args = _turned_product, (*node.args, copy.args[0])
            copy.replace_all_uses_with(node)
            graph.erase_node(copy)
            graph.erase_node(turn)


def _only_user(node: Node, operation: object) -> Node | None:
    users = list(node.users)
    return users[0] if len(users) == 1 and users[0].target is operation else None


def _slopes(scores: Tensor, slopes: Slopes) -> Tensor:
    return slopes(scores).contiguous()


def _product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    # NumPy has no fast loop for outer products, nor any for the types that torch alone has.
    if a.shape[-1] > 1 and a.itemsize >= 4:
        return matmul(a, b, out)
    return torch.bmm(a, b) if out is None else out.copy_(torch.bmm(a, b))


def _turned_product(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    return _product(b.mT, a.mT, out)
