"""Values at the edges of each dtype's range, infinities and NaN, in operands and gradients."""

import itertools
import math
import tracemalloc
from fractions import Fraction
from math import inf, nan
from random import Random

import pytest
import strategies
import torch
from cases import (
    COMPLEX,
    FLOATING,
    INTEGERS,
    assert_close,
    assert_equal,
    divisible,
    gradient,
    is_data,
    of_data,
    put,
)
from torch.func import jacfwd, jacrev, jvp, vjp

import paddle_ops
from paddle_ops import geometric

WIDE_RANGE = [torch.float32, torch.bfloat16, torch.float64, *COMPLEX]


def put_in_place(v):
    """Into an array long enough that only the named cells may be saved."""
    index = v.new_zeros(len(v), dtype=torch.int64)
    return paddle_ops.put_along_axis_(v.new_ones(9 * len(v)), index, v, 0, "mul")[0]


PRODUCTS = {
    "prod": paddle_ops.prod,
    "columns": lambda v: paddle_ops.prod(torch.stack([v, *[v.detach()] * 39], 1), 0)[0],
    "two axes": lambda v: paddle_ops.prod(torch.stack([v, v**0], 1)[:, None], [0, 2])[0],
    "put": lambda v: put(v, 1, "mul")[0],
    "without self": lambda v: put(v, 7, "mul", include_self=False)[0],
    "in place": put_in_place,
}
products = pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)


def huge(dtype):
    return torch.finfo(dtype).max ** 0.7


@pytest.mark.parametrize("dtype", [*FLOATING, *COMPLEX])
def test_zero_factor_in_a_long_product(dtype, tensor):
    factors = tensor([1.5] * 32768, dtype)
    assert_equal(put(factors, 0, "mul"), [0])
    index = tensor([0] * 32768, torch.int64)
    assert_equal(paddle_ops.put_along_axis_(tensor([0], dtype), index, factors, 0, "mul"), [0])
    for place in (0, 777, -1):
        assert_equal(paddle_ops.prod(factors.index_fill(0, tensor(place, torch.int64), 0)), 0)


@products
@pytest.mark.parametrize("dtype", [*FLOATING, *COMPLEX])
def test_derivatives_beside_zeros(product, dtype, tensor):
    def slopes(function, v):
        return lambda v: vjp(function, v)[1](torch.ones_like(function(v)))[0]

    for values in ([0, 0, 0, *[huge(dtype)] * 3], [*[huge(dtype)] * 3, 0, 0, 0]):
        v, ones = tensor(values, dtype), tensor([1] * 6, dtype)
        first = slopes(product, v)
        assert_equal(product(v), 0)
        assert_equal(jvp(product, (v,), (ones,))[1], 0)
        for result in (first(v), slopes(first, v)(v), jvp(first, (v,), (ones,))[1]):
            assert_equal(result, [0] * 6)


@products
@pytest.mark.parametrize("dtype", WIDE_RANGE)
@pytest.mark.parametrize("sign", [1, -1])
def test_partial_products_out_of_range(sign, dtype, product, tensor):
    large = 2.0 ** (sign * int(math.log2(huge(dtype))))
    v = tensor([large, large, 1 / large, 1 / large], dtype)
    assert_equal(product(v), 1)
    assert_equal(vjp(product, v)[1](tensor(1, dtype))[0], v.flip(0))
    assert_equal(jvp(product, (v,), (v,))[1], 4)
    curvature = jvp(lambda v: vjp(product, v)[1](tensor(1, dtype))[0], (v,), (v,))[1]
    assert_equal(curvature, 3 * v.flip(0))


@products
def test_infinite_and_nan_factors(product, tensor):
    assert product(tensor([0, inf])).isnan() and product(tensor([0, nan])).isnan()
    assert_equal(gradient(product, tensor([inf, 2])), [2, inf])
    assert_equal(gradient(product, tensor([nan, 2])), [2, nan])
    assert_equal(jacfwd(product)(tensor([inf, 2])), [2, inf])


def exact_derivative(factors, directions):
    """Of a product, and the sum of its terms' magnitudes."""
    terms = [
        math.prod(Fraction(d[i]) for d, i in zip(directions, chosen, strict=True))
        * math.prod(Fraction(v) for i, v in enumerate(factors) if i not in chosen)
        for chosen in itertools.permutations(range(len(factors)), len(directions))
    ]
    return sum(terms), sum(map(abs, terms))


@products
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_products_of_any_magnitudes_against_fractions(product, dtype, tensor):
    draw, info = Random(0), torch.finfo(dtype)

    def numbers(count, reach):
        sizes = (info.max ** draw.uniform(-reach, reach) for _ in range(count))
        return tensor([draw.choice([0, 1, 1, 1, -1, -1]) * size for size in sizes], dtype)

    def check(actual, factors, *directions):
        exact, scale = exact_derivative(factors.tolist(), [d.tolist() for d in directions])
        if scale < info.max / 2:
            slack = 16 * Fraction(info.eps) * (scale + Fraction(info.tiny) * (scale != 0))
            assert abs(Fraction(actual.item()) - exact) <= slack, (factors, directions)

    for _ in range(25):
        count, reach = draw.randint(1, 5), draw.choice([0.02, 0.3, 0.99])
        v, d, e = (numbers(count, reach) for _ in range(3))

        def along_d(v, d=d):
            return jvp(product, (v,), (d,))[1]

        check(product(v), v)
        check(along_d(v), v, d)
        check(jvp(along_d, (v,), (e,))[1], v, d, e)
        first, second = gradient(product, v), gradient(along_d, v)
        for k, unit in enumerate(torch.eye(count)):
            check(first[k], v, unit)
            check(second[k], v, d, unit)


@pytest.mark.parametrize("dtype", INTEGERS[:-1])
@pytest.mark.parametrize("how", ["tensor", "number", "vmap", "compile"])
def test_wide_integer_never_wraps(how, dtype, tensor, device):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = tensor([low, 5, high], dtype)

    def call(function, value):
        if how == "vmap":
            return torch.vmap(lambda y: function(x, y))(tensor([value], torch.int64))[0]
        if how == "compile":
            torch.compiler.reset()
            function = torch.compile(function, fullgraph=True, backend="aot_eager")
        return function(value if how == "number" else tensor(value, torch.int64), x)

    assert_equal(call(paddle_ops.maximum, 6), [6, 6, high])
    for below, above in ((low - 1, high + 1), (-(2**63), 2**63 - 1)):
        assert_equal(call(paddle_ops.maximum, below), x)
        assert_equal(call(paddle_ops.minimum, above), x)
        for function, value in ((paddle_ops.maximum, above), (paddle_ops.minimum, below)):
            if device == "cpu":  # on a GPU it is a device-side assert
                with pytest.raises((ValueError, RuntimeError), match="cannot hold"):
                    call(function, value)


def test_other_wide_operands(tensor):
    assert_equal(paddle_ops.minimum(tensor([5], torch.int8), tensor(200, torch.uint8)), [5])
    assert_equal(paddle_ops.minimum(tensor([5], torch.int64), 2**70), [5])
    assert_equal(paddle_ops.maximum(tensor([5], torch.float32), 2**70), [2.0**70])
    with pytest.raises(ValueError, match="y is 300"):
        paddle_ops.maximum(torch.tensor([5], dtype=torch.uint8), torch.tensor(300))


@pytest.mark.parametrize("dtype", FLOATING)
def test_infinite_logits(dtype, tensor):
    x = tensor([1, inf, 200, inf, -inf, inf, nan, inf], dtype)
    ids = tensor([0, 0, 0, 1, 1, 1, 2, 2], torch.int64)
    weights = [0, 1, 0, 0.5, 0, 0.5, nan, nan]
    assert_equal(geometric.segment_softmax(x, ids), weights)
    assert_equal(geometric.segment_logsumexp(x, ids), [inf, inf, nan])
    assert_equal(gradient(lambda x: geometric.segment_logsumexp(x, ids), x), weights)
    assert_equal(jacfwd(lambda x: geometric.segment_logsumexp(x, ids[:3]))(x[:3]), [[0, 1, 0]])


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
def test_masked_members_count_for_nothing(mode, tensor):
    def roots(x, ids):
        def slopes(x):
            return gradient(
                lambda x: geometric.segment_softmax(x, tensor(ids, torch.int64)).sqrt(), x
            )

        return slopes(x), mode(slopes)(x)

    x = tensor([1, 2, -inf, -inf, -inf])
    first, second = roots(x, [0, 0, 0, 1, 1])
    live_first, live_second = roots(x[:2], [0, 0])
    assert_close(first, torch.nn.functional.pad(live_first, (0, 3)))
    assert_close(second, torch.nn.functional.pad(live_second, (0, 3, 0, 3)))


@pytest.mark.parametrize("incoming", [inf, nan])
def test_masked_tangents_count_for_nothing(incoming, tensor):
    x, dx, ids = (
        tensor([1, -inf, -inf]),
        tensor([3, incoming, incoming]),
        tensor([0, 0, 1], torch.int64),
    )
    assert_equal(jvp(lambda x: geometric.segment_softmax(x, ids), (x,), (dx,))[1], [0, 0, 0])
    assert_equal(jvp(lambda x: geometric.segment_logsumexp(x, ids), (x,), (dx,))[1], [3, 0])


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("reduce", ["max", "min"])
@pytest.mark.parametrize(
    ("op", "loser"),
    [
        ("mul", (-inf, 1)),
        ("mul", (-1, inf)),
        ("div", (-1, 0)),
        ("div", (1, inf)),
        ("add", (-inf, 1)),
    ],
)
def test_losing_message(op, loser, reduce, dtype, tensor):
    sign = 1 if reduce == "max" else -1

    def cube(v):
        src = torch.arange(len(v), device=v.device)
        return geometric.send_ue_recv(v[:, 0], v[:, 1], src, 0 * src, op, reduce)[0, 0] ** 3

    v = tensor([[4 * sign, 2], [loser[0] * sign, loser[1]]], dtype)
    for modes in [
        (jacrev,),
        (jacfwd,),
        *itertools.product((jacfwd, jacrev), repeat=2),
        [jacrev] * 3,
    ]:
        function = cube
        for mode in modes:
            function = mode(function)
        padding = (0, 0, 0, 1) * len(modes)
        assert_close(function(v), torch.nn.functional.pad(function(v[:1]), padding))


@pytest.mark.parametrize("step", [1, 2, 7])
def test_a_large_target_that_overlaps_itself_is_refused_at_once(step):
    target = torch.zeros(300_000 * step)[::step].unfold(0, 50, step)
    tracemalloc.start()
    with pytest.raises(ValueError, match="overlaps itself"):
        paddle_ops.index_add_(target, torch.tensor([0]), 0, torch.ones(1, 50))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_overlap_agrees_with_a_list_of_offsets():
    draw = Random(0)
    for _ in range(500):
        sizes, strides = ([draw.randrange(1, n) for _ in range(3)] for n in (5, 14))
        offsets = torch.arange(200).as_strided(sizes, strides)
        try:
            paddle_ops.maximum(offsets.clone(), 0, out=offsets)
            refused = False
        except ValueError:
            refused = True
        assert refused == (len(offsets.unique()) < offsets.numel()), (sizes, strides)


def assert_same(actual, expected):
    """Up to rounding at the scale of the largest finite element."""
    if not (is_data(expected) and expected.numel()):
        return assert_equal(actual, expected)
    info, largest = torch.finfo(expected.dtype), expected.nan_to_num(0, 0, 0).abs().max().item()
    assert_close(actual, expected, rtol=0, atol=4 * info.eps * (largest + info.tiny))


@pytest.mark.parametrize("family", strategies.FAMILIES, ids=lambda f: f.__name__)
def test_random_calls_on_edge_values(family, device, draws):
    dtypes = [*FLOATING, *INTEGERS, torch.bool]
    for call in strategies.calls(family, draws, 300, "edges", dtypes):
        function, leaves = of_data(call, call.tensors(device))
        result, expected = function(*leaves), call.expected()
        assert_same(result, expected.value())
        if leaves and is_data(result):
            maker = strategies.Maker(Random(0), 0, "edges", [])
            cotangent = maker.data(list(result.shape), result.dtype, "cotangent")
            cotangent = divisible(cotangent, expected)
            actual = torch.autograd.grad(result, leaves, cotangent.to(device))
            for ours, right in zip(actual, expected.gradients(cotangent), strict=False):
                if (
                    call.kwargs.get("message_op") == "div"
                ):  # inf - inf or not, by the order of the sum
                    ours, right = (t.where(t.isfinite(), nan) for t in (ours, right))
                assert_same(ours, right)
