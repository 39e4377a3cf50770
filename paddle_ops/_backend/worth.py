"""Whether our kernels can run a match, and would run it sooner than torch's."""

import math
from typing import Any

import torch

from paddle_ops._arguments import REAL_FLOATING
from paddle_ops._backend.effects import NearMiss
from paddle_ops._backend.patterns import Match
from paddle_ops._backend.spellings import shape, value_of
from paddle_ops._library import CUDA_PROBLEM
from paddle_ops._primitives.torch_internals import is_plain_example

# Elements of the members, for each of torch's calls that a match stands for, below which the cost
# of calling us is the greater.
FEWEST_ELEMENTS = 1 << 16
LONG_ROW = 16  # elements; from here on, a plan saves more than it costs


def example_of(size: Any) -> float:
    """Without a guard. A size that depends on data counts as large."""
    if not isinstance(size, torch.SymInt):
        return size
    return size.node.hint if size.node.has_hint() else math.inf


def row_of(match: Match) -> float:
    """The elements that each id stands for."""
    arrays = match.root, match.x
    return max(math.prod(map(example_of, shape(node)[match.axis + 1 :])) for node in arrays)


def check_worth(match: Match) -> None:
    result = value_of(match.root)
    tensors = [value_of(node) for node in (match.root, *match.inner, *match.reads)]
    tensors = [t for t in tensors if isinstance(t, torch.Tensor)]
    if not all(map(is_plain_example, tensors)):
        raise NearMiss("a tensor is sparse, of a subclass, or under a transform")
    has_kernels = result.is_cpu or (result.is_cuda and not CUDA_PROBLEM)
    if not has_kernels or any(t.device != result.device for t in tensors):
        raise NearMiss(f"there are no kernels for {result.device}, or an operand is elsewhere")
    if result.dtype not in REAL_FLOATING:
        raise NearMiss(f"the result is {result.dtype}")
    if not result.is_contiguous():
        raise NearMiss("the result would get other strides")
    if not (match.dst or match.y or result.requires_grad):
        raise NearMiss("torch's gather is as quick, without a backward")

    edges = value_of(match.all_ids[0].node).numel()
    row = row_of(match) * math.prod(map(example_of, shape(match.x)[: match.axis]))
    # The graph will be run on other sizes too, and wide rows gain on all but a handful of edges.
    may_grow = isinstance(edges, torch.SymInt) and row >= LONG_ROW
    fewest = FEWEST_ELEMENTS * (8 if row >= LONG_ROW else 1)  # on which torch's loops are quicker
    if example_of(edges) * row * (1 + len(match.inner)) < fewest and not may_grow:
        raise NearMiss("it is too small to gain")
