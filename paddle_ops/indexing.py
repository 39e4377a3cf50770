"""Reading and writing through an index."""

from typing import Any, SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import (
    INDEX_DTYPES,
    as_axis,
    as_reduction,
    broadcasts_to,
    check_tensor,
    public,
    same_dtype,
    shape_of,
)
from paddle_ops._numbers import Number, fit_number, may_change, number_as_tensor
from paddle_ops._primitives.gather import gather, gather_into
from paddle_ops._primitives.scatter import scatter, scatter_into
from paddle_ops._primitives.shapes import resized
from paddle_ops._writing import check_target, is_wrapper, write, write_out

_NONLINEAR = ("mul", "amax", "amin")  # their derivatives need the operands


def _check_ranks(arr: Tensor, indices: Tensor) -> None:
    check_tensor("arr", arr)
    check_tensor("indices", indices, INDEX_DTYPES)
    if indices.dim() != arr.dim():
        raise ValueError(
            f"indices of shape {shape_of(indices)} must have the rank of arr, "
            f"of shape {shape_of(arr)}"
        )


def _corner(name: str, tensor: Tensor, indices: Tensor, skip: int | None = None) -> Tensor:
    """The leading part of a tensor that has the shape of `indices`, except along `skip`."""
    corner = tensor
    for d, (size, wanted) in enumerate(zip(tensor.shape, indices.shape, strict=True)):
        if d == skip or size == wanted:
            continue
        if size < wanted:
            raise ValueError(
                f"indices of shape {shape_of(indices)} is larger than {name} of shape "
                f"{shape_of(tensor)} in dimension {d}, with broadcast=False"
            )
        corner = corner.narrow(d, 0, wanted)
    return corner


def _with_corner(tensor: Tensor, corner: Tensor, dim: int = 0) -> Tensor:
    """A copy of a tensor with a new leading corner."""
    for d in range(dim, tensor.dim()):
        size = corner.shape[d]
        if size != tensor.shape[d]:
            part, rest = tensor.narrow(d, 0, size), tensor.narrow(d, size, tensor.shape[d] - size)
            return torch.cat([_with_corner(part, corner, d + 1), rest], d)
    return corner


def _gather_0d(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return gather(x.reshape(1), index.reshape(1), axis).squeeze(0)


def _scatter_0d(x: Tensor, index: Tensor, *rest: Any) -> Tensor:
    return scatter(x.reshape(1), index.reshape(-1), *rest).squeeze(0)


def _gather(x: Tensor, index: Tensor, axis: int, shape: list[int], out: Tensor | None) -> Tensor:
    function, into = (gather, gather_into) if shape else (_gather_0d, None)
    if out is None:
        return function(x, index, axis)
    return write_out(out, shape, x.dtype, function, into, (x, index, axis), keeps_inputs=False)


def _scatter(args: tuple[Any, ...], out: Tensor | None = None, in_place: bool = False) -> Tensor:
    x: Tensor = args[0]
    function, into = (scatter, scatter_into) if x.dim() else (_scatter_0d, None)
    if in_place:
        write(x, function, into, args, keeps_inputs=args[4] in _NONLINEAR)
        return x
    if out is None:
        return function(*args)
    return write_out(out, x.shape, x.dtype, function, into, args, keeps_inputs=False)


def _put(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | Number,
    axis: SupportsIndex,
    reduce: str,
    include_self: bool,
    broadcast: bool,
    in_place: bool,
) -> Tensor:
    _check_ranks(arr, indices)
    axis = as_axis("axis", axis, arr)
    kind = as_reduction("reduce", reduce, arr.dtype)
    if isinstance(values, Tensor):
        check_tensor("values", values)
        arr, values = same_dtype(("arr", "values"), arr, values, in_place)
    else:
        values = number_as_tensor("values", values, arr.dtype, arr.device)

    cells = arr
    if broadcast:
        members = resized(arr.shape, axis, indices.shape[axis]) if arr.dim() else []
        if not broadcasts_to(indices.shape, members):
            raise ValueError(
                f"indices of shape {shape_of(indices)} does not broadcast to arr of shape "
                f"{shape_of(arr)} off axis {axis}"
            )
        if not broadcasts_to(values.shape, members):
            raise ValueError(f"values of shape {shape_of(values)} does not broadcast to {members}")
    else:
        cells = _corner("arr", arr, indices, skip=axis)
        if values.dim() == indices.dim():
            values = _corner("values", values, indices)
        elif values.dim():
            raise ValueError(
                f"values of shape {shape_of(values)} must have the rank of indices, "
                f"of shape {shape_of(indices)}, with broadcast=False"
            )

    args = (cells, indices, values, axis, kind, bool(include_self), 1.0, True, True, None)
    if in_place:
        check_target("arr", arr)
        if cells is not arr and is_wrapper(arr):  # its slices need not be views
            return arr.copy_(_with_corner(arr, _scatter((cells.clone(), *args[1:]))))
        _scatter(args, in_place=True)
        return arr
    return _scatter(args) if cells is arr else _with_corner(arr, _scatter(args))


@public
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | Number,
    axis: SupportsIndex,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """A copy of `arr` with `values` reduced into the cells that `indices` names along `axis`.

    `reduce` is assign, add, mul, mean, amax or amin. With `include_self`, a named cell's own
    element takes part. With `broadcast`, `indices` and `values` broadcast to `arr` off the axis;
    without it, the leading corners of `arr` and `values` are used.
    """
    return _put(arr, indices, values, axis, reduce, include_self, broadcast, False)


@public
def put_along_axis_(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | Number,
    axis: SupportsIndex,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`put_along_axis` in place."""
    return _put(arr, indices, values, axis, reduce, include_self, broadcast, True)


@public
def take_along_axis(
    arr: Tensor,
    indices: Tensor,
    axis: SupportsIndex,
    broadcast: bool = True,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The elements of `arr` that `indices`, of the same rank, names along `axis`.

    With `broadcast`, the two broadcast against each other off the axis; without it, the result has
    the shape of `indices`.
    """
    _check_ranks(arr, indices)
    axis = as_axis("axis", axis, arr)
    shape = list(indices.shape)
    if not broadcast:
        return _gather(_corner("arr", arr, indices, skip=axis), indices, axis, shape, out)
    for d, size in enumerate(arr.shape):
        if d == axis or size == shape[d] or size == 1:
            continue
        if shape[d] != 1:
            raise ValueError(
                f"indices of shape {shape_of(indices)} and arr of shape {shape_of(arr)} "
                f"do not broadcast off axis {axis}"
            )
        shape[d] = size
    return _gather(arr, indices, axis, shape, out)


def _index_and_axis(x: Tensor, index: Any, axis: Any) -> tuple[Tensor, int]:
    if not isinstance(index, Tensor) and isinstance(axis, Tensor):  # torch's order
        index, axis = axis, index
    check_tensor("x", x)
    check_tensor("index", index, INDEX_DTYPES)
    return index, as_axis("axis", axis, x)


@public
def index_select(
    x: Tensor,
    index: Tensor | SupportsIndex,
    axis: SupportsIndex = 0,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The slices of `x` along `axis` that `index`, of shape [n], [n, 1] or [], names.

    torch's order, `index_select(x, dim, index)`, works too.
    """
    index, axis = _index_and_axis(x, index, axis)
    if index.dim() != 1:
        if index.dim() and index.shape[1:] != (1,):
            raise ValueError(f"index must have shape [n], [n, 1] or [], not {shape_of(index)}")
        index = index.select(1, 0) if index.dim() else index.unsqueeze(0)
    if not x.dim():
        if index.shape[0] != 1:
            raise ValueError(f"a 0-d x takes one index, but index has shape {shape_of(index)}")
        return _gather(x, index, axis, [], out)
    if out is None:
        return gather(x, index, axis)
    return _gather(x, index, axis, resized(x.shape, axis, index.shape[0]), out)


def _index_add(
    x: Tensor, index: Any, axis: Any, value: Tensor, alpha: Number, in_place: bool
) -> tuple[Any, ...]:
    """The arguments of the scatter."""
    index, axis = _index_and_axis(x, index, axis)
    check_tensor("value", value)
    x, value = same_dtype(("x", "value"), x, value, in_place)
    if index.dim() != 1:
        raise ValueError(f"index must be 1-D, not of shape {shape_of(index)}")
    members = resized(x.shape or [1], axis, index.shape[0])
    if list(value.shape) != members and (x.dim() or value.dim() or members != [1]):
        raise ValueError(
            f"value must have shape {members}, not {shape_of(value)}, for x of shape "
            f"{shape_of(x)} and index of shape {shape_of(index)} along axis {axis}"
        )
    factor: Any = 1.0
    scale = None
    if not (type(alpha) is int and alpha == 1):
        factor = fit_number("alpha", alpha, x.dtype)
        if isinstance(factor, complex):
            # In two products, each without cross terms, whose bits no fused multiply-add can change.
            if factor.imag:
                value = value * factor.real + value * complex(0, factor.imag)
            factor = 1.0 if factor.imag else factor.real
        elif not (x.is_floating_point() or x.is_complex()):
            value = value * (
                bool(factor) if x.dtype is torch.bool else factor
            )  # exact, as it wraps
            factor = 1.0
        elif may_change(factor):
            factor, scale = 1.0, number_as_tensor("alpha", factor, torch.float64, x.device)
    return x, index, value, axis, "add", True, factor, True, True, scale


@public
def index_add(
    x: Tensor,
    index: Tensor | SupportsIndex,
    axis: SupportsIndex,
    value: Tensor,
    alpha: Number = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """A copy of `x` with `alpha` times the slices of `value` added to those that `index` names.

    torch's order, `index_add(x, dim, index, source)`, works too.
    """
    return _scatter(_index_add(x, index, axis, value, alpha, False), out)


@public
def index_add_(
    x: Tensor,
    index: Tensor | SupportsIndex,
    axis: SupportsIndex,
    value: Tensor,
    alpha: Number = 1,
) -> Tensor:
    """`index_add` in place."""
    args = _index_add(x, index, axis, value, alpha, True)
    check_target("x", x)
    return _scatter(args, in_place=True)
