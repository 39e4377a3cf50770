"""Cases for torch_scatter's functions, against the original, and for coordinates."""

from collections.abc import Iterator
from random import Random
from typing import Any

import torch
from torch import Tensor

import paddle_ops
from benchmarks.case import Case, data, ids
from benchmarks.geometric import torch_scatter

F32 = torch.float32


def against_the_original(name: str, label: str, elements: int, inputs: Any, **options: Any) -> Case:
    def of(library: Any) -> Any:
        def call(src: Tensor, index: Tensor) -> Tensor:
            result = getattr(library, name)(src, index, **options)
            return result[0] if isinstance(result, tuple) else result

        return call

    peers = {"torch_scatter": of(torch_scatter)}
    ours = of(paddle_ops.torch_scatter)
    return Case("torch_scatter", f"{name} {label}", elements, inputs, ours, peers, compiles=False)


def rows(random: Random, name: str, width: int) -> Case:
    count = int(10 ** random.uniform(5, 7)) // width + 1
    size = max(count // random.choice([4, 16, 100]), 1)
    is_scatter = name.startswith("scatter")
    skew = random.choice(["uniform", "sorted", "power-law"]) if is_scatter else "sorted"

    if name == "scatter_std":  # the original's gradient is NaN in a group of one
        size, skew = count // 40 + 1, "uniform"

    def inputs() -> list[Tensor]:
        index = ids([count], size, skew)
        if name.endswith("csr"):
            index = torch.searchsorted(index, torch.arange(size + 1))
        length = size if name.startswith("gather") else count
        return [data([length, width] if width > 1 else [length], F32, "mul" in name), index]

    options = {"dim": 0, "dim_size": size} if is_scatter else {}
    label = f"{count}x{width} to {size} {skew}"
    return against_the_original(name, label, count * width, inputs, **options)


def point_clouds(name: str, permuted: bool) -> Case:
    def inputs() -> list[Tensor]:
        values = data([8, 3000, 32], F32).permute(0, 2, 1)
        return [values if permuted else values.contiguous(), torch.randint(4096, [8, 1, 3000])]

    label = "8x32x3000 to 4096" + " permuted" * permuted
    return against_the_original(name, label, 8 * 32 * 3000, inputs, dim_size=4096)


def full_index(random: Random, name: str) -> Case:
    shape, size = (
        [random.choice([16, 300]), random.randrange(7_000, 20_000)],
        random.choice([50, 4000]),
    )
    return against_the_original(
        name,
        f"{shape[0]}x{shape[1]} to {size} full index",
        shape[0] * shape[1],
        lambda: [data(shape, F32), ids(shape, size, "uniform")],
        dim_size=size,
    )


def coordinates(random: Random, adds: bool, depth: int, width: int, scale: int) -> Case:
    count = int(scale * 10 ** random.uniform(5, 7)) // width + 1
    side = max(int((count / random.choice([1, 4, 16])) ** (1 / depth)), 2)
    row = [width] * (width > 1)

    def inputs() -> list[Tensor]:
        updates = [data([count, *row], F32)] * adds
        return [data([*[side] * depth, *row], F32), torch.randint(side, [count, depth]), *updates]

    def theirs(x: Tensor, index: Tensor, *updates: Tensor) -> Tensor:
        return x.index_put(index.unbind(1), *updates, True) if adds else x[index.unbind(1)]

    name = "scatter_nd_add" if adds else "gather_nd"
    return Case(
        "coordinates",
        f"{name} {count}x{width} in {'x'.join([str(side)] * depth)}",
        count * width,
        inputs,
        getattr(paddle_ops, name),
        {"index_put" if adds else "index": theirs},
        lambda paddle, *tensors: getattr(paddle, name)(*tensors),
    )


def cases(random: Random, scale: int) -> Iterator[Case]:
    for adds in (False, True):
        for depth, width in ((1, 16), (2, 1), (2, 64), (3, 1), (3, 8)):
            yield coordinates(random, adds, depth, width, scale)
    if not torch_scatter:
        return
    names = [f"scatter_{kind}" for kind in ("sum", "mean", "max", "mul", "std", "softmax")]
    names += ["scatter_logsumexp", "scatter_log_softmax", "gather_coo", "gather_csr"]
    names += [f"segment_{kind}_{by}" for kind in ("sum", "mean", "max") for by in ("coo", "csr")]
    for name in names:
        for widths in ([1, 3, 8], [32, 64, 256]):
            yield rows(random, name, random.choice(widths))
    for name in ("scatter_sum", "scatter_mean", "scatter_max"):
        yield point_clouds(name, permuted=True)
        yield full_index(random, name)
    yield point_clouds("scatter_mean", permuted=False)
