"""What a few nodes compute together. Each pattern looks back from the last of them.

To add one, write a function that returns a `Match`, and list it in `PATTERNS`. It need not look at
writes, modes, other users of its nodes, dtypes or sizes: all matches are checked for those.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Node

from paddle_ops._backend.effects import Effects, NearMiss, view_path
from paddle_ops._backend.spellings import (
    Gather,
    Ids,
    arguments,
    fill_of,
    is_tensor,
    line_of,
    name_of,
    our_call,
    read_binary,
    read_gather,
    read_scatter,
    read_unary,
    same_sizes,
    shape,
    value_of,
)
from paddle_ops._primitives.dtypes import HALF_DTYPES
from paddle_ops._primitives.message import SELECTS
from paddle_ops._primitives.sizes import known


@dataclass
class Match:
    """`root` is the reduction over e, into row dst[e], of x[x_ids[e]] op y[y_ids[e]].

    Without its ids, an array has a row for each e. `reduce` may also be "softmax", and "dot" for a
    sum over the last dimension. With `start`, the cells begin with that tensor's values.
    """

    root: Node
    axis: int
    x: Node
    x_ids: Ids | None = None
    op: str = "copy"
    y: Node | None = None
    y_ids: Ids | None = None
    dst: Ids | None = None
    reduce: str = "add"
    size: Any = None  # the number of groups of a softmax
    start: Node | None = None
    include_self: bool = False
    in_place: bool = False
    inner: list[Node] = field(default_factory=list)  # the nodes that it does away with
    other_ids: list[Ids] = field(default_factory=list)  # that those read, and that equal `dst`

    @property
    def all_ids(self) -> list[Ids]:
        return [ids for ids in (self.x_ids, self.y_ids, self.dst) if ids]

    @property
    def reads(self) -> list[Node]:
        lines = [node for ids in self.all_ids + self.other_ids for node in (ids.node, *ids.spread)]
        return [node for node in (self.x, self.y, self.start, *lines) if node]


def is_constant(node: Node | None, value: float, user: Node, effects: Effects) -> bool:
    return node is not None and fill_of(node) == value and not effects.is_written_before(node, user)


def scatter_of(node: Any, effects: Effects) -> Match | None:
    """A scatter alone. Zeros that it starts from go with it."""
    if not (s := read_scatter(node)):
        return None
    match = Match(node, s.axis, s.values, dst=s.ids, reduce=s.reduce)
    if s.start is None:
        return match
    is_zero = is_constant(s.start, 0, node, effects)
    if is_zero and s.reduce != "mul" and (s.reduce == "add" or not s.include_self):
        return replace(match, inner=[s.start] * s.in_place)
    return replace(match, start=s.start, include_self=s.include_self, in_place=s.in_place)


def with_messages(match: Match) -> Match | None:
    """A scatter of a gather, alone or combined with an operand that has a row for each edge."""
    members, axis = match.x, match.axis
    if match.start and not (match.reduce == "add" and match.include_self):
        return None
    if (g := read_gather(members)) and g.axis == axis:
        return replace(match, x=g.x, x_ids=g.ids, inner=[*match.inner, members])
    if not (b := read_binary(members)):
        return None
    for rows, y in [(b.left, b.right), (b.right, b.left)][: 1 + (b.op in ("add", "mul"))]:
        if not (g := gather_along(rows, members, axis)) or y is rows:
            continue
        from_end = axis - len(shape(members))
        has_axis = is_tensor(y) and len(shape(y)) >= -from_end
        if not (has_axis and known(shape(y)[from_end] == shape(members)[axis])):
            raise NearMiss("the other operand has no row for each edge")
        if match.reduce in SELECTS and value_of(members).dtype in HALF_DTYPES:
            raise NearMiss("unrounded messages in half precision would tie differently")
        inner = [*match.inner, members, rows]
        return replace(match, x=g.x, x_ids=g.ids, op=b.op, y=y, inner=inner)
    return None


def gather_along(node: Any, result: Node, axis: int | None = None) -> Gather | None:
    """A gather whose axis is neither moved nor broadcast in `result`."""
    g = read_gather(node)
    if not g or len(shape(node)) != len(shape(result)) or axis not in (None, g.axis):
        return None
    return g if known(shape(node)[g.axis] == shape(result)[g.axis]) else None


def sharing_ids(match: Match, *others: Gather | Match) -> Match | None:
    """The match, if all of these group by its ids."""
    lines = [other.dst if isinstance(other, Match) else other.ids for other in others]
    paths = {view_path(ids.node) for ids in (match.dst, *lines) if ids}
    return replace(match, other_ids=list(filter(None, lines))) if len(paths) == 1 else None


def sum_of(node: Any, effects: Effects) -> Match | None:
    match = scatter_of(node, effects)
    return match if match and match.reduce == "add" and not match.start else None


def mean_of(node: Node, effects: Effects) -> Match | None:
    """sum / count.clamp(min=1), where the count is a sum of ones."""
    b = read_binary(node)
    if not (b and b.op == "div" and (total := sum_of(b.left, effects))):
        return None
    line = line_of(b.right, total.axis - len(shape(b.left)))
    if not (line and name_of(line.node) in ("clamp", "clamp_min", "clip")):
        return None
    clamp = arguments(line.node, "input", "min")
    if not (clamp and clamp.min == 1 and (count := sum_of(clamp.input, effects))):
        return None
    is_count = is_constant(count.x, 1, count.root, effects) and same_sizes(
        [shape(count.root)[count.axis], value_of(count.root).numel()],
        [shape(b.left)[total.axis]] * 2,
    )
    if not (is_count and same_sizes(shape(node), shape(b.left))):
        return None
    inner = [*total.inner, total.root, *count.inner, count.root, line.node, *line.spread]
    return sharing_ids(replace(total, root=node, reduce="mean", inner=inner), count)


def softmax(node: Node, effects: Effects) -> Match | None:
    """p / gather(sum(p) + tiny), where p = exp(x - gather(max(x)))."""
    if (call := our_call(node, "segment_softmax")) and len(shape(call.index)) == 1:
        axis = call.axis % len(shape(node))
        return Match(node, axis, call.x, dst=Ids(call.index), reduce="softmax", size=call.size)
    quotient = read_binary(node)
    if not (quotient and quotient.op == "div" and (shifted := read_unary(quotient.left, "exp"))):
        return None
    difference = read_binary(shifted)
    if not (difference and difference.op == "sub" and (shifts := read_gather(difference.right))):
        return None
    inner = [quotient.left, shifted, difference.right]
    sums = read_gather(divisor := without_tiny(quotient.right, inner))
    total = sums and sum_of(without_tiny(sums.x, inner), effects)
    if not (sums and total and total.x is quotient.left):
        return None
    x, best = difference.left, scatter_of(undetached(shifts.x, inner), effects)
    if not (best and best.reduce == "amax" and undetached(best.x, inner) is x):
        raise NearMiss("the shift is not the largest logit of each group")
    if (
        best.start
        and best.include_self
        and not is_constant(best.start, -math.inf, best.root, effects)
    ):
        raise NearMiss("the shift may be larger than every logit")
    if best.start and best.in_place:
        inner.append(best.start)
    if {best.axis, shifts.axis, sums.axis} != {total.axis}:
        return None
    size = shape(total.root)[total.axis]
    if not known(shape(best.root)[best.axis] == size):
        return None
    inner += [divisor, total.root, best.root, *total.inner, *best.inner]
    match = Match(node, total.axis, x, dst=total.dst, reduce="softmax", size=size, inner=inner)
    return sharing_ids(match, best, shifts, sums)


def without_tiny(node: Any, inner: list[Node]) -> Any:
    """A sum of at least 1 without the number that keeps it from 0, if that is lost in rounding."""
    b = read_binary(node)
    if not (b and b.op == "add" and isinstance(b.right, float)):
        return node
    if abs(b.right) > torch.finfo(value_of(node).dtype).eps:
        raise NearMiss(f"{b.right} is added to the sums")
    inner.append(node)
    return b.left


def undetached(node: Node, inner: list[Node]) -> Node:
    source = read_unary(node, "detach")
    inner += [node] if source else []
    return source or node


def message_passing(node: Node, effects: Effects) -> Match | None:
    match = mean_of(node, effects) or scatter_of(node, effects)
    return match and with_messages(match)


def scatter(node: Node, effects: Effects) -> Match | None:
    match = mean_of(node, effects) or scatter_of(node, effects)
    if match and match.start and match.in_place:
        if fill_of(match.start) is None or len(match.start.users) > 1:
            raise NearMiss(f"it writes {match.start.name}, which may be in use")
        match.in_place = False
    return match


def pair_of_gathers(node: Any, effects: Effects) -> Match | None:
    b = read_binary(node)
    x = b and gather_along(b.left, node)
    if not (b and x and (y := gather_along(b.right, node, x.axis))):
        return None
    return Match(node, x.axis, x.x, x.ids, b.op, y.x, y.ids, inner=[b.left, b.right])


def dot_product(node: Node, effects: Effects) -> Match | None:
    a = name_of(node) == "sum" and arguments(node, "input", "dim", keepdim=False)
    if not (a and (match := pair_of_gathers(a.input, effects)) and match.op == "mul"):
        return None
    last = len(shape(a.input)) - 1
    dims = list(a.dim) if isinstance(a.dim, list | tuple) else [a.dim]
    if dims not in ([-1], [last]) or match.axis == last:
        return None
    return replace(match, root=node, reduce="dot", inner=[*match.inner, a.input])


def our_message(node: Node, effects: Effects) -> Match | None:
    """A call of `send_*`, which only gains a plan."""
    inner = []
    call = our_call(node, "message")
    if name_of(node) == "getitem" and node.args[1] == 0 and isinstance(node.args[0], Node):
        call, inner = our_call(node.args[0], "extreme_message"), [node.args[0]]
    if not (call and call.x_index and call.op in ("copy", "add", "sub", "mul", "div")):
        return None
    lines = [call.x_index, getattr(call, "y_index", None), call.out_index]
    if all(lines) or any(line and len(shape(line)) != 1 for line in lines):
        return None
    x_ids, y_ids, dst = (line and Ids(line) for line in lines)
    axis = call.axis % len(shape(node))
    return Match(node, axis, call.x, x_ids, call.op, call.y, y_ids, dst, call.reduce, inner=inner)


def gather(node: Node, effects: Effects) -> Match | None:
    """Its backward is a scatter."""
    g = read_gather(node)
    return g and Match(node, g.axis, g.x, g.ids)


# An earlier one has the first claim on a node.
PATTERNS: list[Callable[[Node, Effects], Match | None]] = [
    softmax,
    message_passing,
    scatter,
    dot_product,
    pair_of_gathers,
    our_message,
    gather,
]
