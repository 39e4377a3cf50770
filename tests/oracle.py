"""What each function should give, from loops over Python numbers. It shares no code with us.

Every result element is some reduction of a list of input elements. Each function here only says
which; `Expected` does the arithmetic, for values and for first derivatives.
"""

import itertools
import math
import operator
from collections import defaultdict

import numpy as np
import torch

KINDS = {"sum": "add", "multiply": "mul", "prod": "mul", "max": "amax", "min": "amin"}


def is_exact(dtype):
    return not (dtype.is_floating_point or dtype.is_complex)


def wide(dtype):
    return torch.int64 if is_exact(dtype) else torch.promote_types(dtype, torch.float64)


class Expected:
    """groups[i] lists the positions, in the inputs laid end to end, that make result element i."""

    def __init__(self, kind, inputs, groups, shape, dtype, floor=False, weights=None):
        self.kind, self.inputs, self.groups = KINDS.get(kind, kind), inputs, groups
        self.shape, self.dtype, self.floor = tuple(shape), dtype, floor
        self.weights = [
            w
            for t, w in zip(inputs, weights or [1] * len(inputs), strict=True)
            for _ in range(t.numel())
        ]
        numbers = [n for t in inputs for n in t.detach().flatten().tolist()]
        self.numbers = [n if w == 1 else n * w for n, w in zip(numbers, self.weights, strict=True)]

    def _value(self, terms):
        if self.kind == "assign":
            return terms[-1]
        if self.kind in ("amax", "amin"):
            nan = any(t != t for t in terms)
            return math.nan if nan else max(terms) if self.kind == "amax" else min(terms)
        if self.kind == "mean" and is_exact(self.dtype):
            total = sum(terms)
            return total // len(terms) if self.floor or total > 0 else -(-total // len(terms))
        if self.kind == "mean":
            return sum(terms) / len(terms) if terms else math.nan
        if self.kind == "mul" and is_exact(self.dtype) and self.dtype != torch.bool:
            return list(itertools.accumulate(terms, lambda a, b: a * b % 2**64, initial=1))[-1]
        return {"add": sum, "mul": math.prod, "all": all, "any": any}[self.kind](terms)

    def _slopes(self, terms):
        if self.kind == "assign":
            return [0] * (len(terms) - 1) + [1]
        if self.kind in ("amax", "amin"):
            best = self._value(terms)
            wins = [t == best or (t != t and best != best) for t in terms]
            count = sum(wins)
            return [win / count for win in wins]
        if self.kind == "mul":
            before = list(itertools.accumulate(terms, operator.mul, initial=1))
            after = list(itertools.accumulate(terms[::-1], operator.mul, initial=1))[::-1]
            return [before[i] * after[i + 1] for i in range(len(terms))]
        return [1 / len(terms) if self.kind == "mean" else 1 for _ in terms]

    @property
    def sharers(self):
        """How many elements share the gradient of each result element."""
        if self.kind not in ("mean", "amax", "amin"):
            return 1
        slopes = (self._slopes([self.numbers[p] for p in group]) for group in self.groups)
        return torch.tensor([sum(map(bool, each)) for each in slopes]).long().reshape(self.shape)

    def value(self):
        values = [self._value([self.numbers[p] for p in group]) for group in self.groups]
        if is_exact(self.dtype):
            values = [(int(v) + 2**63) % 2**64 - 2**63 for v in values]
        return torch.tensor(values, dtype=wide(self.dtype)).reshape(self.shape).to(self.dtype)

    def gradients(self, cotangent):
        """One for each input."""
        totals = [0] * len(self.numbers)
        for group, g in zip(self.groups, cotangent.flatten().tolist(), strict=True):
            for p, slope in zip(group, self._slopes([self.numbers[p] for p in group]), strict=True):
                if slope != 0 or self.kind == "mul":
                    totals[p] += g * (slope * self.weights[p]).conjugate()
        parts = torch.tensor(totals, dtype=wide(self.dtype)).split([t.numel() for t in self.inputs])
        return [p.reshape(t.shape).to(t.dtype) for p, t in zip(parts, self.inputs, strict=True)]


def positions(*inputs):
    starts = itertools.accumulate((t.numel() for t in inputs), initial=0)
    return [s + np.arange(t.numel()).reshape(t.shape) for s, t in zip(starts, inputs, strict=False)]


def copied(source, inputs):
    groups = [[p] for p in source.flatten().tolist()]
    return Expected("assign", inputs, groups, source.shape, inputs[0].dtype)


def as_tensor(value, dtype):
    return value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=dtype)


def corner(array, shape):
    return array[tuple(slice(n) for n in shape)]


def with_size(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


def put_along_axis(
    arr, indices, values, axis, reduce="assign", include_self=True, broadcast=True, alpha=1
):
    values = as_tensor(values, arr.dtype)
    cells, members = positions(arr, values)
    cells, ids = np.atleast_1d(cells, indices.cpu().numpy())
    if broadcast:
        ids = np.broadcast_to(ids, with_size(cells.shape, axis, ids.shape[axis]))
    elif members.ndim:
        members = corner(members, ids.shape)
    members = np.broadcast_to(members, ids.shape)
    where = list(np.indices(ids.shape))
    where[axis] = ids
    named = defaultdict(list)
    for cell, member in zip(cells[tuple(where)].flat, members.flat, strict=True):
        named[int(cell)].append(int(member))
    groups = [[c] * (include_self or c not in named) + named.get(c, []) for c in range(arr.numel())]
    return Expected(reduce, [arr, values], groups, arr.shape, arr.dtype, True, [1, alpha])


def take_along_axis(arr, indices, axis, broadcast=True):
    cells, ids = np.atleast_1d(positions(arr)[0], indices.cpu().numpy())
    if not broadcast:
        cells = corner(cells, with_size(ids.shape, axis, None))
    taken = np.take_along_axis(cells, ids, axis)
    return copied(taken if arr.dim() else taken.reshape(()), [arr])


def index_select(x, index, axis=0):
    taken = np.take(np.atleast_1d(positions(x)[0]), index.cpu().numpy().flatten(), axis)
    return copied(taken if x.dim() else taken.reshape(()), [x])


def index_add(x, index, axis, value, alpha=1):
    index = index.reshape(with_size([1] * max(x.dim(), 1), axis, len(index)))
    return put_along_axis(x, index, value, axis, "add", alpha=alpha)


def gather(x, index, axis=None):
    ids = index.cpu().numpy()
    return copied(
        np.asarray(np.take(positions(x)[0], ids.flatten() if ids.ndim else ids, axis or 0)), [x]
    )


def index_sample(x, index):
    return take_along_axis(x, index, 1)


def slices_at(cells, index):
    """Those of an array of positions, at each point of the index."""
    points = index.cpu().reshape(math.prod(index.shape[:-1]), index.shape[-1]).tolist()
    slices = np.array([cells[tuple(point)] for point in points], dtype=int)
    return slices.reshape(index.shape[:-1] + cells.shape[index.shape[-1] :])


def gather_nd(x, index):
    return copied(slices_at(positions(x)[0], index), [x])


def onto_slices(kind, x, index, updates, include_self):
    cells, members = positions(x, updates)
    named = defaultdict(list)
    for cell, member in zip(slices_at(cells, index).flat, members.flat, strict=False):
        named[int(cell)].append(int(member))
    groups = [[c] * (include_self or c not in named) + named.get(c, []) for c in range(x.numel())]
    return Expected(kind, [x, updates], groups, x.shape, x.dtype)


def scatter(x, index, updates, overwrite=True):
    return onto_slices("assign" if overwrite else "add", x, index.reshape(-1, 1), updates, False)


def scatter_nd_add(x, index, updates):
    return onto_slices("add", x, index, updates, True)


def scatter_nd(index, updates, shape):
    groups = [[] for _ in range(math.prod(shape))]
    for member, cell in enumerate(slices_at(np.arange(len(groups)).reshape(shape), index).flat):
        groups[cell].append(member)
    return Expected("add", [updates], groups, shape, updates.dtype)


put_along_axis_, index_add_, scatter_ = put_along_axis, index_add, scatter


def reduction(kind):
    def expect(x, axis=None, keepdim=False, dtype=None):
        axes = [axis] if isinstance(axis, int) else axis
        axes = sorted(a % x.dim() for a in axes) if axes and x.dim() else list(range(x.dim()))
        kept = [d for d in range(x.dim()) if d not in axes]
        rows = positions(x)[0].transpose(kept + axes)
        rows = rows.reshape(
            math.prod(x.shape[d] for d in kept), math.prod(x.shape[d] for d in axes)
        )
        shape = [x.shape[d] if d in kept else 1 for d in range(x.dim()) if keepdim or d in kept]
        if dtype is not None:
            x = x.to(dtype)
        elif kind in ("all", "any"):
            dtype = torch.bool
        else:
            dtype = torch.int64 if kind in ("sum", "prod") and is_exact(x.dtype) else x.dtype
        return Expected(kind, [x], rows.tolist(), shape, dtype)

    return expect


def pairwise(kind):
    def expect(x, y):
        dtype = torch.result_type(x, y)
        x, y = (as_tensor(t, dtype).to(dtype) for t in (x, y))
        pairs = np.stack(np.broadcast_arrays(*positions(x, y)), -1)
        return Expected(kind, [x, y], pairs.reshape(-1, 2).tolist(), pairs.shape[:-1], dtype)

    return expect


def diagonal(x, offset=0, axis1=0, axis2=1):
    return copied(np.diagonal(positions(x)[0], offset, axis1, axis2), [x])


def diagonal_scatter(x, y, offset=0, axis1=0, axis2=1):
    source, new = positions(x, y)
    np.put(source, np.diagonal(source, offset, axis1, axis2).flatten(), new.flatten())
    return copied(source, [x, y])


def members_of(ids, length, size):
    groups = [[] for _ in range(size)]
    for member in range(length):
        groups[ids[member]].append(member)
    return groups


class Formula:
    """A result that is no plain reduction: torch's own autograd of a loop gives its gradients."""

    def __init__(self, function, *inputs, dtype=None):
        self.dtype, self.dtypes = dtype or inputs[0].dtype, [t.dtype for t in inputs]
        self.leaves = [
            t.detach().cpu().to(wide(t.dtype)).requires_grad_(not is_exact(t.dtype)) for t in inputs
        ]
        self.result = function(*self.leaves)

    def value(self):
        return self.result.detach().to(self.dtype)

    def gradients(self, cotangent):
        loss = (self.result * cotangent.conj()).sum() + sum(
            t.flatten()[:0].sum() for t in self.leaves
        )
        grads = torch.autograd.grad(loss.real, self.leaves)
        return [g.to(dtype) for g, dtype in zip(grads, self.dtypes, strict=True)]


def reduce_rows(kind, rows):
    if not len(rows):
        return rows.new_zeros(rows.shape[1:])
    if kind == "mean" and is_exact(rows.dtype):
        return reduction("mean")(rows, 0).value()
    if kind in ("max", "min") and not is_exact(rows.dtype):
        best = getattr(rows.detach(), KINDS[kind])(0)
        wins = (rows == best) | rows.isnan()
        return torch.where(wins, rows, 0).sum(0) / wins.sum(0)
    return getattr(rows, KINDS[kind] if kind in ("max", "min") else kind)(0)


def reduce_groups(kind, rows, ids, size):
    groups = members_of(ids.tolist(), len(ids), size)
    if not groups:
        return rows[:0]
    parts = rows[list(itertools.chain(*groups))].split([len(group) for group in groups])
    return torch.stack([reduce_rows(kind, part) for part in parts])


class Softmax:
    """Softmax or logsumexp. A weight of 0 is a constant, and so is a group of -inf."""

    def __init__(self, kind, data, ids, size, axis):
        self.is_log, self.dtype, self.ids, self.axis = kind == "logsumexp", data.dtype, ids, axis
        rows = data.detach().cpu().double().movedim(axis, 0)
        self.total = lambda terms: reduce_groups("sum", terms, ids, size)
        largest = reduce_groups("max", rows, ids, size)
        powers = torch.where(rows == largest[ids], 1, (rows - largest[ids]).exp())
        powers = torch.where((rows == -math.inf) & ~powers.isnan(), 0, powers)
        self.logs = self.total(powers).log() + largest
        self.weights = torch.where(self.logs[ids] == -math.inf, 0, powers / self.total(powers)[ids])

    def value(self):
        return (self.logs if self.is_log else self.weights).movedim(0, self.axis).to(self.dtype)

    def gradients(self, cotangent):
        def weighted(terms):
            return torch.where((self.weights == 0) | (terms == 0), 0, self.weights * terms)

        rows = cotangent.double().movedim(self.axis, 0)
        rows = rows[self.ids] if self.is_log else rows - self.total(weighted(rows))[self.ids]
        return [weighted(rows).movedim(0, self.axis).to(self.dtype)]


def statistic(kind, rows, ids, size, correction=1):
    """Of finite rows. An empty group's logsumexp is torch_scatter's."""
    groups = members_of(ids.tolist(), len(ids), size)

    def of_group(part):
        if kind in ("softmax", "log_softmax"):
            return getattr(part, kind)(0)
        if kind == "prod" or (kind == "logsumexp" and len(part)):
            return getattr(part, kind)(0)
        if len(part) <= correction or not part.numel():
            return part.sum(0) * 0
        variance = (part - part[0]).var(0, correction=correction)
        return variance if kind == "var" else (variance + (variance == 0)).sqrt() * (variance != 0)

    parts = [of_group(rows[group]) for group in groups]
    if "softmax" not in kind:
        return torch.stack(parts) if parts else rows[:0]
    return torch.cat([rows[:0], *parts])[torch.tensor([*itertools.chain(*groups)]).long().argsort()]


def segment_statistic(kind):
    def expect(data, segment_ids, out_size=None, axis=0, **options):
        ids = segment_ids.cpu().long()
        size = max(ids.tolist(), default=-1) + 1 if out_size is None else out_size
        return Formula(
            lambda x: statistic(kind, x.movedim(axis, 0), ids, size, **options).movedim(0, axis),
            data,
        )

    return expect


def segment(kind):
    def expect(data, segment_ids, out_size=None, axis=0):
        ids = segment_ids.cpu().long()
        size = max(ids.tolist(), default=-1) + 1 if out_size is None else out_size
        if kind in ("softmax", "logsumexp"):
            return Softmax(kind, data, ids, size, axis)

        def function(data):
            rows = data.movedim(axis, 0)
            if kind in ("argmax", "argmin"):
                result = torch.full((size, *rows.shape[1:]), len(ids))
                for cell, group in enumerate(members_of(ids.tolist(), len(ids), size)):
                    if group:
                        result[cell] = torch.tensor(group)[getattr(rows[group], kind)(0)]
            else:
                result = reduce_groups(kind, rows, ids, size)
            return result.movedim(0, axis)

        return Formula(function, data, dtype=torch.int64 if "arg" in kind else None)

    return expect


def combine(op, x, y, dtype, matters=True):
    """The messages, from one row of x and of y for each edge. Only some need a derivative."""
    rank = max(x.dim(), y.dim(), 2)
    x, y = (t.reshape(len(t), *[1] * (rank - t.dim()), *t.shape[1:]) for t in (x, y))
    x, y = (t.where(torch.as_tensor(matters), t.detach()) for t in (x, y))
    messages = (x * y).sum(-1, keepdim=True) if op == "dot" else getattr(torch, op)(x, y)
    return messages.to(dtype).long() if is_exact(dtype) else messages


def received(messages_of, kind, dst, size, *inputs):
    formula = Formula(lambda *t: reduce_groups(kind, messages_of(*t), dst, size), *inputs)
    messages = messages_of(*formula.leaves).detach()
    if kind in ("max", "min"):
        shares = (messages == formula.result[dst]) | messages.isnan()
    else:
        shares = torch.full(messages.shape, kind == "mean")
    formula.sharers = reduce_groups("sum", shares.long(), dst, size).clamp_min(1)
    return formula


def send_u_recv(x, src_index, dst_index, reduce_op="sum", out_size=None):
    size, src = len(x) if out_size is None else out_size, src_index.cpu()
    return received(lambda x: x[src], reduce_op, dst_index.cpu(), size, x)


def send_ue_recv(x, y, src_index, dst_index, message_op="add", reduce_op="sum", out_size=None):
    size, dtype = len(x) if out_size is None else out_size, x.dtype
    src, dst = src_index.cpu(), dst_index.cpu()

    def messages_of(x, y):
        messages = combine(message_op, x[src], y, dtype)
        if reduce_op not in ("max", "min"):
            return messages
        best = reduce_groups(reduce_op, messages, dst, size)[dst]
        return combine(message_op, x[src], y, dtype, (messages == best) | messages.isnan())

    return received(messages_of, reduce_op, dst, size, x, y)


def send_uv(x, y, src_index, dst_index, message_op="add"):
    src, dst, dtype = src_index.cpu(), dst_index.cpu(), x.dtype
    return Formula(lambda x, y: combine(message_op, x[src], y[dst], dtype), x, y)


class WithoutPadding:
    """A call of `geometric` on the members that are not padding, with zeros put back for those."""

    def __init__(self, padding_id, name, *args, **kwargs):
        is_segment = name.startswith("segment")
        ids = args[1:2] if is_segment else args[1:3] if name == "send_u_recv" else args[2:4]
        self.name, self.axis, self.length = name, kwargs.get("axis", 0), len(ids[0])
        self.kept = (torch.stack([i.cpu() for i in ids]) != padding_id).all(0).nonzero()[:, 0]
        self.by_member = 0 if is_segment else 1 if name == "send_ue_recv" else None
        args = [a.cpu() if isinstance(a, torch.Tensor) else a for a in args]
        for k in range(len(ids)):
            place = k + (1 if is_segment or name == "send_u_recv" else 2)
            args[place] = args[place][self.kept]
        if self.by_member is not None:
            args[self.by_member] = args[self.by_member].index_select(self.axis, self.kept)
        self.inner, self.has_members = (
            expected(name, *args, **kwargs),
            name == "send_uv" or "softmax" in name,
        )

        self.sharers = getattr(self.inner, "sharers", 1)

    def padded(self, members):
        zeros = members.new_zeros(with_size(members.shape, self.axis, self.length))
        return zeros.index_copy(self.axis, self.kept, members)

    def value(self):
        value = self.inner.value()
        if "_arg" in self.name:
            return torch.cat([self.kept, torch.tensor([self.length])])[value]
        return self.padded(value) if self.has_members else value

    def gradients(self, cotangent):
        own = cotangent.index_select(self.axis, self.kept) if self.has_members else cotangent
        gradients = self.inner.gradients(own)
        return [self.padded(g) if k == self.by_member else g for k, g in enumerate(gradients)]


SEGMENT_KINDS = ["sum", "mean", "max", "min", "softmax", "logsumexp", "argmax", "argmin"]
STATISTICS = ["prod", "var", "std", "log_softmax"]
REDUCTIONS = ["sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any"]
_MADE = {name: reduction(name) for name in REDUCTIONS}
_MADE |= {f"segment_{kind}": segment(kind) for kind in SEGMENT_KINDS}
_MADE |= {f"segment_{kind}": segment_statistic(kind) for kind in STATISTICS}
_MADE |= {"maximum": pairwise("amax"), "minimum": pairwise("amin")}


def expected(name, *args, prepared=False, padding_id=None, **kwargs):
    if padding_id is not None:
        return WithoutPadding(padding_id, name, *args, **kwargs)
    return (_MADE.get(name) or globals()[name])(*args, **kwargs)
