"""Derivatives of every order of a scatter by multiplication.

Write f for the product, and D = f^(k)(point)[direction 1, ..., direction k]. `scatter_product_jvp`
is D, and `scatter_product_vjp` is the gradient of <grad, D> in the point. D is symmetric and linear
in its directions, so differentiating in the point adds a direction, and differentiating in a
direction replaces it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.broadcasting import broadcast_to, or_zeros
from paddle_ops._primitives.dtypes import widened
from paddle_ops._primitives.operators import scatter_product_jvp, scatter_product_vjp
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register

Pair = Sequence[Tensor]  # something for x, and something for values
FACTORS = ("x", "values", "dx", "dvalues")


def gradient(grad: Tensor, point: Pair, index: Tensor, axis: int) -> Pair:
    """The first-order gradients, in float32 for half precision. Autograd casts them back."""
    x, values = (widened(t).conj() for t in point)
    return scatter_product_vjp(widened(grad), x, values, None, None, index, axis)


def tangent(point: Pair, direction: Pair, index: Tensor, axis: int) -> Tensor:
    directions = stack([[widened(t) for t in direction]])
    return scatter_product_jvp(*map(widened, point), *directions, index, axis).to(point[0].dtype)


def stack(directions: Sequence[Pair]) -> Sequence[Any]:
    """Along a last dimension. None stands for no directions."""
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


def derivative(call: Call, directions: list[Pair]) -> Tensor:
    return scatter_product_jvp(call.x, call.values, *stack(directions), call.index, call.axis)


def slopes(call: Call, grad: Tensor, directions: list[Pair]) -> Pair:
    return scatter_product_vjp(grad, call.x, call.values, *stack(directions), call.index, call.axis)


def factor_gradients(
    call: Call, grad: Tensor, more: list[Pair], needs: Sequence[bool]
) -> Gradients:
    """Gradients of <grad, D> in the call's point and directions, where D has `more` directions."""
    directions = unstack(call.dx, call.dvalues)
    of_point = slopes(call, grad, directions + more) if any(needs[:2]) else (None, None)
    others = [directions[:m] + directions[m + 1 :] for m in range(len(directions))]
    return *of_point, *stack(
        [slopes(call, grad, rest + more) for rest in others if any(needs[2:4])]
    )


def moved_directions(call: Call, tangents: Sequence[Tensor | None]) -> list[list[Pair]]:
    """The directions of each term of a tangent, from those of the point and the directions."""
    directions = unstack(call.dx, call.dvalues)
    terms = []
    if tangents[0] is not None or tangents[1] is not None:
        terms.append([*directions, filled_in(tangents[:2], (call.x, call.values))])
    if tangents[2] is not None or tangents[3] is not None:
        for m, moved in enumerate(unstack(*filled_in(tangents[2:], (call.dx, call.dvalues)))):
            terms.append([*directions[:m], moved, *directions[m + 1 :]])
    return terms


def conjugated(call: Call) -> Call:
    """Both operators are holomorphic, so their adjoints are transposes at the conjugate point."""
    if not call.x.is_complex():
        return call
    return type(call)(*(t.conj() if isinstance(t, Tensor) else t for t in call))


@register
class ScatterProductJvp(Rule):
    operator = scatter_product_jvp

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return FACTORS

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        return factor_gradients(conjugated(call), grad, [], ctx.needs_input_grad)

    @staticmethod
    def tangents(ctx: Context, call: Call, *tangents: Tensor | None) -> Tensor:
        first, *rest = (derivative(call, term) for term in moved_directions(call, tangents))
        return sum(rest, first)


@register
class ScatterProductVjp(Rule):
    operator = scatter_product_vjp

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return "grad", *FACTORS

    @staticmethod
    def gradients(ctx: Context, call: Call, *cotangents: Tensor | None) -> Gradients:
        call, needs = conjugated(call), ctx.needs_input_grad
        cotangent = filled_in(cotangents, (call.x, call.values))
        directions = [*unstack(call.dx, call.dvalues), cotangent]
        of_grad = derivative(call, directions) if needs[0] else None
        return of_grad, *factor_gradients(call, call.grad, [cotangent], needs[1:])

    @staticmethod
    def tangents(
        ctx: Context, call: Call, dgrad: Tensor | None, *tangents: Tensor | None
    ) -> Gradients:
        terms = [slopes(call, call.grad, term) for term in moved_directions(call, tangents)]
        if dgrad is not None:
            terms.append(slopes(call, dgrad, unstack(call.dx, call.dvalues)))
        return tuple(sum(side[1:], side[0]) for side in zip(*terms, strict=True))
