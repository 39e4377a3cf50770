"""Replaces matches by calls of our operators, which share their plans."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from paddle_ops._backend.effects import VIEWS, Effects, NearMiss
from paddle_ops._backend.patterns import Match
from paddle_ops._backend.spellings import OURS, Ids, fill_of, name_of, shape, value_of
from paddle_ops._backend.worth import LONG_ROW, example_of, row_of
from paddle_ops._primitives import operators
from paddle_ops._primitives.declaring import OPERATORS
from paddle_ops._primitives.message import SELECTS
from paddle_ops._primitives.plans import plan_dtype

MANY_USES = 4  # of a plan for short rows, which then pays too


class End(NamedTuple):
    """One index of a match, the size of the axis that it points into, and what tells it apart."""

    ids: Ids
    size: Any
    key: Hashable


def key_of(own: End, other: End | None) -> tuple[Hashable, Hashable]:
    """A plan sorts one index, and holds the ids of one more."""
    return own.key, other and other.key


def symbol_of(size: Any) -> Any:
    """An int, or what equal symbolic sizes have in common."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def is_tracked(node: Node | None) -> bool:
    return node is not None and value_of(node).requires_grad


def call_directly(graph: Graph) -> None:
    """Saves each of our operators a trip through the dispatcher."""
    for node in graph.nodes:
        if node.op == "call_function" and node.target in OURS:
            node.target = OURS[node.target].call


class Rewriter:
    def __init__(self, graph: Graph, effects: Effects) -> None:
        self.graph, self.effects = graph, effects
        self.replaced: dict[Node, Node] = {}
        self.erased: set[Node] = set()
        self.made: dict[Hashable, Node] = {}  # ids and plans
        self.uses: dict[tuple[Hashable, Hashable], float] = defaultdict(float)  # of each plan
        # The first node that is each symbolic size, or has it in some dimension.
        self.sizes: dict[Any, tuple[Node, int | None]] = {}
        for node in graph.nodes:
            value = value_of(node)
            if isinstance(value, torch.SymInt):
                self.sizes.setdefault(symbol_of(value), (node, None))
            elif isinstance(value, torch.Tensor) and not value.is_nested:
                for dim, size in enumerate(value.shape):
                    self.sizes.setdefault(symbol_of(size), (node, dim))

    def check(self, match: Match) -> None:
        """Raises unless the sizes of its nodes can be had without computing them."""
        own = {match.root, *match.inner}
        for node in own:
            for size in map(symbol_of, getattr(value_of(node), "shape", ())):
                if not isinstance(size, int) and self.sizes[size][0] in own:
                    raise NearMiss(f"only {node.name} has the size {size}")

    def apply(self, matches: list[Match]) -> None:
        matches = sorted(matches, key=lambda match: self.effects.place[match.root])
        for match in matches:
            for own, other in self.folds(match):
                weight = 1 if row_of(match) >= LONG_ROW else 2 / MANY_USES * bool(other)
                self.uses[key_of(own, other)] += weight
        for match in matches:
            with self.graph.inserting_before(match.root):
                self.replace(match.root, self.emit(match))
        gone = [node for match in matches for node in (match.root, *match.inner)]
        for node in sorted(set(gone), key=self.effects.place.__getitem__, reverse=True):
            if node.users:  # that need only its shape
                with self.graph.inserting_before(node):
                    self.replace(node, self.stand_in(node))
            self.erase(node)

    def replace(self, old: Node, new: Node) -> None:
        new.meta.update(old.meta)
        old.replace_all_uses_with(new)
        self.replaced[old] = new

    def erase(self, node: Node) -> None:
        """With the views, constants and sizes that only it needed."""
        if node in self.erased:
            return
        self.erased.add(node)
        inputs = node.all_input_nodes
        self.graph.erase_node(node)
        for each in inputs:
            is_size = isinstance(value_of(each), torch.SymInt | torch.Size)
            is_light = name_of(each) in VIEWS or fill_of(each) is not None or is_size
            if is_light and name_of(each) not in ("", "item") and not each.users:
                self.erase(each)

    def stand_in(self, node: Node) -> Node:
        value = value_of(node)
        scalar = self.call(torch.zeros, (), dtype=value.dtype, device=value.device)
        return self.call("expand", scalar, [*map(self.size, value.shape)])

    def call(self, target: str | Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        """A method, a function, or one of our operators."""
        args, kwargs = torch.fx.node.map_arg((args, kwargs), lambda n: self.replaced.get(n, n))
        if isinstance(target, str):
            return self.graph.call_method(target, args, kwargs)
        if operator := OPERATORS.get(target):
            return self.graph.call_function(operator.op, tuple(operator.Call(*args, **kwargs)))
        return self.graph.call_function(target, args, kwargs)

    def size(self, size: Any) -> Any:
        if isinstance(size, Node) or isinstance(size := symbol_of(size), int):
            return size
        node, dim = self.sizes[size]
        return node if dim is None else self.call("size", node, dim)

    def end(self, match: Match, ids: Ids | None, array: Node | None) -> End | None:
        if not (ids and array):
            return None
        size = value_of(match.size) if match.reduce == "softmax" else shape(array)[match.axis]
        identity = self.effects.identity(ids.node, match.root)
        return End(ids, size, (identity, ids.signed, symbol_of(size)))

    def ends(self, match: Match) -> list[End | None]:
        """Those of x, y and the result."""
        arrays = (match.x_ids, match.x), (match.y_ids, match.y), (match.dst, match.root)
        return [self.end(match, ids, array) for ids, array in arrays]

    def folds(self, match: Match) -> list[tuple[End, End | None]]:
        """The ends at which it or its backward reduces, each with the one that is read through."""
        x, y, dst = self.ends(match)
        tracked = is_tracked(match.root)
        found = [(dst, x, match.reduce != "mul")]
        found += [(x, y or dst, tracked and is_tracked(match.x))]
        found += [(y, x, tracked and is_tracked(match.y))]
        return [(own, other) for own, other, reduces in found if own and reduces]

    def ids(self, end: End | None) -> Node | None:
        """1-D, and counted from the start."""
        if end and end.key not in self.made:
            node = end.ids.node
            node = node if len(shape(node)) == 1 else self.call("reshape", node, -1)
            if end.ids.signed:  # this look-up checks them too
                options = {"dtype": self.integers(end), "device": value_of(end.ids.node).device}
                places = self.call(torch.arange, self.size(end.size), **options)
                node = self.call(operators.gather, places, node, 0)
            self.made[end.key] = node
        return end and self.made[end.key]

    def integers(self, *ends: End | None) -> torch.dtype:
        sizes = [n for end in ends if end for n in (end.size, value_of(end.ids.node).numel())]
        # With room to grow. Past that, the kernel refuses.
        return plan_dtype(*(int(min(example_of(n), 2**28)) * 4 for n in sizes))

    def plan(self, match: Match, own: End | None, other: End | None) -> Node | None:
        """None where the kernel may as well sort for itself."""
        key = own and key_of(own, other)
        if not (own and key) or key not in [key_of(*ends) for ends in self.folds(match)]:
            return None
        if not other and row_of(match) >= LONG_ROW:  # it can use any plan of these ids
            key = next((k for k in self.uses if k[0] == own.key and k in self.made), key)
        if key not in self.made and self.uses[key] >= 2:
            given = self.ids(own), self.size(own.size), self.ids(other), None
            self.made[key] = self.call(operators.sort_ids, *given, self.integers(own, other))
        return self.made.get(key)

    def operand(self, match: Match, node: Node | None, is_kept: bool) -> Node | None:
        """`is_kept` says that our backward needs it, where torch's needed a copy of its rows."""
        if node is None:
            return None
        result, value = node, value_of(node)
        dtype = value_of(match.root).dtype
        if value.dtype is not dtype:
            result = self.call("to", node, dtype)
        elif is_kept and is_tracked(match.root) and not self.effects.stays(node, match.root):
            result = self.call("clone", node)
        for _ in range(len(shape(match.x)) - value.dim()):
            result = self.call("unsqueeze", result, 0)
        return result

    def emit(self, match: Match) -> Node:
        x_end, y_end, dst_end = self.ends(match)
        x_ids, y_ids, dst = map(self.ids, (x_end, y_end, dst_end))
        axis, op, reduce = match.axis, match.op, match.reduce
        plan = self.plan(match, dst_end, x_end)
        given: tuple[Any, ...]
        if reduce == "softmax":
            logits = self.operand(match, match.x, value_of(match.x).itemsize == 2)
            size = self.size(match.size)
            result = self.call(operators.segment_softmax, logits, dst, axis, size, plan)
            is_safe = not is_tracked(match.root) or self.effects.stays(match.root, match.root)
            return result if is_safe else self.call("clone", result)
        if match.start and not x_ids:
            given = match.start, dst, match.x, axis, reduce, match.include_self
            return self.call(operators.scatter, *given, signed_ids=False, plan=plan)

        keeps_both = reduce in SELECTS or op == "div"
        keeps_x, keeps_y = (
            keeps_both or (op == "mul" and is_tracked(n)) for n in (match.y, match.x)
        )
        x = self.operand(match, match.x, keeps_x and bool(x_ids))
        y = self.operand(match, match.y, keeps_y and (bool(y_ids) or reduce in SELECTS))
        plans = {"plan": plan, "x_plan": self.plan(match, x_end, y_end or dst_end)}
        sizes = [*map(self.size, shape(match.root))]
        if reduce in SELECTS and is_tracked(match.root) and (x_ids or plan):
            given = x, x_ids, y, dst, axis, sizes[axis], op, reduce
            both = self.call(operators.extreme_message, *given, **plans, padding=None)
            return self.call("to", self.call("__getitem__", both, 0), value_of(match.root).dtype)

        squeezes = len(sizes) < len(shape(match.x))
        given = x, x_ids, y, y_ids, dst, axis, sizes + [1] * squeezes, op
        plans["y_plan"] = self.plan(match, y_end, x_end)
        result = self.call(operators.message, *given, "add" if reduce == "dot" else reduce, **plans)
        if match.start:
            return self.call("add_" if match.in_place else "add", match.start, result)
        return self.call("squeeze", result, -1) if squeezes else result
