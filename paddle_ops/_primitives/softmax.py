"""The derivatives of softmax and logsumexp within groups, as messages.

What comes back to a weight of 0 is seldom finite, and must count for nothing.
"""

from torch import Tensor

from paddle_ops._primitives.message import Side, send
from paddle_ops._primitives.operators import segment_logsumexp, segment_softmax
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.sizes import resized


def weighted_sums(call: Call, v: Tensor, weights: Tensor) -> Tensor:
    shape = resized(weights.shape, call.axis, call.size)
    return send(Side(v), "absorbing_mul", Side(weights), call.index, call.axis, shape)


def weighted(call: Call, v: Side, weights: Tensor) -> Tensor:
    return send(v, "absorbing_mul", Side(weights), None, call.axis, weights.shape)


@register
class Softmax(Rule):
    operator = segment_softmax

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ("result",)

    @staticmethod
    def tangents(ctx: Context, call: Call, v: Tensor) -> Tensor:
        means = Side(weighted_sums(call, v, call.result), call.index)
        centred = send(Side(v), "sub", means, None, call.axis, call.result.shape)
        return weighted(call, Side(centred), call.result)

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        return (Softmax.tangents(ctx, call, grad),)  # the Jacobian is symmetric


@register
class LogSumExp(Rule):
    operator = segment_logsumexp

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ("x",)

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        weights = segment_softmax(call.x, call.index, call.axis, call.size)
        return (weighted(call, Side(grad, call.index), weights),)

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Tensor) -> Tensor:
        return weighted_sums(call, dx, segment_softmax(call.x, call.index, call.axis, call.size))
