"""Scatter, and its derivative for every reduction but mul.

That derivative is a constant linear map, `scatter_jvp`, and `scatter_vjp` is its transpose. For max
and min the map depends on the point (x, values, result); for the others the point is three Nones.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import product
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
from paddle_ops._primitives.gather import gather
from paddle_ops._primitives.shapes import (
    HALF_DTYPES,
    batch_all,
    group_shapes,
    if_needed,
    only_needed,
    or_zeros,
)
from paddle_ops._primitives.spread import sum_to

POINT = "Tensor index, Tensor? x, Tensor? values, Tensor? result"
OPTIONS = "int axis, str reduce, bool include_self, float alpha"


def push_forward(
    ctx: Context, saved: Sequence[Any], dx: Tensor | None, dvalues: Tensor | None
) -> Tensor:
    like = next(t for t in (dx, dvalues, saved[1]) if t is not None)
    dx, dvalues = or_zeros(dx, ctx.shapes[0], like), or_zeros(dvalues, ctx.shapes[1], like)
    return scatter_jvp(dx, dvalues, *saved, *ctx.options, ctx.scale)


def pull_back(ctx: Context, grad: Tensor, need_x: bool, need_values: bool) -> Gradients:
    index, *point = ctx.saved_tensors
    axis, reduce, include_self, alpha = ctx.options
    if reduce == "add" and include_self and alpha == 1 and ctx.scale is None:
        grad_x, grad_values = grad, gather(grad, index, axis) if need_values else grad
    else:
        if grad.dtype in HALF_DTYPES and is_broadcast(ctx, grad, index):
            # Shares that are summed must not be rounded first. Autograd casts the sums back.
            grad, point = grad.float(), [t if t is None else t.float() for t in point]
        grad_x, grad_values = scatter_vjp(
            grad, index, *point, *ctx.options, need_x, need_values, ctx.scale
        )
    return (
        sum_to(grad_x, ctx.shapes[0]) if need_x else None,
        sum_to(grad_values, ctx.shapes[1]) if need_values else None,
    )


def is_broadcast(ctx: Context, grad: Tensor, index: Tensor) -> bool:
    members = list(grad.shape)
    members[ctx.options[0]] = index.shape[ctx.options[0] if index.dim() > 1 else 0]
    return bool(ctx.shapes != (grad.shape, tuple(members)))


def fake_shapes(
    array: Tensor, members: Tensor | None, index: Tensor, *rest: Any
) -> tuple[list[int], list[int]]:
    _, values, result, axis, reduce = rest[:5]
    if reduce not in ("amax", "amin"):
        return group_shapes(index, axis, array.shape, members)
    return group_shapes(
        index, axis, torch.broadcast_shapes(array.shape, result.shape), members, values
    )


def without_named(ctx: Context, index: Tensor, x: Tensor, value: int) -> Tensor:
    """x with `value` in the named cells, unless they take part in the reduction."""
    axis, _, include_self, _ = ctx.options
    if include_self:
        return x
    constant = x.new_full((), value)
    return scatter(x, index, constant, axis, "assign", True, 1.0, True, True)


class Scatter(Rule):
    """`signed_ids` lets ids count from the end, and `floor` rounds an integer mean down."""

    schema = (
        "scatter(Tensor x, Tensor index, Tensor values, int axis, str reduce, "
        "bool include_self=True, float alpha=1.0, bool signed_ids=True, bool floor=True, "
        "Tensor? scale=None) -> Tensor"
    )

    @staticmethod
    def forward(ctx: Context, x: Tensor, index: Tensor, values: Tensor, *options: Any) -> Tensor:
        result = Scatter.kernel(x, index, values, *options)
        if options[1] in ("amax", "amin"):
            save(ctx, index, x, values, result)
        elif options[1] == "mul":
            save(ctx, index, x, values)
        else:
            save(ctx, index, None, None, None)
        ctx.scale = options[6]
        ctx.options, ctx.shapes = options[:4], (x.shape, values.shape)
        return result

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        if ctx.options[1] != "mul":
            needs = ctx.needs_input_grad
            grad_x, grad_values = pull_back(ctx, grad, needs[0], needs[2])
            return grad_x, None, grad_values
        index, x, values = ctx.saved_tensors
        factors = without_named(ctx, index, x, 1), values
        grad_x, grad_values = product.gradient(grad, factors, index, ctx.options[0])
        grad_x = without_named(ctx, index, grad_x, 0)
        return sum_to(grad_x, x.shape), None, sum_to(grad_values, values.shape)

    @staticmethod
    def jvp(ctx: Context, dx: Tensor | None, _: None, dvalues: Tensor | None) -> Tensor:
        if ctx.options[1] != "mul":
            return push_forward(ctx, primals(ctx), dx, dvalues)
        index, x, values = primals(ctx)
        factors = without_named(ctx, index, x, 1), values
        dx = without_named(ctx, index, or_zeros(dx, x.shape, x), 0)
        return product.tangent(factors, (dx, or_zeros(dvalues, (), x)), index, ctx.options[0])

    @staticmethod
    def fake(x: Tensor, index: Tensor, values: Tensor, axis: int, *_: Any) -> Tensor:
        return x.new_empty(group_shapes(index, axis, x.shape, values)[0])

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return scatter(*batch_all(dims, args, tensors=3, indices=(1,)))


class ScatterJvp(Rule):
    schema = (
        f"scatter_jvp(Tensor dx, Tensor dvalues, {POINT}, {OPTIONS}, Tensor? scale=None) -> Tensor"
    )

    @staticmethod
    def forward(ctx: Context, dx: Tensor, dvalues: Tensor, *rest: Any) -> Tensor:
        save(ctx, *rest[:4])
        ctx.scale = rest[8]
        ctx.options, ctx.shapes = rest[4:8], (dx.shape, dvalues.shape)
        return ScatterJvp.kernel(dx, dvalues, *rest)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        return pull_back(ctx, grad, *ctx.needs_input_grad[:2])

    @staticmethod
    def jvp(ctx: Context, dx: Tensor | None, dvalues: Tensor | None, *_: Any) -> Tensor:
        return push_forward(ctx, primals(ctx), dx, dvalues)

    @staticmethod
    def fake(dx: Tensor, dvalues: Tensor, index: Tensor, *rest: Any) -> Tensor:
        return dx.new_empty(fake_shapes(dx, dvalues, index, *rest)[0])

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return scatter_jvp(*batch_all(dims, args, tensors=6, indices=(2,)))


class ScatterVjp(Rule):
    schema = (
        f"scatter_vjp(Tensor grad, {POINT}, {OPTIONS}, bool need_x, bool need_values, Tensor? scale=None) "
        "-> (Tensor, Tensor)"
    )

    @staticmethod
    def forward(ctx: Context, grad: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        results = ScatterVjp.kernel(grad, *rest)
        save(ctx, *rest[:4])
        ctx.options, ctx.shapes = rest[4:8], (grad.shape, ())
        ctx.scale = rest[10]
        only_needed(ctx, results, rest[8:10])
        return results

    @staticmethod
    def backward(ctx: Context, dx: Tensor | None, dvalues: Tensor | None) -> Gradients:
        if not ctx.needs_input_grad[0]:
            return ()
        cotangents = if_needed((dx, dvalues), ctx.needs)
        return (sum_to(push_forward(ctx, ctx.saved_tensors, *cotangents), ctx.shapes[0]),)

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor | None, *_: Any) -> Gradients:
        saved = primals(ctx)
        dgrad = or_zeros(dgrad, ctx.shapes[0], saved[1])
        return if_needed(scatter_vjp(dgrad, *saved, *ctx.options, *ctx.needs, ctx.scale), ctx.needs)

    @staticmethod
    def fake(grad: Tensor, index: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        shapes = fake_shapes(grad, None, index, *rest)
        return tuple(
            grad.new_empty(s if n else 0) for s, n in zip(shapes, rest[-3:-1], strict=True)
        )

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Gradients:
        return if_needed(scatter_vjp(*batch_all(dims, args, tensors=5, indices=(1,))), args[-3:-1])


scatter = operator(Scatter)
scatter_into = writer(Scatter)
scatter_jvp = operator(ScatterJvp)
scatter_vjp = operator(ScatterVjp)
