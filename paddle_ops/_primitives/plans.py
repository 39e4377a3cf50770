"""Plans: an index's members in the order of their groups, for the calls that would each sort it."""

import math

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_compiling

from paddle_ops._primitives.operators import sort_ids
from paddle_ops._primitives.sizes import Shape
from paddle_ops._primitives.torch_internals import is_plain_reverse_mode

FEW_IDS = 1024  # a plan for fewer saves less than it costs to ask the kernel


def plan_dtype(*sizes: int) -> torch.dtype:
    """A graph does not guard on the sizes; the kernel refuses those that are too large."""
    return torch.int32 if is_compiling() or max(sizes) < 2**31 - 1 else torch.int64


def may_plan(index: Tensor) -> bool:
    """The quickest part of `plan_for_derivatives`."""
    if not is_grad_enabled() or is_compiling():
        return False
    return type(index) is Tensor and index.numel() >= FEW_IDS


def plan_for_derivatives(
    index: Tensor,
    cells: Shape,
    axis: int,
    *data: Tensor,
    signed: bool = False,
    gathers: bool = False,
) -> Tensor | None:
    """The plan that a fold into these cells would make, if the derivative of `data` can use it."""
    if not may_plan(index):
        return None
    count = index.numel()
    if not ((index.ndim == 1 or index.shape[axis] == count) and is_plain_reverse_mode(*data)):
        return None
    ids, size, row = index.flatten(), cells[axis], math.prod(cells[axis:][1:])
    always_sorts = index.is_cuda and data[0].dtype in (torch.float64, torch.complex128)
    if not (always_sorts or torch.ops.paddle_ops._would_sort(ids, size, row, gathers)):
        return None
    return sort_ids(ids, size, None, None, plan_dtype(count, size), signed_ids=signed)


def group_sizes(plan: Tensor, size: int) -> Tensor:
    return plan.narrow(0, 1, size) - plan.narrow(0, 0, size)
