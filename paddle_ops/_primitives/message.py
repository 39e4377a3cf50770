"""The derivatives of out[out_index[e]] = the reduction over e of x[x_index[e]] op y[y_index[e]].

An array without an index has a row for each edge, and a sum also runs over the dimensions in which
the result is broadcast. So the gradient of x or y is a message too, with the three arrays permuted.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from paddle_ops._primitives.broadcasting import broadcast_axes, or_zeros
from paddle_ops._primitives.dtypes import widened
from paddle_ops._primitives.operators import gather_vjp, message, scatter_jvp, scatter_vjp, winners
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.sizes import Shape, group_shapes, resized

SELECTS = ("amax", "amin")
ABSORBING = ("absorbing_mul", "absorbing_div")
BILINEAR = ("mul", "div", *ABSORBING)


class Side(NamedTuple):
    """An array, and the index through which the edges see it."""

    array: Any
    ids: Tensor | None = None

    def wide(self) -> "Side":
        return self if self.array is None else Side(widened(self.array), self.ids)


NOTHING = Side(None)


def send(
    x: Side, op: str, y: Side, index: Tensor | None, axis: int, shape: Shape, reduce: str = "add"
) -> Tensor:
    """The messages, reduced into an array of this shape."""
    return message(x.array, x.ids, y.array, y.ids, index, axis, shape, op, reduce)


def divide(x: Tensor, y: Tensor, op: str = "div") -> Tensor:
    """x / y, for a y of the same rank. torch's complex division rounds as its SIMD level does."""
    if op == "div" and not x.is_complex():
        return x / y
    return send(Side(x), op, Side(y), None, 0, x.shape)


def negate(x: Tensor) -> Tensor:
    """-x. torch gives a complex zero the sign that its SIMD level does."""
    if not x.is_complex():
        return -x
    return send(Side(x.new_zeros([1] * x.dim())), "sub", Side(x), None, 0, x.shape)


def per_cell(value: Any, dtype: torch.dtype, index: Tensor, axis: int, like: Tensor) -> Tensor:
    """The sum of a constant over the edges that reach each row of `like`."""
    constant = like.new_full((), value, dtype=dtype)
    shape = index.shape if index.dim() > 1 else [1] * like.dim()
    return gather_vjp(constant, index, axis, resized(shape, axis, like.shape[axis]))


def over_square(total: Tensor, y: Side, axis: int, div: str) -> Tensor:
    """total / y**2, in the rows of y that some edge uses. The others may well hold zeros."""
    divisor = y.array
    if y.ids is not None:
        divisor = torch.where(per_cell(True, torch.bool, y.ids, axis, total), divisor, 1)
    return divide(divide(total, divisor, div), divisor, div)


def derivative_ops(call: Call) -> tuple[str, str, str]:
    """The op, a product and a quotient. In these a losing message's share of 0 absorbs anything."""
    op = f"absorbing_{call.op}" if call.op in ("mul", "div") and call.reduce in SELECTS else call.op
    return (op, "absorbing_mul", "absorbing_div") if op in ABSORBING else (op, "mul", "div")


def pull_back(ctx: Context, call: Call, grad: Side, x: Side, y: Side) -> Gradients:
    """The gradients of x and y, from that of the messages."""
    axis, (op, mul, div) = call.axis, derivative_ops(call)
    need_x, need_y = ctx.needs_input_grad[:2]
    x_shape, y_shape = ctx.shapes
    grad_x = grad_y = None
    if op in ("copy", "add", "sub"):
        if need_x:
            grad_x = send(grad, "copy", NOTHING, x.ids, axis, x_shape)
        if need_y:
            # The sign goes on whichever side is not as long as the edges.
            early, late = op == "sub" and y.ids is None, op == "sub" and y.ids is not None
            signed = Side(negate(grad.array), grad.ids) if early else grad
            grad_y = send(signed, "copy", NOTHING, y.ids, axis, y_shape)
            grad_y = negate(grad_y) if late else grad_y
        return grad_x, grad_y
    if grad.array.is_complex():
        x, y = Side(x.array.conj(), x.ids), Side(y.array.conj(), y.ids)
    if need_x:
        grad_x = send(grad, op, y, x.ids, axis, x_shape)
    if need_y and op == mul:
        grad_y = send(grad, mul, x, y.ids, axis, y_shape)
    elif need_y:
        minus = Side(negate(widened(grad.array)), grad.ids)
        grad_y = over_square(send(minus, mul, x.wide(), y.ids, axis, y_shape), y.wide(), axis, div)
    return grad_x, grad_y


def push_forward(ctx: Context, call: Call, x: Side, y: Side, dx: Any, dy: Any, *to: Any) -> Tensor:
    """The tangent of the messages' sum or mean. `to` is the rest of `send`'s arguments."""
    op, mul, div = derivative_ops(call)
    like = dx if dx is not None else dy
    dx = Side(or_zeros(dx, ctx.shapes[0], like), x.ids)
    if op in ("add", "sub"):
        return send(dx, op, Side(or_zeros(dy, ctx.shapes[1], like), y.ids), *to)
    tangent = send(dx, op, y, *to)
    if dy is None:
        return tangent
    slope = dy if op == mul else negate(over_square(dy, y, call.axis, div))
    return tangent + send(x, mul, Side(slope, y.ids), *to)


def edge_shape(call: Call) -> Shape:
    return group_shapes(call.out_index.shape, call.axis, call.shape)[1]


def as_scatter(call: Call, wide: bool) -> dict[str, Any]:
    """The reduction as a scatter of all the messages, for the arguments of its derivative."""
    point: list[Any] = [None] * 3
    if call.reduce in SELECTS:
        x, y = call.x.detach(), None if call.y is None else call.y.detach()
        if call.op != "copy" or call.x_index is not None:
            operands = Side(x, call.x_index), call.op, Side(y, call.y_index)
            x = send(*operands, None, call.axis, edge_shape(call))
        result = call.result.detach()
        x, result = (widened(x), widened(result)) if wide else (x, result)
        point = [result, x, result]
    options = {"axis": call.axis, "reduce": call.reduce, "include_self": False, "alpha": 1.0}
    return {
        "index": call.out_index,
        "x": point[0],
        "values": point[1],
        "result": point[2],
        **options,
    }


@register
class Message(Rule):
    operator = message

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        if call.reduce in SELECTS:
            return "x", "y", "result"
        return ("x", "y") if call.op in BILINEAR else ("y",) if call.op == "select" else ()

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        x, y = Side(call.x, call.x_index), Side(call.y, call.y_index)
        index, axis = call.out_index, call.axis
        if call.reduce == "add":
            return pull_back(ctx, call, Side(grad, index), x, y)
        if call.op == "copy" and x.ids is None:  # a segment reduction
            shares = scatter_vjp(grad, **as_scatter(call, False), need_x=False, need_values=True)[1]
            if not broadcast_axes(ctx.shapes[0], shares.shape):
                return (shares,)
        # Shares that are summed must not be rounded first. Autograd casts the sums back.
        grad = widened(grad)
        if call.reduce == "mean":
            degrees = per_cell(1, torch.int64, index, axis, grad).clamp_min(1)
            share = divide(grad, degrees.to(grad.dtype))
            return pull_back(ctx, call, Side(share, index), x.wide(), y.wide())
        if call.op == "copy" and x.ids is not None:
            wins, counts = winners(x.array.detach(), x.ids, call.result.detach(), index, axis)
            share = grad / counts.to(grad.dtype)
            return (send(Side(share, index), "select", Side(wins), x.ids, axis, ctx.shapes[0]),)
        shares = scatter_vjp(grad, **as_scatter(call, True), need_x=False, need_values=True)[1]
        return pull_back(ctx, call, Side(shares), x.wide(), y.wide())

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Any, dy: Any) -> Tensor:
        x, y = Side(call.x, call.x_index), Side(call.y, call.y_index)
        if call.reduce not in SELECTS:
            return push_forward(
                ctx, call, x, y, dx, dy, call.out_index, call.axis, call.shape, call.reduce
            )
        dx, dy = (t if t is None else widened(t) for t in (dx, dy))
        of_edges = push_forward(
            ctx, call, x.wide(), y.wide(), dx, dy, None, call.axis, edge_shape(call)
        )
        zeros = or_zeros(None, call.shape, of_edges)
        return scatter_jvp(zeros, of_edges, **as_scatter(call, True)).to(call.result.dtype)
