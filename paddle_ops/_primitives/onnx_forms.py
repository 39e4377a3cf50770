"""The operators as torch built-ins that the ONNX exporter translates faithfully.

Its own translations of `mean`, `include_self=False` and duplicate indices are not faithful, and
runtimes need not propagate NaN through a max, so these forms use none of that.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.dtypes import reduced_dtype, widened
from paddle_ops._primitives.sizes import Shape, group_shapes, resized

FORMS: dict[str, Callable[..., Tensor]] = {}


def form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    FORMS[function.__name__] = function
    return function


def export_form(name: str, *args: Any) -> Tensor:
    if name not in FORMS or args[0].is_complex():
        raise NotImplementedError(f"{name} on {args[0].dtype} has no form in ONNX")
    return FORMS[name](*args)


def common(x: Tensor) -> Tensor:
    """In a dtype for which runtimes have every kernel."""
    return widened(x) if x.is_floating_point() else x.long()


def positions(index: Tensor, axis: int, size: int, members: Shape, signed: bool) -> Tensor:
    # The runtime checks each id in this look-up, even if no element will be read through it. Where
    # a negative id is an error, it first becomes one that the runtime refuses.
    ids = index.long() if signed else torch.where(index < 0, size, index.long())
    found = torch.arange(size, device=index.device).index_select(0, ids.flatten())
    shape = resized([1] * len(members), axis, index.shape[0]) if index.dim() == 1 else index.shape
    return found.reshape(shape).expand(members)


def along(x: Tensor, axis: int) -> Tensor:
    """0, 1, 2, ... along an axis, in the shape of x."""
    steps = torch.arange(x.shape[axis], device=x.device)
    return steps.reshape(resized([1] * x.dim(), axis, x.shape[axis])).expand(x.shape)


def divide(total: Tensor, count: Any, dtype: torch.dtype, floor: bool) -> Tensor:
    if dtype is torch.int64:
        raise NotImplementedError("an int64 mean could overflow in ONNX")
    if total.is_floating_point():
        return total / count
    remainder = total % count if floor else total.fmod(count)
    return (total - remainder) // count


@form
def gather(x: Tensor, index: Tensor, axis: int, plan: Any = None, signed: bool = True) -> Tensor:
    cells, members = group_shapes(index.shape, axis, x.shape)
    if index.dim() == 1:
        return x.index_select(axis, positions(index, 0, x.shape[axis], index.shape, signed))
    return x.expand(cells).gather(axis, positions(index, axis, x.shape[axis], members, signed))


@form
def ravel(points: Tensor, sizes: Shape) -> Tensor:
    total = points.new_zeros((), dtype=torch.int64)
    for size, ids in zip(sizes, points.unbind(-1), strict=True):
        total = total * size + positions(ids, 0, size, ids.shape, signed=True)
    return total


@form
def scatter(
    x: Tensor,
    index: Tensor,
    values: Tensor,
    axis: int,
    kind: str,
    include_self: bool,
    alpha: float = 1,
    signed: bool = False,
    floor: bool = False,
    scale: Tensor | None = None,
    plan: Any = None,
) -> Tensor:
    cells, members = group_shapes(index.shape, axis, x.shape, values.shape)
    ids = positions(index, axis, x.shape[axis], members, signed)
    dtype, x, values = x.dtype, common(x).expand(cells), common(values).expand(members)

    def total(terms: Tensor) -> Tensor:
        return terms.new_zeros(cells).scatter_add(axis, ids, terms)

    if kind == "add" and include_self:
        if scale is not None or alpha != 1:
            values = (values.double() * (alpha if scale is None else scale)).to(values.dtype)
        return x.scatter_add(axis, ids, values).to(dtype)
    counts = total(torch.ones_like(ids))
    if kind == "assign":
        last = ids.new_zeros(cells).scatter_reduce(axis, ids, along(ids, axis) + 1, "amax")
        padded = torch.cat([x.new_zeros(resized(cells, axis, 1)), values], axis)
        result = padded.gather(axis, last)
    elif kind in ("add", "mean"):
        result = total(values) + x if include_self else total(values)
        if kind == "mean":
            result = divide(result, (counts + int(include_self)).clamp_min(1), dtype, floor)
    elif kind == "mul":
        start = x if include_self else torch.ones_like(x)
        result = start.scatter_reduce(axis, ids, values, "prod")
    else:
        start = x if include_self else x.scatter(axis, ids, values)  # any one member will do
        result = start.scatter_reduce(axis, ids, values, kind)
        if x.is_floating_point():
            result = torch.where(
                (total(values.isnan().long()) > 0) | start.isnan(), torch.nan, result
            )
    return torch.where(counts > 0, result, x).to(dtype)


@form
def reduce(x: Tensor, axes: list[int], kind: str, keepdim: bool, dtype: Any) -> Tensor:
    result_dtype = dtype or reduced_dtype(x.dtype, kind)
    terms = common(x.to(dtype) if dtype else x)

    def total(terms: Tensor) -> Tensor:
        return terms.sum(axes, keepdim) if axes else terms

    if kind == "add":
        result = total(terms)
    elif kind == "mean":
        result = divide(total(terms), math.prod(x.shape[a] for a in axes), x.dtype, False)
    elif kind == "all":
        result = total((terms == 0).long()) == 0
    elif kind == "any":
        result = total((~(terms == 0)).long()) > 0
    elif kind == "mul":
        result = functools.reduce(lambda t, a: t.prod(a, keepdim), sorted(axes)[::-1], terms)
    else:
        result = getattr(terms, kind)(axes, keepdim) if axes else terms
        if x.is_floating_point():
            result = torch.where(total(terms.isnan().long()) > 0, torch.nan, result)
    return result.to(result_dtype)


@form
def spread(grad: Tensor, shape: Shape, axes: Shape, keepdim: bool, mean: bool) -> Tensor:
    if axes:
        raise NotImplementedError("spread has a form in ONNX only as a copy")
    return grad.clone()


@form
def maximum(x: Tensor, y: Tensor, largest: bool) -> Tensor:
    a, b = common(x), common(y)
    keeps = a > b if largest else a < b
    return torch.where(keeps | a.isnan() if a.is_floating_point() else keeps, a, b).to(x.dtype)


@form
def checked_cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    is_bad = ((x < low) | (x > high)).long()
    return x.to(dtype).reshape(1).index_select(0, is_bad.reshape(1)).reshape(())


def in_memory_order(x: Tensor) -> Tensor:
    return x.permute(sorted(range(x.dim()), key=lambda d: -x.stride()[d]))


@form
def diagonal(x: Tensor, viewed: list[Tensor], *place: int) -> Tensor:
    """A true view, so that no write is lost. The exporter's own multiplies by a mask, and it reads
    `as_strided` rightly only of a tensor without gaps, from its start."""
    view = x.diagonal(*place)
    for whole in map(in_memory_order, viewed):
        if whole.is_contiguous():
            start = view.storage_offset() - whole.storage_offset()
            return whole.view(-1)[start:].as_strided(view.shape, view.stride())
    raise NotImplementedError("diagonal has no form in ONNX for an example input with gaps")


@form
def diagonal_scatter(x: Tensor, y: Tensor, offset: int, axis1: int, axis2: int) -> Tensor:
    columns = x.shape[axis2]
    start = max(-offset, 0) * columns + max(offset, 0)
    places = torch.arange(y.shape[-1], device=x.device) * (columns + 1) + start
    flat = x.movedim((axis1, axis2), (-2, -1)).flatten(-2)
    flat = flat.scatter(-1, places.expand(y.shape), y)
    return flat.unflatten(-1, (x.shape[axis1], x.shape[axis2])).movedim((-2, -1), (axis1, axis2))


@form
def sort_ids(ids: Tensor, *_: Any) -> Tensor:
    """No form reads a plan."""
    return ids[:0]


def without_padding(members: Tensor, padding: Tensor | None, axis: int, value: int = 0) -> Tensor:
    if padding is None:
        return members
    flags = padding.reshape(resized([1] * members.dim(), axis, padding.shape[0]))
    return torch.where(flags, value, common(members)).to(members.dtype)


class Groups:
    """Padding makes one more group, which is dropped."""

    def __init__(self, index: Tensor, axis: int, size: int, padding: Tensor | None) -> None:
        self.axis, self.size, self.room, self.index = axis, size, size, index
        if padding is not None:
            checked = positions(index, 0, size, index.shape, signed=False)
            self.room, self.index = size + 1, torch.where(padding, size, checked)

    def fold(self, kind: str, x: Tensor, empty: int = 0) -> Tensor:
        start = x.new_full(resized(x.shape, self.axis, self.room), empty)
        return scatter(start, self.index, x, self.axis, kind, include_self=kind == "add")

    def of_members(self, cells: Tensor) -> Tensor:
        return gather(cells, self.index, self.axis, signed=False)

    def result(self, cells: Tensor) -> Tensor:
        return cells.narrow(self.axis, 0, self.size)

    def powers_and_shifts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        shifts = self.fold("amax", x)
        shifts = shifts.masked_fill(shifts == -math.inf, 0)
        own = self.of_members(shifts)
        return (x - own).masked_fill(x == own, 0).exp(), shifts


@form
def message(x: Tensor, x_index: Any, y: Any, y_index: Any, index: Any, *options: Any) -> Tensor:
    axis, shape, op, kind, *_, padding = options
    messages = x if x_index is None else gather(x, x_index, axis, signed=False)
    if y is not None:
        y = y if y_index is None else gather(y, y_index, axis, signed=False)
        messages = getattr(torch, op)(common(messages), common(y))
        if (
            index is None and isinstance(shape[-1], int) and shape[-1] == 1
        ):  # it may be a dot product
            messages = messages.sum(-1, keepdim=True)
        messages = messages if x.is_floating_point() else messages.to(x.dtype)
    if index is None:
        return without_padding(messages.expand(shape), padding, axis).to(x.dtype)
    groups = Groups(index, axis, shape[axis], padding)
    return groups.result(groups.fold(kind, messages)).to(x.dtype)


@form
def segment_winner(
    x: Tensor, index: Tensor, axis: int, size: int, kind: str, _: Any, padding: Any
) -> Tensor:
    groups, x = Groups(index, axis, size, padding), common(x)
    best = groups.of_members(groups.fold(kind, x))
    wins = (x == best) | x.isnan() if x.is_floating_point() else x == best
    places = torch.where(wins, along(x, axis), x.shape[axis])
    return groups.result(groups.fold("amin", places, empty=x.shape[axis]))


@form
def segment_softmax(x: Tensor, index: Tensor, axis: int, size: int, _: Any, padding: Any) -> Tensor:
    groups = Groups(index, axis, size, padding)
    powers, _ = groups.powers_and_shifts(common(x))
    sums = groups.of_members(groups.fold("add", powers).clamp_min(1))
    return without_padding(powers / sums, padding, axis).to(x.dtype)


@form
def segment_logsumexp(
    x: Tensor, index: Tensor, axis: int, size: int, _: Any, padding: Any
) -> Tensor:
    groups = Groups(index, axis, size, padding)
    powers, shifts = groups.powers_and_shifts(common(x))
    return groups.result(groups.fold("add", powers).log() + shifts).to(x.dtype)
