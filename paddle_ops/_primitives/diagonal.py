"""The diagonal as a view, and a copy with a new diagonal."""

from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.dispatch import (
    BatchDims,
    Context,
    Gradients,
    Rule,
    composite,
    operator,
)
from paddle_ops._primitives.shapes import (
    batch_first,
    empty_like_first,
    from_end,
    or_zeros,
    unbatched_rank,
)
from paddle_ops._primitives.spread import sum_to, whole_batch

PLACE = "int offset=0, int axis1=0, int axis2=1"


def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    # A view made inside an autograd.Function cannot be edited in place; torch's own can.
    return torch.diagonal(x, offset, axis1, axis2)


class DiagonalScatter(Rule):
    schema = f"diagonal_scatter(Tensor x, Tensor y, {PLACE}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, y: Tensor, *place: int) -> Tensor:
        ctx.place, ctx.shapes = place, (x.shape, y.shape)
        return DiagonalScatter.kernel(x, y, *place)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        need_x, need_y = ctx.needs_input_grad[:2]
        return (
            diagonal_scatter(grad, or_zeros(None, (), grad), *ctx.place) if need_x else None,
            sum_to(diagonal(grad, *ctx.place), ctx.shapes[1]) if need_y else None,
        )

    @staticmethod
    def jvp(ctx: Context, dx: Any, dy: Any) -> Tensor:
        return diagonal_scatter(or_zeros(dx, ctx.shapes[0], dy), or_zeros(dy, (), dx), *ctx.place)

    @staticmethod
    def fake(x: Tensor, *_: Any) -> Tensor:
        return empty_like_first(x.shape, x)

    @staticmethod
    def batch(size: int, dims: BatchDims, x: Tensor, y: Tensor, offset: int, *axes: int) -> Tensor:
        rank = unbatched_rank(x, dims[0])
        x, y = whole_batch(x, dims[0], size, rank), batch_first(y, dims[1], rank - 1)
        return diagonal_scatter(x, y, offset, *(from_end(axis, rank) for axis in axes))


composite(f"diagonal(Tensor(a) x, {PLACE}) -> Tensor(a)", diagonal)
diagonal_scatter = operator(DiagonalScatter)
