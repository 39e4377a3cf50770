"""The derivatives of reductions along axes, and of `spread`, the transpose of a sum or a mean."""

import math
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import axis_product
from paddle_ops._primitives.linear import OF_EXTREMUM
from paddle_ops._primitives.operators import reduce, spread
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.sizes import Shape, reduced_shape
from paddle_ops._primitives.torch_internals import is_differentiated, is_plain_reverse_mode

POINT = {"mul": ("x",), "amax": ("x", "result"), "amin": ("x", "result")}


@register
class Reduce(Rule):
    operator = reduce

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return POINT.get(call.reduce, ())

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        if call.reduce in ("amax", "amin"):
            return OF_EXTREMUM.gradients(ctx, call, grad)
        if call.reduce == "mul":
            return (axis_product.gradient(call.x, call.axes, grad),)
        return (spread_lazily(grad, ctx.shapes[0], call.axes, call.keepdim, call.reduce == "mean"),)

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Tensor) -> Tensor | None:
        if call.reduce in ("amax", "amin"):
            return OF_EXTREMUM.tangents(ctx, call, dx)
        if call.reduce == "mul":
            tangent = axis_product.tangent(call.x, call.axes, dx)
            return tangent.reshape(reduced_shape(dx.shape, call.axes, call.keepdim))
        if call.reduce in ("all", "any"):
            return None
        return reduce(dx, call.axes, call.reduce, call.keepdim, call.dtype)


def fold(cotangent: Tensor, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    """The transpose of `spread`."""
    return reduce(cotangent, axes, "mean" if mean else "add", keepdim)


@register
class Spread(Rule):
    operator = spread

    @staticmethod
    def gradients(ctx: Context, call: Call, cotangent: Tensor) -> Gradients:
        return (fold(cotangent, call.axes, call.keepdim, call.mean),)

    @staticmethod
    def tangents(ctx: Context, call: Call, dgrad: Tensor) -> Tensor:
        return spread(dgrad, call.shape, call.axes, call.keepdim, call.mean)


def expand(grad: Tensor, shape: Shape, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    """`spread` as a view, with torch's derivative."""
    if mean:
        grad = grad / math.prod([shape[axis] for axis in axes])
    if not keepdim and grad.dim():
        grad = grad.reshape(reduced_shape(shape, axes, keepdim=True))
    return grad.expand(shape)


class Expand(torch.autograd.Function):
    """`spread` as a view, with our derivative. An operator may not return one."""

    @staticmethod
    def forward(ctx: Context, grad: Tensor, shape: Shape, *options: Any) -> Tensor:
        ctx.options = options
        return expand(grad, shape, *options)

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        return fold(cotangent, *ctx.options), None, None, None, None


def spread_lazily(grad: Tensor, shape: Shape, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    """`spread`, without the memory where that is possible."""
    options = shape, axes, keepdim, mean
    if not (mean and grad.is_complex()):  # torch's complex division rounds as its SIMD level does
        if not is_differentiated([grad]):
            return expand(grad, *options)
        if is_plain_reverse_mode(grad):
            return Expand.apply(grad, *options)
    return spread(grad, *options)
