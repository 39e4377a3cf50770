"""Shape arithmetic that fake kernels, vmap rules and derivatives share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Shape = Sequence[int]

HALF_DTYPES = (torch.float16, torch.bfloat16)


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALF_DTYPES else tensor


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
    gone = [from_end(axis, len(shape)) + len(shape) for axis in axes]
    return [1 if d in gone else size for d, size in enumerate(shape) if keepdim or d not in gone]


def reduced_dtype(dtype: torch.dtype, kind: str) -> torch.dtype:
    if kind in ("all", "any"):
        return torch.bool
    counts = kind in ("add", "mul") and not (dtype.is_floating_point or dtype.is_complex)
    return torch.int64 if counts else dtype


def group_shapes(
    index: Tensor, axis: int, array: Shape, *others: Tensor | None
) -> tuple[list[int], list[int]]:
    """The shapes of the cells and of the members, when all broadcast off the axis."""
    rank = len(array)
    axis = from_end(axis, rank)
    ids = index.shape if index.dim() == rank else resized([1] * rank, axis, index.shape[0])
    shapes = [array, ids, *(t.shape for t in others if t is not None)]
    lanes = torch.broadcast_shapes(*(resized(s, axis, 1) if len(s) >= -axis else s for s in shapes))
    return resized(lanes, axis, array[axis]), resized(lanes, axis, ids[axis])


def empty_like_first(shape: Shape, *models: Tensor) -> Tensor:
    """Laid out as the first of `models` that has this shape and no gaps; else contiguous."""
    for model in models:
        if model.shape == tuple(shape) and torch.ops.aten.is_non_overlapping_and_dense(model):
            return torch.empty_like(model)
    return models[0].new_empty(shape)


def or_zeros(tensor: Tensor | None, shape: Shape, like: Tensor) -> Tensor:
    """Stands in for a missing gradient or tangent, without the memory."""
    if tensor is not None:
        return tensor
    return like.new_zeros(()).expand(shape)


def only_needed(ctx: Any, results: Sequence[Tensor], needs: Sequence[bool]) -> None:
    """Marks the empty results that stand for gradients which nobody asked for."""
    ctx.needs = needs
    if not all(needs):
        ctx.mark_non_differentiable(
            *(r for r, need in zip(results, needs, strict=True) if not need)
        )


def if_needed(results: Sequence[Any], needs: Sequence[bool]) -> tuple[Tensor | None, ...]:
    return tuple(r if need else None for r, need in zip(results, needs, strict=True))


def unbatched_rank(tensor: Tensor, dim: int | None) -> int:
    return tensor.dim() - (dim is not None)


def batch_first(tensor: Tensor | None, dim: int | None, rank: int) -> Any:
    """Puts the batch, of size 1 if there is none, in front of `rank` dimensions."""
    if tensor is None:
        return None
    tensor = tensor.unsqueeze(0) if dim is None else tensor.movedim(dim, 0)
    while tensor.dim() <= rank:
        tensor = tensor.unsqueeze(1)
    return tensor


def batch_constant(x: Tensor, dim: int | None, size: int, rank: int) -> Tensor:
    """The same with the whole batch, for an operand that has no derivative."""
    x = batch_first(x.detach(), dim, rank)
    return x.expand(size, *x.shape[1:])


def batch_index(index: Tensor, dim: int | None, axis: int, rank: int) -> Tensor:
    """The same for an index, which lies along the (negative) axis if it is 1-D."""
    result: Tensor = batch_first(index, dim, rank)
    return result.movedim(-1, axis) if unbatched_rank(index, dim) == 1 else result


def batch_all(
    dims: Sequence[int | None], args: Sequence[Any], tensors: int, indices: Sequence[int]
) -> list[Any]:
    """Batches arguments that are so many tensors, which broadcast, then the axis, then the rest."""
    rank = unbatched_rank(args[0], dims[0])
    axis = from_end(args[tensors], rank)
    batched = [
        batch_index(args[k], dims[k], axis, rank)
        if k in indices and args[k] is not None
        else batch_first(args[k], dims[k], rank)
        for k in range(tensors)
    ]
    return [*batched, axis, *args[tensors + 1 :]]
