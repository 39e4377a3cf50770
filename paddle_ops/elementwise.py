"""The larger or the smaller of two operands."""

from typing import Any

import torch
from torch import Tensor

from paddle_ops._arguments import (
    Number,
    as_number,
    broadcast_shape,
    check_reducible,
    check_tensor,
    number_as_tensor,
    public,
    shape_of,
)
from paddle_ops._primitives import maximum as primitive
from paddle_ops._writing import write_out


def _operand(name: str, value: Any) -> Tensor | Number:
    if not isinstance(value, Tensor):
        return as_number(name, value)
    check_tensor(name, value)
    return value


def _result_type(x: Tensor | Number, y: Tensor | Number) -> torch.dtype:
    if not torch.compiler.is_dynamo_compiling():
        return torch.result_type(x, y)
    # Dynamo cannot trace that function. It can trace a product, and drops it when unused.
    a, b = (t.new_empty([0] if t.dim() else []) if isinstance(t, Tensor) else t for t in (x, y))
    return torch.mul(a, b).dtype


def _promoted(x: Tensor | Number, y: Tensor | Number) -> tuple[Tensor, Tensor]:
    dtype = _result_type(x, y)
    tensors = [t for t in (x, y) if isinstance(t, Tensor)]
    device = tensors[0].device if tensors else torch.get_default_device()
    first, second = (
        t.to(dtype) if isinstance(t, Tensor) else number_as_tensor(name, t, dtype, device)
        for name, t in (("x", x), ("y", y))
    )
    return first, second


def _choose(x: Any, y: Any, largest: bool, out: Tensor | None) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, Tensor) and x.dtype is y.dtype:
        check_tensor("x", x)
        check_tensor("y", y)
    else:
        x, y = _promoted(_operand("x", x), _operand("y", y))
    check_reducible("amax", x.dtype)
    shape = broadcast_shape(x.shape, y.shape)
    if shape is None:
        raise ValueError(f"x of shape {shape_of(x)} and y of shape {shape_of(y)} do not broadcast")
    if out is None:
        return primitive.maximum(x, y, largest)
    args = x, y, largest
    return write_out(out, shape, x.dtype, primitive.maximum, primitive.maximum_into, args)


@public
def maximum(x: Tensor | Number, y: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """The larger of `x` and `y`, broadcast. NaN propagates, and a tie gives each half."""
    return _choose(x, y, True, out)


@public
def minimum(x: Tensor | Number, y: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """The smaller of `x` and `y`, broadcast. NaN propagates, and a tie gives each half."""
    return _choose(x, y, False, out)
