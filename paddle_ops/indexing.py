"""Reading and writing through an index."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import torch
from numpy.typing import NDArray
from torch import Tensor

from paddle_ops._arguments import (
    INDEX_DTYPES,
    as_axis,
    as_reduction,
    check_tensor,
    same_dtype,
    shape_of,
)
from paddle_ops._numbers import Number, fit_number, may_change, number_as_tensor, numbers_as_tensor
from paddle_ops._primitives.declaring import OPERATORS
from paddle_ops._primitives.operators import gather, gather_into, scatter, scatter_into
from paddle_ops._primitives.plans import plan_for_derivatives
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.scatter import POINT, scatter_in_place
from paddle_ops._primitives.sizes import (
    broadcast_shape,
    broadcasts_to,
    holds,
    known,
    resized,
    same_shape,
)
from paddle_ops._primitives.torch_internals import is_plain_reverse_mode, is_wrapper
from paddle_ops._public import public
from paddle_ops._writing import check_target, is_writable, write, write_out

Values = Tensor | Number | Sequence[Any] | NDArray[Any]
ScatterCall = OPERATORS[scatter].Call


def _check_ranks(arr: Tensor, indices: Tensor) -> None:
    check_tensor("arr", arr)
    check_tensor("indices", indices, INDEX_DTYPES)
    if indices.ndim != arr.ndim:
        raise ValueError(
            f"indices of shape {shape_of(indices)} must have the rank of arr, "
            f"of shape {shape_of(arr)}"
        )


def _corner(name: str, tensor: Tensor, indices: Tensor, skip: int | None = None) -> Tensor:
    """The leading part of a tensor that has the shape of `indices`, except along `skip`."""
    corner = tensor
    for d, (size, wanted) in enumerate(zip(tensor.shape, indices.shape, strict=True)):
        if d == skip or known(size == wanted):
            continue
        if not holds(size >= wanted):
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
        if not known(size == tensor.shape[d]):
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


def run_scatter(call: Call, out: Tensor | None = None) -> Tensor:
    x = call.x
    function, into = (scatter, scatter_into) if x.ndim else (_scatter_0d, None)
    if out is None:
        return function(*call)
    return write_out(out, x.shape, x.dtype, function, into, call, keeps_inputs=False)


def run_scatter_in_place(call: Call) -> None:
    x, is_linear = call.x, call.reduce not in POINT
    if not x.ndim:
        write(x, _scatter_0d, None, call, keeps_inputs=not is_linear)
    elif is_linear and is_plain_reverse_mode(x, call.values) and is_writable(x):
        scatter_in_place(call)
    else:
        write(x, scatter, scatter_into, call, keeps_inputs=not is_linear)


def _put(
    arr: Tensor,
    indices: Tensor,
    values: Values,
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
        if arr.dtype is not values.dtype:
            arr, values = same_dtype(("arr", "values"), arr, values, in_place)
    else:
        values = numbers_as_tensor("values", values, arr.dtype, arr.device)

    cells = arr
    if broadcast:
        members = resized(arr.shape, axis, indices.shape[axis]) if arr.ndim else []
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

    if cells is arr and not in_place and arr.ndim:
        plan = None
        if kind not in ("assign", "mul"):
            plan = plan_for_derivatives(indices, arr.shape, axis, arr, values, signed=True)
        return scatter(arr, indices, values, axis, kind, bool(include_self), plan=plan)
    call = ScatterCall(cells, indices, values, axis, kind, bool(include_self))
    if not in_place:
        return run_scatter(call) if cells is arr else _with_corner(arr, run_scatter(call))
    check_target("arr", arr)
    if cells is not arr and is_wrapper(arr):  # its slices need not be views
        return arr.copy_(_with_corner(arr, run_scatter(call._replace(x=cells.clone()))))
    run_scatter_in_place(call)
    return arr


@public
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Values,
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
    return _put(arr, indices, values, axis, reduce, include_self, broadcast, in_place=False)


@public
def put_along_axis_(
    arr: Tensor,
    indices: Tensor,
    values: Values,
    axis: SupportsIndex,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`put_along_axis` in place."""
    return _put(arr, indices, values, axis, reduce, include_self, broadcast, in_place=True)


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
    shape: Any = indices.shape
    if not broadcast:
        arr = _corner("arr", arr, indices, skip=axis)
    elif shape and not (shape := broadcast_shape(resized(arr.shape, axis, 1), shape)):
        raise ValueError(
            f"indices of shape {shape_of(indices)} and arr of shape {shape_of(arr)} "
            f"do not broadcast off axis {axis}"
        )
    return _gather(arr, indices, axis, shape, out)


def _index_and_axis(x: Tensor, index: Any, axis: Any) -> tuple[Tensor, int]:
    if not isinstance(index, Tensor) and isinstance(axis, Tensor):  # torch's order
        index, axis = axis, index
    check_tensor("x", x)
    check_tensor("index", index, INDEX_DTYPES)
    return index, as_axis("axis", axis, x)


def as_line(index: Tensor) -> Tensor:
    """An index of shape [n, 1] or [], as one of shape [n]."""
    if index.ndim and not same_shape(index.shape[1:], [1]):
        raise ValueError(f"index must have shape [n], [n, 1] or [], not {shape_of(index)}")
    return index.select(1, 0) if index.ndim else index.unsqueeze(0)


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
    if index.ndim != 1:
        index = as_line(index)
    if not x.ndim:
        if not holds(index.shape[0] == 1):
            raise ValueError(f"a 0-d x takes one index, but index has shape {shape_of(index)}")
        return _gather(x, index, axis, [], out)
    if out is None:
        return gather(x, index, axis)
    return _gather(x, index, axis, resized(x.shape, axis, index.shape[0]), out)


def _index_add(x: Tensor, index: Any, axis: Any, value: Tensor, in_place: bool) -> tuple[Any, ...]:
    """The first arguments of the scatter."""
    index, axis = _index_and_axis(x, index, axis)
    check_tensor("value", value)
    if x.dtype is not value.dtype:
        x, value = same_dtype(("x", "value"), x, value, in_place)
    if index.ndim != 1:
        raise ValueError(f"index must be 1-D, not of shape {shape_of(index)}")
    members = list(x.shape) or [1]
    members[axis] = index.shape[0]
    if not same_shape(value.shape or [1] * (not x.ndim), members):
        raise ValueError(
            f"value must have shape {members}, not {shape_of(value)}, for x of shape "
            f"{shape_of(x)} and index of shape {shape_of(index)} along axis {axis}"
        )
    return x, index, value, axis, "add"


def _scaled(call: Call, number: Number) -> Call:
    if type(number) is int and known(number == 1):
        return call
    x, values = call.x, call.values
    alpha: Any = fit_number("alpha", number, x.dtype)
    if isinstance(alpha, complex):
        if not alpha.imag:
            return call._replace(alpha=alpha.real)
        # In two products without cross terms, whose bits no fused multiply-add can change.
        return call._replace(values=values * alpha.real + values * complex(0, alpha.imag))
    if not (x.is_floating_point() or x.is_complex()):  # exact, as it wraps
        return call._replace(values=values * (bool(alpha) if x.dtype is torch.bool else alpha))
    if may_change(alpha):
        return call._replace(scale=number_as_tensor("alpha", alpha, torch.float64, x.device))
    return call._replace(alpha=alpha)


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
    args = _index_add(x, index, axis, value, in_place=False)
    if type(alpha) is int and known(alpha == 1) and out is None and x.ndim:
        plan = plan_for_derivatives(args[1], x.shape, args[3], x, value, signed=True)
        return scatter(*args, plan=plan)
    return run_scatter(_scaled(ScatterCall(*args), alpha), out)


@public
def index_add_(
    x: Tensor,
    index: Tensor | SupportsIndex,
    axis: SupportsIndex,
    value: Tensor,
    alpha: Number = 1,
) -> Tensor:
    """`index_add` in place."""
    call = _scaled(ScatterCall(*_index_add(x, index, axis, value, in_place=True)), alpha)
    check_target("x", x)
    run_scatter_in_place(call)
    return x
