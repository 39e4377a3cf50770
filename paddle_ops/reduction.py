"""Reductions along any axes.

`axis` is None, an integer, or a sequence of integers. None and an empty sequence mean all axes.
"""

from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from torch import Tensor

from paddle_ops._arguments import DTYPES, INTEGERS, as_axis, check_reducible, check_tensor, shape_of
from paddle_ops._primitives.dtypes import reduced_dtype
from paddle_ops._primitives.operators import reduce
from paddle_ops._primitives.sizes import known, reduced_shape
from paddle_ops._public import public
from paddle_ops._writing import write_out

Axes = SupportsIndex | Sequence[SupportsIndex] | None
DType = torch.dtype | str | np.dtype[Any] | type[np.generic] | None

_DTYPE_NAMES = {str(dtype).removeprefix("torch."): dtype for dtype in DTYPES}


def _as_axes(axis: Any, x: Tensor) -> list[int]:
    rank = x.ndim
    if axis is None:
        return list(range(rank))
    if type(axis) is int or not (
        isinstance(axis, (list, tuple, range)) or getattr(axis, "ndim", False)
    ):
        axis = [axis]
    axes = []
    for each in axis:
        axes.append(as_axis("axis", each, x))
    if len(axes) > 1 and len(set(axes)) < len(axes):
        raise ValueError(f"axis {list(axis)} names a dimension of shape {shape_of(x)} twice")
    return axes if axes and rank else list(range(rank))


def _as_dtype(dtype: Any) -> torch.dtype:
    is_numpys = isinstance(dtype, np.dtype) or (
        isinstance(dtype, type) and issubclass(dtype, np.generic)
    )
    name = np.dtype(dtype).name if is_numpys else dtype
    result = _DTYPE_NAMES.get(name) if isinstance(name, str) else dtype
    if not isinstance(result, torch.dtype) or result not in DTYPES:
        raise TypeError(f"dtype must be one of {', '.join(sorted(_DTYPE_NAMES))}, not {dtype!r}")
    return result


def _reduce_as(x: Tensor, axes: list[int], kind: str, keepdim: bool, dtype: torch.dtype) -> Tensor:
    """Reduces as if x were cast to `dtype` first, without the copy where that changes nothing."""
    if dtype is torch.int64 and kind != "mean" and not (x.is_floating_point() or x.is_complex()):
        return reduce(x, axes, kind, keepdim)
    widens = x.is_floating_point() and dtype.is_floating_point and dtype.itemsize > x.dtype.itemsize
    if widens and kind != "mul":
        return reduce(x, axes, kind, keepdim, dtype)
    # Integers reduce in int64, which wraps to what a narrower type would have given. A bool sum
    # must not wrap, and does not.
    return reduce(x.to(dtype), axes, kind, keepdim).to(dtype)


def _reduce(
    kind: str, x: Tensor, axis: Axes, keepdim: bool, out: Tensor | None, dtype: DType = None
) -> Tensor:
    check_tensor("x", x)
    axes = _as_axes(axis, x)
    if not isinstance(keepdim, int):
        raise TypeError(f"keepdim must be a bool, not {type(keepdim).__name__}")
    keepdim = bool(keepdim)
    working = x.dtype if dtype is None else _as_dtype(dtype)
    check_reducible(kind, working)
    undefined = kind in ("amax", "amin") or (kind == "mean" and working in INTEGERS)
    if undefined and known(x.numel() == 0) and 0 not in reduced_shape(x.shape, axes, keepdim=False):
        raise ValueError(f"x of shape {shape_of(x)} has no elements along axis {axes}")

    if dtype is None and out is None:
        return reduce(x, axes, kind, keepdim)
    function: Callable[..., Tensor] = reduce if dtype is None else _reduce_as
    args = x, axes, kind, keepdim, None if dtype is None else working
    if out is None:
        return function(*args)
    result_dtype = reduced_dtype(working, kind) if dtype is None else working
    return write_out(out, reduced_shape(x.shape, axes, keepdim), result_dtype, function, None, args)


@public
def sum(
    x: Tensor,
    axis: Axes = None,
    dtype: DType | bool = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along `axis`, of `x` as if cast to `dtype`. Bools and integers give int64."""
    if isinstance(dtype, bool):  # torch's order
        return _reduce("add", x, axis, dtype, out)
    return _reduce("add", x, axis, keepdim, out, dtype)


@public
def mean(
    x: Tensor,
    axis: Axes = None,
    keepdim: bool = False,
    *,
    dtype: DType = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean along `axis`, of `x` as if cast to `dtype`. Integers round toward zero."""
    return _reduce("mean", x, axis, keepdim, out, dtype)


@public
def prod(
    x: Tensor,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DType = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The product along `axis`, of `x` as if cast to `dtype`. Bools and integers give int64."""
    return _reduce("mul", x, axis, keepdim, out, dtype)


@public
def max(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The largest values along `axis`, without their indices. The same as `amax`."""
    return _reduce("amax", x, axis, keepdim, out)


@public
def min(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The smallest values along `axis`, without their indices. The same as `amin`."""
    return _reduce("amin", x, axis, keepdim, out)


@public
def amax(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The largest values along `axis`. NaN propagates, and ties share the gradient evenly."""
    return _reduce("amax", x, axis, keepdim, out)


@public
def amin(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The smallest values along `axis`. NaN propagates, and ties share the gradient evenly."""
    return _reduce("amin", x, axis, keepdim, out)


@public
def all(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Whether no element along `axis` is zero."""
    return _reduce("all", x, axis, keepdim, out)


@public
def any(
    x: Tensor, axis: Axes = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Whether some element along `axis` is not zero."""
    return _reduce("any", x, axis, keepdim, out)
