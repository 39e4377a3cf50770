"""The derivative of a copy with a new diagonal."""

from typing import Any

from torch import Tensor

from paddle_ops._primitives.broadcasting import or_zeros
from paddle_ops._primitives.operators import diagonal_scatter
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register


@register
class DiagonalScatter(Rule):
    operator = diagonal_scatter

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        place = call.offset, call.axis1, call.axis2
        need_x = ctx.needs_input_grad[0]
        return (
            diagonal_scatter(grad, grad.new_zeros(()), *place) if need_x else None,
            grad.diagonal(*place),
        )

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Any, dy: Any) -> Tensor:
        operands = or_zeros(dx, ctx.shapes[0], dy), or_zeros(dy, (), dx)
        return diagonal_scatter(*operands, call.offset, call.axis1, call.axis2)
