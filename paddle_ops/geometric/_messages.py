"""Message passing along the edges of a graph."""

import torch
from torch import Tensor

from paddle_ops._arguments import INTEGERS, as_reduction, same_dtype, shape_of
from paddle_ops._primitives.operators import message
from paddle_ops._primitives.sizes import Shape, broadcast_shape, holds, resized
from paddle_ops._public import public
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows

_REFUSED = {"add": (), "mul": (), "sub": (torch.bool,), "div": (torch.bool, *INTEGERS)}


def _edges(x: Tensor, src_index: Tensor, dst_index: Tensor) -> tuple[Tensor, Tensor]:
    check_rows("x", x)
    src = as_ids("src_index", src_index)
    return src, as_ids("dst_index", dst_index, src.shape[0], "src_index")


def _as_reduce_op(reduce_op: str, dtype: torch.dtype) -> str:
    return as_reduction("reduce_op", reduce_op, dtype, ("add", "mean", "amax", "amin"))


def _operands(x: Tensor, y: Tensor, message_op: str) -> tuple[Tensor, Tensor, Shape]:
    """x and y with one dtype and one rank, and the shape of a message."""
    check_rows("y", y)
    x, y = same_dtype(("x", "y"), x, y)
    if message_op not in _REFUSED:
        raise ValueError(f"message_op must be one of add, sub, mul, div, not {message_op!r}")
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


@public
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: Size = None
) -> Tensor:
    """Row i reduces `x[src_index[e]]` over the edges e with `dst_index[e] == i`.

    `reduce_op` is sum, mean, max or min. There are `out_size` rows; None means `len(x)`.
    """
    src, dst = _edges(x, src_index, dst_index)
    kind = _as_reduce_op(reduce_op, x.dtype)
    shape = x.shape if out_size is None else resized(x.shape, 0, as_size("out_size", out_size))
    return message(x, src, None, None, dst, 0, shape, op="copy", reduce=kind)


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
    src, dst = _edges(x, src_index, dst_index)
    x, y, features = _operands(x, y, message_op)
    if not holds(src.shape[0] == y.shape[0]):
        raise ValueError(
            f"src_index of shape {shape_of(src)} must have the length {y.shape[0]} of y"
        )
    kind = _as_reduce_op(reduce_op, x.dtype)
    size = x.shape[0] if out_size is None else as_size("out_size", out_size)
    return message(x, src, y, None, dst, 0, [size, *features], op=message_op, reduce=kind)


@public
def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add"
) -> Tensor:
    """The message `x[src_index[e]] op y[dst_index[e]]` of each edge e, as in `send_ue_recv`."""
    src, dst = _edges(x, src_index, dst_index)
    x, y, features = _operands(x, y, message_op)
    shape = [src.shape[0], *features]
    return message(x, src, y, dst, None, 0, shape, op=message_op, reduce="add")
