"""Sums over the edges of one call, between any of its arrays: what derivatives are made of."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from paddle_ops._primitives.operators import gather_vjp, message, winning_message
from paddle_ops._primitives.plans import group_sizes, may_plan, plan_for_derivatives
from paddle_ops._primitives.sizes import Shape, broadcast_shape, resized, same_shape

# An array has a row for each source, each destination or each edge, whichever index it has there.
SOURCE, DESTINATION, EDGE = "s", "d", "e"


class Side(NamedTuple):
    array: Any
    end: str = EDGE


NOTHING = Side(None)


class Winners(NamedTuple):
    """The edges whose message x[source] op y ties with best[destination]."""

    x: Tensor
    y: Tensor | None
    best: Tensor | None
    op: str


class Edges(NamedTuple):
    axis: int
    ids: dict[str, Any]  # by end; an end without them has a row for each edge
    plans: dict[str, Any]
    padding: Tensor | None
    winners: Winners | None = None  # if only they count

    def send(
        self,
        x: Side,
        op: str,
        y: Side,
        end: str,
        shape: Shape,
        dtype: torch.dtype,
        reduce: str = "add",
    ) -> Tensor:
        """The messages x op y, reduced into an array of this shape at an end."""
        ids, plans = self.ids, self.with_plan(end, shape, x.array, y.array)
        if (winners := self.winners) is not None:
            return winning_message(
                x.array,
                y.array,
                src=ids[SOURCE],
                dst=ids[DESTINATION],
                axis=self.axis,
                shape=shape,
                op=op,
                ends=x.end + y.end + end,
                dtype=dtype,
                src_plan=plans.get(SOURCE),
                dst_plan=plans.get(DESTINATION),
                padding=self.padding,
                at_x=winners.x,
                at_y=winners.y,
                best=winners.best,
                at_op=winners.op,
            )
        y_end = "" if y.array is None else y.end
        return message(
            x.array,
            ids.get(x.end),
            y.array,
            ids.get(y_end),
            ids.get(end),
            self.axis,
            shape,
            op,
            reduce,
            dtype=None if dtype is x.array.dtype else dtype,
            plan=plans.get(end),
            x_plan=plans.get(x.end),
            y_plan=plans.get(y_end),
            padding=self.padding,
        )

    def with_plan(self, end: str, shape: Shape, x: Tensor, y: Tensor | None) -> dict[str, Any]:
        """The plans, with one for this end too if a later derivative can use it."""
        index = self.ids.get(end)
        if index is None or self.plans.get(end) is not None or not may_plan(index):
            return self.plans
        if self.ids.get(EDGE) is not None and all(i is not None for i in self.ids.values()):
            return self.plans  # a plan goes with one more index at most
        data = (x,) if y is None else (x, y)
        gathers = sum(i is not None for i in self.ids.values()) > 1
        if gathers:  # unless an operand as large as the messages is read in order
            members = resized(shape, self.axis, index.numel())
            gathers = not any(same_shape(t.shape, members) for t in data)
        plan = plan_for_derivatives(index, shape, self.axis, *data, gathers=gathers)
        return {**self.plans, end: plan}

    def elementwise(self, x: Tensor, op: str, y: Tensor, end: str) -> Tensor:
        """x op y, in y's shape or x's if that is larger, for two arrays at one end."""
        alone = Edges(self.axis, {}, {}, self.padding if self.ids.get(end) is None else None)
        return alone.send(
            Side(x), op, Side(y), EDGE, broadcast_shape(x.shape, y.shape) or [], x.dtype
        )

    def counts(self, size: int, rank: int) -> Tensor:
        """The int64 number of edges at each destination, by a fold, which ONNX has too."""
        index = self.ids[DESTINATION]
        shape = index.shape if index.dim() > 1 else resized([1] * rank, self.axis, index.shape[0])
        ones = Side(index.new_ones((), dtype=torch.int64).expand(shape))
        cells = resized(shape, self.axis, size)
        return self.send(ones, "copy", NOTHING, DESTINATION, cells, torch.int64)

    def degrees(self, end: str, like: Tensor) -> Tensor:
        """How many edges reach each row of an array at an end."""
        index, plan, size = self.ids[end], self.plans.get(end), like.shape[self.axis]
        shape = resized(index.shape if index.dim() > 1 else [1] * like.dim(), self.axis, size)
        if plan is not None:
            return group_sizes(plan, size).reshape(shape)
        return gather_vjp(index.new_ones((), dtype=torch.int64), index, self.axis, shape)
