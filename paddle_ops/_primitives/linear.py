"""Linear maps. Each is its own tangent and has its transpose as gradient, at every order.

A map gets its point and its options by name, from the call that it differentiates.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from paddle_ops._primitives import operators as ops
from paddle_ops._primitives.broadcasting import broadcast_axes, or_zeros
from paddle_ops._primitives.declaring import OPERATORS
from paddle_ops._primitives.dtypes import HALF_DTYPES, widened
from paddle_ops._primitives.roles import CELLS, NEED, SHAPE, Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register


class LinearMap:
    transpose: "LinearMap"

    def __init__(self, function: Callable[..., Any]) -> None:
        operator = OPERATORS[function]
        self.function, roles = function, operator.roles
        self.points = operator.inputs[len(operator.data) :]
        self.given = [name for name in operator.names if name not in operator.data]
        # These describe the results, so as a transpose it gets them from the operands.
        self.needs = [name for name in self.given if roles.get(name) == NEED]
        self.shape = [name for name in self.given if roles.get(name) == SHAPE]
        self.shared = [name for name in self.given if name not in self.needs + self.shape]
        self.is_cells = [roles[name] == CELLS for name in operator.data]

    def tangents(self, ctx: Context, call: Call, *tangents: Tensor | None) -> Any:
        arguments = {name: getattr(call, name) for name in self.given}
        like = next(t for t in (*tangents, *(arguments[n] for n in self.points)) if t is not None)
        operands = [or_zeros(t, shape, like) for t, shape in zip(tangents, ctx.shapes, strict=True)]
        return self.function(*operands, **arguments)

    def gradients(self, ctx: Context, call: Call, *grads: Any) -> Gradients:
        results = self.transpose.as_transpose(ctx, call, grads)
        like = grads[0] if grads[0] is not None else grads[-1]
        if like.dtype in HALF_DTYPES and any(
            need and broadcast_axes(shape, r.shape)
            for r, shape, need in zip(results, ctx.shapes, ctx.needs_input_grad, strict=False)
        ):
            # Shares that are summed must not be rounded first. Autograd casts the sums back.
            points = {n: getattr(call, n) for n in self.points if getattr(call, n) is not None}
            call = call._replace(**{name: widened(t) for name, t in points.items()})
            return self.gradients(ctx, call, *(g if g is None else widened(g) for g in grads))
        return results

    def as_transpose(self, ctx: Context, call: Call, grads: Sequence[Any]) -> Sequence[Tensor]:
        arguments = {name: getattr(call, name) for name in self.shared}
        for name in self.shape:
            arguments[name] = ctx.shapes[0]
        for k, name in enumerate(self.needs):
            arguments[name] = ctx.needs_input_grad[k]
        if len(grads) > 1:  # one may be missing, and only cells cannot be broadcast from nothing
            like = grads[0] if grads[0] is not None else grads[1]
            shapes = [ctx.shapes[0] if is_cells else () for is_cells in self.is_cells]
            grads = [or_zeros(g, shape, like) for g, shape in zip(grads, shapes, strict=True)]
        results = self.function(*grads, **arguments)
        return results if self.needs else (results,)


def pair(function: Callable[..., Any], transpose: Callable[..., Any]) -> LinearMap:
    """Gives a linear map and its transpose their rules, and returns the first."""
    first, second = LinearMap(function), LinearMap(transpose)
    first.transpose, second.transpose = second, first
    for each in (first, second):
        methods = {
            "operator": each.function,
            "gradients": each.gradients,
            "tangents": each.tangents,
        }
        register(type(each.function.__name__.title().replace("_", ""), (Rule,), methods))
    return first


pair(ops.gather, ops.gather_vjp)
OF_SCATTER = pair(ops.scatter_jvp, ops.scatter_vjp)
OF_EXTREMUM = pair(ops.extremum_jvp, ops.extremum_vjp)
OF_MAXIMUM = pair(ops.maximum_jvp, ops.maximum_vjp)
