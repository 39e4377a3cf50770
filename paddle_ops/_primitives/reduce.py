"""Reductions along axes, and the derivative of max and min: a linear map and its transpose."""

from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import axis_product
from paddle_ops._primitives.dispatch import (
    BatchDims,
    Context,
    Gradients,
    Rule,
    operator,
    primals,
    save,
)
from paddle_ops._primitives.shapes import (
    Shape,
    batch_constant,
    batch_first,
    empty_like_first,
    from_end,
    or_zeros,
    reduced_dtype,
    reduced_shape,
    unbatched_rank,
)
from paddle_ops._primitives.spread import spread_lazily, whole_batch

POINT = "Tensor x, Tensor result, int[] axes, bool keepdim"


class Reduce(Rule):
    schema = (
        "reduce(Tensor x, int[] axes, str reduce, bool keepdim=False, ScalarType? dtype=None) "
        "-> Tensor"
    )

    @staticmethod
    def forward(ctx: Context, x: Tensor, *options: Any) -> Tensor:
        result = Reduce.kernel(x, *options)
        if options[1] in ("amax", "amin"):
            save(ctx, x, result)
        elif options[1] == "mul":
            save(ctx, x)
        elif result.dtype == torch.bool:
            ctx.mark_non_differentiable(result)
        ctx.options, ctx.shape = options, x.shape
        return result

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        axes, kind, keepdim, _ = ctx.options
        if kind in ("amax", "amin"):
            return (extremum_vjp(grad, *ctx.saved_tensors, axes, keepdim),)
        if kind == "mul":
            return (axis_product.gradient(ctx.saved_tensors[0], axes, grad),)
        return (spread_lazily(grad, ctx.shape, axes, keepdim, kind == "mean"),)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor) -> Tensor | None:
        axes, kind, keepdim, _ = ctx.options
        if kind in ("amax", "amin"):
            return extremum_jvp(dx, *primals(ctx), axes, keepdim)
        if kind == "mul":
            tangent = axis_product.tangent(primals(ctx)[0], axes, dx)
            return tangent.reshape(reduced_shape(ctx.shape, axes, keepdim))
        return None if kind in ("all", "any") else reduce(dx, *ctx.options)

    @staticmethod
    def fake(x: Tensor, axes: Shape, kind: str, keepdim: bool, dtype: torch.dtype | None) -> Tensor:
        shape = reduced_shape(x.shape, axes, keepdim)
        return x.new_empty(shape, dtype=dtype or reduced_dtype(x.dtype, kind))

    @staticmethod
    def batch(size: int, dims: BatchDims, x: Tensor, axes: Shape, *rest: Any) -> Tensor:
        axes = [from_end(axis, x.dim() - 1) for axis in axes]
        return reduce(batch_first(x, dims[0], 0), axes, *rest)


def batch_extremum(size: int, dims: BatchDims, *args: Any) -> list[Any]:
    linear, x, result, axes, keepdim = args
    axes = [from_end(axis, unbatched_rank(x, dims[1])) for axis in axes]
    point = batch_constant(x, dims[1], size, 0), batch_constant(result, dims[2], size, 0)
    return [whole_batch(linear, dims[0], size, 0), *point, axes, keepdim]


class ExtremumJvp(Rule):
    schema = f"extremum_jvp(Tensor dx, {POINT}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, dx: Tensor, x: Tensor, result: Tensor, *options: Any) -> Tensor:
        save(ctx, x, result)
        ctx.options = options
        return ExtremumJvp.kernel(dx, x, result, *options)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        needed = ctx.needs_input_grad[0]
        return (extremum_vjp(grad, *ctx.saved_tensors, *ctx.options),) if needed else ()

    @staticmethod
    def jvp(ctx: Context, dx: Tensor | None, *_: Any) -> Tensor:
        x, result = primals(ctx)
        return extremum_jvp(or_zeros(dx, x.shape, x), x, result, *ctx.options)

    @staticmethod
    def fake(dx: Tensor, x: Tensor, result: Tensor, *_: Any) -> Tensor:
        return result.new_empty(result.shape)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return extremum_jvp(*batch_extremum(size, dims, *args))


class ExtremumVjp(Rule):
    schema = f"extremum_vjp(Tensor grad, {POINT}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, grad: Tensor, x: Tensor, result: Tensor, *options: Any) -> Tensor:
        save(ctx, x, result)
        ctx.options = options
        return ExtremumVjp.kernel(grad, x, result, *options)

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        needed = ctx.needs_input_grad[0]
        return (extremum_jvp(cotangent, *ctx.saved_tensors, *ctx.options),) if needed else ()

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor | None, *_: Any) -> Tensor:
        x, result = primals(ctx)
        return extremum_vjp(or_zeros(dgrad, result.shape, x), x, result, *ctx.options)

    @staticmethod
    def fake(grad: Tensor, x: Tensor, *_: Any) -> Tensor:
        return empty_like_first(x.shape, x)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return extremum_vjp(*batch_extremum(size, dims, *args))


reduce = operator(Reduce)
extremum_jvp = operator(ExtremumJvp)
extremum_vjp = operator(ExtremumVjp)
