"""Turns the arguments of any of torch_scatter's functions into groups, and runs it by its name."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from paddle_ops._arguments import (
    INDEX_DTYPES,
    REDUCTIONS,
    as_axis,
    check_reducible,
    check_tensor,
    same_dtype,
    shape_of,
)
from paddle_ops._primitives import operators
from paddle_ops._primitives.declaring import LIBRARY, refuse_jit_trace
from paddle_ops._primitives.edges import DESTINATION, EDGE, NOTHING, Edges, Side
from paddle_ops._primitives.plans import plan_dtype
from paddle_ops._primitives.sizes import broadcasts_to, holds, known, larger, resized, same_shape
from paddle_ops._primitives.torch_internals import can_look_at, is_jit_tracing
from paddle_ops._public import proxies_in, reworded
from paddle_ops._writing import check_target
from paddle_ops.geometric import _statistics as groups
from paddle_ops.geometric._checks import as_size, check_rows
from paddle_ops.geometric._ids import count_groups
from paddle_ops.torch_scatter import _reducing as reducing

Pair = tuple[Tensor, Tensor]  # the values, and their positions or else the values again


def edges_of(index: Tensor, shape: list[int], axis: int) -> Edges:
    """An index that is not 1-D lines up with the leading dimensions of the members."""
    if index.ndim == 1 and known(index.shape[0] == shape[axis]):
        return Edges(axis, {DESTINATION: index}, {}, None)
    lead = [1] * axis * (index.ndim == 1)
    sizes = [*lead, *index.shape, *[1] * (len(shape) - len(lead) - index.ndim)]
    if not broadcasts_to(sizes, shape):
        raise ValueError(f"index of shape {shape_of(index)} does not broadcast to {shape}")
    ids = index.reshape(sizes).expand(resized(sizes, axis, shape[axis]))
    return Edges(axis, {DESTINATION: ids}, {}, None)


def edges_of_offsets(indptr: Tensor, shape: list[int]) -> Edges:
    """Members before the first offset, and from the last one on, make two more groups."""
    axis, count = indptr.ndim - 1, shape[indptr.ndim - 1]
    descends = indptr < torch.cat([indptr[..., :1], indptr[..., :-1]], axis)
    ones = indptr.new_ones((), dtype=plan_dtype(indptr.shape[axis])).expand(indptr.shape)
    room = resized(indptr.shape, axis, count + 1)
    try:  # an offset that descends becomes one that the kernel refuses
        starts = operators.message(
            ones, None, None, None, indptr.masked_fill(descends, -1), axis, room, "copy", "add"
        )
    except IndexError:
        raise ValueError(f"indptr must ascend, from 0 or more to {count} or less") from None
    return edges_of(starts.narrow(axis, 0, count).cumsum(axis, dtype=ones.dtype), shape, axis)


def edges_if_covered(indptr: Tensor, count: int) -> Edges | None:
    """The quick way, for one line of offsets that is seen to run from 0 to the end."""
    if not (indptr.ndim == 1 and can_look_at(indptr) and len(indptr) > 1):
        return None
    offsets = indptr.numpy()  # whose small calls are quicker
    steps = np.diff(offsets)
    if offsets[0] != 0 or offsets[-1] != count or (offsets[1:] < offsets[:-1]).any():
        return None
    repeats = torch.from_numpy(steps).to(plan_dtype(count, len(steps)))
    return Edges(0, {DESTINATION: torch.repeat_interleave(repeats, output_size=count)}, {}, None)


def check_out(out: Tensor, src: Tensor, axis: int, size: int | None = None) -> None:
    fits = out.ndim == src.ndim and same_shape(
        out.shape, resized(src.shape, axis, out.shape[axis] if size is None else size)
    )
    if not fits:
        raise ValueError(f"out of shape {shape_of(out)} does not fit src of shape {shape_of(src)}")
    check_target("out", out)


def reduce(
    what: str, src: Tensor, edges: Edges, size: int, out: Tensor | None, flag: bool, floor: bool
) -> Pair:
    kind = REDUCTIONS.get(what, what)
    check_reducible(kind, src.dtype)
    if kind in ("amax", "amin"):
        return reducing.extremes(kind, src, edges, size, out, needs_positions=flag)
    if kind in ("add", "mul") and out is not None:
        result = reducing.fold_into(out, kind, src, edges)
    elif kind == "add":
        result = groups.reduce_groups(kind, src, edges, size)
    elif kind == "mul":
        result = groups.products(src, edges, size)
    elif kind == "mean":
        result = reducing.mean(src, edges, size, out, floor)
    else:
        groups.check_floating("src", src)
        if kind == "std":
            result = reducing.std(src, edges, size, out, unbiased=flag)
        elif kind == "logsumexp":
            result = reducing.logsumexp(src, edges, size, out)
        elif kind == "softmax":
            result = groups.of_groups(operators.segment_softmax, src, edges, size)
        else:
            result = groups.log_softmax(src, edges, size)
    return result, result


def reduce_by_offsets(
    what: str, src: Tensor, indptr: Tensor, out: Tensor | None, flag: bool
) -> Pair:
    """It overwrites `out`."""
    axis = indptr.ndim - 1
    size = larger(indptr.shape[axis] - 1, 0)
    if out is not None:
        check_out(out, src, axis, size)
    if edges := edges_if_covered(indptr, src.shape[axis]):
        values, positions = reduce(what, src, edges, size, None, flag, floor=False)
    else:
        edges = edges_of_offsets(indptr, list(src.shape))
        both = reduce(what, src, edges, size + 2, None, flag, floor=False)
        values, positions = (t.narrow(axis, 1, size).contiguous() for t in both)
    return values if out is None else out.copy_(values), positions


def gather(src: Tensor, index: Tensor, out: Tensor | None, by_offsets: bool) -> Tensor:
    """A member in no group is 0, or keeps what `out` has."""
    axis = index.ndim - 1
    if not by_offsets:
        count = index.shape[axis]
    elif out is not None:
        check_rows("out", out)
        count = out.shape[min(axis, out.ndim - 1)]
    else:
        count = 0 if known(index.numel() == 0) else as_size("indptr", index.flatten()[-1])
    shape = resized(src.shape, axis, count)
    if out is not None:
        check_out(out, src, axis, count)
    if by_offsets and not holds(src.shape[axis] == larger(index.shape[axis] - 1, 0)):
        raise ValueError(f"src of shape {shape_of(src)} must have a slice for each group")
    edges = edges_if_covered(index, count) if by_offsets else edges_of(index, shape, axis)
    cells = src
    if edges is None:
        edges, zeros = edges_of_offsets(index, shape), src.new_zeros(resized(shape, axis, 1))
        cells = torch.cat([zeros, src, zeros], axis)
    result = edges.send(Side(cells, DESTINATION), "copy", NOTHING, EDGE, shape, src.dtype)
    if out is not None and cells is not src:
        ids = edges.ids[DESTINATION]
        ids = ids.reshape([*ids.shape, *[1] * (src.ndim - ids.ndim)])
        result = torch.where((ids == 0) | (ids > src.shape[axis]), out, result)
    return result if out is None else out.copy_(result)


def checked_run(
    name: str,
    what: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: Any,
    flag: bool,
) -> Pair:
    family = name.partition("_")[0]
    argument = "indptr" if name.endswith("_csr") else "index"
    check_rows("src", src)
    check_tensor(argument, index, INDEX_DTYPES)
    if family != "scatter" and not 1 <= index.ndim <= src.ndim:
        raise ValueError(
            f"{argument} of shape {shape_of(index)} must have 1 to {src.ndim} dimensions"
        )
    if what == "std" and not (src.is_floating_point() or src.is_complex()):
        src = src.to(torch.get_default_dtype())
    if out is not None:
        check_tensor("out", out)
        src = same_dtype(("out", "src"), out, src, in_place=True)[1]
    if family == "gather":
        return (result := gather(src, index, out, by_offsets=argument == "indptr")), result
    if argument == "indptr":
        return reduce_by_offsets(what, src, index, out, flag)

    axis = as_axis("dim", dim, src) if family == "scatter" else index.ndim - 1
    edges = edges_of(index, list(src.shape), axis)
    if out is not None:
        check_out(out, src, axis)
        size = out.shape[axis]
    elif dim_size is not None:
        size = as_size("dim_size", dim_size)
    else:  # a segment's ids ascend
        size = count_groups(index if family == "scatter" else index[..., -1:])
    return reduce(what, src, edges, size, out, flag, floor=family == "scatter")


def run(name: str, *args: Any) -> Pair:
    """`flag` is `unbiased` for a std, and for a max or min whether the positions are wanted."""
    if is_jit_tracing():
        refuse_jit_trace(name)
    try:
        return checked_run(name, *args)
    except (TypeError, ValueError, IndexError) as error:
        if torch.compiler.is_dynamo_compiling():
            raise
        if proxies_in(args):
            both = torch.ops.paddle_ops.torch_scatter(name, *args)
            return both[0], both[1]
        error.args = (reworded(str(error), name, ["index"]),)
        raise


# What TorchScript and torch.fx call, as they cannot follow the code above. It may write `out`.
LIBRARY.define(
    "torch_scatter(str name, str what, Tensor src, Tensor index, int dim, Tensor? out, "
    "SymInt? dim_size, bool flag) -> (Tensor, Tensor)",
    alias_analysis="CONSERVATIVE",
)
LIBRARY.impl("torch_scatter", run, "CompositeImplicitAutograd")
