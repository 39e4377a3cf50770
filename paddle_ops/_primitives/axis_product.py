"""Derivatives of a product along axes: those of a scatter into a single cell.

All the axes become one, since the products along some of them may be out of range.
"""

import math
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import product
from paddle_ops._primitives.sizes import Shape, reduced_shape
from paddle_ops._primitives.torch_internals import is_eager


class Rows:
    """Sees arrays of x's shape as [outer, factors, inner]: in place, where x's layout allows."""

    def __init__(self, x: Tensor, axes: Shape) -> None:
        axes = [axis % x.dim() for axis in axes]
        order = list(range(x.dim()))
        if is_eager():  # a compiled graph should not depend on strides
            strides = x.stride()
            order.sort(key=lambda d: -(strides[d] or math.inf))
        last = max([0, *(order.index(axis) for axis in axes)])
        outer, inner = ([d for d in part if d not in axes] for part in (order[:last], order[last:]))
        parts = self.parts = outer, [d for d in order if d in axes], inner
        self.order = [d for part in parts for d in part]
        self.members, self.cells = x.shape, reduced_shape(x.shape, axes, True)
        self.sizes = [math.prod([self.members[d] for d in part]) for part in parts]
        self.point = x.new_ones(1, 1, 1), self.of_members(x)
        self.index = x.new_zeros((), dtype=torch.int64).expand(self.sizes[1])

    def of_members(self, x: Tensor) -> Tensor:
        return self.permuted(x).reshape(self.sizes)

    def of_cells(self, x: Tensor) -> Tensor:
        return self.permuted(x.reshape(self.cells)).reshape(self.sizes[0], 1, self.sizes[2])

    def permuted(self, x: Any) -> Tensor:
        """Ready to be merged. A DTensor allows that if only the first is sharded, and evenly."""
        if not hasattr(x, "placements"):
            return x.permute(self.order)
        from torch.distributed.tensor import Replicate, Shard

        def may_stay(dim: int) -> bool:
            part = next(part for part in self.parts if dim in part)
            return len(part) == 1 or (dim == part[0] and x.shape[dim] % x.device_mesh.size() == 0)

        placements = [
            Replicate() if isinstance(p, Shard) and not may_stay(p.dim) else p for p in x.placements
        ]
        x = x.redistribute(placements=placements).permute(self.order)
        return x.clone(memory_format=torch.contiguous_format)  # its strides need not be its shard's

    def restored(self, x: Tensor, shape: Shape) -> Tensor:
        back = [self.order.index(d) for d in range(len(shape))]
        return x.reshape([shape[d] for d in self.order]).permute(back)


def tangent(x: Tensor, axes: Shape, dx: Tensor) -> Tensor:
    """With the reduced axes kept."""
    rows = Rows(x, axes)
    direction = x.new_zeros(1, 1, 1), rows.of_members(dx)
    return rows.restored(product.tangent(rows.point, direction, rows.index, 1), rows.cells)


def gradient(x: Tensor, axes: Shape, grad: Tensor) -> Tensor:
    rows = Rows(x, axes)
    result = product.gradient(rows.of_cells(grad), rows.point, rows.index, 1)[1]
    return rows.restored(result, rows.members)
