"""Derivatives of every order of a scatter by multiplication.

Write f for the product, and D = f^(k)(point)[direction 1, ..., direction k]. `scatter_product_jvp`
is D, and `scatter_product_vjp` is the gradient of <grad, D> in the point. D is symmetric and linear
in its directions, so differentiating in the point adds a direction, and differentiating in a
direction replaces it.
"""

from collections.abc import Callable, Sequence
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
)
from paddle_ops._primitives.shapes import (
    batch_first,
    batch_index,
    from_end,
    group_shapes,
    or_zeros,
    unbatched_rank,
    widened,
)
from paddle_ops._primitives.spread import broadcast_to, sum_to

Pair = Sequence[Tensor]  # something for x, and something for values

# Directions are stacked along a last dimension. None stands for no directions.
FACTORS = "Tensor x, Tensor values, Tensor? dx, Tensor? dvalues, Tensor index, int axis"


def gradient(grad: Tensor, point: Pair, index: Tensor, axis: int) -> Pair:
    """The first-order gradients, in float32 for half precision. Autograd casts them back."""
    x, values = (widened(t).conj() for t in point)
    return scatter_product_vjp(widened(grad), x, values, None, None, index, axis)


def tangent(point: Pair, direction: Pair, index: Tensor, axis: int) -> Tensor:
    directions = stack([[widened(t) for t in direction]])
    return scatter_product_jvp(*map(widened, point), *directions, index, axis).to(point[0].dtype)


def stack(directions: Sequence[Pair]) -> Sequence[Any]:
    if not directions:
        return None, None
    if len(directions) == 1:
        return [t.unsqueeze(-1) for t in directions[0]]
    stacked = []
    for side in zip(*directions, strict=True):
        shape = torch.broadcast_shapes(*(t.shape for t in side))
        stacked.append(torch.stack([broadcast_to(t, shape) for t in side], -1))
    return stacked


def unstack(dx: Tensor | None, dvalues: Tensor | None) -> list[Pair]:
    if dx is None or dvalues is None:
        return []
    return [(dx.select(-1, m), dvalues.select(-1, m)) for m in range(dx.shape[-1])]


def filled_in(pair: Sequence[Tensor | None], like: Pair) -> Pair:
    return [or_zeros(t, model.shape, model) for t, model in zip(pair, like, strict=True)]


def factor_gradients(
    ctx: Context, grad: Tensor, saved: Sequence[Any], more: list[Pair], needs: Sequence[bool]
) -> Gradients:
    """Gradients of <grad, D> in the saved point and directions, where D has `more` directions."""
    x, values, dx, dvalues, index = saved
    directions = unstack(dx, dvalues)

    def vjp(chosen: list[Pair]) -> Pair:
        return scatter_product_vjp(grad, x, values, *stack(chosen + more), index, ctx.axis)

    of_point = vjp(directions) if any(needs[:2]) else (None, None)
    others = [directions[:m] + directions[m + 1 :] for m in range(len(directions))]
    of_directions = stack([vjp(rest) for rest in others if any(needs[2:4])])
    return tuple(
        sum_to(g, t.shape) if g is not None else None
        for g, t in zip((*of_point, *of_directions), saved[:4], strict=True)
    )


def factor_tangents(
    derivative: Callable[..., Any], saved: Sequence[Any], tangents: Sequence[Tensor | None]
) -> list[Any]:
    """The terms of the tangent of derivative(dx, dvalues), from the point's and the directions'."""
    directions = unstack(*saved[2:4])
    terms = []
    if tangents[0] is not None or tangents[1] is not None:
        terms.append([*directions, filled_in(tangents[:2], saved[:2])])
    if tangents[2] is not None or tangents[3] is not None:
        for m, moved in enumerate(unstack(*filled_in(tangents[2:4], saved[2:4]))):
            terms.append([*directions[:m], moved, *directions[m + 1 :]])
    return [derivative(*stack(term)) for term in terms]


def conjugates(ctx: Context) -> list[Any]:
    """Both operators are holomorphic, so their adjoints are transposes at the conjugate point."""
    return [t if t is None else t.conj() for t in ctx.saved_tensors]


def fake_shapes(*args: Any) -> tuple[list[int], list[int]]:
    *arrays, values, dx, dvalues, index, axis = args
    directions = unstack(dx, dvalues)[:1]
    shape = torch.broadcast_shapes(*(t.shape for t in arrays), *(d[0].shape for d in directions))
    return group_shapes(index, axis, shape, values, *(d[1] for d in directions))


def batch_factors(dims: BatchDims, args: Sequence[Any]) -> list[Any]:
    rank = unbatched_rank(args[-6], dims[-6])
    axis = from_end(args[-1], rank)
    ranks = [rank] * (len(args) - 4) + [rank + 1] * 2
    operands = [batch_first(args[k], dims[k], r) for k, r in enumerate(ranks)]
    return [*operands, batch_index(args[-2], dims[-2], axis, rank), axis]


class ScatterProductJvp(Rule):
    schema = f"scatter_product_jvp({FACTORS}) -> Tensor"

    @staticmethod
    def forward(ctx: Context, *args: Any) -> Tensor:
        save(ctx, *args[:5])
        ctx.axis = args[5]
        return ScatterProductJvp.kernel(*args)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        return factor_gradients(ctx, grad, conjugates(ctx), [], ctx.needs_input_grad)

    @staticmethod
    def jvp(ctx: Context, *tangents: Tensor | None) -> Tensor:
        saved = x, values, _, _, index = primals(ctx)
        first, *rest = factor_tangents(
            lambda *d: scatter_product_jvp(x, values, *d, index, ctx.axis), saved, tangents
        )
        return sum(rest, first)

    @staticmethod
    def fake(*args: Any) -> Tensor:
        return args[0].new_empty(fake_shapes(*args)[0])

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return scatter_product_jvp(*batch_factors(dims, args))


class ScatterProductVjp(Rule):
    schema = f"scatter_product_vjp(Tensor grad, {FACTORS}) -> (Tensor, Tensor)"

    @staticmethod
    def forward(ctx: Context, *args: Any) -> Pair:
        save(ctx, *args[:6])
        ctx.axis = args[6]
        return ScatterProductVjp.kernel(*args)

    @staticmethod
    def backward(ctx: Context, *cotangents: Tensor | None) -> Gradients:
        grad, *saved = conjugates(ctx)
        x, values, dx, dvalues, index = saved
        cotangent = filled_in(cotangents, (x, values))
        of_grad = None
        if ctx.needs_input_grad[0]:
            directions = stack([*unstack(dx, dvalues), cotangent])
            of_grad = scatter_product_jvp(x, values, *directions, index, ctx.axis)
            of_grad = sum_to(of_grad, grad.shape)
        return of_grad, *factor_gradients(ctx, grad, saved, [cotangent], ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Context, dgrad: Tensor | None, *tangents: Tensor | None) -> Gradients:
        grad, *saved = primals(ctx)
        x, values, _, _, index = saved
        terms = factor_tangents(
            lambda *d: scatter_product_vjp(grad, x, values, *d, index, ctx.axis), saved, tangents
        )
        if dgrad is not None:
            terms.append(scatter_product_vjp(dgrad, *saved, ctx.axis))
        return tuple(sum(side[1:], side[0]) for side in zip(*terms, strict=True))

    @staticmethod
    def fake(*args: Any) -> tuple[Tensor, ...]:
        return tuple(args[0].new_empty(shape) for shape in fake_shapes(*args))

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Pair:
        return scatter_product_vjp(*batch_factors(dims, args))


scatter_product_jvp = operator(ScatterProductJvp)
scatter_product_vjp = operator(ScatterProductVjp)
