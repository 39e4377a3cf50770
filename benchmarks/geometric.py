"""Cases for segments, softmax and message passing, on fresh ids and on prepared ones."""

import math
from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from random import Random
from typing import Any

import torch
from torch import Tensor

from benchmarks.case import DTYPE_NAMES, Case, Function, data, ids
from paddle_ops import geometric

DTYPES = [torch.float32] * 4 + [torch.float64, torch.bfloat16]
REDUCTIONS = ["sum", "mean", "max", "min"]
WIDTHS = [1, 3, 8, 16, 64, 128, 256]
FRESH, PREPARED = "messages, fresh", "messages, prepared"

torch_scatter: Any = None
if find_spec("torch_scatter"):
    import torch_scatter  # type: ignore[no-redef]


class Order:
    """What peers work out from the ids alone. Each part is paid for when it is first used."""

    def __init__(self, index: Tensor, size: int, ascends: bool, src: Tensor | None = None) -> None:
        self.index, self.size, self.ascends, self.src = index, size, ascends, src

    @cached_property
    def counts(self) -> Tensor:
        if self.index.is_cpu:
            return torch.bincount(self.index, minlength=self.size)
        ones = self.index.new_ones(1).expand_as(self.index)  # bincount would synchronise
        return self.index.new_zeros(self.size).index_add_(0, self.index, ones)

    @cached_property
    def offsets(self) -> Tensor:
        return torch.nn.functional.pad(self.counts.cumsum(0), (1, 0))

    @cached_property
    def order(self) -> Tensor:
        return self.index.argsort()

    @cached_property
    def columns(self) -> Tensor:
        return self.sorted(self.src)

    def sorted(self, members: Tensor) -> Tensor:
        return members if self.ascends else members.index_select(0, self.order)


def reducers(reduce: str, size: int) -> dict[str, Function]:
    """The ways to reduce rows, given their ids and an `Order`."""

    def zeros(rows: Tensor) -> Tensor:
        return rows.new_zeros(size, *rows.shape[1:])

    def column(values: Tensor, rows: Tensor) -> Tensor:
        return values.view(-1, *[1] * (rows.dim() - 1))

    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    peers: dict[str, Function] = {
        "scatter_reduce": lambda r, i, _: zeros(r).scatter_reduce_(
            0, column(i, r).expand_as(r), r, name, include_self=reduce == "sum"
        )
    }
    if reduce == "sum":
        peers["index_add"] = lambda r, i, _: zeros(r).index_add_(0, i, r)
    elif reduce == "mean":
        peers["index_add"] = lambda r, i, o: (
            zeros(r).index_add_(0, i, r) / column(o.counts.clamp_min(1), r)
        )
    else:
        peers["index_reduce"] = lambda r, i, _: zeros(r).index_reduce_(
            0, i, r, name, include_self=False
        )
    if torch_scatter:
        peers["torch_scatter"] = lambda r, i, _: torch_scatter.scatter(r, i, 0, None, size, reduce)
    return peers


def segment_peers(kind: str, count: int, size: int, ascends: bool) -> dict[str, Function]:
    def total(rows: Tensor, index: Tensor) -> Tensor:
        return reducers("sum", size)["index_add"](rows, index, None)

    def best(rows: Tensor, index: Tensor) -> Tensor:
        extreme = "min" if kind == "argmin" else "max"
        return reducers(extreme, size)["scatter_reduce"](rows.detach(), index, None)

    def softmax(rows: Tensor, index: Tensor, _: Order) -> Tensor:
        powers = (rows - best(rows, index).index_select(0, index)).exp()
        return powers / total(powers, index).index_select(0, index)

    def logsumexp(rows: Tensor, index: Tensor, _: Order) -> Tensor:
        largest = best(rows, index)
        sums = total((rows - largest.index_select(0, index)).exp(), index)
        is_empty = sums == 0  # where the derivatives of log would be NaN
        return sums.masked_fill(is_empty, 1).log() + largest.masked_fill(is_empty, -math.inf)

    def first_winner(rows: Tensor, index: Tensor, _: Order) -> Tensor:
        column = [-1, *[1] * (rows.dim() - 1)]
        wins = rows == best(rows, index).index_select(0, index)
        places = torch.arange(count, device=rows.device).view(column).where(wins, count)
        nobody = places.new_full([size, *rows.shape[1:]], count)
        return nobody.scatter_reduce_(0, index.view(column).expand_as(rows), places, "amin")

    if kind in REDUCTIONS:
        peers = reducers(kind, size)
    else:
        peers = {"composed": {"softmax": softmax, "logsumexp": logsumexp}.get(kind, first_winner)}
    if kind == "softmax" and torch_scatter:
        peers["torch_scatter"] = lambda r, i, _: torch_scatter.scatter_softmax(r, i, 0, size)
    if kind.startswith("arg") and torch_scatter:
        theirs = getattr(torch_scatter, f"scatter_{kind[3:]}")
        peers["torch_scatter"] = lambda r, i, _: theirs(r, i, 0, None, size)[1]
    if kind in REDUCTIONS and ascends:
        peers["segment_reduce"] = lambda r, _, o: torch.segment_reduce(r, kind, lengths=o.counts)
        if torch_scatter:
            peers["segment_coo"] = lambda r, i, _: torch_scatter.segment_coo(r, i, None, size, kind)
    return peers


def segment(
    random: Random,
    kind: str,
    width: int,
    elements: int,
    dtypes: list[torch.dtype] = DTYPES,
    prepared: bool = False,
) -> Case:
    count, dtype = elements // width + 1, random.choice(dtypes)
    size = max(count // random.choice([4, 16, 100]), 1)
    skew = random.choice(["uniform", "sorted", "power-law"])
    function = getattr(geometric, f"segment_{kind}")
    kept: dict[str, Any] = {}

    def inputs() -> list[Tensor]:
        index = ids([count], size, skew)
        kept.update(
            ours=geometric.Segments(index, size), order=Order(index, size, skew == "sorted")
        )
        return [data([count, width] if width > 1 else [count], dtype), index]

    def order(index: Tensor) -> Order:
        return kept["order"] if prepared else Order(index, size, skew == "sorted")

    peers = segment_peers(kind, count, size, skew == "sorted")
    return Case(
        PREPARED if prepared else FRESH if kind in ("softmax", "logsumexp") else "indexing",
        f"segment_{kind} {DTYPE_NAMES[dtype]} {count}x{width} to {size} {skew}",
        count * width,
        inputs,
        lambda rows, index: function(rows, kept["ours"] if prepared else index, out_size=size),
        {name: lambda r, i, f=f: f(r, i, order(i)) for name, f in peers.items()},
    )


def message_peers(
    op: str | None, reduce: str | None, nodes: int, is_weighted: bool
) -> dict[str, Function]:
    """Each takes x, y or None, the two indices, and an `Order`."""

    def gathered(x: Tensor, y: Tensor, src: Tensor, dst: Tensor, _: Order) -> Tensor:
        rows = x.index_select(0, src)
        y = y.index_select(0, dst) if op and not reduce else y
        return (
            (rows * y).sum(-1, keepdim=True)
            if op == "dot"
            else getattr(torch, op)(rows, y)
            if op
            else rows
        )

    def by_csr(x: Tensor, y: Tensor, src: Tensor, dst: Tensor, o: Order) -> Tensor:
        weights = o.sorted(y[:, 0]) if op else x.new_ones(len(src))
        matrix = torch.sparse_csr_tensor(o.offsets, o.columns, weights, (nodes, nodes))
        if reduce == "sum" and x.is_cuda:  # which has only the plain product
            return matrix @ x
        return torch.sparse.mm(matrix, x, {"max": "amax", "min": "amin"}.get(reduce, reduce))

    def by_bags(x: Tensor, y: Tensor, src: Tensor, dst: Tensor, o: Order) -> Tensor:
        return torch.nn.functional.embedding_bag(
            o.columns,
            x,
            o.offsets,
            mode=reduce,
            include_last_offset=True,
            per_sample_weights=o.sorted(y[:, 0]) if op else None,
        )

    def by_segments(x: Tensor, y: Tensor, src: Tensor, dst: Tensor, o: Order) -> Tensor:
        rows = gathered(x, o.sorted(y) if op else None, o.columns, dst, o)
        return torch_scatter.segment_csr(rows, o.offsets, None, reduce)

    if not reduce:
        return {"composed": gathered}
    peers = {
        name: lambda *t, f=f: f(gathered(*t), *t[-2:])
        for name, f in reducers(reduce, nodes).items()
    }
    if not op or (op == "mul" and is_weighted):
        peers |= {"csr": by_csr, "embedding_bag": by_bags}
    return peers | ({"segment_csr": by_segments} if torch_scatter else {})


def messages(
    random: Random,
    op: str | None,
    reduce: str | None,
    width: int,
    elements: int,
    dtypes: list[torch.dtype] = DTYPES,
    prepared: bool = False,
) -> Case:
    """Without `op` it is send_u_recv, and without `reduce` send_uv."""
    edges, dtype = elements // width + 1, random.choice(dtypes)
    degree, skew = random.choice([4, 10, 30, 100]), random.choice(["uniform", "power-law"])
    nodes, ascends = max(edges // degree, 2), random.random() < 0.3
    heads = [4] if op in ("mul", "dot") and width >= 64 and random.random() < 0.4 else []
    features = [*heads, width // math.prod(heads)]
    is_weighted = bool(reduce) and (bool(heads) or random.random() < 0.5)
    y_shape = [edges if reduce else nodes, *heads, 1 if is_weighted else features[-1]]
    name, options = (
        "send_uv" if not reduce else "send_ue_recv" if op else "send_u_recv",
        [*filter(None, (op, reduce))],
    )
    kept: dict[str, Any] = {}

    def inputs() -> list[Tensor]:
        src, dst = ids([edges], nodes, skew), ids([edges], nodes, skew)
        dst = dst.sort().values if ascends else dst
        kept.update(ours=geometric.Graph(src, dst, nodes), order=Order(dst, nodes, ascends, src))
        y = [data(y_shape, dtype, near_one=op == "div")] if op else []
        return [data([nodes, *features], dtype), *y, src, dst]

    def ours(*tensors: Tensor) -> Tensor:
        if prepared:
            return getattr(kept["ours"], name)(*tensors[:-2], *options)
        return getattr(geometric, name)(*tensors, *options)

    def call(peer: Function, x: Tensor, *rest: Tensor) -> Tensor:
        src, dst = rest[-2:]
        order = kept["order"] if prepared else Order(dst, nodes, ascends, src)
        return peer(x, rest[0] if op else None, src, dst, order)

    peers = message_peers(op, reduce, nodes, is_weighted and not heads)
    order_name = skew + " sorted" * ascends
    shapes = "x".join(map(str, [edges, *features])) + f" by {y_shape[-1]}" * bool(op)
    return Case(
        PREPARED if prepared else FRESH,
        " ".join(["send", *options, DTYPE_NAMES[dtype], shapes, "degree", str(degree), order_name]),
        edges * width,
        inputs,
        ours,
        {label: lambda *t, f=f: call(f, *t) for label, f in peers.items()},
        None if op == "dot" else lambda paddle, *t: getattr(paddle.geometric, name)(*t, *options),
        paddle_backward=reduce not in ("max", "min"),  # it gives ties another gradient
        track_memory=True,
    )


def cases(random: Random, scale: int) -> Iterator[Case]:
    def large(width: int = 0) -> int:
        """Before the scale, a graph has 1e4 to 5e6 edges."""
        low, high = (max(1e5, 1e4 * width), min(1e7, 5e6 * width)) if width else (1e5, 1e7)
        return int(scale * low * (high / low) ** random.random())

    def small() -> int:
        return int(10 ** random.uniform(1, 2.9))

    def of_any_width(op: str | None, reduce: str | None, prepared: bool) -> Case:
        width = random.choice(WIDTHS[2 * (op == "dot") :])
        return messages(random, op, reduce, width, large(width), prepared=prepared)

    for kind in REDUCTIONS:
        for width in (1, 3, 8, 64, 300):
            yield segment(random, kind, width, large())
        yield segment(random, kind, 8, small())
        yield messages(random, None, kind, 8, small())
    yield segment(random, "softmax", 8, small())
    for prepared in (False, True):
        for width in (1, 4, 8, 64):
            yield segment(random, "softmax", width, large(), prepared=prepared)
        for width in WIDTHS:
            yield messages(random, None, "sum", width, large(width), prepared=prepared)
        for reduce in ("mean", "mean", "mean", "max", "max", "min"):
            yield of_any_width(None, reduce, prepared)
        for op in ("add", "sub", "mul", "mul", "mul", "mul", "div"):
            yield of_any_width(op, "sum", prepared)
        for reduce in REDUCTIONS[1:]:
            yield of_any_width(random.choice(["add", "mul", "mul", "div"]), reduce, prepared)
        for op in ("add", "sub", "mul", "dot"):
            yield of_any_width(op, None, prepared)
