"""Cases for put_along_axis, take_along_axis, index_select and index_add."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import paddle_ops
from benchmarks.case import COMMON_DTYPES, DTYPE_NAMES, Case, Function, data, ids

OPERATIONS = ["take", "index_add", "assign", "add", "mul", "mean", "amax", "amin"]
LAYOUTS = ["1-D", "rows 3", "rows 8", "rows 64", "rows 300", "rows 2048", "first", "middle", "last"]
SKEWS = ["uniform", "sorted", "power-law", "unique", "8 cells"]
TORCH_NAMES = {"add": "sum", "mul": "prod"}


@dataclass
class Problem:
    layout: str
    members: list[int]
    cells: list[int]
    axis: int
    skew: str
    dtype: torch.dtype
    index_dtype: torch.dtype

    @property
    def rows(self) -> bool:
        """Whether the index is 1-D."""
        return self.layout == "1-D" or self.layout.startswith("rows")

    def index(self) -> Tensor:
        shape = self.members[:1] if self.rows else self.members
        index = ids(shape, self.cells[self.axis], self.skew, self.axis)
        return index.narrow(self.axis, 0, self.members[self.axis]).contiguous().to(self.index_dtype)

    def case(self, name: str, *args: Any, **kwargs: Any) -> Case:
        shape = "x".join(map(str, self.members))
        where = "" if self.rows else f" axis {self.axis}"
        label = (
            f"{name} {DTYPE_NAMES[self.dtype]} {shape}{where} to {self.cells[self.axis]} "
            f"{self.skew} {str(self.index_dtype)[6:]}"
        )
        return Case("indexing", label, math.prod(self.members), *args, **kwargs)


def draw(random: Random, layout: str, elements: int, dtypes: list[torch.dtype]) -> Problem:
    if layout == "1-D":
        members, axis = [elements], 0
    elif layout.startswith("rows"):
        width = int(layout.split()[1])
        members, axis = [max(elements // width, 2), width], 0
    else:
        lanes = max(1, min(random.choice([16, 100, 1000]), elements // 20))
        length = max(elements // lanes, 2)
        members, axis = {
            "first": ([length, lanes], 0),
            "middle": ([min(lanes, 4), length, max(lanes // 4, 1)], 1),
            "last": ([lanes, length], 1),
        }[layout]
    skew = random.choice(SKEWS)
    size = {"unique": members[axis], "8 cells": 8}.get(skew)
    size = size or max(members[axis] // random.choice([2, 10, 50]), 1)
    cells = [size if d == axis else n for d, n in enumerate(members)]
    index_dtype = random.choice([torch.int64, torch.int64, torch.int32])
    return Problem(layout, members, cells, axis, skew, random.choice(dtypes), index_dtype)


def along(index: Tensor, p: Problem) -> Tensor:
    """The index with the rank of the array."""
    return index[:, None] if p.layout.startswith("rows") else index


def expanded(index: Tensor, p: Problem) -> Tensor:
    return along(index.long(), p).expand(p.members)


def take(p: Problem) -> Case:
    def inputs() -> list[Tensor]:
        return [data(p.cells, p.dtype), p.index()]

    gather = {"gather": lambda x, i, **out: torch.gather(x, p.axis, expanded(i, p), **out)}
    if p.rows:
        peers = {
            "index_select": lambda x, i, **out: torch.index_select(x, 0, i, **out),
            "x[i]": lambda x, i: x[i],
        }
        return p.case(
            "index_select",
            inputs,
            paddle_ops.index_select,
            peers | gather,
            lambda paddle, x, i: paddle.index_select(x, i),
            takes_out=True,
        )
    return p.case(
        "take",
        inputs,
        lambda x, i, **out: paddle_ops.take_along_axis(x, i, p.axis, **out),
        gather,
        lambda paddle, x, i: paddle.take_along_axis(x, i, p.axis),
        takes_out=True,
    )


def assign_last(p: Problem, x: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """`scatter` with the right gradient: torch's gives one to overwritten values too."""
    index = along(index.long(), p)
    places = torch.arange(p.members[p.axis], device=x.device)
    places = places.view(-1, *[1] * (index.dim() - p.axis - 1)).expand_as(index)
    shape = [p.cells[d] if d == p.axis else n for d, n in enumerate(index.shape)]
    last = index.new_full(shape, -1)
    if x.is_cpu:
        last.scatter_(p.axis, index, places)
    else:  # where any of the members may win that
        last.scatter_reduce_(p.axis, index, places, "amax")
    return torch.where(last >= 0, values.gather(p.axis, last.clamp_min(0).expand_as(x)), x)


def scatter_peers(p: Problem, reduce: str, include_self: bool, end: str) -> dict[str, Function]:
    """`end` is "_" for in-place methods."""
    name = TORCH_NAMES.get(reduce, reduce)
    options = {"include_self": include_self}
    peers: dict[str, Function] = {}

    def peer(method: str, whole: bool, *args: Any, **kwargs: Any) -> None:
        call = getattr(Tensor if end else torch, method + end)
        peers[method] = lambda x, i, v, **out: call(
            x, p.axis, expanded(i, p) if whole else i.long(), v, *args, **kwargs, **out
        )

    if reduce == "assign":
        peer("scatter", True)
        if p.rows and p.skew == "unique":  # with duplicates, its winner is unspecified
            peer("index_copy", False)
        last = partial(assign_last, p)
        peers["last member"] = (lambda x, i, v: x.copy_(last(x, i, v))) if end else last
    elif reduce == "add" and include_self:
        peer("scatter_add", True)
        if p.rows:
            peer("index_add", False)
    else:
        peer("scatter_reduce", True, name, **options)
        if p.rows and reduce != "add":
            peer("index_reduce", False, name, **options)
    return peers


def scatter(p: Problem, operation: str, include_self: bool, in_place: bool) -> Case:
    def inputs() -> list[Tensor]:
        x, values = (data(s, p.dtype, operation == "mul") for s in (p.cells, p.members))
        if operation in ("amax", "amin") and not include_self:
            x = x + 100  # torch gives a wrong gradient where it ties with the result
        return [x, p.index(), values]

    end = "_" * in_place
    if operation == "index_add":
        name, reduce, include_self = "index_add" + end, "add", True

        def call(library: Any, x: Any, i: Any, v: Any, **out: Tensor) -> Any:
            return getattr(library, name)(x, i, 0, v, **out)

    else:
        name, reduce = f"put{end} {operation}" + " excl" * (not include_self), operation

        def call(library: Any, x: Any, i: Any, v: Any) -> Any:
            function = getattr(library, "put_along_axis" + end)
            return function(x, along(i, p), v, p.axis, reduce, include_self)

    peers = scatter_peers(p, reduce, include_self, end)
    return p.case(
        name,
        inputs,
        partial(call, paddle_ops),
        peers,
        None if in_place else call,
        in_place,
        takes_out=name == "index_add",
        suits_cuda=reduce != "mul" or p.skew not in ("power-law", "8 cells"),
    )


def one_case(
    random: Random,
    operation: str,
    layout: str,
    elements: int,
    dtypes: list[torch.dtype] = COMMON_DTYPES,
) -> Case:
    p = draw(random, layout, elements, dtypes)
    if operation == "take":
        return take(p)
    if operation == "index_add" and not p.rows:
        return take(p)
    include_self = operation == "assign" or random.random() < 0.7
    return scatter(p, operation, include_self, in_place=random.random() < 0.15)


def cases(random: Random, scale: int) -> Iterator[Case]:
    for operation in OPERATIONS:
        for layout in LAYOUTS:
            yield one_case(random, operation, layout, int(scale * 10 ** random.uniform(5.02, 7)))
    for operation in OPERATIONS:
        for layout in ("1-D", "rows 8", "last"):
            yield one_case(random, operation, layout, int(10 ** random.uniform(1, 3)))
        yield one_case(
            random, operation, random.choice(LAYOUTS[:4]), int(10 ** random.uniform(3, 5))
        )
