"""What one node of Dynamo's graph does, whichever way it is spelled.

Each reader gives None for any other node, and for one with an argument that it does not know.
"""

import inspect
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from paddle_ops._arguments import INDEX_DTYPES, REDUCTIONS
from paddle_ops._primitives.declaring import OPERATORS
from paddle_ops._primitives.sizes import Shape, known, resized

OURS = {each.op: each for each in OPERATORS.values()}
# These keep the order of the elements, and these repeat them.
RESHAPES = {"view", "reshape", "unsqueeze", "squeeze", "flatten", "contiguous", "view_as"}
EXPANDS = {"expand", "expand_as", "broadcast_to", "repeat"}
FILLS = {"zeros": 0, "ones": 1, "full": None, "empty": None}
ARITHMETIC = {"add": "add", "sub": "sub", "subtract": "sub", "mul": "mul", "multiply": "mul"}
ARITHMETIC |= dict.fromkeys(("div", "divide", "truediv", "true_divide"), "div")


class Ids(NamedTuple):
    """A line of ids, or of other numbers, and the nodes that spread it over more dimensions."""

    node: Node
    signed: bool = False  # whether negative ones count from the end
    spread: tuple[Node, ...] = ()


class Gather(NamedTuple):
    x: Node
    ids: Ids
    axis: int


class Scatter(NamedTuple):
    start: Node | None  # None for zeros
    ids: Ids
    values: Node
    axis: int
    reduce: str
    include_self: bool
    in_place: bool = False


class Binary(NamedTuple):
    op: str
    left: Any
    right: Any


def value_of(node: Any) -> Any:
    """A fake tensor, a symbolic number, or whatever else Dynamo saw there."""
    return node.meta.get("example_value") if isinstance(node, Node) else node


def is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(value_of(node), Tensor)


def shape(node: Node) -> list[int]:
    return list(value_of(node).shape)


def same_sizes(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(known(m == n) for m, n in zip(a, b, strict=True))


def name_of(node: Any) -> str:
    """That of a tensor's method, or of a function of torch or `operator`. Ours have a prefix."""
    if not isinstance(node, Node) or node.op not in ("call_method", "call_function"):
        return ""
    if isinstance(node.target, str):
        return node.target
    if node.target is torch.ops.aten.sym_size.int:
        return "size"
    if node.target in OURS:
        return f"paddle_ops.{OURS[node.target].name}"
    # PyTorch Geometric wraps this one, and a graph may hold either the wrapper or the original.
    if node.target is torch.index_select:
        return "index_select"
    is_known = inspect.isbuiltin(node.target) and node.target.__module__ in ("torch", "_operator")
    return node.target.__name__ if is_known else ""


def arguments(node: Node, *required: str, **optional: Any) -> Any:
    """By name. The first one is the tensor of a method."""
    names = [*required, *optional]
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    if len(node.args) > len(names) or not set(required) <= set(given) <= set(names):
        return None
    return SimpleNamespace(**optional | given)


def our_call(node: Any, name: str) -> Any:
    """The arguments of one of our operators, if that call has no plan yet."""
    if name_of(node) != f"paddle_ops.{name}":
        return None
    call = OURS[node.target].Call(*node.args, **node.kwargs)
    prepared = [getattr(call, n, None) for n in ("plan", "x_plan", "y_plan", "padding")]
    return None if any(prepared) else call


def needs_only_shape(user: Node, node: Node) -> bool:
    """Whether `user` reads no element of `node`."""
    name, places = name_of(user), [k for k, a in enumerate(user.args) if a is node]
    if node in user.kwargs.values():
        return False
    if name in ("expand_as", "view_as"):
        return places == [1]
    makes_another = name.removeprefix("new_") in FILLS or name.removesuffix("_like") in FILLS
    return places == [0] and (name == "size" or makes_another)


def fill_of(node: Any) -> Any:
    """The number that a new constant tensor is full of."""
    name = name_of(node)
    kind = name.removeprefix("new_").removesuffix("_like")
    if kind not in FILLS or "out" in node.kwargs or node.kwargs.get("requires_grad"):
        return None
    if kind != "full":
        return FILLS[kind]
    given = [*node.args[1 + (name == "new_full") :], node.kwargs.get("fill_value")][0]
    return given if isinstance(given, int | float) else None


def only_adds_dimensions(node: Node) -> bool:
    if name_of(node) != "getitem" or not is_tensor(node.args[0]):
        return name_of(node) in RESHAPES
    parts = node.args[1] if isinstance(node.args[1], tuple) else (node.args[1],)
    return all(part is None or part is ... or part == slice(None) for part in parts)


def line_of(node: Any, axis: int) -> Ids | None:
    """The line that a tensor repeats off this axis, which counts from the end."""
    if not is_tensor(node) or len(shape(node)) < -axis:
        return None
    length, source = shape(node)[axis], node.args[0] if node.args else None
    is_line = known(value_of(node).numel() == length)
    inner = None
    if is_tensor(source) and value_of(source).dtype is value_of(node).dtype:
        assert isinstance(source, Node)
        sizes = shape(source)
        if name_of(node) in EXPANDS and len(sizes) >= -axis and known(sizes[axis] == length):
            inner = line_of(source, axis)
        elif is_line and only_adds_dimensions(node):
            places = [d for d in range(-len(sizes), 0) if known(sizes[d] == length)]
            inner = line_of(source, places[0]) if places else None
    if inner:
        return inner._replace(spread=(*inner.spread, node))
    return Ids(node) if is_line else None


def read_index(x: Any, axis: Any, index: Any, is_full: bool, signed: bool) -> Any:
    """The ids and the axis, if the index names whole slices of x. A full one has x's rank."""
    if not (is_tensor(x) and is_tensor(index) and type(axis) is int and shape(x)):
        return None
    rank, sizes = len(shape(x)), shape(index)
    if value_of(index).dtype not in INDEX_DTYPES or len(sizes) != (rank if is_full else 1):
        return None
    axis %= rank
    if is_full and not same_sizes(sizes, resized(shape(x), axis, sizes[axis])):
        return None
    ids = line_of(index, axis - rank if is_full else -1)
    return ids and (ids._replace(signed=signed), axis)


def subscript_of(key: Any, rank: int) -> tuple[int, Node] | None:
    """The axis and the index of x[i], x[:, i] or x[..., i, :]."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if parts.count(...) == 1:
        k = parts.index(...)
        parts[k : k + 1] = [slice(None)] * (rank + 1 - len(parts))
    others = [(axis, part) for axis, part in enumerate(parts) if part != slice(None)]
    return others[0] if len(others) == 1 else None


def read_gather(node: Any) -> Gather | None:
    name, found = name_of(node), None
    if name in ("index_select", "gather") and (a := arguments(node, "input", "dim", "index")):
        x, found = a.input, read_index(a.input, a.dim, a.index, name == "gather", signed=False)
    elif name == "getitem" and is_tensor(x := node.args[0]):
        place = subscript_of(node.args[1], len(shape(x)))
        found = place and read_index(x, *place, is_full=False, signed=True)
    elif a := our_call(node, "gather"):
        x, found = a.x, read_index(a.x, a.axis, a.index, len(shape(a.index)) > 1, signed=True)
    return Gather(x, *found) if found else None


def read_scatter(node: Any) -> Scatter | None:
    name, reduce, include_self, signed = name_of(node).removesuffix("_"), "add", True, False
    is_full, in_place = name.startswith("scatter"), name_of(node).endswith("_")
    operands = "input", "dim", "index", "src" if is_full else "source"
    if name in ("scatter_add", "index_add"):
        a = arguments(node, *operands, alpha=1)
        if not a or a.alpha != 1:
            return None
        start, axis, index, values = (getattr(a, n) for n in operands)
    elif name in ("scatter_reduce", "index_reduce"):
        if not (a := arguments(node, *operands, "reduce", include_self=True)):
            return None
        start, axis, index, values = (getattr(a, n) for n in operands)
        reduce, include_self = REDUCTIONS[a.reduce], a.include_self
    elif name == "index_put":
        a = arguments(node, "input", "indices", "values", accumulate=False)
        if not (a and a.accumulate is True and isinstance(a.indices, tuple | list)):
            return None
        if len(a.indices) != 1:
            return None
        start, axis, index, values, signed = a.input, 0, a.indices[0], a.values, True
    elif (a := our_call(node, "scatter")) and a.alpha == 1 and not a.scale:
        start, axis, index, values, signed = a.x, a.axis, a.index, a.values, a.signed_ids
        reduce, include_self, is_full = a.reduce, a.include_self, len(shape(index)) > 1
    elif (a := our_call(node, "message")) and a.op == "copy" and not a.x_index:
        start, axis, index, values = None, a.axis, a.out_index, a.x
        reduce, include_self = a.reduce, False
    else:
        return None
    found = read_index(node, axis, index, is_full, signed)
    if not (found and is_tensor(values)) or reduce == "assign" or type(include_self) is not bool:
        return None
    ids, axis = found
    members = resized(shape(node), axis, value_of(ids.node).numel())
    if not same_sizes(shape(values), members) or value_of(values).dtype != value_of(node).dtype:
        return None
    return Scatter(start, ids, values, axis, reduce, include_self, in_place)


def read_binary(node: Any) -> Binary | None:
    op = ARITHMETIC.get(name_of(node))
    a = op and is_tensor(node) and arguments(node, "input", "other")
    return Binary(op, a.input, a.other) if op and a else None


def read_unary(node: Any, name: str) -> Node | None:
    a = name_of(node) == name and arguments(node, "input")
    return a.input if a else None
