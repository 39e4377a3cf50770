"""torch_scatter's rules for empty groups, rounding, winners and `out`, on groups of any origin."""

import math

import torch
from torch import Tensor

from paddle_ops._primitives import operators
from paddle_ops._primitives.edges import DESTINATION, Edges
from paddle_ops._primitives.sizes import known, resized
from paddle_ops._primitives.torch_internals import is_last_derivative
from paddle_ops.geometric import _statistics as groups
from paddle_ops.indexing import ScatterCall, run_scatter_in_place


def fold_into(out: Tensor, kind: str, src: Tensor, edges: Edges) -> Tensor:
    run_scatter_in_place(
        ScatterCall(out, edges.ids[DESTINATION], src, edges.axis, kind, signed_ids=False)
    )
    return out


def mean(src: Tensor, edges: Edges, size: int, out: Tensor | None, floor: bool) -> Tensor:
    """What `out` holds is added to the sum, but not counted."""
    is_integer = not (src.is_floating_point() or src.is_complex())
    if out is None and not (is_integer and floor):
        return groups.reduce_groups("mean", src, edges, size)
    if out is None:
        zeros = src.new_zeros(()).expand(resized(src.shape, edges.axis, size))
        ids = edges.ids[DESTINATION]
        return operators.scatter(zeros, ids, src, edges.axis, "mean", False, signed_ids=False)
    wide = torch.int64 if is_integer else torch.promote_types(src.dtype, torch.float32)
    totals = out.to(wide) + groups.reduce_groups("add", src.to(wide), edges, size)
    rounding = ("floor" if floor else "trunc") if is_integer else None
    return out.copy_(totals.div(edges.counts(size, src.ndim).clamp_min(1), rounding_mode=rounding))


def extremes(
    kind: str, src: Tensor, edges: Edges, size: int, out: Tensor | None, needs_positions: bool
) -> tuple[Tensor, Tensor]:
    """Values and positions. The first winner gets the whole gradient, and `out` is first."""
    if out is None and not needs_positions and is_last_derivative(src):
        values = groups.reduce_groups(kind, src, edges, size)
        return values, values
    positions, count = groups.first_winners(kind, src, edges, size), src.shape[edges.axis]
    is_empty = positions == count
    if known(count == 0):
        values = groups.reduce_groups(kind, src, edges, size)
    else:
        winners = operators.gather(src, positions.clamp(max=count - 1), edges.axis)
        values = winners.masked_fill(is_empty, 0)
    if out is None:
        return values, positions
    stays = is_empty | (out >= values if kind == "amax" else out <= values) | (out != out)
    return out.copy_(torch.where(stays, out, values)), positions.masked_fill(stays, count)


def std(src: Tensor, edges: Edges, size: int, out: Tensor | None, unbiased: bool) -> Tensor:
    """The squared deviations are added to `out`, which is not the result."""
    squares = groups.squared_deviations(src, edges, size)
    squares = squares if out is None else out.add_(squares)
    freedom = (edges.counts(size, src.ndim) - int(unbiased)).clamp_min(1)
    return groups.square_root(squares / freedom).to(src.dtype)


def logsumexp(src: Tensor, edges: Edges, size: int, out: Tensor | None) -> Tensor:
    logs = groups.of_groups(operators.segment_logsumexp, src, edges, size)
    if out is None:
        return logs.masked_fill(logs == -math.inf, 0)
    pair = src.new_zeros(2, dtype=torch.int64)
    return out.copy_(operators.segment_logsumexp(torch.stack([out, logs]), pair, 0, 1).squeeze(0))
