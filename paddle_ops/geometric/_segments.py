"""Reductions within groups."""

from collections.abc import Callable
from typing import Any, SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import as_axis, check_reducible
from paddle_ops._primitives import operators
from paddle_ops._primitives.dtypes import HALF_DTYPES
from paddle_ops._primitives.sizes import known, resized
from paddle_ops._primitives.torch_internals import is_batched, is_eager
from paddle_ops._public import public
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows


def _groups(
    data: Tensor, ids: Tensor, out_size: Size, axis: SupportsIndex
) -> tuple[Tensor, int, int]:
    """The ids, the axis, and the number of groups."""
    check_rows("data", data)
    axis = as_axis("axis", axis, data)
    ids = as_ids("segment_ids", ids, data.shape[axis], "data along the axis")
    if out_size is not None:
        return ids, axis, as_size("out_size", out_size)
    if known(ids.shape[0] == 0):
        return ids, axis, 0
    if is_batched(ids):
        raise ValueError("out_size is needed under vmap with batched segment_ids")
    # A graph may be run on no ids.
    some = ids if is_eager() else torch.cat([ids, ids.new_full([1], -1)])
    return ids, axis, torch.sym_max(operators.reduce(some, [0], "amax").item() + 1, 0)


def _reduce_groups(kind: str, data: Tensor, ids: Tensor, axis: int, size: int) -> Tensor:
    check_reducible(kind, data.dtype)
    shape = resized(data.shape, axis, size)
    return operators.message(data, None, None, None, ids, axis, shape, op="copy", reduce=kind)


def _first_winner(kind: str, data: Tensor, ids: Tensor, axis: int, size: int) -> Tensor:
    data = data.detach()
    return operators.first_winner(data, _reduce_groups(kind, data, ids, axis, size), ids, axis)


def _in_full_precision(function: Callable[..., Tensor], data: Tensor, *groups: Any) -> Tensor:
    dtype = data.dtype
    if not dtype.is_floating_point:
        raise TypeError(f"data must be floating, not {dtype}")
    return (
        function(data.float(), *groups).to(dtype)
        if dtype in HALF_DTYPES
        else function(data, *groups)
    )


@public
def segment_sum(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The sum of the slices of `data` along `axis` that share an id.

    `out_size` is the number of groups. None means the largest id plus one, which has to be read
    back from the device.
    """
    return _reduce_groups("add", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_mean(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The mean of each group, as in `segment_sum`. Integers round toward zero."""
    return _reduce_groups("mean", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_max(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The largest value of each group, as in `segment_sum`. Ties share the gradient."""
    return _reduce_groups("amax", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_min(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The smallest value of each group, as in `segment_sum`. Ties share the gradient."""
    return _reduce_groups("amin", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_softmax(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The softmax within each group, in the shape of `data`. A group of -inf gives 0."""
    groups = _groups(data, segment_ids, out_size, axis)
    return _in_full_precision(operators.segment_softmax, data, *groups)


@public
def segment_logsumexp(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """log(sum(exp(data))) of each group. One that is empty or all -inf gives -inf."""
    groups = _groups(data, segment_ids, out_size, axis)
    return _in_full_precision(operators.segment_logsumexp, data, *groups)


@public
def segment_argmax(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The position of each group's first largest value; `data.shape[axis]` if it is empty."""
    return _first_winner("amax", data, *_groups(data, segment_ids, out_size, axis))


@public
def segment_argmin(
    data: Tensor, segment_ids: Tensor, *, out_size: Size = None, axis: SupportsIndex = 0
) -> Tensor:
    """The position of each group's first smallest value; `data.shape[axis]` if it is empty."""
    return _first_winner("amin", data, *_groups(data, segment_ids, out_size, axis))
