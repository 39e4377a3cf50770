"""Importing this module teaches DTensor our operators.

Each rule labels the dimensions of an operator's results and operands, as einsum does. Any one label
may be sharded: the tensors that have it are then sharded, other operands are replicated, and other
results are partial sums. DTensor redistributes whatever fits none of these.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from paddle_ops._primitives.dispatch import describe_arguments_to_dtensor

Labels = dict[Any, int]  # the dimension that has each label
# Takes an operator's results and arguments by name, as meta tensors; labels the tensors by name.
Labeller = Callable[[dict[str, Any]], dict[str, Labels]]

MEMBERS = "members"  # the label of the axis, where it counts members or edges
INDICES = ("index", "x_index", "y_index", "out_index")


def aligned(tensor: Tensor, skip: Sequence[int] = (), behind: int = 0) -> Labels:
    """Dimensions labelled by their place from the end, but for the last `behind` and `skip`."""
    rank = tensor.dim() - behind
    return {d - rank: d for d in range(rank) if tensor.shape[d] != 1 and d - rank not in skip}


def tensors(call: dict[str, Any]) -> dict[str, Tensor]:
    return {name: t for name, t in call.items() if isinstance(t, Tensor)}


def elementwise(call: dict[str, Any]) -> dict[str, Labels]:
    return {name: aligned(t) for name, t in tensors(call).items()}


def indexed(members: Callable[[dict[str, Any]], Sequence[str]] = lambda call: ()) -> Labeller:
    """`members` names the tensors along whose axis the work may be split too."""

    def label(call: dict[str, Any]) -> dict[str, Labels]:
        stacked = () if "reduce" in call else ("dx", "dvalues")  # directions of a product
        rank = max(t.dim() for name, t in tensors(call).items() if name not in stacked)
        axis = call["axis"] % rank - rank
        labels = {}
        for name, t in tensors(call).items():
            is_line = name in INDICES and t.dim() == 1
            labels[name] = {} if is_line else aligned(t, [axis], behind=name in stacked)
            dim = 0 if is_line else t.dim() + axis
            if name in members(call) and dim >= 0 and t.shape[dim] != 1:
                labels[name][MEMBERS] = dim
        return labels

    return label


def sums(call: dict[str, Any]) -> bool:
    # DTensor makes a whole tensor partial by dividing it, which integers would not survive.
    return call["reduce"] == "add" and call["include_self"] and call["first"].is_floating_point()


def edges(call: dict[str, Any]) -> list[str]:
    if call["reduce"] != "add" or call["x"].dtype is torch.bool:
        return []
    arrays = zip(("x", "y", "first"), INDICES[1:], strict=True)
    return [array if call[index] is None else index for array, index in arrays]


def reduction(*members: str) -> Labeller:
    """`members` have the shape that is reduced, and the other tensors that of the result."""

    def label(call: dict[str, Any]) -> dict[str, Labels]:
        shape = call[members[0]].shape
        kept = [d for d in range(len(shape)) if not {d, d - len(shape)} & {*call["axes"]}]
        in_result = {d: d if call["keepdim"] else k for k, d in enumerate(kept)}
        sum_ = call.get("reduce") == "add" or call.get("mean") is False
        in_members = {d: d for d in (range(len(shape)) if sum_ else kept)}
        return {name: in_members if name in members else in_result for name in tensors(call)}

    return label


def diagonal_scatter(call: dict[str, Any]) -> dict[str, Labels]:
    rank = call["x"].dim()
    batch = [d for d in range(rank) if d not in (call["axis1"] % rank, call["axis2"] % rank)]
    in_y = {batch[place + 1]: d for place, d in aligned(call["y"], [-1]).items()}
    return {"first": {d: d for d in batch}, "x": {d: d for d in batch}, "y": in_y}


RULES: dict[str, Labeller] = {
    "gather": indexed(lambda call: ("index", "first")),
    "gather_vjp": indexed(lambda call: ("index", "grad") * call["grad"].is_floating_point()),
    "scatter": indexed(lambda call: ("index", "values") * sums(call)),
    "message": indexed(edges),
    **dict.fromkeys(("scatter_jvp", "scatter_vjp", "winners", "first_winner"), indexed()),
    **dict.fromkeys(("scatter_product_jvp", "scatter_product_vjp"), indexed()),
    **dict.fromkeys(("segment_softmax", "segment_logsumexp"), indexed()),
    **dict.fromkeys(("maximum", "maximum_jvp", "maximum_vjp", "checked_cast"), elementwise),
    "reduce": reduction("x"),
    "spread": reduction("first"),
    "extremum_jvp": reduction("x", "dx"),
    "extremum_vjp": reduction("x", "first"),
    "diagonal_scatter": diagonal_scatter,
}


def register(name: str, labeller: Labeller) -> None:
    op = getattr(torch.ops.paddle_ops, name).default
    parameters = op._schema.arguments

    def strategies(*specs: Any) -> list[Any]:
        args = [
            torch.empty(s.shape, dtype=s.tensor_meta.dtype, device="meta")
            if hasattr(s, "mesh")
            else s
            for s in specs
        ]
        results = op(*args)
        outputs = dict(
            zip(
                ("first", "second"),
                results if isinstance(results, tuple) else [results],
                strict=False,
            )
        )
        inputs = {
            p.name: args[k] if k < len(args) else p.default_value for k, p in enumerate(parameters)
        }
        # A result that was not asked for is empty, and has no dimensions to label.
        needs = [need for key, need in inputs.items() if key.startswith("need_")] or [True] * 2
        wanted = {key: t for (key, t), need in zip(outputs.items(), needs, strict=False) if need}
        labels = labeller(inputs | wanted)

        def placement(key: str, label: Any) -> Any:
            if label in labels.get(key, ()):
                return Shard(labels[key][label])
            adds_to_x = (name, key, label) == ("scatter", "x", MEMBERS)
            return Partial() if (key in wanted and label is not None) or adds_to_x else Replicate()

        choices = [None, *dict.fromkeys(label for each in labels.values() for label in each)]
        return [
            (
                [placement(key, label) for key in outputs],
                [placement(key, label) for key in tensors(inputs)],
            )
            for label in choices
        ]

    register_sharding(op)(strategies)
    describe_arguments_to_dtensor(op)


for _name, _labeller in RULES.items():
    register(_name, _labeller)
