"""What torch_scatter's functions should give: each line along the axis is reduced on its own."""

import bisect
import math

import numpy as np
import oracle
import torch


def lines_of(array, axis):
    array = np.moveaxis(array, axis, -1)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).tolist()


def broadcast(index, shape, axis):
    ids = index.cpu().numpy()
    ids = ids.reshape([1] * axis * (ids.ndim == 1) + list(ids.shape))
    return np.broadcast_to(ids.reshape([*ids.shape, *[1] * (len(shape) - ids.ndim)]), shape)


def ids_of_offsets(indptr, count):
    """-1 for a member in no group."""
    lines = [
        [bisect.bisect_right(line, m) - 1 if m < line[-1] else -1 for m in range(count)]
        for line in lines_of(indptr.cpu().numpy(), -1)
    ]
    return torch.tensor(lines, dtype=torch.int64).reshape(*indptr.shape[:-1], count)


def by_lines(kind, src, ids, axis, size):
    """Kinds that `geometric` has for a single line of ids."""

    def function(src):
        rows = src.movedim(axis, -1)
        results = []
        for row, line in zip(rows.reshape(-1, rows.shape[-1]), lines_of(ids, axis), strict=True):
            results.append(oracle.statistic(kind, row, torch.tensor(line), size))
        return torch.stack(results).reshape(*rows.shape[:-1], -1).movedim(-1, axis)

    return oracle.Formula(function, src)


def expected(name, src, index, dim=-1, dim_size=None, reduce="sum"):
    family, _, kind = name.removesuffix("_coo").removesuffix("_csr").partition("_")
    kind, axis = kind or reduce, dim % src.dim() if family == "scatter" else index.dim() - 1
    if name.endswith("_csr"):
        dim_size = index.shape[-1] - 1
        index = ids_of_offsets(index, int(index.max()) if family == "gather" else src.shape[axis])
    if family == "gather":
        ids = broadcast(index, oracle.with_size(src.shape, axis, index.shape[-1]), axis)
        taken = np.take_along_axis(oracle.positions(src)[0], ids, axis)
        return oracle.copied(np.where(ids < 0, src.numel(), taken), [src, src.new_zeros(())])
    ids = broadcast(index, src.shape, axis)
    if kind in ("std", "logsumexp", "softmax", "log_softmax"):
        src = src if src.is_floating_point() else src.float()
        return by_lines(kind, src, ids, axis, dim_size)

    numbers, zero, groups = src.detach().flatten().tolist(), src.numel(), []
    for members, line in zip(
        *(lines_of(a, axis) for a in (oracle.positions(src)[0], ids)), strict=True
    ):
        for cell in range(dim_size):
            group = [member for member, i in zip(members, line, strict=True) if i == cell]
            if group and kind in ("max", "min"):
                nans = [member for member in group if numbers[member] != numbers[member]]
                group = nans[:1] or [
                    (max if kind == "max" else min)(group, key=numbers.__getitem__)
                ]
            groups.append(group or [zero] * (kind != "mul"))
    order = np.arange(len(groups)).reshape(*np.delete(src.shape, axis), dim_size)
    order = np.moveaxis(order, -1, axis)
    groups, kind = [groups[k] for k in order.flat], "assign" if kind in ("max", "min") else kind
    inputs = [src, src.new_zeros(())]
    return oracle.Expected(kind, inputs, groups, order.shape, src.dtype, floor=family == "scatter")
