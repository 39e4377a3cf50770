"""The case table against the oracle, in every dtype and through every way to get a result."""

import inspect

import pytest
import torch
from cases import (
    CASES,
    DTYPES,
    assert_equal,
    check_against_oracle,
    each,
    function_named,
    of_data,
    supports,
)

import paddle_ops

WITH_OUT = [
    c
    for c in CASES
    if "out" in inspect.signature(function_named(c.name)).parameters and c.short == c.name
]


def test_every_function_has_a_case():
    functions = {name for name in paddle_ops.__all__ if callable(getattr(paddle_ops, name))}
    functions |= set(paddle_ops.geometric.__all__) - {"Graph", "Segments"}
    functions |= {f"torch_scatter.{name}" for name in paddle_ops.torch_scatter.__all__}
    functions.remove("torch_scatter.gather_csr")  # the offsets decide its size; it has own tests
    assert {case.name for case in CASES} == functions


@each(CASES)
def test_values_and_gradients(case, device):
    for dtype in DTYPES:
        tensors = case.tensors(dtype, device)
        if not supports(case.kind, dtype):
            with pytest.raises(TypeError, match=case.short):
                case.function()(*tensors)
        elif dtype == torch.bool and case.kwargs.get("alpha", 1) > 1:
            with pytest.raises(ValueError, match="alpha"):
                case.function()(*tensors)
        else:
            check_against_oracle(case.function(), tensors, case.expected(tensors))


@each(CASES)
def test_without_gradients_inputs_are_untouched(case, device):
    tensors = case.tensors(torch.float32, device)
    torch.use_deterministic_algorithms(True)  # the `device` fixture turns it off again
    function, leaves = of_data(case.function(), tensors)
    expected = function(*leaves).detach()
    with torch.inference_mode():
        assert_equal(case.function()(*tensors), expected)
    for tensor, original in zip(tensors, case.tensors(torch.float32), strict=True):
        assert_equal(tensor, original)


@each(CASES)
def test_lazy_conjugate_and_negative_views(case, device):
    dtype = torch.complex128 if supports(case.kind, torch.complex128) else torch.float64
    tensors = case.tensors(dtype, device)
    lazy = [
        torch._neg_view((-t).conj().resolve_conj()).conj() if t.dtype == dtype else t
        for t in tensors
    ]
    assert any(t.is_neg() for t in lazy)
    check_against_oracle(case.function(), lazy, case.expected(tensors))


@each(WITH_OUT)
def test_out(case, device):
    tensors = case.tensors(torch.float64, device)
    value = case.expected(tensors).value()

    def with_out(*tensors):
        out = torch.zeros((*value.shape, 2), dtype=value.dtype, device=device)[..., 0]
        function = getattr(paddle_ops, case.name)
        assert function(*case.arguments(tensors), **case.kwargs, out=out) is out
        return out

    assert_equal(with_out(*tensors), value)
    check_against_oracle(with_out, tensors, case.expected(tensors))


@each(CASES)
def test_meta_tensors(case):
    result = case.function()(*case.tensors(torch.float32, "meta"))
    value = case.expected(case.tensors(torch.float32)).value()
    assert (result.is_meta, result.shape, result.dtype) == (True, value.shape, value.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_a_0d_cpu_operand_meets_any_device(dtype, device):
    for where in (device, "meta"):
        x = torch.tensor([1, 5], dtype=dtype, device=where)
        for scalar in (torch.tensor(3, dtype=dtype), torch.tensor(3)):
            for result in (paddle_ops.maximum(x, scalar), paddle_ops.maximum(scalar, x)):
                assert (result.device, result.dtype) == (x.device, dtype)
                assert result.is_meta or result.tolist() == [3, 5]
    with pytest.raises(ValueError, match="different devices"):
        paddle_ops.maximum(x, torch.ones(2, dtype=dtype))
