"""What else a graph does to the tensors that a fused call reads, keeps or does away with."""

from collections.abc import Collection, Hashable
from typing import Any

from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate

from paddle_ops._backend.spellings import (
    EXPANDS,
    OURS,
    RESHAPES,
    is_tensor,
    name_of,
    needs_only_shape,
    read_binary,
    read_gather,
    read_scatter,
    value_of,
)
from paddle_ops._primitives.torch_internals import is_operator, shares_storage, was_written

VIEWS = {"getitem", "select", "unbind", "narrow", "t", "transpose", "detach"} | RESHAPES | EXPANDS
RESHAPES_IN_PLACE = {
    f"{name}_"
    for name in [
        "squeeze",
        "unsqueeze",
        "t",
        "transpose",
        "swapaxes",
        "swapdims",
        "as_strided",
        "resize",
        "resize_as",
        "set",
    ]
}


class NearMiss(Exception):
    """Why something that looks like a pattern is left alone."""


def has_changing_shapes(graph: Graph) -> bool:
    """Dynamo's examples show only the last shape of such a tensor."""
    return any(name_of(node) in RESHAPES_IN_PLACE for node in graph.nodes)


def follow_writes(graph: Graph) -> None:
    """After `z.scatter_add_(...)`, whatever names z names that call instead. It is one tensor."""
    seen: set[Node] = set()
    for node in graph.nodes:
        seen.add(node)
        if (scatter := read_scatter(node)) and scatter.in_place and scatter.start:
            scatter.start.replace_all_uses_with(node, lambda user: user not in seen)


def tensors_of(node: Node) -> list[Tensor]:
    found: list[Any] = []
    map_aggregate(value_of(node), found.append)
    return [value for value in found if isinstance(value, Tensor)]


def may_write(node: Node, argument: Node) -> bool:
    """Unless the node is known to do no such thing."""
    if scatter := read_scatter(node):
        return scatter.in_place and argument is scatter.start
    reads = node.target in OURS or read_gather(node) or read_binary(node) or name_of(node) in VIEWS
    return not (reads or needs_only_shape(node, argument) or node.op == "output")


def changes_mode(node: Node) -> bool:
    """Such as the start or the end of `no_grad` or of autocast: a call that gives no value."""
    if node.op != "call_function" or "assert" in str(node.target):
        return False
    return value_of(node) is None and name_of(node) != "setitem"


class Effects:
    def __init__(self, graph: Graph) -> None:
        nodes = list(graph.nodes)
        self.place = {node: k for k, node in enumerate(nodes)}
        self.inputs = [
            t for node in nodes if node.op in ("placeholder", "get_attr") for t in tensors_of(node)
        ]
        self.outputs = [t for node in nodes[-1].all_input_nodes for t in tensors_of(node)]
        self.modes = [node for node in nodes if changes_mode(node)]
        # A fake tensor counts its writes as a real one does. Those to its flags go uncounted, and
        # so may those of a norm to its running statistics, and of another library's operator.
        self.writes = [
            (node, t)
            for node in nodes
            for argument in node.all_input_nodes
            for t in tensors_of(argument)
            if (was_written(t) or is_uncounted(node, argument)) and may_write(node, argument)
        ]

    def is_input(self, tensor: Tensor) -> bool:
        return any(shares_storage(tensor, other) for other in self.inputs)

    def writers(self, node: Node) -> list[Node]:
        """Inputs that are apart in the example may overlap in a later call."""
        tensor = value_of(node)
        return [
            writer
            for writer, t in self.writes
            if shares_storage(t, tensor) or (self.is_input(t) and self.is_input(tensor))
        ]

    def check(self, root: Node, inner: Collection[Node], reads: Collection[Node]) -> None:
        """Raises unless `root` can do the work of `inner` too, from `reads` as they are then."""
        own = {root, *inner}
        for node in inner:
            for user in node.users:
                if user not in own and not needs_only_shape(user, node):
                    raise NearMiss(f"{user.name} uses {node.name} too")
        end = self.place[root]
        for node in self.modes:
            if min(map(self.place.__getitem__, own)) < self.place[node] < end:
                raise NearMiss(f"{node.name} changes the mode in between")
        for node in reads:
            start = min(self.place[user] for user in node.users if user in own or user in reads)
            if name_of(node) in VIEWS and node.args[0] in reads:  # what it was made from stands in
                start = self.place[node]
            for writer in self.writers(node):
                if writer not in own and start < self.place[writer] < end:
                    raise NearMiss(f"{writer.name} may write {node.name} in between")

    def is_written_before(self, node: Node, user: Node) -> bool:
        return any(self.place[writer] < self.place[user] for writer in self.writers(node))

    def stays(self, node: Node, after: Node) -> bool:
        """Whether nothing can write it any more, in the graph or outside."""
        tensor = value_of(node)
        if self.is_input(tensor) or any(shares_storage(tensor, t) for t in self.outputs):
            return False
        return all(self.place[writer] < self.place[after] for writer in self.writers(node))

    def identity(self, node: Node, at: Node) -> Hashable:
        """Equal for nodes that have the same elements, such as two of `edge_index[0]`."""
        events = [*self.modes, *self.writers(node)]
        return view_path(node), sum(self.place[event] < self.place[at] for event in events)


def is_uncounted(node: Node, argument: Node) -> bool:
    name = str(getattr(node.target, "__name__", node.target))
    if "batch_norm" in name or "instance_norm" in name:
        return argument is not node.args[0]
    return is_operator(node.target) or (name.endswith("_") and node.args[:1] == (argument,))


def view_path(node: Node) -> Hashable:
    source = node.args[0] if node.args else None
    if name_of(node) not in VIEWS or not isinstance(source, Node):
        return node
    if is_tensor(node) and not any(shares_storage(value_of(node), t) for t in tensors_of(source)):
        return node
    return view_path(source), node.target, str(node.args[1:]), str(node.kwargs)
