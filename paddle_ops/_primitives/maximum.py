"""Elementwise maximum or minimum, and its derivative: a linear map and its transpose."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.dispatch import (
    BatchDims,
    Context,
    Gradients,
    Rule,
    operator,
    primals,
    save,
    writer,
)
from paddle_ops._primitives.shapes import (
    batch_constant,
    batch_first,
    empty_like_first,
    if_needed,
    only_needed,
    or_zeros,
    unbatched_rank,
)
from paddle_ops._primitives.spread import whole_batch

POINT = "Tensor x, Tensor y, bool largest"


def push_forward(
    ctx: Context, point: Sequence[Tensor], dx: Tensor | None, dy: Tensor | None
) -> Tensor:
    x, y = point
    return maximum_jvp(or_zeros(dx, x.shape, x), or_zeros(dy, y.shape, y), x, y, ctx.largest)


def pull_back(ctx: Context, grad: Tensor) -> Gradients:
    needs = ctx.needs_input_grad[:2]
    return if_needed(maximum_vjp(grad, *ctx.saved_tensors, ctx.largest, *needs), needs)


def fake_result(x: Tensor, y: Tensor) -> Tensor:
    return empty_like_first(torch.broadcast_shapes(x.shape, y.shape), x, y)


def common_rank(dims: BatchDims, tensors: Sequence[Tensor]) -> int:
    return max(map(unbatched_rank, tensors, dims))


class Maximum(Rule):
    schema = f"maximum({POINT}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, y: Tensor, largest: bool) -> Tensor:
        save(ctx, x, y)
        ctx.largest = largest
        return Maximum.kernel(x, y, largest)

    backward = staticmethod(pull_back)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor | None, dy: Tensor | None) -> Tensor:
        return push_forward(ctx, primals(ctx), dx, dy)

    @staticmethod
    def fake(x: Tensor, y: Tensor, largest: bool) -> Tensor:
        return fake_result(x, y)

    @staticmethod
    def batch(size: int, dims: BatchDims, x: Tensor, y: Tensor, largest: bool) -> Tensor:
        rank = common_rank(dims, (x, y))
        return maximum(batch_first(x, dims[0], rank), batch_first(y, dims[1], rank), largest)


class MaximumJvp(Rule):
    schema = f"maximum_jvp(Tensor dx, Tensor dy, {POINT}) -> Tensor"

    @staticmethod
    def forward(
        ctx: Context, dx: Tensor, dy: Tensor, x: Tensor, y: Tensor, largest: bool
    ) -> Tensor:
        save(ctx, x, y)
        ctx.largest = largest
        return MaximumJvp.kernel(dx, dy, x, y, largest)

    backward = staticmethod(pull_back)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor | None, dy: Tensor | None, *_: Any) -> Tensor:
        return push_forward(ctx, primals(ctx), dx, dy)

    @staticmethod
    def fake(dx: Tensor, dy: Tensor, x: Tensor, y: Tensor, largest: bool) -> Tensor:
        return fake_result(x, y)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        rank = common_rank(dims, args[:4])
        tangents = [whole_batch(args[k], dims[k], size, rank) for k in (0, 1)]
        point = [batch_constant(args[k], dims[k], size, rank) for k in (2, 3)]
        return maximum_jvp(*tangents, *point, args[4])


class MaximumVjp(Rule):
    schema = f"maximum_vjp(Tensor grad, {POINT}, bool need_x, bool need_y) -> (Tensor, Tensor)"

    @staticmethod
    def forward(
        ctx: Context, grad: Tensor, x: Tensor, y: Tensor, largest: bool, *needs: bool
    ) -> tuple[Tensor, Tensor]:
        results = MaximumVjp.kernel(grad, x, y, largest, *needs)
        save(ctx, x, y)
        ctx.largest, ctx.shape = largest, grad.shape
        only_needed(ctx, results, needs)
        return results

    @staticmethod
    def backward(ctx: Context, dx: Tensor | None, dy: Tensor | None) -> Gradients:
        if not ctx.needs_input_grad[0]:
            return ()
        return (push_forward(ctx, ctx.saved_tensors, *if_needed((dx, dy), ctx.needs)),)

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor | None, *_: Any) -> Gradients:
        x, y = primals(ctx)
        results = maximum_vjp(or_zeros(dgrad, ctx.shape, x), x, y, ctx.largest, *ctx.needs)
        return if_needed(results, ctx.needs)

    @staticmethod
    def fake(grad: Tensor, x: Tensor, y: Tensor, largest: bool, *needs: bool) -> tuple[Tensor, ...]:
        return tuple(
            empty_like_first(t.shape, t) if need else t.new_empty(0)
            for t, need in zip((x, y), needs, strict=True)
        )

    @staticmethod
    def batch(size: int, dims: BatchDims, grad: Tensor, *args: Any) -> Gradients:
        rank = unbatched_rank(grad, dims[0])
        point = [batch_constant(args[k], dims[k + 1], size, rank) for k in (0, 1)]
        results = maximum_vjp(whole_batch(grad, dims[0], size, rank), *point, *args[2:])
        shapes = [batch_first(args[k], dims[k + 1], 0).shape[1:] for k in (0, 1)]
        return tuple(
            r if r is None else r.reshape(size, *shape)
            for r, shape in zip(if_needed(results, args[-2:]), shapes, strict=True)
        )


class CheckedCast(Rule):
    schema = "checked_cast(Tensor x, ScalarType dtype) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, dtype: torch.dtype) -> Tensor:
        return CheckedCast.kernel(x, dtype)

    @staticmethod
    def fake(x: Tensor, dtype: torch.dtype) -> Tensor:
        return x.new_empty(x.shape, dtype=dtype)

    @staticmethod
    def batch(size: int, dims: BatchDims, x: Tensor, dtype: torch.dtype) -> Tensor:
        return checked_cast(batch_first(x, dims[0], 0), dtype)


checked_cast = operator(CheckedCast)
maximum = operator(Maximum)
maximum_into = writer(Maximum)
maximum_jvp = operator(MaximumJvp)
maximum_vjp = operator(MaximumVjp)
