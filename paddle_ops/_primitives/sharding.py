"""Each operator on DTensors.

Any one label may be sharded, though one on an axis only if the operator splits there. The arrays
that have it are then sharded, other operands are replicated, and other results are partial sums.
DTensor redistributes whatever fits none of these.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from paddle_ops._primitives.declaring import OPERATORS, Operator
from paddle_ops._primitives.roles import CONSTANT, NEED, SHAPE, Label, Loop, arrays_of
from paddle_ops._primitives.torch_internals import describe_to_dtensor


def dims_by_label(array: Tensor, labels: list[Label]) -> dict[Label, int]:
    labels = labels[len(labels) - array.dim() :]
    return {label: d for d, label in enumerate(labels) if array.shape[d] != 1}


def strategies(operator: Operator, *specs: Any) -> list[Any]:
    def as_meta(spec: Any) -> Tensor:
        return torch.empty(spec.shape, dtype=spec.tensor_meta.dtype, device="meta")

    call = operator.Call(*(as_meta(s) if hasattr(s, "mesh") else s for s in specs))
    arrays = arrays_of(operator.roles, call)
    loop = Loop(operator.roles, call, {name: t.dim() for name, t in arrays.items()})
    results = operator.op(*call)
    results = results if isinstance(results, tuple) else (results,)
    needs = loop.given(NEED) or [True] * len(results)
    of_operands = {name: dims_by_label(t, loop.labels_of(name)) for name, t in arrays.items()}
    of_results = [
        dims_by_label(t, loop.labels(role)) if need else None
        for t, role, need in zip(results, operator.results, needs, strict=True)
    ]

    is_planned = any(t is not None and t.dim() for t in loop.given(CONSTANT))
    choices = [([Replicate()] * len(results), [Replicate() for t in call if isinstance(t, Tensor)])]
    for label in range(-loop.rank, 0):
        on_axis = label in loop.axes
        if (on_axis and (is_planned or not operator.splits(call))) or not any(
            label in (dims or ()) for dims in (*of_operands.values(), *of_results)
        ):
            continue
        outputs: list[Any] = [
            Replicate() if dims is None else Shard(dims[label]) if label in dims else Partial()
            for dims in of_results
        ]
        # What the members are added to must count once, so it is partial too.
        start = [n for n in operator.data if on_axis and loop.role(n) == operator.results[0]]
        # DTensor makes a whole tensor partial by dividing it, and bools have no sum.
        if Partial() in outputs and (
            results[0].dtype is torch.bool or (start and not results[0].is_floating_point())
        ):
            continue
        inputs: list[Any] = [
            Shard(of_operands[name][label])
            if label in of_operands.get(name, ())
            else Partial()
            if name in start
            else Replicate()
            for name, t in zip(operator.names, call, strict=True)
            if isinstance(t, Tensor)
        ]
        choices.append((outputs, inputs))
    return choices


for _operator in OPERATORS.values():
    register_sharding(_operator.op)(partial(strategies, _operator))
    _shapes = [k for k, name in enumerate(_operator.names) if _operator.roles.get(name) == SHAPE]
    describe_to_dtensor(_operator.op, next(iter(_shapes), None))
