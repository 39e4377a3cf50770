"""`Graph`: edges that are checked, counted and sorted once, in both directions."""

from typing import Any, SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import shape_of
from paddle_ops._primitives.declaring import refuse_jit_trace
from paddle_ops._primitives.edges import DESTINATION, SOURCE, Edges
from paddle_ops._primitives.sizes import holds, larger
from paddle_ops._primitives.torch_internals import is_jit_tracing, register_container
from paddle_ops._public import public
from paddle_ops.geometric._checks import Size, as_ids, as_size, check_rows
from paddle_ops.geometric._ids import (
    Segments,
    as_padding_id,
    count_groups,
    flag_padding,
    ids_of_offsets,
)
from paddle_ops.geometric._messages import messages_of, receive


class Graph:
    """Edges that are checked, counted and sorted once, for many calls and their derivatives.

    `size` is the number of nodes, or (sources, destinations); None means the largest id plus one.
    An edge with `padding_id` at either end is in no group.
    """

    _src: Segments
    _dst: Segments

    def __init__(
        self,
        src_index: Tensor,
        dst_index: Tensor,
        size: Size | tuple[SupportsIndex, SupportsIndex] = None,
        *,
        padding_id: SupportsIndex | None = None,
    ) -> None:
        if is_jit_tracing():
            refuse_jit_trace("Graph")
        src = as_ids("src_index", src_index)
        dst = as_ids("dst_index", dst_index, src.shape[0], "src_index")
        padding_id = as_padding_id(padding_id)
        padding: Any = flag_padding(src, padding_id)
        if padding is not None:
            padding = padding | flag_padding(dst, padding_id)
        if size is None:
            size = count_groups(torch.maximum(src, dst), padding)
        sizes = size if isinstance(size, (tuple, list)) else (size, size)
        if len(sizes) != 2:
            raise ValueError(f"size must be a number or (sources, destinations), not {size}")
        sources, destinations = as_size("size", sizes[0]), as_size("size", sizes[1])
        self._src = object.__new__(Segments)._sort(
            "src_index", src, sources, padding, padding_id, other=(dst, destinations)
        )
        self._dst = object.__new__(Segments)._sort(
            "dst_index", dst, destinations, padding, padding_id, other=(src, sources)
        )

    @classmethod
    def from_csr(cls, offsets: Tensor, src_index: Tensor, sources: Size = None) -> "Graph":
        """Destination d has the edges from `offsets[d]` up to `offsets[d + 1]`.

        `sources=None` means as many as destinations, or the largest id plus one if that is more.
        """
        src = as_ids("src_index", src_index)
        dst = ids_of_offsets(offsets, src.shape[0])
        destinations = offsets.shape[0] - 1
        if sources is None:
            sources = larger(count_groups(src), destinations)
        return cls(src, dst, (sources, destinations))

    @property
    def src(self) -> Segments:
        """The edges, grouped by their sources."""
        return self._src

    @property
    def dst(self) -> Segments:
        """The edges, grouped by their destinations."""
        return self._dst

    def reverse(self) -> "Graph":
        """The same edges, each turned round. It sorts nothing."""
        return self._unflatten([self._dst, self._src], None)

    def to(self, device: torch.device | str | int) -> "Graph":
        return self._unflatten([self._src.to(device), self._dst.to(device)], None)

    @public
    def send_u_recv(self, x: Tensor, reduce_op: str = "sum") -> Tensor:
        """As the function, with a row for each destination."""
        return receive(self._edges(x), x, None, "copy", reduce_op, self._dst.size)

    @public
    def send_ue_recv(
        self, x: Tensor, y: Tensor, message_op: str = "add", reduce_op: str = "sum"
    ) -> Tensor:
        """As the function, with a row for each destination."""
        check_rows("y", y)
        return receive(self._edges(x), x, y, message_op, reduce_op, self._dst.size)

    @public
    def send_uv(self, x: Tensor, y: Tensor, message_op: str = "add") -> Tensor:
        """As the function."""
        check_nodes("y", y, self._dst.size, "destinations")
        return messages_of(self._edges(x), x, y, message_op)

    def _edges(self, x: Tensor) -> Edges:
        src, dst = self._src, self._dst
        check_nodes("x", x, src.size, "sources")
        ids, plans = (
            {SOURCE: src._ids, DESTINATION: dst._ids},
            {SOURCE: src._plan, DESTINATION: dst._plan},
        )
        return Edges(0, ids, plans, dst._padding)

    def __repr__(self) -> str:
        return f"Graph({self._src._ids.shape[0]} edges, size=({self._src.size}, {self._dst.size}))"

    def _flatten(self) -> tuple[list[Segments], None]:
        return [self._src, self._dst], None

    @classmethod
    def _unflatten(cls, ends: Any, _: None) -> "Graph":
        self = object.__new__(cls)
        self._src, self._dst = ends
        return self

    # A pickle holds the constructor's arguments, so that every later release opens it.

    def __getstate__(self) -> dict[str, Any]:
        src, dst = self._src, self._dst
        size = src.size, dst.size
        return {
            "src_index": src.ids,
            "dst_index": dst.ids,
            "size": size,
            "padding_id": src._padding_id,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Graph.__init__(self, **state)


def check_nodes(name: str, tensor: Tensor, count: int, kind: str) -> None:
    check_rows(name, tensor)
    if not holds(tensor.shape[0] == count):
        raise ValueError(
            f"{name} of shape {shape_of(tensor)} must have a row for each of {count} {kind}"
        )


register_container(Graph, "paddle_ops.geometric")
