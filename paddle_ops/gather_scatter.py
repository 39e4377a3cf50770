"""Paddle's other spellings of indexing: the same operators with another shape of index."""

import math
from collections.abc import Sequence
from typing import Any, SupportsIndex

from torch import Tensor

from paddle_ops import indexing
from paddle_ops._arguments import INDEX_DTYPES, as_integer, check_tensor, same_dtype, shape_of
from paddle_ops._primitives import operators
from paddle_ops._primitives.plans import plan_for_derivatives
from paddle_ops._primitives.sizes import Shape, holds, known, same_shape
from paddle_ops._public import public, public_with, unwrapped
from paddle_ops._writing import check_target, write_out
from paddle_ops.indexing import ScatterCall, as_line, run_scatter, run_scatter_in_place

_index_select, _take = unwrapped(indexing.index_select), unwrapped(indexing.take_along_axis)


def _torch_gather(input: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return _take(input, index, dim, broadcast=False, out=out)


@public_with(_torch_gather)
def gather(
    x: Tensor, index: Tensor, axis: SupportsIndex | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`index_select`, where None is axis 0, and a 0-d index drops the axis.

    In torch's order, `gather(input, dim, index)`, it is `take_along_axis` without broadcasting.
    """
    check_tensor("x", x)
    check_tensor("index", index, INDEX_DTYPES)
    axis = 0 if axis is None else as_integer("axis", axis)
    if index.ndim or not x.ndim:
        return _index_select(x, index, axis, out=out)
    result = _index_select(x, index, axis).squeeze(axis)
    return result if out is None else _copied_out(out, result)


def _copied_out(out: Tensor, result: Tensor) -> Tensor:
    return write_out(out, result.shape, result.dtype, lambda t: t, None, [result], False)


@public
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """Row i of the result has the elements of `x[i]` that `index[i]` names."""
    check_tensor("x", x)
    check_tensor("index", index, INDEX_DTYPES)
    if x.ndim != 2 or index.ndim != 2 or not holds(x.shape[0] == index.shape[0]):
        raise ValueError(
            f"x of shape {shape_of(x)} and index of shape {shape_of(index)} must be matrices "
            "with equally many rows"
        )
    return operators.gather(x, index, 1)


def _rows_call(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool, in_place: bool) -> Any:
    check_tensor("x", x)
    check_tensor("index", index, INDEX_DTYPES)
    check_tensor("updates", updates)
    x, updates = same_dtype(("x", "updates"), x, updates, in_place)
    ids = index if index.ndim == 1 else as_line(index)
    rows = updates if index.ndim or updates.ndim == x.ndim else updates.unsqueeze(0)
    count = ids.shape[0]
    fits = x.ndim and rows.ndim == x.ndim and same_shape(rows.shape[1:], x.shape[1:])
    if not (fits and holds(rows.shape[0] >= count)):
        raise ValueError(
            f"updates of shape {shape_of(updates)} must have a row of x, of shape {shape_of(x)}, "
            f"for each id of index, of shape {shape_of(index)}"
        )
    rows = rows if known(rows.shape[0] == count) else rows.narrow(0, 0, count)
    return ScatterCall(x, ids, rows, 0, "assign" if overwrite else "add", include_self=False)


def _torch_scatter(in_place: bool) -> Any:
    put = unwrapped(indexing.put_along_axis_ if in_place else indexing.put_along_axis)

    def scatter(
        input: Tensor,
        dim: int,
        index: Tensor,
        src: Any = None,
        reduce: str | None = None,
        out: Tensor | None = None,
        value: Any = None,
    ) -> Tensor:
        if (src is None) == (value is None) or (in_place and out is not None):
            raise TypeError("takes either src or value, and no out in place")
        values = value if src is None else src
        result = put(input, index, values, dim, reduce or "assign", broadcast=False)
        return result if out is None else _copied_out(out, result)

    return scatter


@public_with(_torch_scatter(in_place=False))
def scatter(
    x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, *, out: Tensor | None = None
) -> Tensor:
    """A copy of `x` in which the rows that `index` names are those of `updates`.

    The last duplicate wins, or without `overwrite` their sum. In torch's order,
    `scatter(input, dim, index, src)`, it is `put_along_axis` without broadcasting.
    """
    return run_scatter(_rows_call(x, index, updates, overwrite, in_place=False), out)


@public_with(_torch_scatter(in_place=True))
def scatter_(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True) -> Tensor:
    """`scatter` in place."""
    call = _rows_call(x, index, updates, overwrite, in_place=True)
    check_target("x", x)
    run_scatter_in_place(call)
    return x


def _flattened(index: Tensor, shape: Shape) -> tuple[Tensor, list[int]]:
    """A line of ids, and the shape with the axes that they point into made one."""
    check_tensor("index", index, INDEX_DTYPES)
    if not index.ndim or not holds(index.shape[-1] <= len(shape)):
        raise ValueError(
            f"the last dimension of index, of shape {shape_of(index)}, must hold coordinates in "
            f"the leading axes of shape {list(shape)}"
        )
    depth, count = int(index.shape[-1]), math.prod(index.shape[:-1])
    rows = [math.prod(shape[:depth]), *shape[depth:]]
    if depth < 2:
        return index.select(-1, 0).reshape(count) if depth else index.new_zeros(count), rows
    return operators.ravel(index, list(shape[:depth])).reshape(count), rows


@public
def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    """The slices of `x` at the coordinates that the last dimension of `index` holds."""
    check_tensor("x", x)
    ids, rows = _flattened(index, x.shape)
    return operators.gather(x.reshape(rows), ids, 0).reshape([*index.shape[:-1], *rows[1:]])


def _add_at(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    ids, rows = _flattened(index, x.shape)
    wanted = [*index.shape[:-1], *rows[1:]]
    if not same_shape(updates.shape, wanted):
        raise ValueError(
            f"updates must have shape {wanted}, not {shape_of(updates)}, for index of shape "
            f"{shape_of(index)} into shape {shape_of(x)}"
        )
    plan = plan_for_derivatives(ids, rows, 0, x, updates, signed=True)
    members = updates.reshape([ids.shape[0], *rows[1:]])
    return operators.scatter(x.reshape(rows), ids, members, 0, "add", plan=plan).reshape(x.shape)


@public
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    """A copy of `x` with `updates` added to the slices that `gather_nd` would return."""
    check_tensor("x", x)
    check_tensor("updates", updates)
    x, updates = same_dtype(("x", "updates"), x, updates)
    return _add_at(x, index, updates)


@public
def scatter_nd(index: Tensor, updates: Tensor, shape: Sequence[SupportsIndex]) -> Tensor:
    """`scatter_nd_add` to zeros of this shape."""
    check_tensor("updates", updates)
    sizes = [as_integer("shape", size) for size in shape]
    if not all(holds(size >= 0) for size in sizes):
        raise ValueError(f"shape must not have a negative size, but is {sizes}")
    return _add_at(updates.new_zeros(()).expand(sizes), index, updates)
