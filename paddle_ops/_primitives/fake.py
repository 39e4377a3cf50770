"""Each operator's results without their values, for meta and fake tensors."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from paddle_ops._primitives import operators  # noqa: F401 (fills OPERATORS)
from paddle_ops._primitives.declaring import LIBRARY, OPERATORS, Operator, device_of
from paddle_ops._primitives.roles import NEED, SHAPE, SIZE, Array, Label, Loop, arrays_of
from paddle_ops._primitives.sizes import Shape, known


def shape_of(role: Array, loop: Loop, arrays: dict[str, Tensor]) -> Shape:
    if role.length:
        return [role.length(loop.call)]
    if role.shape_of:
        return arrays[role.shape_of].shape
    for shape in loop.given(SHAPE):
        return shape
    sizes: list[dict[Label, int]] = [{str(role.by): size} for size in loop.given(SIZE)]
    sizes += [dict(zip(loop.labels_of(n), t.shape, strict=True)) for n, t in arrays.items()]
    labels = loop.labels(role)
    return torch.broadcast_shapes(*([each.get(label, 1) for label in labels] for each in sizes))


def fits(model: Tensor, shape: Shape) -> bool:
    """Whether it has this shape and no gaps."""
    if model.dim() != len(shape) or not all(map(lambda m, n: known(m == n), model.shape, shape)):
        return False
    reached, dims = 1, [d for d in range(model.dim()) if not known(model.shape[d] == 1)]
    while d := [d for d in dims if known(model.stride(d) == reached)]:
        dims.remove(d[0])
        reached *= model.shape[d[0]]
    return not dims


def fake(operator: Operator, *args: Any) -> Any:
    device_of(args)
    call = operator.Call(*args)
    arrays = arrays_of(operator.roles, call)
    loop = Loop(operator.roles, call, {name: t.dim() for name, t in arrays.items()})
    results = []
    for role, need in zip(operator.results, [*loop.given(NEED), True, True], strict=False):
        shape = shape_of(role, loop, arrays) if need else [0]
        dtype = role.dtype(call) if callable(role.dtype) else role.dtype
        models = [arrays[name] for name in role.layout if need and fits(arrays[name], shape)]
        if models:
            results.append(models[0].new_empty_strided(shape, models[0].stride()))
        else:
            results.append(args[0].new_empty(shape, dtype=dtype))
    return tuple(results) if len(results) > 1 else results[0]


for _operator in OPERATORS.values():
    torch.library.register_fake(_operator.op, partial(fake, _operator), lib=LIBRARY)
