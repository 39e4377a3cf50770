"""Softmax and logsumexp within groups, in float32 or float64. Their derivatives are messages."""

from typing import Any

from torch import Tensor

from paddle_ops._primitives.dispatch import (
    BatchDims,
    Context,
    Gradients,
    Rule,
    operator,
    primals,
    save,
)
from paddle_ops._primitives.message import Side, send
from paddle_ops._primitives.shapes import batch_index, from_end, resized, unbatched_rank
from paddle_ops._primitives.spread import whole_batch

GROUPS = "Tensor x, Tensor index, int axis, SymInt size"


def through_softmax(y: Tensor, v: Tensor, index: Tensor, axis: int, size: int) -> Tensor:
    """The Jacobian of y = softmax(x), which is symmetric, applied to v.

    What comes back to a weight of 0 is seldom finite, and must count for nothing.
    """
    means = send(Side(v), "absorbing_mul", Side(y), index, axis, resized(y.shape, axis, size))
    centred = send(Side(v), "sub", Side(means, index), None, axis, y.shape)
    return send(Side(centred), "absorbing_mul", Side(y), None, axis, y.shape)


def batch_groups(batch: int, dims: BatchDims, x: Tensor, index: Tensor, *rest: int) -> list[Any]:
    rank = unbatched_rank(x, dims[0])
    axis = from_end(rest[0], rank)
    return [
        whole_batch(x, dims[0], batch, rank),
        batch_index(index, dims[1], axis, rank),
        axis,
        rest[1],
    ]


class Softmax(Rule):
    schema = f"segment_softmax({GROUPS}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, index: Tensor, *options: int) -> Tensor:
        y = Softmax.kernel(x, index, *options)
        save(ctx, y, index)
        ctx.options = options
        return y

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        y, index = ctx.saved_tensors
        return (through_softmax(y, grad, index, *ctx.options),)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor, _: None) -> Tensor:
        y, index = primals(ctx)
        return through_softmax(y, dx, index, *ctx.options)

    @staticmethod
    def fake(x: Tensor, *_: Any) -> Tensor:
        return x.new_empty(x.shape)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return softmax(*batch_groups(size, dims, *args))


class LogSumExp(Rule):
    schema = f"segment_logsumexp({GROUPS}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, index: Tensor, *options: int) -> Tensor:
        result = LogSumExp.kernel(x, index, *options)
        save(ctx, x, index)
        ctx.options, ctx.shape = options, result.shape
        return result

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        x, index = ctx.saved_tensors
        weights = Side(softmax(x, index, *ctx.options))
        return (send(Side(grad, index), "absorbing_mul", weights, None, ctx.options[0], x.shape),)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor, _: None) -> Tensor:
        x, index = primals(ctx)
        weights = Side(softmax(x, index, *ctx.options))
        return send(Side(dx), "absorbing_mul", weights, index, ctx.options[0], ctx.shape)

    @staticmethod
    def fake(x: Tensor, index: Tensor, axis: int, size: int) -> Tensor:
        return x.new_empty(resized(x.shape, axis, size))

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return logsumexp(*batch_groups(size, dims, *args))


softmax = operator(Softmax)
logsumexp = operator(LogSumExp)
