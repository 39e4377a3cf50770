"""The derivatives of out[out_index[e]] = the reduction over e of x[x_index[e]] op y[y_index[e]].

An array without an index has a row for each edge, and a sum also runs over the dimensions in which
the result is broadcast. So the gradient of x or y is a message too, with the three arrays permuted.
That of a max or min is the same over the winning edges alone.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from paddle_ops._primitives.broadcasting import broadcast_axes, or_zeros
from paddle_ops._primitives.dtypes import arithmetic_dtype, widened
from paddle_ops._primitives.edges import DESTINATION, EDGE, NOTHING, SOURCE, Edges, Side, Winners
from paddle_ops._primitives.operators import (
    extreme_message,
    gather,
    message,
    scatter_vjp,
    winning_message,
)
from paddle_ops._primitives.roles import Call
from paddle_ops._primitives.rule import Context, Gradients, Rule, register
from paddle_ops._primitives.sizes import resized
from paddle_ops._primitives.torch_internals import is_last_derivative

SELECTS = ("amax", "amin")
# The product and the quotient in the derivatives of each op that needs its operands.
BILINEAR = {
    **dict.fromkeys(("mul", "div"), ("mul", "div")),
    **dict.fromkeys(("absorbing_mul", "absorbing_div"), ("absorbing_mul", "absorbing_div")),
}


def divide(edges: Edges, x: Tensor, y: Tensor, end: str, op: str = "div") -> Tensor:
    """x / y at one end. torch's complex division rounds as its SIMD level does."""
    if op == "div" and not x.is_complex() and edges.padding is None:
        return x / y
    return edges.elementwise(x, op, y, end)


def negate(edges: Edges, x: Tensor, end: str) -> Tensor:
    """-x. torch gives a complex zero the sign that its SIMD level does."""
    return edges.elementwise(x.new_zeros([1] * x.dim()), "sub", x, end) if x.is_complex() else -x


def over_square(edges: Edges, total: Tensor, y: Side, op: str) -> Tensor:
    """-total / y**2, in the rows of y that count. The others may well hold zeros."""
    divisor, div = y.array, BILINEAR[op][1] if edges.winners is None else "absorbing_div"
    if edges.ids.get(y.end) is not None:
        divisor = torch.where(edges.degrees(y.end, total) > 0, divisor, 1)
    for _ in range(2):
        total = divide(edges, total, divisor, y.end, div)
    return negate(edges, total, y.end)


def pull_back(ctx: Context, edges: Edges, grad: Side, x: Side, op: str, y: Side) -> Gradients:
    """The gradients of x and y, from that of the sum of the messages."""
    need_x, need_y = ctx.needs_input_grad[:2]
    to_x, to_y = (x.end, ctx.shapes[0], ctx.dtypes[0]), (y.end, ctx.shapes[1], ctx.dtypes[1])
    if op in ("copy", "add", "sub"):
        grad_x = edges.send(grad, "copy", NOTHING, *to_x) if need_x else None
        if not need_y or op == "add":
            return grad_x, edges.send(grad, "copy", NOTHING, *to_y) if need_y else None
        # The sign goes on whichever side is not as long as the edges.
        if edges.ids.get(grad.end) is None:
            return grad_x, negate(edges, edges.send(grad, "copy", NOTHING, *to_y), y.end)
        minus = Side(negate(edges, grad.array, grad.end), grad.end)
        return grad_x, edges.send(minus, "copy", NOTHING, *to_y)
    if grad.array.is_complex():
        x, y = (s if s.array is None else Side(s.array.conj(), s.end) for s in (x, y))
    grad_x = edges.send(grad, op, y, *to_x) if need_x else None
    if not need_y or op == BILINEAR[op][0]:
        return grad_x, edges.send(grad, op, x, *to_y) if need_y else None
    if op == "div" and is_plain_quotient(edges, grad, x, y):
        point = edges.winners or Winners(x.array, y.array, None, op)
        return grad_x, edges._replace(winners=point).send(grad, "divisor_slope", NOTHING, *to_y)
    total = edges.send(grad, BILINEAR[op][0], x, y.end, ctx.shapes[1], arithmetic_dtype(to_y[2]))
    return grad_x, over_square(edges, total, y, op)


def is_plain_quotient(edges: Edges, grad: Side, x: Side, y: Side) -> bool:
    """Whether the divisor's gradient can be one loop, which has no derivative of its own."""
    if grad.end + x.end + y.end != DESTINATION + SOURCE + EDGE or grad.array.is_complex():
        return False
    if edges.ids[DESTINATION] is None or edges.ids.get(EDGE) is not None:
        return False
    is_point = edges.winners is None or (edges.winners.x is x.array and edges.winners.y is y.array)
    return is_point and is_last_derivative(grad.array, x.array, y.array)


def push_forward(
    ctx: Context, edges: Edges, x: Side, op: str, y: Side, dx: Any, dy: Any, *to: Any
) -> Tensor:
    """The tangent of the messages' sum or mean. `to` is the rest of `send`'s arguments."""
    dx = Side(or_zeros(dx, ctx.shapes[0], dy), x.end)
    if op in ("add", "sub") and edges.winners is None:
        return edges.send(dx, op, Side(or_zeros(dy, ctx.shapes[1], dx.array), y.end), *to)
    if op in ("add", "sub"):
        tangent = edges.send(dx, "copy", NOTHING, *to)
        if dy is None:
            return tangent
        return getattr(tangent, op)(edges.send(Side(dy, y.end), "copy", NOTHING, *to))
    tangent = edges.send(dx, op, y, *to)
    if dy is None:
        return tangent
    mul = BILINEAR[op][0]
    slope = dy if op == mul else over_square(edges, widened(dy), y, op)
    return tangent + edges.send(x, mul, Side(slope, y.end), *to)


def edges_of(call: Call) -> Edges:
    ids = {SOURCE: call.x_index, EDGE: call.y_index, DESTINATION: call.out_index}
    plans = {SOURCE: call.x_plan, EDGE: call.y_plan, DESTINATION: call.plan}
    return Edges(call.axis, ids, plans, call.padding)


def winning_edges(call: Call, best: Tensor) -> Edges:
    ids = {SOURCE: call.x_index, DESTINATION: call.out_index}
    plans = {SOURCE: call.x_plan, DESTINATION: call.plan}
    return Edges(call.axis, ids, plans, call.padding, Winners(call.x, call.y, best, call.op))


@register
class ExtremeMessage(Rule):
    operator = extreme_message

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return "x", "y", "result", "ties"

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor, _: None = None) -> Gradients:
        share = Side(grad / call.ties, DESTINATION)
        edges = winning_edges(call, call.result)
        return pull_back(ctx, edges, share, Side(call.x, SOURCE), call.op, Side(call.y))

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Any, dy: Any) -> tuple[Tensor, None]:
        operands = Side(call.x, SOURCE), call.op, Side(call.y), dx, dy
        to = DESTINATION, call.result.shape, call.result.dtype
        return push_forward(ctx, winning_edges(call, call.result), *operands, *to) / call.ties, None


def with_ties(call: Call) -> Call:
    """A call of `message` by max or min, as one of `extreme_message`."""
    if call.y_index is not None:
        raise NotImplementedError("a max or min of messages has no derivative with y_index")
    x, y = call.x.detach(), None if call.y is None else call.y.detach()
    size = call.shape[call.axis]
    names = "x_index", "out_index", "axis", "op", "reduce", "plan", "x_plan", "padding"
    best, ties = extreme_message(x, y=y, size=size, **{n: getattr(call, n) for n in names})
    return call._replace(result=best, ties=ties)


def segment_gradient(call: Call, grad: Tensor) -> Tensor:
    """That of a mean, max or min of members that need no gather, in one call."""
    point = (call.result, call.x, call.result) if call.reduce in SELECTS else (None, None, None)
    options = {"include_self": False, "alpha": 1.0, "need_x": False, "need_values": True}
    return scatter_vjp(
        grad, call.out_index, *point, call.axis, call.reduce, **options, plan=call.plan
    )[1]


def is_plain_sum(ctx: Context, call: Call) -> bool:
    """Whether a call only adds whole rows through an index, so that its transpose is a gather."""
    if call.out_index is None or call.dtype is not None or call.out_index.ndim != 1:
        return False
    rows = resized(call.shape, call.axis, call.out_index.shape[0])
    return type(call.out_index) is Tensor and not is_compiling() and list(ctx.shapes[0]) == rows


@register
class Message(Rule):
    operator = message

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        if call.reduce in SELECTS:
            return "x", "y", "result"
        return ("x", "y") if call.op in BILINEAR else ("y",) if call.op == "select" else ()

    @staticmethod
    def drops(call: Call, needs: Sequence[bool]) -> str | None:
        """A factor is there for the other one's gradient."""
        if call.op != "mul" or call.reduce in SELECTS:
            return None
        return "x" if not needs[1] else "y" if not needs[0] else None

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        is_segment = call.op == "copy" and call.x_index is None and call.padding is None
        if call.reduce == "add" and is_segment and is_plain_sum(ctx, call):
            return (gather(grad, call.out_index, call.axis, call.plan),)
        if call.reduce != "add" and is_segment and call.dtype is None:
            shares = segment_gradient(call, grad)
            if not broadcast_axes(ctx.shapes[0], shares.shape):  # else they would be rounded twice
                return (shares,)
        if call.reduce in SELECTS:
            return ExtremeMessage.gradients(ctx, with_ties(call), grad)
        edges = edges_of(call)
        if call.reduce == "mean":
            degrees = edges.degrees(DESTINATION, grad).clamp_min(1)
            grad = widened(grad)
            grad = divide(edges, grad, degrees.to(grad.dtype), DESTINATION)
        return pull_back(
            ctx, edges, Side(grad, DESTINATION), Side(call.x, SOURCE), call.op, Side(call.y)
        )

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Any, dy: Any) -> Tensor:
        dtype = call.dtype or ctx.dtypes[0]
        if call.reduce in SELECTS:
            return ExtremeMessage.tangents(ctx, with_ties(call), dx, dy)[0].to(dtype)
        operands = Side(call.x, SOURCE), call.op, Side(call.y), dx, dy
        return push_forward(
            ctx, edges_of(call), *operands, DESTINATION, call.shape, dtype, call.reduce
        )


def unpacked(call: Call) -> tuple[Edges, Side, Side, str]:
    """The edges of a call of `winning_message`, its operands, and the end of its result."""
    ids = {SOURCE: call.src, DESTINATION: call.dst}
    plans = {SOURCE: call.src_plan, DESTINATION: call.dst_plan}
    edges = Edges(
        call.axis, ids, plans, call.padding, Winners(call.at_x, call.at_y, call.best, call.at_op)
    )
    return edges, Side(call.x, call.ends[0]), Side(call.y, call.ends[1]), call.ends[2]


@register
class WinningMessage(Rule):
    operator = winning_message

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ("x", "y") if call.op in BILINEAR else ()

    @staticmethod
    def gradients(ctx: Context, call: Call, grad: Tensor) -> Gradients:
        edges, x, y, end = unpacked(call)
        return pull_back(ctx, edges, Side(grad, end), x, call.op, y)

    @staticmethod
    def tangents(ctx: Context, call: Call, dx: Any, dy: Any) -> Tensor:
        edges, x, y, end = unpacked(call)
        if dx is None and dy is None:  # only the point moves
            return call.at_x.new_zeros(call.shape, dtype=call.dtype)
        return push_forward(ctx, edges, x, call.op, y, dx, dy, end, call.shape, call.dtype)
