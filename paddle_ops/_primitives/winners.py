"""Which members equal the max or min of their group. These have no derivative."""

from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.dispatch import BatchDims, Context, Rule, operator
from paddle_ops._primitives.shapes import batch_all, group_shapes


class Winners(Rule):
    schema = (
        "winners(Tensor x, Tensor x_index, Tensor result, Tensor index, int axis) "
        "-> (Tensor, Tensor)"
    )

    @staticmethod
    def forward(ctx: Context, *args: Any) -> tuple[Tensor, Tensor]:
        results = Winners.kernel(*args)
        ctx.mark_non_differentiable(*results)
        return results

    @staticmethod
    def jvp(ctx: Context, *_: Any) -> tuple[None, None]:
        return None, None

    @staticmethod
    def fake(
        x: Tensor, x_index: Tensor, result: Tensor, index: Tensor, axis: int
    ) -> tuple[Tensor, Tensor]:
        edges = x.new_empty(group_shapes(x_index, axis, x.shape)[1])
        cells, members = group_shapes(index, axis, result.shape, edges)
        return x.new_empty(members, dtype=torch.bool), x.new_empty(cells, dtype=torch.float64)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> tuple[Tensor, Tensor]:
        return winners(*batch_all(dims, args, tensors=4, indices=(1, 3)))


class FirstWinner(Rule):
    schema = "first_winner(Tensor x, Tensor result, Tensor index, int axis) -> Tensor"

    @staticmethod
    def forward(ctx: Context, *args: Any) -> Tensor:
        return FirstWinner.kernel(*args)

    @staticmethod
    def jvp(ctx: Context, *_: Any) -> None:
        return None

    @staticmethod
    def fake(x: Tensor, result: Tensor, index: Tensor, axis: int) -> Tensor:
        return x.new_empty(group_shapes(index, axis, result.shape, x)[0], dtype=torch.int64)

    @staticmethod
    def batch(size: int, dims: BatchDims, *args: Any) -> Tensor:
        return first_winner(*batch_all(dims, args, tensors=3, indices=(2,)))


winners = operator(Winners)
first_winner = operator(FirstWinner)
