"""The inputs and expected numbers of PaddlePaddle's own unit tests for these operators.

paddle_numbers.json has the longer arrays, flattened. Where Paddle builds a static graph, these
tests export a program whose first dimension is dynamic.
"""

import json
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from cases import Module, assert_close, assert_equal, check_against_oracle

import paddle_ops

NUMBERS = json.loads(Path(__file__).with_name("paddle_numbers.json").read_text())
TIGHT = {"rtol": 1e-6, "atol": 1e-6}


def exported(function, *tensors, dynamic=1):
    """`function` as a program in which the first `dynamic` tensors share a first dimension."""
    batch = torch.export.Dim("batch")
    shapes = tuple({0: batch} if k < dynamic else None for k in range(len(tensors)))
    return torch.export.export(Module(function), tensors, dynamic_shapes=(shapes,)).module()


def check(name, *tensors, **kwargs):
    def function(*tensors):
        return getattr(paddle_ops, name)(*tensors, **kwargs)

    check_against_oracle(function, tensors, oracle.expected(name, *tensors, **kwargs))


# Paddle expects these in the index's shape, and drops a winner from those of amin and amax.
CORNER_GRADS = {"assign": [1, 1, 1, 1], "amin": [1, 1, 1, 0], "amax": [0, 0, 0, 1]}


@pytest.mark.parametrize("reduce", NUMBERS["corner"]["results"])
def test_put_with_a_smaller_index(reduce, device):
    numbers = NUMBERS["corner"]
    arr = torch.tensor(numbers["arr"], device=device).view(2, 2, 3, 2).requires_grad_()
    values = torch.tensor(numbers["values"], device=device).view(2, 2, 3, 1).requires_grad_()
    index = torch.tensor([0, 1, 1, 0], device=device).view(2, 1, 2, 1)
    result = paddle_ops.put_along_axis(arr, index, values, 2, reduce, broadcast=False)
    assert_close(result.flatten(), torch.tensor(numbers["results"][reduce]), **TIGHT)
    if reduce in CORNER_GRADS:
        result.sum().backward()
        assert_equal(arr.grad.flatten(), numbers["arr_grads"][reduce])
        expected = torch.zeros(2, 2, 3, 1)
        expected[:, :1, :2] = torch.tensor(CORNER_GRADS[reduce]).view(2, 1, 2, 1)
        assert_equal(values.grad, expected)


def test_put_second_order_without_self(device):
    n = {k: torch.tensor(v, device=device).view(4, 5) for k, v in NUMBERS["second_order"].items()}
    x, values, dout = (n[k].requires_grad_() for k in ("x", "values", "dout"))
    result = paddle_ops.put_along_axis(x, n["indices"], values, 0, "add", include_self=False)
    dx, dv = torch.autograd.grad(result, [x, values], dout, create_graph=True)
    (ddout,) = torch.autograd.grad([dx, dv], dout, [n["ddx"], n["ddv"]])
    assert_close([result, dx, dv, ddout], [n[k] for k in ("result", "dx", "dv", "ddout")], **TIGHT)


def test_put_half_product_of_duplicates(device):
    factors = 0.9 + 0.02 * torch.arange(16, dtype=torch.float64, device=device)
    ones = torch.ones_like(factors)
    result = paddle_ops.put_along_axis(ones.half(), (ones * 0).long(), factors.half(), 0, "mul")
    ones[0] = factors.prod()
    assert_close(result.double(), ones, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("key", NUMBERS["integer_mean"])
def test_put_integer_mean(key, device):
    arr = torch.arange(-16, 16, dtype=torch.int32, device=device).view(4, 2, 4)
    tensors = arr, torch.zeros_like(arr, dtype=torch.int64), torch.full_like(arr, -3)

    def mean(*tensors):
        return paddle_ops.put_along_axis(*tensors, 1, "mean", key == "include_self")

    program, expected = exported(mean, *tensors, dynamic=3), NUMBERS["integer_mean"][key]
    assert_equal(program(*tensors).flatten(), expected)
    assert_equal(program(*(t[:3] for t in tensors)).flatten(), expected[:24])


@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "count", "index_dtype"),
    [
        *((t, (100, 4, 5), 1, 100, torch.int64) for t in (torch.double, torch.half, torch.bool)),
        *(
            (t, (10, 10, 4, 10), -2, 10, torch.int32)
            for t in (torch.float, torch.cfloat, torch.cdouble)
        ),
        (torch.float64, (0, 10, 0, 0), 1, 10, torch.int64),
        (torch.bfloat16, (20, 4, 5), 1, 100, torch.int64),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_index_select(dtype, shape, axis, count, index_dtype, threads, device):
    torch.set_num_threads(threads)
    x = torch.rand(shape) < 0.5 if dtype == torch.bool else torch.rand(shape, dtype=dtype)
    index = torch.randint(-shape[axis], shape[axis], (count,), dtype=index_dtype)
    check("index_select", x.to(device), index.to(device), axis=axis)


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ({"axis": 1}, [[1, 2, 2], [5, 6, 6], [9, 10, 10]]),
        ({}, [[1, 2, 3, 4], [5, 6, 7, 8], [5, 6, 7, 8]]),
    ],
)
def test_index_select_eager_and_exported(kwargs, expected, device):
    x = torch.arange(1.0, 13.0, device=device).view(3, 4)
    index = torch.tensor([0, 1, 1], dtype=torch.int32, device=device)

    def select(x, index):
        return paddle_ops.index_select(x, index, **kwargs)

    assert_equal(select(x, index), expected)
    assert_equal(exported(select, x.repeat(2, 1), index)(x, index), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        ((13, 17), (13, 17)),
        ((), ()),
        ((13, 17), ()),
        ((), (13, 17)),
        ((100,), (100,)),
        ((1, 3, 100), (100,)),
        ((2, 3, 4, 5), (2, 3, 1, 5)),
        ((2, 3, 4, 5), (2, 3, 4, 5)),
        ((0, 1, 2), (1, 3598, 2)),
    ],
)
def test_maximum(shapes, dtype, device):
    x, y = (torch.empty(shape, device=device).uniform_(0.1, 1).to(dtype) for shape in shapes)
    check("maximum", x, y)
    both = [t.requires_grad_() for t in (x, y)]
    expected = torch.autograd.grad(paddle_ops.maximum(x, y).sum(), both)
    assert_equal(torch.autograd.grad(paddle_ops.maximum(x, y.detach()).sum(), x)[0], expected[0])
    assert_equal(torch.autograd.grad(paddle_ops.maximum(x.detach(), y).sum(), y)[0], expected[1])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_maximum_with_one_element_and_with_ties(dtype, device):
    whole = torch.randint(-5, 6, (2, 3, 20), device=device).to(dtype)
    check("maximum", whole, whole.new_tensor([0.5]))
    check("maximum", whole.new_ones(13, 17), whole.new_ones(13, 17))


@pytest.mark.parametrize("by_alias", [False, True])
@pytest.mark.parametrize("use", ["returned", "out"])
def test_maximum_into_a_leaf(by_alias, use, device):
    x = torch.randn(5, 7, device=device, requires_grad=True)
    y = (torch.randn(5, 7, device=device) + 0.1).requires_grad_()
    out = torch.zeros_like(x, requires_grad=True)
    args, kwargs = ((), {"input": x, "other": y}) if by_alias else ((x, y), {})
    returned = paddle_ops.maximum(*args, **kwargs, out=out)
    result = returned if use == "returned" else out
    (result * 2).mean().backward()
    assert_equal(result, torch.where(x > y, x, y))
    assert_close([x.grad, y.grad], [(x > y) * 2 / 35, (x < y) * 2 / 35])


def test_maximum_exported(device):
    x, y = torch.rand(2, 5, 7, device=device)
    program = exported(lambda x, y: paddle_ops.maximum(input=x, other=y), x, y, dynamic=2)
    assert_equal(program(x[:3], y[:3]), torch.where(x > y, x, y)[:3])


@pytest.mark.parametrize(
    ("dtype", "shape", "place"),
    [
        *((t, (10, 5, 2), (0, 0, 1)) for t in (torch.float64, torch.float16, torch.bfloat16)),
        *((t, (4, 2, 4, 4), (-2, 3, 0)) for t in (torch.float32, torch.bool)),
        (torch.float32, (4, 2, 4, 4), (-2, 0, 3)),
        (torch.float64, (0, 2, 4, 4), (-2, 0, 3)),
        *((torch.int64, (100, 100), place) for place in [(0, 0, 1), (1, 1, 0)]),
        *((torch.float32, (10, 3, 4), p) for p in [(0, 0, 1), (0, 2, 1), (1, 0, 1), (0, 1, 2)]),
    ],
)
def test_diagonal(dtype, shape, place, device):
    x = torch.randint(-9, 9, shape, device=device).clamp(min=0 if dtype == torch.bool else -9)
    check("diagonal", x.to(dtype), **dict(zip(("offset", "axis1", "axis2"), place, strict=True)))


def test_diagonal_gradient_is_the_identity(device):
    x = torch.randn(100, 100, dtype=torch.float64, device=device, requires_grad=True)
    paddle_ops.diagonal(x).backward(x.new_ones(100))
    assert_equal(x.grad, torch.eye(100, dtype=torch.float64))


@pytest.mark.parametrize(
    ("shape", "key", "kwargs", "place"),
    [
        ((10, 3, 4), "x", {}, (0, 0, 1)),
        ((5, 6, 7), "x", {}, (0, 0, 1)),
        ((5, 6, 7), "x", {"offset": 1, "axis1": 0, "axis2": 2}, (1, 0, 2)),
        ((5, 6, 7), "input", {"offset": -1, "dim1": 1, "dim2": 2}, (-1, 1, 2)),
        ((5, 6, 7), "x", {"offset": 0, "axis1": 1, "axis2": 2}, (0, 1, 2)),
        ((5, 6, 7), "input", {"offset": 0, "dim1": 1, "dim2": 2}, (0, 1, 2)),
        ((5, 6, 7), "x", {"offset": 2, "dim1": 0, "dim2": 1}, (2, 0, 1)),
    ],
)
def test_diagonal_spellings(shape, key, kwargs, place, device):
    def function(x):
        return paddle_ops.diagonal(**{key: x}, **kwargs)

    x = torch.rand(shape, device=device)
    expected = torch.tensor(np.diagonal(x.cpu().numpy(), *place))
    dynamic = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(Module(function), (x,), dynamic_shapes=(dynamic,)).module()
    assert_equal(function(x), expected)
    assert_equal(program(x), expected)


def transposed(shape, order):
    return torch.rand(shape).permute(order).contiguous().permute(order)


STRIDED = {
    "matrix": lambda: transposed((13, 17), (1, 0)),
    "last-two": lambda: transposed((20, 2, 13, 17), (0, 1, 3, 2)),
    "middle-two": lambda: transposed((20, 2, 13, 17), (0, 2, 1, 3)),
    "first-two": lambda: transposed((1, 2, 13, 17), (1, 0, 2, 3)),
    "as-strided": lambda: torch.rand(23, 2, 13, 20).as_strided((23, 1, 13, 1), (520, 260, 20, 1)),
    "zero-size": lambda: transposed((1, 0, 2), (2, 1, 0)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on the empty mean
@pytest.mark.parametrize("layout", STRIDED)
@pytest.mark.parametrize("name", oracle.REDUCTIONS)
def test_strided_reduction(name, layout, device):
    view = STRIDED[layout]()
    memory = torch.empty(23 * 520 if layout == "as-strided" else view.numel(), device=device)
    x = memory.double().uniform_(0.1, 1).as_strided(view.shape, view.stride())
    if layout == "zero-size" and name in ("max", "min", "amax", "amin"):
        with pytest.raises(ValueError, match="no elements"):
            getattr(paddle_ops, name)(x.float())
    else:
        expected = torch.tensor(getattr(np, name)(x.cpu().numpy()))
        assert_close(getattr(paddle_ops, name)(x), expected, rtol=1e-12, atol=1e-300)
