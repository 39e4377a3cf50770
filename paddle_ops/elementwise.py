"""The larger or the smaller of two operands."""

from typing import Any

import torch
from torch import Tensor

from paddle_ops._arguments import INTEGERS, check_reducible, check_tensor, shape_of
from paddle_ops._numbers import Number, as_number, number_as_tensor, range_of
from paddle_ops._primitives import operators
from paddle_ops._primitives.sizes import broadcast_shape, larger, smaller
from paddle_ops._primitives.torch_internals import is_eager
from paddle_ops._public import public
from paddle_ops._writing import write_out


def _operand(name: str, value: Any) -> Tensor | Number:
    if not isinstance(value, Tensor):
        return as_number(name, value)
    check_tensor(name, value)
    return value


def _example(operand: Tensor | Number) -> Tensor | Number:
    """What decides a result's dtype, without the value."""
    if isinstance(operand, (Tensor, bool, complex)):
        return operand
    return 0 if isinstance(operand, (int, torch.SymInt)) else 0.0


def _result_type(x: Tensor | Number, y: Tensor | Number) -> torch.dtype:
    if not torch.compiler.is_dynamo_compiling():
        return torch.result_type(x, y)
    # Dynamo cannot trace that function. It can trace a product, and drops it when unused.
    a, b = (t.new_empty([0] if t.dim() else []) if isinstance(t, Tensor) else t for t in (x, y))
    return torch.mul(a, b).dtype


def _converted(
    name: str, x: Any, dtype: torch.dtype, device: torch.device, largest: bool
) -> Tensor:
    """An integer beyond the dtype's range loses to the end of that range, or else is an error."""
    if isinstance(x, Tensor):
        if dtype not in INTEGERS or torch.promote_types(x.dtype, dtype) is dtype:
            return x.to(dtype)
        if not (is_eager() and x.is_cpu and type(x) is Tensor):
            low, high = range_of(dtype)
            return operators.checked_cast(
                x.long().clamp(low, None) if largest else x.long().clamp(None, high), dtype
            )
        x = x.item()
    if dtype in INTEGERS:
        low, high = range_of(dtype)
        x = larger(x, low) if largest else smaller(x, high)
    return number_as_tensor(name, x, dtype, device)


def _promoted(x: Tensor | Number, y: Tensor | Number, largest: bool) -> tuple[Tensor, Tensor]:
    dtype = _result_type(_example(x), _example(y))
    tensors = [t for t in (x, y) if isinstance(t, Tensor)]
    tensors = [t for t in tensors if t.ndim or not t.is_cpu] or tensors
    device = tensors[0].device if tensors else torch.get_default_device()
    return _converted("x", x, dtype, device, largest), _converted("y", y, dtype, device, largest)


def _choose(x: Any, y: Any, out: Tensor | None, largest: bool) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, Tensor) and x.dtype is y.dtype:
        check_tensor("x", x)
        check_tensor("y", y)
    else:
        x, y = _promoted(_operand("x", x), _operand("y", y), largest)
    if x.is_cpu != y.is_cpu:  # as in torch, a 0-d CPU tensor may meet one on any device
        x = x.to(y.device) if x.is_cpu and not x.ndim else x
        y = y.to(x.device) if y.is_cpu and not y.ndim else y
    check_reducible("amax", x.dtype)
    shape = broadcast_shape(x.shape, y.shape)
    if shape is None:
        raise ValueError(f"x of shape {shape_of(x)} and y of shape {shape_of(y)} do not broadcast")
    if out is None:
        return operators.maximum(x, y, largest)
    return write_out(
        out, shape, x.dtype, operators.maximum, operators.maximum_into, (x, y, largest)
    )


@public
def maximum(x: Tensor | Number, y: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """The larger of `x` and `y`, broadcast. NaN propagates, and a tie gives each half."""
    return _choose(x, y, out, largest=True)


@public
def minimum(x: Tensor | Number, y: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """The smaller of `x` and `y`, broadcast. NaN propagates, and a tie gives each half."""
    return _choose(x, y, out, largest=False)
