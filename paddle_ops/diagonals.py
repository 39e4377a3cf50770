"""Reading and replacing diagonals."""

from typing import SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import as_axis, as_integer, check_tensor, same_dtype, shape_of
from paddle_ops._primitives import operators
from paddle_ops._primitives.onnx_forms import export_form
from paddle_ops._primitives.sizes import larger, same_shape, smaller
from paddle_ops._primitives.torch_internals import is_exporting_onnx, viewed_tensors
from paddle_ops._public import public

_FAR = 1 << 62  # past every edge, yet safe to add a size to


def _place(
    x: Tensor, offset: SupportsIndex, axis1: SupportsIndex, axis2: SupportsIndex
) -> tuple[int, int, int]:
    check_tensor("x", x)
    if x.dim() < 2:
        raise ValueError(f"x needs at least two dimensions, but has shape {shape_of(x)}")
    first, second = as_axis("axis1", axis1, x), as_axis("axis2", axis2, x)
    if first == second:
        raise ValueError(f"axis1 and axis2 are both dimension {first} of shape {shape_of(x)}")
    return max(-_FAR, min(as_integer("offset", offset), _FAR)), first, second


@public
def diagonal(
    x: Tensor, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> Tensor:
    """A view of the elements at (i, i + offset) of the two axes, as its last dimension."""
    place = _place(x, offset, axis1, axis2)
    if torch.compiler.is_compiling() and is_exporting_onnx():
        return export_form("diagonal", x, viewed_tensors(x), *place)
    return x.diagonal(*place)  # a view made in an autograd.Function could not be edited in place


@public
def diagonal_scatter(
    x: Tensor,
    y: Tensor,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
) -> Tensor:
    """A copy of `x` with `y` on the diagonal that `diagonal` would return."""
    shift, first, second = _place(x, offset, axis1, axis2)
    check_tensor("y", y)
    x, y = same_dtype(("x", "y"), x, y)
    sizes = x.shape
    rows, columns = sizes[first] + min(shift, 0), sizes[second] - max(shift, 0)
    shape = [size for d, size in enumerate(sizes) if d != first and d != second]
    shape.append(larger(smaller(rows, columns), 0))
    if not same_shape(y.shape, shape):
        raise ValueError(
            f"y must have shape {shape}, that of the diagonal of x of shape {shape_of(x)}, "
            f"not {shape_of(y)}"
        )
    return operators.diagonal_scatter(x, y, shift, first, second)
