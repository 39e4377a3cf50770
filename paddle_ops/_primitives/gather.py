"""Gather, and its transpose: a sum into zeros."""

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
    Shape,
    batch_all,
    batch_first,
    batch_index,
    from_end,
    group_shapes,
)
from paddle_ops._primitives.spread import sum_to


class Gather(Rule):
    schema = "gather(Tensor x, Tensor index, int axis) -> Tensor"

    @staticmethod
    def forward(ctx: Context, x: Tensor, index: Tensor, axis: int) -> Tensor:
        save(ctx, index)
        ctx.axis, ctx.shape = axis, x.shape
        return Gather.kernel(x, index, axis)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        return (gather_vjp(grad, *ctx.saved_tensors, ctx.axis, ctx.shape),)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor, _: None) -> Tensor:
        return gather(dx, *primals(ctx), ctx.axis)

    @staticmethod
    def fake(x: Tensor, index: Tensor, axis: int) -> Tensor:
        return x.new_empty(group_shapes(index, axis, x.shape)[1])

    @staticmethod
    def batch(size: int, dims: BatchDims, x: Tensor, index: Tensor, axis: int) -> Tensor:
        return gather(*batch_all(dims, (x, index, axis), tensors=2, indices=(1,)))


class GatherVjp(Rule):
    schema = "gather_vjp(Tensor grad, Tensor index, int axis, SymInt[] shape) -> Tensor"

    @staticmethod
    def forward(ctx: Context, grad: Tensor, index: Tensor, axis: int, shape: Shape) -> Tensor:
        save(ctx, index)
        ctx.axis, ctx.shape, ctx.grad_shape = axis, shape, grad.shape
        return GatherVjp.kernel(grad, index, axis, shape)

    @staticmethod
    def backward(ctx: Context, cotangent: Tensor) -> Gradients:
        return (sum_to(gather(cotangent, *ctx.saved_tensors, ctx.axis), ctx.grad_shape),)

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor, _: None) -> Tensor:
        return gather_vjp(dgrad, *primals(ctx), ctx.axis, ctx.shape)

    @staticmethod
    def fake(grad: Tensor, index: Tensor, axis: int, shape: Shape) -> Tensor:
        return grad.new_empty(shape)

    @staticmethod
    def batch(
        size: int, dims: BatchDims, grad: Tensor, index: Tensor, axis: int, shape: Shape
    ) -> Tensor:
        rank = len(shape)
        axis = from_end(axis, rank)
        index = batch_index(index, dims[1], axis, rank)
        return gather_vjp(batch_first(grad, dims[0], rank), index, axis, [size, *shape])


gather = operator(Gather)
gather_into = writer(Gather)
gather_vjp = operator(GatherVjp)
