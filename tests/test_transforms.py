"""The case table under vmap, opcheck, torch.compile and torch.export."""

import io
import itertools

import pytest
import torch
from cases import (
    CASES,
    DIFFERENTIABLE,
    Module,
    assert_close,
    check_against_oracle,
    covering,
    each,
    is_data,
    operator_calls,
)
from torch.autograd import forward_ad
from torch.func import grad, vmap

import paddle_ops


def with_gradients(function, tensors):
    """A function that also returns the gradients of a loss, if there are any."""
    data = tuple(k for k, t in enumerate(tensors) if is_data(t))
    if not is_data(function(*tensors)):
        return function
    return lambda *ts: (function(*ts), *grad(lambda *a: function(*a).sin().sum(), data)(*ts))


@each(CASES)
def test_vmap_over_any_arguments(case, device):
    samples = [case.tensors(torch.float64, device, seed=seed) for seed in range(3)]
    function = with_gradients(case.function(), samples[0])
    for dims in itertools.product((None, 0, -1), repeat=len(samples[0])):
        if set(dims) == {None} or (case.name.endswith("_") and dims[0] is None):
            continue
        if case.is_prepared and any(
            d is not None and not is_data(t) for d, t in zip(dims, samples[0], strict=True)
        ):
            continue
        columns = list(zip(zip(*samples, strict=True), dims, strict=True))
        batch = [c[0] if d is None else torch.stack(c, d) for c, d in columns]
        loop = [function(*(c[0 if d is None else b] for c, d in columns)) for b in range(3)]
        expected = torch.utils._pytree.tree_map(lambda *r: torch.stack(r), *loop)
        assert_close(vmap(function, dims)(*batch), expected)


@each(covering(CASES))
def test_opcheck(case, device):
    for op, args in operator_calls(case, device).items():
        tracked = not op._schema.is_mutable
        args = [
            a.detach().clone().requires_grad_(tracked and is_data(a))
            if isinstance(a, torch.Tensor)
            else a
            for a in args
        ]
        assert set(torch.library.opcheck(op, tuple(args)).values()) == {"SUCCESS"}


@each(covering(CASES))
def test_compile(case, device):
    torch.compiler.reset()
    compiled = torch.compile(case.function(), fullgraph=True, dynamic=True, backend="aot_eager")
    for grow in (0, 2):
        tensors = case.tensors(torch.float64, device, grow=grow)
        check_against_oracle(compiled, tensors, case.expected(tensors))


@each(list({(case.name, case.kind): case for case in DIFFERENTIABLE[::-1]}.values()))
def test_inductor_on_a_gradient(case, device):
    torch.compiler.reset()
    tensors = case.tensors(torch.float64, device)
    function = with_gradients(case.function(), tensors)
    assert_close(
        torch.compile(function, fullgraph=True, dynamic=True)(*tensors), function(*tensors)
    )


@each(CASES)
def test_export(case, device):
    tensors = case.tensors(torch.float64, device)
    shapes = [{d: torch.export.Dim.AUTO for d in range(t.dim())} for t in tensors]
    program = torch.export.export(
        Module(case.function()), tuple(tensors), dynamic_shapes=(tuple(shapes),)
    )
    file = io.BytesIO()
    torch.export.save(program, file)
    others = case.tensors(torch.float64, device, seed=1, grow=2)
    check_against_oracle(torch.export.load(file).module(), others, case.expected(others))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compile_keeps_tangents(backend, device):
    def tangent(x, dx, index):
        with forward_ad.dual_level():
            result = paddle_ops.index_select(forward_ad.make_dual(x, dx), index)
            return forward_ad.unpack_dual(result).tangent

    torch.compiler.reset()
    x, dx = torch.randn(2, 3, device=device)
    index = torch.tensor([2, 0], device=device)
    assert_close(torch.compile(tangent, fullgraph=True, backend=backend)(x, dx, index), dx[index])
