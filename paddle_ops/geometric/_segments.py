"""Reductions within groups."""

from collections.abc import Callable
from typing import SupportsIndex

from torch import Tensor

from paddle_ops._arguments import as_axis, check_reducible, shape_of
from paddle_ops._primitives import operators
from paddle_ops._primitives.edges import DESTINATION, Edges
from paddle_ops._primitives.sizes import holds, resized
from paddle_ops._public import public
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows
from paddle_ops.geometric._ids import Segments, count_groups
from paddle_ops.geometric._messages import reduce_edges

Ids = Tensor | Segments


def _groups(data: Tensor, ids: Ids, out_size: Size, axis: SupportsIndex) -> tuple[Edges, int]:
    """The members, as edges to their groups, and the number of groups."""
    check_rows("data", data)
    axis = as_axis("axis", axis, data)
    size = None if out_size is None else as_size("out_size", out_size)
    if not isinstance(ids, Segments):
        ids = as_ids("segment_ids", ids, data.shape[axis], "data along the axis")
        size = count_groups(ids) if size is None else size
        return Edges(axis, {DESTINATION: ids}, {}, None), size
    if not holds(data.shape[axis] == ids._ids.shape[0]):
        raise ValueError(
            f"data of shape {shape_of(data)} must have, along the axis, the length of {ids}"
        )
    if size is not None and not holds(size == ids.size):
        raise ValueError(f"out_size is {size}, but segment_ids is {ids}")
    return Edges(axis, {DESTINATION: ids._ids}, {DESTINATION: ids._plan}, ids._padding), ids.size


def _reduce_groups(kind: str, data: Tensor, edges: Edges, size: int) -> Tensor:
    check_reducible(kind, data.dtype)
    return reduce_edges(edges, data, None, "copy", kind, resized(data.shape, edges.axis, size))


def _first_winner(kind: str, data: Tensor, edges: Edges, size: int) -> Tensor:
    check_reducible(kind, data.dtype)
    groups = edges.ids[DESTINATION], edges.axis, size
    return operators.segment_winner(
        data.detach(), *groups, kind, edges.plans.get(DESTINATION), edges.padding
    )


def _of_logits(function: Callable[..., Tensor], data: Tensor, edges: Edges, size: int) -> Tensor:
    if not data.is_floating_point():
        raise TypeError(f"data must be floating, not {data.dtype}")
    plans = edges.with_plan(DESTINATION, resized(data.shape, edges.axis, size), data, None)
    return function(
        data, edges.ids[DESTINATION], edges.axis, size, plans.get(DESTINATION), edges.padding
    )


@public
def segment_sum(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The sum of the slices of `data` along `axis` that share an id.

    `out_size` is the number of groups. None means the largest id plus one, which has to be read
    back from the device. `segment_ids` may be a `Segments`, which has its own size.
    """
    return _reduce_groups("add", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_mean(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The mean of each group, as in `segment_sum`. Integers round toward zero."""
    return _reduce_groups("mean", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_max(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The largest value of each group, as in `segment_sum`. Ties share the gradient."""
    return _reduce_groups("amax", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_min(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The smallest value of each group, as in `segment_sum`. Ties share the gradient."""
    return _reduce_groups("amin", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_softmax(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The softmax within each group, in the shape of `data`. A group of -inf gives 0."""
    groups = _groups(data, segment_ids, out_size, axis)
    return _of_logits(operators.segment_softmax, data, *groups)


@public
def segment_logsumexp(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """log(sum(exp(data))) of each group. One that is empty or all -inf gives -inf."""
    groups = _groups(data, segment_ids, out_size, axis)
    return _of_logits(operators.segment_logsumexp, data, *groups)


@public
def segment_argmax(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The position of each group's first largest value; `data.shape[axis]` if it is empty."""
    return _first_winner("amax", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_argmin(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The position of each group's first smallest value; `data.shape[axis]` if it is empty."""
    return _first_winner("amin", data, *_groups(data, segment_ids, out_size, axis))
