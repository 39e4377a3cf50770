"""Broadcasting and its transpose, on our kernels.

The backward of torch's `expand` is torch's `sum`, whose bits follow the number of threads. So
whatever is differentiated is broadcast with `spread`, and summed back with `reduce`.
"""

import math
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.dispatch import (
    BatchDims,
    Context,
    Gradients,
    Rule,
    is_differentiated,
    is_plain_reverse_mode,
    operator,
)
from paddle_ops._primitives.shapes import Shape, batch_first, from_end, reduced_shape


def reduce_by_name(x: Tensor, axes: Shape, kind: str, keepdim: bool) -> Tensor:
    # By name, because the rule of `reduce` is built on this module.
    return torch.ops.paddle_ops.reduce.default(x, axes, kind, keepdim)


def _broadcast_axes(small: Shape, large: Shape) -> list[int]:
    new = len(large) - len(small)
    return [d for d, size in enumerate(large) if d < new or small[d - new] != size]


def sum_to(grad: Tensor, shape: Shape) -> Tensor:
    """The gradient of an operand of this shape that was broadcast."""
    if grad.shape == shape:
        return grad
    return reduce_by_name(grad, _broadcast_axes(shape, grad.shape), "add", True).reshape(shape)


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == tuple(shape):
        return x
    padded = x.reshape([1] * (len(shape) - x.dim()) + list(x.shape))
    return spread(padded, shape, _broadcast_axes(x.shape, shape), True, False)


def whole_batch(x: Tensor, dim: int | None, size: int, rank: int) -> Tensor:
    """`batch_first` for an operator that does not broadcast this operand."""
    x = batch_first(x, dim, rank)
    return broadcast_to(x, [size, *x.shape[1:]])


class Spread(Rule):
    """The transpose of a sum, or of a mean, over `axes` of an array of this shape."""

    schema = "spread(Tensor grad, SymInt[] shape, int[] axes, bool keepdim, bool mean) -> Tensor"

    @staticmethod
    def forward(ctx: Context, grad: Tensor, *options: Any) -> Tensor:
        ctx.options = options
        return Spread.kernel(grad, *options)

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        _, axes, keepdim, mean = ctx.options
        return (reduce_by_name(cotangent, axes, "mean" if mean else "add", keepdim),)

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor) -> Tensor:
        return spread(dgrad, *ctx.options)

    @staticmethod
    def fake(grad: Tensor, shape: Shape, *_: Any) -> Tensor:
        return grad.new_empty(shape)

    @staticmethod
    def batch(
        size: int, dims: BatchDims, grad: Tensor, shape: Shape, axes: Shape, *rest: Any
    ) -> Tensor:
        axes = [from_end(axis, len(shape)) for axis in axes]
        return spread(batch_first(grad, dims[0], 0), [size, *shape], axes, *rest)


spread = operator(Spread)


def expand(grad: Tensor, shape: Shape, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    """`spread` as a view, with torch's derivative."""
    if mean:
        grad = grad / math.prod(shape[axis] for axis in axes)
    if not keepdim and grad.dim():
        grad = grad.reshape(reduced_shape(shape, axes, True))
    return grad.expand(shape)


class Expand(Spread):
    """`spread` as a view, with our derivative. An operator may not return one."""

    @staticmethod
    def forward(ctx: Context, grad: Tensor, *options: Any) -> Tensor:
        ctx.options = options
        return expand(grad, *options)

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        return *Spread.backward(ctx, cotangent), None, None, None, None


def spread_lazily(grad: Tensor, shape: Shape, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    """`spread`, without the memory where that is possible."""
    options = shape, axes, keepdim, mean
    if not (mean and grad.is_complex()):  # torch's complex division rounds as its SIMD level does
        if not is_differentiated([grad]):
            return expand(grad, *options)
        if is_plain_reverse_mode(grad):
            return Expand.apply(grad, *options)
    return spread(grad, *options)
