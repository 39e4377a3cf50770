"""What is made of several operators within groups, for `geometric` and `torch_scatter` alike.

The members are edges to their groups, whose ids are 1-D or have the data's rank.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import operators
from paddle_ops._primitives.dtypes import widened
from paddle_ops._primitives.edges import DESTINATION, EDGE, NOTHING, Edges, Side
from paddle_ops._primitives.sizes import resized
from paddle_ops._primitives.torch_internals import can_look_at
from paddle_ops.geometric._messages import reduce_edges


def check_floating(name: str, data: Tensor) -> None:
    if not data.is_floating_point():
        raise TypeError(f"{name} must be floating, not {data.dtype}")


def reduce_groups(kind: str, data: Tensor, edges: Edges, size: int) -> Tensor:
    return reduce_edges(edges, data, None, "copy", kind, resized(data.shape, edges.axis, size))


def planned(data: Tensor, edges: Edges, size: int) -> Edges:
    """With a plan, if several passes and their derivatives can share one."""
    cells = resized(data.shape, edges.axis, size)
    return edges._replace(plans=edges.with_plan(DESTINATION, cells, data, None))


def of_groups(operator: Callable[..., Tensor], data: Tensor, edges: Edges, size: int) -> Tensor:
    """Calls `segment_softmax` or `segment_logsumexp`."""
    plan = planned(data, edges, size).plans.get(DESTINATION)
    return operator(data, edges.ids[DESTINATION], edges.axis, size, plan, edges.padding)


def first_winners(kind: str, data: Tensor, edges: Edges, size: int) -> Tensor:
    groups = edges.ids[DESTINATION], edges.axis, size
    plan = edges.plans.get(DESTINATION)
    return operators.segment_winner(data.detach(), *groups, kind, plan, edges.padding)


def minus_own(data: Tensor, cells: Tensor, edges: Edges) -> Tensor:
    return edges.send(Side(data), "sub", Side(cells, DESTINATION), EDGE, data.shape, data.dtype)


def products(data: Tensor, edges: Edges, size: int) -> Tensor:
    ids, axis, room = edges.ids[DESTINATION], edges.axis, size
    if edges.padding is not None:  # it makes one more group, of ones
        flags = edges.padding.reshape(resized([1] * data.ndim, axis, ids.shape[0]))
        ids, data, room = ids.masked_fill(edges.padding, size), data.masked_fill(flags, 1), size + 1
    ones = data.new_ones(()).expand(resized(data.shape, axis, room))
    result = operators.scatter(ones, ids, data, axis, "mul", signed_ids=False)
    return result if edges.padding is None else result.narrow(axis, 0, size).contiguous()


def squared_deviations(data: Tensor, edges: Edges, size: int) -> Tensor:
    """Their sum, in float32 or wider."""
    edges, data = planned(data, edges, size), widened(data)
    # A mean would be rounded at the scale of the data. So one member is taken away first, and
    # equal ones give exactly 0.
    near = minus_own(data, reduce_groups("amax", data.detach(), edges, size), edges)
    centred = minus_own(near, reduce_groups("mean", near, edges, size), edges)
    return reduce_edges(
        edges, centred, centred, "mul", "add", resized(data.shape, edges.axis, size)
    )


def variances(data: Tensor, edges: Edges, size: int, correction: Any) -> Tensor:
    """In float32 or wider."""
    squares = squared_deviations(data, edges, size)
    freedom = edges.counts(size, data.ndim).to(squares.dtype) - correction
    return squares.masked_fill(freedom <= 0, 0) / freedom.masked_fill(freedom <= 0, 1)


def square_root(variances: Tensor) -> Tensor:
    """Its derivatives at 0 are 0."""
    is_zero = variances == 0
    # The last bit of torch's float32 root differs between x86 and ARM.
    roots = variances.masked_fill(is_zero, 1).double().sqrt().to(variances.dtype)
    return roots.masked_fill(is_zero, 0)


def log_softmax(data: Tensor, edges: Edges, size: int) -> Tensor:
    edges, logits = planned(data, edges, size), widened(data)
    largest = reduce_groups("amax", logits.detach(), edges, size)
    shifted, is_infinite = minus_own(logits, largest, edges), largest.isinf()
    if not can_look_at(is_infinite) or is_infinite.any():  # such a group is a constant
        flags = edges.send(
            Side(is_infinite, DESTINATION), "copy", NOTHING, EDGE, data.shape, torch.bool
        )
        limits = torch.zeros_like(shifted).masked_fill(logits != math.inf, -math.inf)
        shifted = torch.where(flags, limits, shifted)
    logs = of_groups(operators.segment_logsumexp, shifted, edges, size)
    return minus_own(shifted, logs.masked_fill(logs == -math.inf, 0), edges).to(data.dtype)
