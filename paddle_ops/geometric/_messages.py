"""Message passing along the edges of a graph."""

import torch
from torch import Tensor

from paddle_ops._arguments import INTEGERS, as_reduction, same_dtype, shape_of
from paddle_ops._primitives.edges import DESTINATION, SOURCE, Edges
from paddle_ops._primitives.operators import extreme_message, message
from paddle_ops._primitives.sizes import Shape, broadcast_shape, holds, resized
from paddle_ops._primitives.torch_internals import is_differentiated, is_exporting_onnx
from paddle_ops._public import public
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows

_REFUSED = {"add": (), "sub": (torch.bool,), "mul": (), "div": (torch.bool, *INTEGERS), "dot": ()}


def _edges(x: Tensor, src_index: Tensor, dst_index: Tensor) -> Edges:
    check_rows("x", x)
    src = as_ids("src_index", src_index)
    dst = as_ids("dst_index", dst_index, src.shape[0], "src_index")
    return Edges(0, {SOURCE: src, DESTINATION: dst}, {}, None)


def _operands(x: Tensor, y: Tensor, message_op: str, has_dot: bool) -> tuple[Tensor, Tensor, Shape]:
    """x and y with one dtype and one rank, and the shape of a message."""
    x, y = same_dtype(("x", "y"), x, y)
    if message_op not in _REFUSED or (message_op == "dot" and not has_dot):
        names = "add, sub, mul, div" + ", dot" * has_dot
        raise ValueError(f"message_op must be one of {names}, not {message_op!r}")
    if x.dtype in _REFUSED[message_op]:
        raise TypeError(f"message_op {message_op!r} is not defined for {x.dtype}")
    features = broadcast_shape(x.shape[1:], y.shape[1:])
    if features is None:
        raise ValueError(
            f"x of shape {shape_of(x)} and y of shape {shape_of(y)} do not broadcast "
            "after their first dimensions"
        )
    features = features or [1]
    while x.dim() <= len(features):
        x = x.unsqueeze(1)
    while y.dim() <= len(features):
        y = y.unsqueeze(1)
    return x, y, features


def reduce_edges(
    edges: Edges, x: Tensor, y: Tensor | None, op: str, kind: str, shape: Shape
) -> Tensor:
    """The messages x[source] op y, reduced at their destinations."""
    axis, ids, _, padding, _ = edges
    src, dst = ids.get(SOURCE), ids[DESTINATION]
    plans = edges.with_plan(DESTINATION, shape, x, y)
    plan, x_plan = plans.get(DESTINATION), plans.get(SOURCE)
    # Counting the ties now saves the derivative a pass. Unsorted segments have a quicker one.
    selects = kind in ("amax", "amin") and (src is not None or plan is not None)
    if selects and x.is_floating_point() and is_differentiated([x, y]) and not is_exporting_onnx():
        options = axis, shape[axis], op, kind, plan, x_plan, padding
        return extreme_message(x, src, y, dst, *options)[0].to(x.dtype)
    return message(
        x, src, y, None, dst, axis, shape, op, kind, plan=plan, x_plan=x_plan, padding=padding
    )


def receive(
    edges: Edges, x: Tensor, y: Tensor | None, message_op: str, reduce_op: str, size: int
) -> Tensor:
    shape = resized(x.shape, 0, size)
    if y is not None:
        x, y, features = _operands(x, y, message_op, has_dot=False)
        shape, src = [size, *features], edges.ids[SOURCE]
        if not holds(src.shape[0] == y.shape[0]):
            raise ValueError(
                f"src_index of shape {shape_of(src)} must have the length {y.shape[0]} of y"
            )
    kind = as_reduction("reduce_op", reduce_op, x.dtype, ("add", "mean", "amax", "amin"))
    return reduce_edges(edges, x, y, message_op, kind, shape)


def messages_of(edges: Edges, x: Tensor, y: Tensor, message_op: str) -> Tensor:
    x, y, features = _operands(x, y, message_op, has_dot=True)
    src, dst = edges.ids[SOURCE], edges.ids[DESTINATION]
    shape = [src.shape[0], *features]
    if message_op == "dot":
        shape[-1], message_op = 1, "mul"
    plans = {"x_plan": edges.plans.get(SOURCE), "y_plan": edges.plans.get(DESTINATION)}
    return message(
        x, src, y, dst, None, 0, shape, message_op, "add", **plans, padding=edges.padding
    )


@public
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: Size = None
) -> Tensor:
    """Row i reduces `x[src_index[e]]` over the edges e with `dst_index[e] == i`.

    `reduce_op` is sum, mean, max or min. There are `out_size` rows; None means `len(x)`.
    """
    edges = _edges(x, src_index, dst_index)
    size = x.shape[0] if out_size is None else as_size("out_size", out_size)
    return receive(edges, x, None, "copy", reduce_op, size)


@public
def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: Size = None,
) -> Tensor:
    """`send_u_recv` of the messages `x[src_index[e]] op y[e]`, with op add, sub, mul or div.

    Dimensions after the first broadcast, and a 1-D operand counts as [n, 1].
    """
    edges = _edges(x, src_index, dst_index)
    check_rows("y", y)
    size = x.shape[0] if out_size is None else as_size("out_size", out_size)
    return receive(edges, x, y, message_op, reduce_op, size)


@public
def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add"
) -> Tensor:
    """The message `x[src_index[e]] op y[dst_index[e]]` of each edge e, as in `send_ue_recv`.

    The op may also be dot: the product summed over the last dimension, which stays with size 1.
    """
    edges = _edges(x, src_index, dst_index)
    check_rows("y", y)
    return messages_of(edges, x, y, message_op)
