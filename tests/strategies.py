"""Random calls: any shape, layout, dtype and ids, up to sizes that use every thread and lane."""

import math
from dataclasses import dataclass, field

import oracle
import torch
from cases import DTYPES, SCATTER_REDUCTIONS, call_named, supports

SIZES = [0, 1, 2, 3, 4, 5, 8, 15, 17, 31, 33, 64, 67, 130, 300, 1030, 4100, 17000, 70001]
LAYOUTS = ["contiguous", "contiguous", "permuted", "stepped", "expanded", "offset"]
SKEWS = ["uniform", "sorted", "power-law", "equal", "unique"]


@dataclass
class Call:
    name: str
    args: list
    kwargs: dict = field(default_factory=dict)

    def __repr__(self):
        args = [
            f"{a.dtype}{list(a.shape)}/{a.stride()}" if isinstance(a, torch.Tensor) else a
            for a in self.args
        ]
        return f"{self.name}{args}{self.kwargs}"

    def tensors(self, device="cpu"):
        return [moved(a, device) for a in self.args if isinstance(a, torch.Tensor)]

    def __call__(self, *tensors, name=None):
        rest = iter(tensors)
        args = [next(rest) if isinstance(a, torch.Tensor) else a for a in self.args]
        return call_named(name or self.name, *args, **self.kwargs)

    def expected(self):
        return oracle.expected(self.name, *self.args, **self.kwargs)


def moved(tensor, device):
    """A copy with the same strides."""
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    memory = tensor.as_strided([length], [1], 0).to(device, copy=True)
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class Maker:
    """Makes the parts of one call. `numbers` is one of:

    exact: small integers, on which nothing rounds;
    rough: any digits, so that the order of arithmetic shows;
    edges: infinities, NaN, and small integers times a scale from either end of the dtype's range.
    """

    def __init__(self, random, limit, numbers, dtypes):
        self.random, self.limit, self.numbers, self.dtypes = random, limit, numbers, dtypes
        self.end = random.choice(["low", "middle", "high"]) if numbers == "edges" else None
        self.generator = torch.Generator().manual_seed(random.getrandbits(32))
        self.pick = random.choice

    def flip(self, chance=0.5):
        return self.random.random() < chance

    def size(self, room):
        sizes = [size for size in SIZES[1:] if size <= max(room, 1)]
        return 0 if self.flip(0.02) else self.pick(sizes[-3:] if self.flip(0.4) else sizes)

    def shape(self, least_rank=1):
        shape, room = [], self.pick([60, self.limit, self.limit])
        for _ in range(max(least_rank, self.pick([1, 2, 2, 2, 3, 3, 4]))):
            shape.append(self.size(room))
            room //= max(shape[-1], 1)
        self.random.shuffle(shape)
        return shape

    def dtype(self, kind):
        weighted = [*self.dtypes, *[torch.float32] * 4]
        return self.pick([dtype for dtype in weighted if supports(kind, dtype)])

    def ones_in(self, shape, chance, keep=None):
        return [1 if d != keep and self.flip(chance) else size for d, size in enumerate(shape)]

    def integers(self, low, high, shape):
        return torch.randint(low, high, shape, generator=self.generator)

    def laid_out(self, tensor):
        layout, rank = self.pick(LAYOUTS), tensor.dim()
        if layout == "contiguous" or rank == 0 or tensor.numel() == 0:
            return tensor
        dim = self.random.randrange(rank)
        if layout == "permuted":
            order = self.random.sample(range(rank), rank)
            return tensor.permute(order).contiguous().permute([order.index(d) for d in range(rank)])
        if layout == "stepped":
            step = self.pick([2, 3, 4, 7])
            return tensor.repeat_interleave(step, dim)[
                (slice(None),) * dim + (slice(0, None, step),)
            ]
        if layout == "expanded":
            return tensor.narrow(dim, 0, 1).expand(tensor.shape)
        return torch.cat([tensor.narrow(dim, 0, 1), tensor], dim).narrow(dim, 1, tensor.shape[dim])

    def edges(self, shape, dtype, kind):
        if oracle.is_exact(dtype):
            info = torch.iinfo(torch.uint8 if dtype == torch.bool else dtype)
            choices = torch.tensor([info.min, info.min + 1, 0, 1, info.max - 1, info.max])
            return choices[self.integers(0, 6, shape)]
        info = torch.finfo(dtype)
        # Sums stay in range, and so do products with the other operand.
        selects = kind in ("assign", "amax", "amin", "maximum", "minimum")
        scales = {
            "low": info.tiny / 16,
            "high": 2.0 ** (math.frexp(info.max)[1] - (2 if selects else 14)),
        }
        scale = 1 if kind in ("mul", "prod", "div", "cotangent") else scales.get(self.end, 1)
        choices = torch.tensor([-2, -1, 1, 2, 0.0, -0.0, math.inf, -math.inf, math.nan]).double()
        rare = self.integers(0, self.pick([2, 5, 50]), shape) == 0
        special = self.integers(6 if kind == "cotangent" else 4, self.pick([8, 9]), shape)
        return choices[torch.where(rare, special, self.integers(0, 4, shape))] * scale

    def data(self, shape, dtype, kind=None):
        if self.numbers == "edges":
            return self.laid_out(self.edges(shape, dtype, kind).to(dtype))
        if self.numbers == "rough" and not oracle.is_exact(dtype):
            # From integers, because torch's random floats depend on its SIMD level.
            real, imag = self.integers(-(2**50), 2**50, (2, *shape)).double() / 2**49
            tensor = torch.complex(real, imag) if dtype.is_complex else real
            tensor = 1 + tensor / 64 if kind in ("mul", "prod") else tensor
            # From float64 to half precision, torch rounds once on ARM and twice on x86.
            tensor = tensor.float() if dtype.itemsize == 2 else tensor
        elif kind == "div":  # powers of two, which divide exactly
            tensor = 2 ** self.integers(0, 3, shape) * self.pick(
                [-1, 1j] if dtype.is_complex else [1]
            )
        elif kind in ("mul", "prod", "all") and not oracle.is_exact(dtype):
            # Units, and at most one zero: long products stay exact.
            units = torch.tensor([1, -1, 1j, -1j] if dtype.is_complex else [1, -1, 1, 1])
            tensor = units[self.integers(0, 4, shape)].clone()
            if tensor.numel() and self.flip():
                tensor.view(-1)[self.random.randrange(tensor.numel())] = 0
        elif oracle.is_exact(dtype) and dtype != torch.bool and self.flip(0.3):
            tensor = self.integers(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape) | 1
        else:
            tensor = self.integers(-3, 4, shape)
            tensor = tensor + 1j * self.integers(-3, 4, shape) if dtype.is_complex else tensor
        if kind in ("amax", "amin", "maximum", "minimum") and dtype.is_floating_point:
            specials = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, -0.0])
            rare = self.integers(0, self.pick([5, 50, 10**9]), shape) == 0
            tensor = torch.where(rare, specials[self.integers(0, 5, shape)], tensor)
        return self.laid_out(tensor.to(dtype))

    def ids(self, shape, size, signed=True):
        skew, ids = self.pick(SKEWS), self.integers(0, max(size, 1), shape)
        if skew == "sorted":
            ids = ids.flatten().sort().values.reshape(shape)
        elif skew == "power-law":
            ids = ids // self.integers(1, max(size, 2), shape)
        elif skew == "equal":
            ids = torch.full_like(ids, size // 2)
        elif skew == "unique" and size:
            ids = torch.randperm(ids.numel(), generator=self.generator).reshape(shape) % size
        if signed and self.flip():
            ids = ids - size * self.integers(0, 2, shape)
        return self.laid_out(ids.to(self.pick([torch.int32, torch.int64])))

    def preparation(self, size):
        """Whether ids are prepared, and which of them is padding."""
        padding = {"padding_id": self.random.randrange(max(size, 1))} if self.flip(0.4) else {}
        return {"prepared": True, **padding} if self.flip(0.4) else {}

    def groups(self):
        """The shapes of the members and of the cells, and the axis."""
        members = self.shape()
        axis = self.random.randrange(len(members))
        room = 2 * self.limit * max(members[axis], 1) // math.prod(max(n, 1) for n in members)
        size = max(self.size(min(room, 70001)), int(members[axis] > 0))
        return members, oracle.with_size(members, axis, size), axis - self.flip() * len(members)


def put_along_axis(m):
    reduce = m.pick(SCATTER_REDUCTIONS)
    dtype, (members, cells, axis), broadcast = m.dtype(reduce), m.groups(), m.flip(0.8)
    ids, values = members, members
    if broadcast:
        ids = m.ones_in(members, m.pick([0, 0.5, 1]), keep=axis % len(members))
        values = m.ones_in(members, 0.15)[m.flip(0.1) :]
    else:
        values = [size + m.flip(0.3) for size in members]
        cells = oracle.with_size([size + m.flip(0.3) for size in cells], axis, cells[axis])
    args = [m.data(cells, dtype, reduce), m.ids(ids, cells[axis]), m.data(values, dtype, reduce)]
    options = {"reduce": reduce, "include_self": m.flip(), "broadcast": broadcast}
    return Call("put_along_axis", [*args, axis], options)


def take_along_axis(m):
    members, cells, axis = m.groups()
    broadcast = m.flip(0.8)
    if broadcast:
        members = m.ones_in(members, 0.3, keep=axis % len(members))
        cells = m.ones_in(cells, 0.2, keep=axis % len(members))
    else:
        cells = [size + m.flip(0.3) for size in cells]
    args = [m.data(cells, m.dtype("take")), m.ids(members, cells[axis]), axis]
    return Call("take_along_axis", args, {"broadcast": broadcast})


def index_select(m):
    members, cells, axis = m.groups()
    args = [m.data(cells, m.dtype("take")), m.ids([members[axis]], cells[axis]), axis]
    return Call("index_select", args)


def index_add(m):
    dtype, (members, cells, axis) = m.dtype("add"), m.groups()
    alphas = [1, 1, 0] + [3] * (dtype != torch.bool) + [-0.5] * (not oracle.is_exact(dtype))
    args = [m.data(cells, dtype), m.ids([members[axis]], cells[axis]), axis, m.data(members, dtype)]
    return Call("index_add", args, {"alpha": m.pick(alphas + [2 - 1j] * dtype.is_complex)})


def paddle_spellings(m):
    name = m.pick(
        ["gather", "index_sample", "scatter", "gather_nd", "scatter_nd_add", "scatter_nd"]
    )
    shape, dtype = [max(size, 1) for size in m.shape(least_rank=2)], m.dtype("add")
    shape = shape[:2] if name == "index_sample" else shape
    x, depth = m.data(shape, dtype), m.random.randint(1, len(shape))
    count = m.size(m.limit // math.prod(shape[1:]))
    if name == "gather":
        return Call(name, [x, m.ids([count] * m.flip(0.9), shape[0])], {"axis": m.pick([0, None])})
    if name == "index_sample":
        return Call(name, [x, m.ids([shape[0], m.size(m.limit // shape[0])], shape[1])])
    if name == "scatter":
        updates = m.data([count + m.flip(0.2), *shape[1:]], dtype)
        return Call(name, [x, m.ids([count], shape[0]), updates], {"overwrite": m.flip()})
    lead, signed = m.pick([[count], [count], [2, count]]), m.flip()
    index = m.laid_out(torch.stack([m.ids(lead, n, signed).long() for n in shape[:depth]], -1))
    index = (
        index.clamp(-min(shape[:depth]), min(shape[:depth]) - 1) if 0 in index.stride() else index
    )
    if name == "gather_nd":
        return Call(name, [x, index])
    updates = m.data([*lead, *shape[depth:]], dtype)
    return Call(name, [x, index, updates] if name == "scatter_nd_add" else [index, updates, shape])


def reduction(m):
    name, shape = m.pick(oracle.REDUCTIONS), m.shape()
    dtype = m.dtype(name)
    if name not in ("sum", "prod", "all", "any"):
        shape = [max(size, 1) for size in shape]
    axes = m.random.sample(range(len(shape)), m.random.randint(0, len(shape)))
    axes = [axis - m.flip() * len(shape) for axis in axes]
    return Call(name, [m.data(shape, dtype, name)], {"axis": axes, "keepdim": m.flip()})


def elementwise(m):
    name, shape = m.pick(["maximum", "minimum"]), m.shape()
    dtype = m.dtype(name)
    return Call(name, [m.data(m.ones_in(shape, 0.25)[m.flip(0.2) :], dtype, name) for _ in "xy"])


def diagonals(m):
    x = m.data(m.shape(least_rank=2), m.dtype("diagonal"))
    place = [m.random.randint(-5, 5), *m.random.sample(range(x.dim()), 2)]
    if m.flip(0.3):
        return Call("diagonal", [x, *place])
    return Call("diagonal_scatter", [x, m.data(list(x.diagonal(*place).shape), x.dtype), *place])


def segments(m, kinds=oracle.SEGMENT_KINDS):
    name = f"segment_{m.pick(kinds)}"
    members, cells, axis = m.groups()
    size, kind = min(cells[axis], 1030), {"max": "amax", "min": "amin", "rod": "mul"}.get(name[-3:])
    data = m.data(members, m.dtype(name), None if "soft" in name else kind)
    options = m.preparation(size)
    options |= {"out_size": m.pick([size, size, size if options else None]), "axis": axis}
    return Call(name, [data, m.ids([members[axis]], size, signed=False)], options)


def statistics(m):
    return segments(m, oracle.STATISTICS)


def messages(m):
    name = m.pick(["send_u_recv", "send_ue_recv", "send_ue_recv", "send_uv"])
    edges, *features = m.shape()
    room = min(1030, 2 * m.limit // math.prod(max(n, 1) for n in features))
    sources, targets = (max(m.size(room), 1) for _ in "xy")
    ids = [m.ids([edges], size, signed=False) for size in (sources, targets)]
    options = {}
    if name != "send_uv":
        options["reduce_op"] = m.pick(["sum", "sum", "mean", "max", "min"])
    if name != "send_u_recv":
        options["message_op"] = m.pick(
            ["add", "sub", "mul", "mul", "div", *["dot"] * (name == "send_uv")]
        )
    dtype = m.dtype(" ".join(options.values()))
    options |= m.preparation(min(sources, targets))
    if name == "send_u_recv":
        x = m.data([sources, *features], dtype, "a" + options["reduce_op"])
        return Call(name, [x, *ids], options | {"out_size": targets})
    x = m.data([sources, *m.ones_in(features, 0.1)], dtype)
    rows = targets if name == "send_uv" else edges
    y = m.data([rows, *m.ones_in(features, 0.4)[m.flip(0.2) :]], dtype, options["message_op"])
    return Call(name, [x, y, *ids], options | ({} if name == "send_uv" else {"out_size": targets}))


FAMILIES = [put_along_axis, take_along_axis, index_select, index_add, reduction, elementwise]
FAMILIES += [diagonals, segments, messages, paddle_spellings]


def calls(family, draws, limit, numbers="exact", dtypes=DTYPES):
    """A call with up to about `limit` elements for each of `draws`."""
    for random in draws:
        call = family(Maker(random, limit, numbers, dtypes))
        print(call)  # the last line of a failing test's output
        yield call
