"""Arithmetic on shapes, in which a size may depend on data that a compiler has not seen."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling, is_dynamo_compiling

from paddle_ops._primitives.torch_internals import check_at_run_time

Shape = Sequence[int]


def known(condition: Any) -> bool:
    """The condition, or False if only the data can tell."""
    if condition is True or condition is False:
        return condition
    # The ONNX exporter would have `guard_or_false` ignore even the example's sizes.
    if isinstance(condition, torch.SymBool) and condition.node.has_hint():
        return bool(condition)
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)


def holds(condition: Any) -> bool:
    """The condition, or True if only the data can tell; the graph then checks it as it runs."""
    if condition is True or condition is False:
        return condition
    if known(torch.sym_not(condition)):
        return False
    check_at_run_time(condition)
    return True


def larger(a: Any, b: Any) -> Any:
    """The max, without a guard. Dynamo gives that for the built-in; in torch 2.11, only for it."""
    return max(a, b) if is_dynamo_compiling() or type(a) is type(b) is int else torch.sym_max(a, b)


def smaller(a: Any, b: Any) -> Any:
    return min(a, b) if is_dynamo_compiling() or type(a) is type(b) is int else torch.sym_min(a, b)


def same_shape(a: Shape, b: Shape) -> bool:
    if not is_compiling():
        return tuple(a) == tuple(b)
    return len(a) == len(b) and all(holds(m == n) for m, n in zip(a, b, strict=True))


def broadcasts_to(shape: Shape, target: list[int]) -> bool:
    if not is_compiling() and list(shape) == target:
        return True
    d = len(target) - len(shape)
    if d < 0:
        return False
    for size in shape:
        if not (known(size == 1) or holds(size == target[d])):
            return False
        d += 1
    return True


def broadcast_shape(a: Shape, b: Shape) -> Shape | None:
    """None if there is none. torch.broadcast_shapes takes longer than a small call does."""
    if not is_compiling() and a == b:
        return a
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    shape = list(longer)
    for d, size in enumerate(shorter, len(longer) - len(shorter)):
        if known(shape[d] == 1):
            shape[d] = size
        elif not (known(size == 1) or holds(size == shape[d])):
            return None
    return shape


def resized(shape: Shape, axis: int, size: int) -> list[int]:
    result = list(shape)
    result[axis] = size
    return result


def from_end(axis: int, rank: int) -> int:
    """The same axis as a negative number, which a batch dimension in front does not move."""
    if not -rank <= axis < rank:
        raise IndexError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank - rank


def reduced_shape(shape: Shape, axes: Shape, keepdim: bool) -> list[int]:
    gone = [axis % len(shape) for axis in axes]
    return [1 if d in gone else size for d, size in enumerate(shape) if keepdim or d not in gone]


def group_shapes(ids: Shape, axis: int, array: Shape, *others: Shape) -> tuple[Shape, Shape]:
    """The shapes of the cells and of the members, when all broadcast off the axis."""
    axis = from_end(axis, len(array))
    ids = ids if len(ids) == len(array) else resized([1] * len(array), axis, ids[0])
    shapes = (resized(s, axis, 1) if len(s) >= -axis else s for s in (array, ids, *others))
    rest = torch.broadcast_shapes(*shapes)
    return resized(rest, axis, array[axis]), resized(rest, axis, ids[axis])
