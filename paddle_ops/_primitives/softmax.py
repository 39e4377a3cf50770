"""The derivatives of softmax and logsumexp within groups: messages, or one fused call.

What comes back to a weight of 0 is seldom finite, and must count for nothing.
"""

from torch import Tensor

from paddle_ops._primitives.dtypes import HALF_DTYPES, widened
from paddle_ops._primitives.edges import DESTINATION, EDGE, Edges, Side
from paddle_ops._primitives.operators import segment_logsumexp, segment_softmax, softmax_gradient
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.sizes import resized
from paddle_ops._primitives.torch_internals import is_last_derivative


def groups_of(call: Call) -> tuple[object, ...]:
    return call.index, call.axis, call.size, call.plan, call.padding


class Weights:
    """The softmax of a call, in full precision."""

    def __init__(self, call: Call) -> None:
        self.edges = Edges(
            call.axis, {DESTINATION: call.index}, {DESTINATION: call.plan}, call.padding
        )
        y = call.result if call.x is None else segment_softmax(widened(call.x), *groups_of(call))
        self.y, self.cells = y, resized(y.shape, call.axis, call.size)

    def times(self, v: Side, end: str) -> Tensor:
        shape = self.cells if end == DESTINATION else self.y.shape
        return self.edges.send(v, "absorbing_mul", Side(self.y), end, shape, self.y.dtype)

    def jacobian(self, v: Tensor) -> Tensor:
        """It is symmetric."""
        means = Side(self.times(Side(v), DESTINATION), DESTINATION)
        centred = self.edges.send(Side(v), "sub", means, EDGE, self.y.shape, self.y.dtype)
        return self.times(Side(centred), EDGE)


@register
class Softmax(Rule):
    operator = segment_softmax

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ("x",) if call.x.dtype in HALF_DTYPES else ("result",)  # which would be too coarse

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        point, at = (call.result, "weights") if call.x is None else (call.x, "logits")
        if is_last_derivative(grad, point):
            return (softmax_gradient(grad, point, *groups_of(call), at),)
        return (Weights(call).jacobian(grad),)

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Tensor) -> Tensor:
        return Weights(call).jacobian(dx).to(dx.dtype)


@register
class LogSumExp(Rule):
    operator = segment_logsumexp

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ("x",)

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        if is_last_derivative(grad, call.x):
            return (softmax_gradient(grad, call.x, *groups_of(call), "logsumexp"),)
        return (Weights(call).times(Side(grad, DESTINATION), EDGE),)

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Tensor) -> Tensor:
        return Weights(call).times(Side(dx), DESTINATION).to(dx.dtype)
