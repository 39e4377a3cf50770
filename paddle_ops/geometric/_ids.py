"""`Segments`: ids that are checked, counted and sorted once."""

from typing import Any, SupportsIndex

import torch
from torch import Tensor

from paddle_ops._arguments import as_integer
from paddle_ops._primitives.declaring import refuse_jit_trace
from paddle_ops._primitives.edges import DESTINATION, Edges
from paddle_ops._primitives.operators import reduce, sort_ids
from paddle_ops._primitives.plans import plan_dtype
from paddle_ops._primitives.sizes import holds, known, larger
from paddle_ops._primitives.torch_internals import (
    is_batched,
    is_eager,
    is_jit_tracing,
    register_container,
)
from paddle_ops.geometric._checks import Size, as_ids, as_size


def count_groups(ids: Tensor, padding: Tensor | None = None) -> int:
    """The largest id plus one."""
    if known(ids.numel() == 0):
        return 0
    if is_batched(ids):
        raise ValueError("out_size is needed under vmap with batched segment_ids")
    if padding is not None:
        ids = ids.masked_fill(padding, -1)
    if not is_eager():  # a graph may be run on no ids
        ids = torch.cat([ids.flatten(), ids.new_full([1], -1)])
    return larger(reduce(ids, list(range(ids.ndim)), "amax").item() + 1, 0)


def ids_of_offsets(offsets: Tensor, members: int | None = None) -> Tensor:
    if is_jit_tracing():
        refuse_jit_trace("from_offsets")
    offsets = as_ids("offsets", offsets)
    if not holds(offsets.shape[0] > 0):
        raise ValueError("offsets must start with 0, but is empty")
    steps = offsets.diff()
    if not holds(((offsets[0] != 0).long() + (offsets[1:] < offsets[:-1]).sum()).item() == 0):
        raise ValueError("offsets must ascend from 0")
    last = as_size("offsets", offsets[-1])
    if members is not None and not holds(last == members):
        raise ValueError(f"offsets must end with the length {members} of src_index, not {last}")
    return torch.repeat_interleave(steps, output_size=last if members is None else members)


def flag_padding(ids: Tensor, padding_id: int | None) -> Tensor | None:
    if padding_id is None:
        return None
    info = torch.iinfo(ids.dtype)
    if not info.min <= padding_id <= info.max:
        raise ValueError(f"padding_id is {padding_id}, which {ids.dtype} cannot hold")
    return ids == padding_id


def as_padding_id(padding_id: SupportsIndex | None) -> int | None:
    return None if padding_id is None else as_integer("padding_id", padding_id)


class Segments:
    """Ids that are checked, counted and sorted once, for any `segment_*` function.

    `out_size=None` means the largest id plus one. A member whose id is `padding_id` is in no group.
    """

    _ids: Tensor  # with 0 for padding, so that any loop may read through them
    _plan: Tensor
    _groups: Tensor  # without elements. A graph can follow its length, and it has the ids' dtype.
    _padding: Tensor | None
    _padding_id: int | None

    def __init__(
        self, segment_ids: Tensor, out_size: Size = None, *, padding_id: SupportsIndex | None = None
    ) -> None:
        if is_jit_tracing():
            refuse_jit_trace("Segments")
        ids, padding_id = as_ids("segment_ids", segment_ids), as_padding_id(padding_id)
        padding = flag_padding(ids, padding_id)
        size = count_groups(ids, padding) if out_size is None else as_size("out_size", out_size)
        self._sort("segment_ids", ids, size, padding, padding_id)

    def _sort(
        self,
        name: str,
        ids: Tensor,
        size: int,
        padding: Tensor | None,
        padding_id: int | None,
        other: tuple[Tensor, int] | None = None,
    ) -> "Segments":
        """`other` is a graph's other index and its size."""
        others, other_size = other or (None, 0)
        if padding is not None and others is not None:
            others = others.masked_fill(padding, 0)
        dtype = plan_dtype(ids.shape[0], size, other_size)
        try:
            self._plan = sort_ids(ids, size, others, padding, dtype)
        except IndexError as error:
            raise IndexError(f"{str(error).removesuffix('index')}{name}") from None
        # An exporter may drop the sort, so a graph keeps the ids whole, for users to check.
        own = ids.to(dtype, copy=True) if is_eager() else ids.clone()
        self._ids = own if padding is None else own.masked_fill(padding, 0)
        self._groups, self._padding, self._padding_id = ids.new_empty(size, 0), padding, padding_id
        return self

    @classmethod
    def from_offsets(cls, offsets: Tensor) -> "Segments":
        """Group g has the members from `offsets[g]` up to `offsets[g + 1]`."""
        ids = ids_of_offsets(offsets)
        return cls(ids, offsets.shape[0] - 1)

    @property
    def size(self) -> int:
        """The number of groups."""
        return self._groups.shape[0]

    @property
    def ids(self) -> Tensor:
        """A copy of the ids, in the caller's order."""
        ids = self._ids.to(self._groups.dtype, copy=True)
        return (
            ids if self._padding is None else ids.masked_fill(self._padding, self._padding_id or 0)
        )

    @property
    def counts(self) -> Tensor:
        """The number of members in each group, as int64."""
        edges = Edges(0, {DESTINATION: self._ids}, {DESTINATION: self._plan}, self._padding)
        return edges.counts(self.size, 1)

    def to(self, device: torch.device | str | int) -> "Segments":
        tensors, padding_id = self._flatten()
        return self._unflatten([t.to(torch.device(device)) for t in tensors], padding_id)

    def __repr__(self) -> str:
        return f"Segments({self._ids.shape[0]} ids, size={self.size})"

    def _flatten(self) -> tuple[list[Tensor], int | None]:
        padding = [] if self._padding is None else [self._padding]
        return [self._ids, self._plan, self._groups, *padding], self._padding_id

    @classmethod
    def _unflatten(cls, tensors: Any, padding_id: int | None) -> "Segments":
        self = object.__new__(cls)
        self._ids, self._plan, self._groups, *padding = tensors
        self._padding, self._padding_id = padding[0] if padding else None, padding_id
        return self

    # A pickle holds the constructor's arguments, so that every later release opens it.

    def __getstate__(self) -> dict[str, Any]:
        return {"segment_ids": self.ids, "out_size": self.size, "padding_id": self._padding_id}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Segments.__init__(self, **state)


register_container(Segments, "paddle_ops.geometric")
