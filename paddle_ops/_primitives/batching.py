"""Each operator under vmap: the batch is one more dimension, in front of all the others."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives.broadcasting import broadcast_to
from paddle_ops._primitives.declaring import LIBRARY, OPERATORS, Operator
from paddle_ops._primitives.roles import AXIS, CONSTANT, NEED, SHAPE, Loop, arrays_of
from paddle_ops._primitives.sizes import from_end


def batch_first(array: Tensor, dim: int | None, name: str, loop: Loop) -> Tensor:
    """With the batch, of size 1 if it has none, in front of all the dimensions of its role."""
    array = array.unsqueeze(0) if dim is None else array.movedim(dim, 0)
    labels = loop.labels_of(name)
    for d, label in enumerate(loop.labels(loop.role(name)), 1):
        if label not in labels:
            array = array.unsqueeze(d)
    return array


def vmap(operator: Operator, info: Any, dims: Sequence[int | None], *args: Any) -> Any:
    call, size = operator.Call(*args), info.batch_size
    dim_of = dict(zip(operator.names, dims, strict=False))
    for name, dim in dim_of.items():
        if isinstance(dim, int) and operator.roles[name] == CONSTANT:
            raise ValueError(f"{operator.name}: vmap takes no batch of {name}; use plain ids")
    arrays = arrays_of(operator.roles, call)
    ranks = {name: t.dim() - (dim_of[name] is not None) for name, t in arrays.items()}
    loop = Loop(operator.roles, call, ranks)

    batched: dict[str, Any] = {}
    for name, array in arrays.items():
        array, kind = batch_first(array, dim_of[name], name, loop), loop.role(name).kind
        if kind == "point":
            array = array.detach().expand(size, *array.shape[1:])
        elif kind == "data" and not operator.broadcasts:
            array = broadcast_to(array, [size, *array.shape[1:]])
        batched[name] = array
    for name, role in operator.roles.items():
        value = getattr(call, name)
        if role == AXIS:
            batched[name] = loop.axes if isinstance(value, list) else from_end(value, loop.rank)
        elif role == SHAPE:
            batched[name] = [size, *value]

    results = operator.call(*call._replace(**batched))
    if isinstance(results, Tensor):
        return results, 0
    needs = loop.given(NEED) or [True] * len(results)
    unpadded = [
        r.flatten(0, loop.rank - ranks[role.shape_of]) if role.shape_of and need else r
        for r, role, need in zip(results, operator.results, needs, strict=True)
    ]
    return tuple(unpadded), tuple(0 if need else None for need in needs)


for _operator in OPERATORS.values():
    torch.library.register_vmap(_operator.op, partial(vmap, _operator), lib=LIBRARY)
# torch's own view needs no rule, if vmap is told to look inside.
LIBRARY.impl("diagonal", torch.diagonal, "FuncTorchBatchedDecomposition")
