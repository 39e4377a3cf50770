"""The derivative of a scatter: a product's for mul, and otherwise a constant linear map."""

from torch import Tensor

from paddle_ops._primitives import product
from paddle_ops._primitives.broadcasting import or_zeros
from paddle_ops._primitives.linear import OF_SCATTER
from paddle_ops._primitives.operators import gather, scatter, scatter_into
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.torch_internals import one_level_of

# What the derivative needs, where the reduction is not linear.
POINT = {
    "mul": ("x", "values"),
    "amax": ("x", "values", "result"),
    "amin": ("x", "values", "result"),
}


def without_named(call: Call, x: Tensor, value: int) -> Tensor:
    """x with `value` in the named cells, unless they take part in the reduction."""
    if call.include_self:
        return x
    return scatter(x, call.index, x.new_full((), value), call.axis, "assign")


@register
class Scatter(Rule):
    operator = scatter

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return POINT.get(call.reduce, ())

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        if call.reduce == "add" and call.include_self and call.alpha == 1 and call.scale is None:
            need_values = ctx.needs_input_grad[1]
            return grad, gather(grad, call.index, call.axis, call.plan) if need_values else None
        if call.reduce != "mul":
            return OF_SCATTER.gradients(ctx, call, grad)
        factors = without_named(call, call.x, 1), call.values
        grad_x, grad_values = product.gradient(grad, factors, call.index, call.axis)
        return without_named(call, grad_x, 0), grad_values

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Tensor | None, dvalues: Tensor | None) -> Tensor:
        if call.reduce != "mul":
            return OF_SCATTER.tangents(ctx, call, dx, dvalues)
        x = call.x
        factors = without_named(call, x, 1), call.values
        direction = without_named(call, or_zeros(dx, x.shape, x), 0), or_zeros(dvalues, (), x)
        return product.tangent(factors, direction, call.index, call.axis)


@register
class ScatterInPlace(Scatter):
    """Only for reverse mode, and for a derivative that needs nothing that is overwritten."""

    in_place = scatter_into


def scatter_in_place(call: Call) -> None:
    one_level_of(ScatterInPlace)(call.x, call.values, call, None)
