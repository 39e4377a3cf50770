"""Cases for reductions, maximum and minimum, and diagonal_scatter."""

import math
from collections.abc import Iterator
from random import Random

import torch
from torch import Tensor

import paddle_ops
from benchmarks.case import COMMON_DTYPES, DTYPE_NAMES, Case, data

REDUCTIONS = ["sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any"]
PATTERNS = ["all", "inner", "outer", "middle", "several", "thin inner", "thin outer"]
LAYOUTS = ["contiguous", "contiguous", "transposed", "stepped", "expanded"]
BROADCASTS = ["equal", "row", "column", "scalar", "transposed"]


def laid_out(shape: list[int], layout: str, dtype: torch.dtype, near_one: bool = False) -> Tensor:
    if layout == "transposed":
        return data(shape[::-1], dtype, near_one).permute(*reversed(range(len(shape))))
    if layout == "stepped":
        return data([*shape[:-1], 2 * shape[-1]], dtype, near_one)[..., ::2]
    if layout == "expanded":
        return data([1, *shape[1:]], dtype, near_one).expand(shape)
    return data(shape, dtype, near_one)


def split(random: Random, elements: int, rank: int) -> list[int]:
    """A shape with about this many elements."""
    weights = [random.uniform(1, 2) for _ in range(rank)]
    return [max(2, math.ceil(elements ** (w / sum(weights)))) for w in weights]


def label(name: str, dtype: torch.dtype, shape: list[int], *details: object) -> str:
    return " ".join([name, DTYPE_NAMES[dtype], "x".join(map(str, shape)), *map(str, details)])


def reduction(
    random: Random, name: str, pattern: str, elements: int, dtypes: list[torch.dtype]
) -> Case:
    rank, axes = {"all": (2, [0, 1]), "middle": (3, [1]), "several": (3, [0, 2])}.get(
        pattern, (2, [1] if pattern.endswith("inner") else [0])
    )
    shape = split(random, elements, rank)
    if pattern.startswith("thin"):
        width = random.choice([2, 3, 4, 8])
        shape = [elements // width + 1, width]
    dtype, layout = random.choice(dtypes), random.choice(LAYOUTS)
    ours, theirs = (
        getattr(paddle_ops, name),
        getattr(torch, {"max": "amax", "min": "amin"}.get(name, name)),
    )

    def peer(x: Tensor, **out: Tensor) -> Tensor:
        if len(axes) == rank and not out:
            return theirs(x)
        if name == "prod":  # takes one axis at a time
            for axis in axes[:0:-1]:
                x = x.prod(axis)
            return theirs(x, axes[0], **out)
        return theirs(x, axes, **out)

    return Case(
        "contiguous reductions"
        if layout == "contiguous" and name not in ("all", "any")
        else "other reductions",
        label(name, dtype, shape, layout, "axes", ",".join(map(str, axes))),
        math.prod(shape),
        lambda: [laid_out(shape, layout, dtype, name == "prod")],
        lambda x, **out: ours(x, axes, **out),
        {"torch": peer},
        (lambda paddle, x: getattr(paddle, name)(x, axes)) if layout == "contiguous" else None,
        paddle_backward=name[-3:] not in ("max", "min"),  # it takes quadratic time
        takes_out=True,
    )


def elementwise(
    random: Random,
    name: str,
    broadcast: str,
    elements: int,
    dtypes: list[torch.dtype] = COMMON_DTYPES,
) -> Case:
    shape, dtype = split(random, elements, 2), random.choice(dtypes)
    other = {"row": shape[1:], "column": [shape[0], 1], "scalar": []}.get(broadcast, shape)
    return Case(
        "elementwise",
        label(name, dtype, shape, broadcast),
        math.prod(shape),
        lambda: [data(shape, dtype), laid_out(other, broadcast, dtype)],
        getattr(paddle_ops, name),
        {"torch": getattr(torch, name)},
        None if broadcast == "transposed" else lambda paddle, x, y: getattr(paddle, name)(x, y),
        takes_out=True,
    )


def diagonal_scatter(
    random: Random, size: int, elements: int, dtypes: list[torch.dtype] = COMMON_DTYPES
) -> Case:
    size = min(size, math.isqrt(elements))
    shape, dtype = [math.ceil(elements / size**2), size, size], random.choice(dtypes)
    return Case(
        "elementwise",
        label("diagonal_scatter", dtype, shape),
        math.prod(shape),
        lambda: [data(shape, dtype), data(shape[:2], dtype)],
        lambda x, y: paddle_ops.diagonal_scatter(x, y, 0, 1, 2),
        {"torch": lambda x, y: torch.diagonal_scatter(x, y, 0, 1, 2)},
    )


def cases(random: Random, scale: int) -> Iterator[Case]:
    def large() -> int:
        return int(scale * 10 ** random.uniform(5, 7))

    def small() -> int:
        return int(10 ** random.uniform(1, 2.8))

    for name in REDUCTIONS:
        dtypes = (
            COMMON_DTYPES[:-1] if name == "mean" else COMMON_DTYPES
        )  # torch has no integer mean
        if name in ("all", "any"):
            dtypes = [torch.bool] * 3 + dtypes[2:]
        for pattern in PATTERNS:
            yield reduction(random, name, pattern, large(), dtypes)
        yield reduction(random, name, random.choice(PATTERNS), small(), dtypes)
    for name in ("maximum", "minimum"):
        for broadcast in BROADCASTS:
            yield elementwise(random, name, broadcast, large())
            yield elementwise(random, name, broadcast, large())
        for broadcast in BROADCASTS[:2]:
            yield elementwise(random, name, broadcast, small())
    for size in (3, 16, 128, 4000):
        yield diagonal_scatter(random, size, large())
    yield diagonal_scatter(random, 3, small())
