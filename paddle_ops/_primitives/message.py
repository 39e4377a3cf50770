"""out[out_index[e]] = the reduction over edges e of x[x_index[e]] op y[y_index[e]].

An array without an index has a row for each edge, and a sum also runs over the dimensions in which
the result is broadcast. So the gradient of x or y is a message too, with the three arrays permuted.
"""

from typing import Any, NamedTuple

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
from paddle_ops._primitives.gather import gather_vjp
from paddle_ops._primitives.scatter import scatter_jvp, scatter_vjp
from paddle_ops._primitives.shapes import (
    Shape,
    batch_all,
    group_shapes,
    or_zeros,
    resized,
    widened,
)
from paddle_ops._primitives.winners import winners


class Side(NamedTuple):
    """An array, and the index through which the edges see it."""

    array: Any
    ids: Tensor | None = None


NOTHING = Side(None)
ABSORBING = ("absorbing_mul", "absorbing_div")


def send(x: Side, op: str, y: Side, index: Tensor | None, axis: int, shape: Shape) -> Tensor:
    """The sum of the messages, in an array of this shape."""
    return message(*x, *y, index, axis, shape, op, "add")


def divide(x: Tensor, y: Tensor, op: str = "div") -> Tensor:
    """x / y, for a y of the same rank. torch's complex division rounds as its SIMD level does."""
    if op == "div" and not x.is_complex():
        return x / y
    return send(Side(x), op, Side(y), None, 0, x.shape)


def derivative_ops(ctx: Context) -> tuple[str, str, str]:
    """The op, a product and a quotient. In these a losing message's share of 0 absorbs anything."""
    _, _, op, reduce = ctx.options
    if op in ("mul", "div") and reduce in ("amax", "amin"):
        op = f"absorbing_{op}"
    return (op, "absorbing_mul", "absorbing_div") if op in ABSORBING else (op, "mul", "div")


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


def edge_shape(shape: Shape, index: Tensor, axis: int) -> list[int]:
    return group_shapes(index, axis, shape)[1]


def pull_back(ctx: Context, grad: Side, x: Side, y: Side) -> Gradients:
    """The gradients of x and y, from that of the messages."""
    axis, (op, mul, div) = ctx.options[0], derivative_ops(ctx)
    need_x, _, need_y = ctx.needs_input_grad[:3]
    x_shape, y_shape = ctx.shapes
    if op in ("mul", "div") and grad.array.is_complex():
        x, y = Side(x.array.conj(), x.ids), Side(y.array.conj(), y.ids)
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
        return grad_x, None, grad_y
    if need_x:
        grad_x = send(grad, op, y, x.ids, axis, x_shape)
    if need_y and op == mul:
        grad_y = send(grad, mul, x, y.ids, axis, y_shape)
    elif need_y:
        total = send(
            Side(negate(widened(grad.array)), grad.ids), mul, wide(x), y.ids, axis, y_shape
        )
        grad_y = over_square(total, wide(y), axis, div)
    return grad_x, None, grad_y


def wide(side: Side) -> Side:
    return side if side.array is None else Side(widened(side.array), side.ids)


def over_square(total: Tensor, y: Side, axis: int, div: str) -> Tensor:
    """total / y**2, in the rows of y that some edge uses. The others may well hold zeros."""
    divisor = y.array
    if y.ids is not None:
        divisor = torch.where(per_cell(True, torch.bool, y.ids, axis, total), divisor, 1)
    return divide(divide(total, divisor, div), divisor, div)


def push_forward(
    ctx: Context, x: Side, y: Side, dx: Any, dy: Any, index: Any, shape: Shape, reduce: str
) -> Tensor:
    """The tangent of the messages' sum or mean."""
    axis, (op, mul, div) = ctx.options[0], derivative_ops(ctx)

    def linear(a: Side, op: str, b: Side) -> Tensor:
        return message(*a, *b, index, axis, shape, op, reduce)

    like = next(t for t in (dx, dy, x.array) if t is not None)
    dx = Side(or_zeros(dx, ctx.shapes[0], like), x.ids)
    if op in ("add", "sub"):
        return linear(dx, op, Side(or_zeros(dy, ctx.shapes[1], like), y.ids))
    tangent = linear(dx, op, y)
    if dy is None:
        return tangent
    return tangent + linear(
        x, mul, Side(dy if op == mul else negate(over_square(dy, y, axis, div)), y.ids)
    )


class Message(Rule):
    schema = (
        "message(Tensor x, Tensor? x_index, Tensor? y, Tensor? y_index, Tensor? out_index, "
        "int axis, SymInt[] shape, str op, str reduce) -> Tensor"
    )

    @staticmethod
    def forward(ctx: Context, x: Tensor, x_index: Any, y: Any, *rest: Any) -> Tensor:
        result = Message.kernel(x, x_index, y, *rest)
        y_index, index, _, _, op, reduce = rest
        selects = reduce in ("amax", "amin")
        keep_x = selects or op in ("mul", "div", *ABSORBING)
        kept = x if keep_x else None, y if keep_x or op == "select" else None
        save(ctx, kept[0], x_index, kept[1], y_index, index, result if selects else None)
        ctx.options, ctx.shapes = rest[2:], (x.shape, None if y is None else y.shape)
        return result

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Gradients:
        *operands, index, result = ctx.saved_tensors
        x, y = Side(*operands[:2]), Side(*operands[2:])
        axis, _, op, reduce = ctx.options
        if reduce == "add":
            return pull_back(ctx, Side(grad, index), x, y)
        # Shares that are summed must not be rounded first. Autograd casts the sums back.
        grad = widened(grad)
        if reduce == "mean":
            degrees = per_cell(1, torch.int64, index, axis, grad).clamp_min(1)
            share = divide(grad, degrees.to(grad.dtype))
            return pull_back(ctx, Side(share, index), wide(x), wide(y))
        if op == "copy" and x.ids is not None:
            wins, counts = winners(x.array.detach(), x.ids, result.detach(), index, axis)
            share = grad / counts.to(grad.dtype)
            return (send(Side(share, index), "select", Side(wins), x.ids, axis, ctx.shapes[0]),)
        point = map(widened, point_of(ctx, x, y, index, result))
        shares = scatter_vjp(grad, index, *point, axis, reduce, False, 1.0, False, True)[1]
        return pull_back(ctx, Side(shares), wide(x), wide(y))

    @staticmethod
    def jvp(ctx: Context, dx: Any, _index: None, dy: Any, *_indices: None) -> Tensor:
        *operands, index, result = primals(ctx)
        x, y = Side(*operands[:2]), Side(*operands[2:])
        axis, shape, _, reduce = ctx.options
        if reduce in ("add", "mean"):
            return push_forward(ctx, x, y, dx, dy, index, shape, reduce)
        dx, dy = (t if t is None else widened(t) for t in (dx, dy))
        edges = edge_shape(shape, index, axis)
        of_edges = push_forward(ctx, wide(x), wide(y), dx, dy, None, edges, "add")
        zeros, point = or_zeros(None, shape, of_edges), point_of(ctx, x, y, index, result)
        tangent = scatter_jvp(
            zeros, of_edges, index, *map(widened, point), axis, reduce, False, 1.0
        )
        return tangent.to(result.dtype)

    @staticmethod
    def fake(x: Tensor, *args: Any) -> Tensor:
        return x.new_empty(args[5])

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        *operands, shape, op, reduce = batch_all(dims, args, tensors=5, indices=(1, 3, 4))
        return message(*operands, [size, *shape], op, reduce)


def point_of(ctx: Context, x: Side, y: Side, index: Tensor, result: Tensor) -> list[Tensor]:
    """The max or min as a scatter of all the messages, for the scatter's derivative."""
    axis, shape, op, _ = ctx.options
    x, y = (s if s.array is None else Side(s.array.detach(), s.ids) for s in (x, y))
    messages = send(x, op, y, None, axis, edge_shape(shape, index, axis))
    return [result.detach(), messages, result.detach()]


message = operator(Message)
