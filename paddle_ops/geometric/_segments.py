"""Reductions within groups."""

from collections.abc import Callable
from typing import SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import as_axis, check_reducible, shape_of
from paddle_ops._numbers import fit_number
from paddle_ops._primitives import operators
from paddle_ops._primitives.edges import DESTINATION, Edges
from paddle_ops._primitives.sizes import holds
from paddle_ops._public import public
from paddle_ops.geometric import _statistics as statistics
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows
from paddle_ops.geometric._ids import Segments, count_groups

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
    return statistics.reduce_groups(kind, data, edges, size)


def _first_winner(kind: str, data: Tensor, edges: Edges, size: int) -> Tensor:
    check_reducible(kind, data.dtype)
    return statistics.first_winners(kind, data, edges, size)


def _of_logits(operator: Callable[..., Tensor], data: Tensor, edges: Edges, size: int) -> Tensor:
    statistics.check_floating("data", data)
    return statistics.of_groups(operator, data, edges, size)


def _variances(data: Tensor, edges: Edges, size: int, correction: float) -> Tensor:
    statistics.check_floating("data", data)
    return statistics.variances(
        data, edges, size, fit_number("correction", correction, torch.float64)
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
def segment_prod(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The product of each group, as in `segment_sum`. An empty one gives 1."""
    return statistics.products(data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_var(
    data: Tensor,
    segment_ids: Ids,
    *,
    out_size: Size = None,
    axis: SupportsIndex = 0,
    correction: float = 1,
) -> Tensor:
    """The variance of each group. One of at most `correction` members gives 0."""
    groups = _groups(data, segment_ids, out_size, axis)
    return _variances(data, *groups, correction).to(data.dtype)


@public
def segment_std(
    data: Tensor,
    segment_ids: Ids,
    *,
    out_size: Size = None,
    axis: SupportsIndex = 0,
    correction: float = 1,
) -> Tensor:
    """The square root of `segment_var`. Where that is 0, so is the gradient."""
    groups = _groups(data, segment_ids, out_size, axis)
    return statistics.square_root(_variances(data, *groups, correction)).to(data.dtype)


@public
def segment_log_softmax(
    data: Tensor, segment_ids: Ids, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The logarithm of `segment_softmax`, also where that would underflow."""
    groups = _groups(data, segment_ids, out_size, axis)
    statistics.check_floating("data", data)
    return statistics.log_softmax(data, *groups)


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
