"""The derivative of the elementwise maximum or minimum."""

from paddle_ops._primitives.linear import OF_MAXIMUM
from paddle_ops._primitives.operators import maximum
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Rule, register


@register
class Maximum(Rule):
    operator = maximum
    gradients = OF_MAXIMUM.gradients
    tangents = OF_MAXIMUM.tangents

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return "x", "y"
