"""Inputs on which torch or Paddle gives a wrong answer, each with the right one."""

import math
from math import inf, nan

import pytest
import torch
from cases import FLOATING, INTEGERS, assert_close, assert_equal, gradient, put
from torch.func import jacfwd, jacrev

import paddle_ops
from paddle_ops import geometric

HALVES = [torch.float16, torch.bfloat16]


PRODUCTS = pytest.mark.parametrize("product", [lambda v: put(v, 1, "mul"), paddle_ops.prod])


@PRODUCTS
@pytest.mark.parametrize("dtype", FLOATING)
def test_zero_factors(product, dtype, tensor):
    assert_equal(gradient(product, tensor([5, 0, 7], dtype)), [0, 35, 0])
    assert_equal(gradient(lambda v: gradient(product, v), tensor([0, 7, 0], dtype)), [7, 0, 7])


def test_product_in_forward_mode_where_the_array_moves_too(tensor):
    def function(v):
        return paddle_ops.put_along_axis(v[:1] ** 2, tensor([0, 0], torch.int64), v, 0, "mul")[0]

    # v0^3 * v1
    assert_equal(jacfwd(jacfwd(function))(tensor([2, 3])), [[36, 12], [12, 0]])
    assert_equal(jacrev(jacrev(function))(tensor([2, 3])), [[36, 12], [12, 0]])


@pytest.mark.parametrize("axis", [0, 1, None])
def test_long_product_of_factors_near_one(axis, device):
    """In float32, the rounding errors of such factors add up to 1e-4 and more."""
    x = 1 + torch.randn(1000, 1000, device=device) / 4096
    exact = x.double().prod() if axis is None else x.double().prod(axis)
    assert_close(paddle_ops.prod(x, axis), exact.float(), rtol=2e-7, atol=0)


@pytest.mark.parametrize("row", [[], [3]])
def test_only_the_last_of_many_values_gets_a_gradient(row, tensor):
    index = tensor([1, -1, 1] * 20 + [-3], torch.int32).view(-1, *[1] * len(row))
    arr, values = (tensor(0).new_zeros(n, *row).requires_grad_() for n in (4, len(index)))
    grad = tensor([5, 6, 7, 8]).view(-1, *[1] * len(row)).expand_as(arr)
    found = torch.autograd.grad(
        paddle_ops.put_along_axis(arr, index, values, 0), (arr, values), grad
    )
    for actual, expected in zip(found, ([5, 0, 7, 0], [0] * 58 + [8, 0, 6]), strict=True):
        assert_equal(actual, tensor(expected).view(-1, *[1] * len(row)).expand_as(actual))


def test_ids_that_are_read_ahead_into_many_cells(device):
    size = 600_000
    index = size - 1 - torch.arange(500, device=device) * 1999  # the last ones are negative
    x, values = torch.zeros(size, device=device), torch.arange(500.0, device=device)
    result = paddle_ops.put_along_axis(x, index, values, 0, "add")
    assert torch.equal(result, x.index_put((index,), values, accumulate=True))
    assert torch.equal(paddle_ops.take_along_axis(result, index, 0), result[index])


def test_overwritten_value(tensor):
    assert_equal(put(tensor([4, 9]), 0, "assign"), [9])
    assert_equal(gradient(lambda v: put(v, 0, "assign"), tensor([4, 9])), [0, 1])


def test_excluded_self_does_not_tie(tensor):
    assert_equal(gradient(lambda v: put(v, 0, "amax", include_self=False), tensor([-2, 0])), [0, 1])


def test_values_larger_than_the_index(tensor):
    def function(v):
        index = tensor([1, 0], torch.int64)
        return paddle_ops.put_along_axis(tensor([0, 0]), index, v, 0, "add", broadcast=False)

    assert_equal(gradient(function, tensor([4, 5, 6])), [1, 1, 0])


def test_long_broadcast_index(tensor):
    arr, index = tensor([[0, 0], [0, 0]]), tensor([[0], [0], [0]], torch.int64)
    assert_equal(paddle_ops.put_along_axis(arr, index, 1.0, 0, "add"), [[3, 3], [0, 0]])


def test_negative_index_backward(tensor):
    index = tensor([-1], torch.int64)
    assert_equal(
        gradient(lambda x: paddle_ops.index_select(x, index), tensor([1, 2, 3])), [0, 0, 1]
    )


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("kind", ["max", "min"])
@pytest.mark.parametrize("values", [[4, nan], [nan, 4], [4, -nan, inf, -inf]])
def test_nan_propagates(values, kind, dtype, tensor):
    x = tensor(values, dtype)
    assert put(x, 0, kind).isnan()
    assert getattr(paddle_ops, kind)(x).isnan()
    assert getattr(paddle_ops, kind + "imum")(x[0], x[1]).isnan()


def test_nan_in_an_unused_group(tensor):
    def function(v):
        return paddle_ops.put_along_axis(
            tensor([0, 0]), tensor([0, 0, 1], torch.int64), v, 0, "amax"
        )

    assert_equal(gradient(lambda v: function(v)[1], tensor([nan, 2, 5])), [0, 0, 1])


@pytest.mark.parametrize("incoming", [inf, nan])
@pytest.mark.parametrize(
    "function",
    [
        lambda v: put(v, 0, "amax")[0],
        lambda v: put(v, 0, "assign")[0],
        paddle_ops.amax,
        lambda v: paddle_ops.maximum(v[0], v[1]),
    ],
)
def test_losers_get_exactly_zero(function, incoming, tensor):
    x = tensor([1, 2])
    assert_equal(torch.func.vjp(function, x)[1](tensor(incoming))[0], [0, incoming])
    assert_equal(torch.func.jvp(function, (x,), (tensor([incoming, 3]),))[1], 3)


@pytest.mark.parametrize("values", [[nan, 1, nan], [0.0, -1, -0.0]])
@pytest.mark.parametrize("dtype", FLOATING)
def test_nans_tie_and_so_do_zeros(values, dtype, tensor):
    for function in (
        lambda v: put(v, -5, "amax"),
        paddle_ops.amax,
        lambda v: paddle_ops.maximum(v[0], v[2]),
    ):
        assert_equal(gradient(function, tensor(values, dtype)), [0.5, 0, 0.5])


def test_tie_at_second_order(tensor):
    for function in (lambda t: paddle_ops.maximum(t, 1), lambda t: paddle_ops.maximum(1, t)):
        assert_equal(jacrev(jacrev(lambda t, f=function: f(t) ** 3))(tensor(1)), 1.5)


def test_several_axes_at_high_rank(tensor):
    x = tensor(range(1, 9)).view(2, 2, 2, 1, 1)
    result = gradient(lambda x: paddle_ops.max(x, [0, 1]), x)
    assert_equal(result.flatten(), [0, 0, 0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32])
def test_mean_does_not_overflow(dtype, tensor):
    large = 40000 if dtype == torch.float16 else 3e38
    x = tensor([large, large], dtype)
    assert_equal(put(x, 0, "mean", include_self=False), x[:1])
    assert_equal(paddle_ops.mean(x), x[0])
    rows = x[0].expand(64, 32).contiguous()  # wide enough to be tried in float32 first
    assert_equal(geometric.segment_mean(rows, tensor([0] * 64, torch.int64)), rows[:1])
    for axis in (0, 1):
        assert (paddle_ops.mean(rows, axis) == x[0]).all()


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_converts_as_in_torch(dtype, device):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16, device=device).view(dtype)
    assert_equal(paddle_ops.sum(every[:, None], 1, torch.float32), every.float())
    # Sums that fall on, beside and far from the middle between two neighbours, or overflow.
    step = torch.finfo(dtype).eps
    for other in (every.roll(1), every * (step / 2), every * (step * 0.51), every.roll(777)):
        pairs = torch.stack([every, other])
        assert_equal(paddle_ops.sum(pairs, 0), pairs.double().sum(0).float().to(dtype))
        assert_equal(paddle_ops.mean(pairs, 0), pairs.double().mean(0).float().to(dtype))


@pytest.mark.parametrize("count", [600, 2048])
@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_counts(dtype, count, tensor):
    ones, index = tensor([1] * count, dtype), tensor([0] * count, torch.int64)
    zero = tensor([0], dtype)
    assert_equal(paddle_ops.index_add(zero, index, 0, ones), [count])
    assert_equal(paddle_ops.sum(ones), count)
    assert_equal(gradient(lambda x: paddle_ops.index_select(x, index), zero), [count])
    assert_equal(gradient(lambda x: paddle_ops.maximum(x, -ones), zero), [count])
    broadcast = gradient(lambda x: paddle_ops.take_along_axis(x[None], index[:, None], 1), zero)
    assert_equal(broadcast, [count])


@pytest.mark.parametrize("reduce", ["mean", "amax"])
def test_shares_of_a_broadcast_half_value_round_once(reduce, tensor):
    for count in range(250, 300):
        index, arr = tensor([0] * count, torch.int64), tensor([0], torch.bfloat16)
        value = tensor(1, torch.bfloat16).requires_grad_()
        result = paddle_ops.put_along_axis(arr, index, value, 0, reduce, include_self=False)
        assert_equal(torch.autograd.grad(result, value, arr + 1)[0], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_long_sums(dtype, tensor):
    count = 20_000_000
    ones, index = tensor(1, dtype).expand(count), tensor(0, torch.int32).expand(count)
    assert_equal(put(ones, 0, "add"), [count])
    assert_equal(paddle_ops.sum(ones), count)
    x = tensor([0], dtype).requires_grad_()
    assert_equal(torch.autograd.grad(paddle_ops.index_select(x, index), x, ones)[0], [count])


@pytest.mark.parametrize(("cells", "width"), [(1, 1), (500, 40), (300_000, 1), (50_000, 4)])
def test_small_terms_are_not_lost_beside_a_large_one(cells, width, tensor, device):
    # In float32, each of these small terms would vanish.
    values = torch.full((20_000, width), 2.0**-25, device=device)
    x = torch.ones(cells, width, device=device)
    result = paddle_ops.index_add(x, tensor([0, -cells] * 10_000, torch.int64), 0, values)
    assert_close(result[0], x[0] + 20_000 * 2.0**-25, rtol=1e-4, atol=0)
    values[0] = 1
    mean = geometric.segment_mean(values, tensor([0] * 20_000, torch.int64), out_size=cells)
    assert_close(mean[0], values.double().mean(0).float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("place", [0, 100, 511])
def test_ids_that_almost_ascend(place, device):
    # They step down once in every 512, so that one group is long although no run of it is.
    ids = torch.full([40, 512], 2, device=device)
    ids[:, place] = torch.arange(40, device=device) % 2
    ids, x = ids.flatten(), torch.ones(3, device=device)
    result = paddle_ops.index_add(x, ids, 0, torch.full([len(ids)], 2.0**-25, device=device))
    assert_close(result[2], x[2] + 40 * 511 * 2.0**-25, rtol=1e-4, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_subnormal_terms_are_kept(dtype, tensor):
    tiny, index = 2.0**-140, tensor([0, 0, 1], torch.int64)
    result = paddle_ops.index_add(
        tensor([0, tiny], dtype), index, 0, tensor([tiny, tiny, 0], dtype)
    )
    assert_equal(result, [2 * tiny, tiny])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_mean_does_not_overflow(dtype, tensor):
    for extreme in (torch.iinfo(dtype).max, torch.iinfo(dtype).min, 100):
        assert_equal(put(tensor([extreme] * 2, dtype), extreme, "mean"), [extreme])
        assert_equal(paddle_ops.mean(tensor([extreme] * 3, dtype)), extreme)
    assert_equal(put(tensor([200], torch.uint8), 200, "mean"), [200])


def test_integer_means_round_their_own_ways(tensor):
    assert_equal(put(tensor([-1], torch.int32), -2, "mean"), [-2])
    assert_equal(paddle_ops.mean(tensor([-1, -2], torch.int32)), -1)


@pytest.mark.parametrize(
    ("number", "dtype", "expected"),
    [
        (0.1, torch.float64, 0.1),
        (2**62 + 1, torch.int64, 2**62 + 1),
        (1e6, torch.float16, inf),
        (0.1 + 0.2j, torch.complex128, 0.1 + 0.2j),
        (2.0, torch.int8, 2),
    ],
)
def test_numbers_convert_straight_to_the_dtype(number, dtype, expected, tensor):
    arr, index = tensor([0], dtype), tensor([0], torch.int64)
    assert_equal(paddle_ops.put_along_axis(arr, index, number, 0), [expected])


def test_alpha_has_the_accumulators_precision(tensor):
    index = tensor([0, 0], torch.int64)
    x, value = tensor([0, -0.0], torch.float16), tensor([60000, 60000], torch.float16)
    assert_equal(paddle_ops.index_add(x, index, 0, value, 1e-9), [1.2e-4, 0])
    assert_equal(paddle_ops.index_add(x, index, 0, value, inf), [inf, 0])
    ones = tensor([1, 1], torch.int64)
    assert_equal(paddle_ops.index_add(ones, index, 0, ones, 2**60 + 1), [2**61 + 3, 1])


@pytest.mark.parametrize("reduce", ["assign", "add", "mul", "mean", "amax"])
@pytest.mark.parametrize("dtype", FLOATING)
def test_unnamed_cells_keep_their_bits(reduce, dtype, tensor):
    arr = tensor([1, -0.0, inf], dtype)
    result = paddle_ops.put_along_axis(arr, tensor([0, 0], torch.int64), 1, 0, reduce)
    assert_equal(result[1:].view(torch.uint8), arr[1:].view(torch.uint8))


def test_reductions_of_nothing(tensor):
    nothing = tensor([])
    for name, expected in {"sum": 0, "prod": 1, "mean": nan, "all": True, "any": False}.items():
        assert_equal(getattr(paddle_ops, name)(nothing), expected)
    assert not paddle_ops.sum(nothing).signbit()
    assert paddle_ops.all(tensor([nan]))
    assert not paddle_ops.any(tensor([-0.0], torch.float16))


@pytest.mark.parametrize("rank", [30, 70])
def test_high_rank(rank, tensor):
    shape = [2, *[1] * (rank - 2), 3]
    x, index = tensor(range(6)).view(shape), tensor([1, 1], torch.int64)
    assert_equal(paddle_ops.index_select(x, index).view(2, 3), [[3, 4, 5]] * 2)
    assert_equal(paddle_ops.index_add(x, index, 0, x).view(2, 3), [[0, 1, 2], [6, 9, 12]])
    assert_equal(paddle_ops.sum(x, 0).view(3), [3, 5, 7])


def test_segment_at_second_order(tensor):
    def squares(x):
        return geometric.segment_sum(x, tensor([0, 1, 1], torch.int64)) ** 2

    assert_equal(gradient(lambda x: gradient(squares, x), tensor([4, 5, 6])), [2, 4, 4])


def test_repeated_edge(tensor):
    edge = tensor([0, 0], torch.int64)
    assert_equal(gradient(lambda x: geometric.send_u_recv(x, edge, edge, "max"), tensor([3])), [1])


def test_losing_edge_gets_exactly_zero(tensor):
    src, dst = tensor([0, 1], torch.int64), tensor([0, 0], torch.int64)
    pull = torch.func.vjp(lambda x: geometric.send_u_recv(x, src, dst, "max"), tensor([1, 2]))[1]
    assert_equal(pull(tensor([inf, nan]))[0], [0, inf])


def test_unused_divisor_may_be_zero(tensor):
    edge = tensor([0], torch.int64)
    result = gradient(
        lambda y: geometric.send_uv(tensor([8]), y, edge, edge, "div"), tensor([2, 0])
    )
    assert_equal(result, [-2, 0])


@pytest.mark.parametrize("dtype", FLOATING)
def test_softmax_of_extremes(dtype, tensor):
    x, ids = (
        tensor([4e4, 4e4, -inf, -inf, -4e4, -inf], dtype),
        tensor([0, 0, 1, 1, 3, 3], torch.int32),
    )
    assert_equal(geometric.segment_softmax(x, ids), [0.5, 0.5, 0, 0, 1, 0])
    expected = torch.stack([x[:2].logsumexp(0), x[2], x[2], x[4]])
    assert_close(geometric.segment_logsumexp(x, ids), expected)
    assert_equal(gradient(lambda x: geometric.segment_softmax(x, ids) ** 2, x), [0] * 6)
    pull = torch.func.vjp(lambda x: geometric.segment_logsumexp(x, ids), x)[1]
    assert_equal(pull(tensor([1, nan, nan, 1], dtype))[0], [0.5, 0.5, 0, 0, 1, 0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exp_and_log_over_their_whole_range(dtype, device):
    info, count = torch.finfo(dtype), 20_000
    close = {"rtol": 3 * info.eps, "atol": info.tiny * info.eps}  # the least subnormal
    lowest = 1.1 * math.log(info.tiny * info.eps) if dtype == torch.float32 else -800
    x = torch.linspace(lowest, 0, count, dtype=dtype, device=device)
    pairs = torch.stack([x, torch.zeros_like(x)])
    powers, ids = x.double().exp(), x.new_zeros(2, dtype=torch.int64)
    assert_close(
        geometric.segment_softmax(pairs, ids)[0], (powers / (1 + powers)).to(dtype), **close
    )
    sizes = torch.arange(1, 1500, device=device)
    ids = torch.repeat_interleave(sizes)
    logs = geometric.segment_logsumexp(x.new_zeros(len(ids)), ids)
    assert_close(logs, sizes.double().log().to(dtype), **close)


def test_a_group_of_infinities_is_not_empty(tensor):
    x, ids = tensor([-inf, -inf, 1]), tensor([0, 0, 2], torch.int64)
    assert_equal(geometric.segment_max(x, ids), [-inf, 0, 1])
    assert_equal(geometric.segment_min(-x, ids), [inf, 0, -1])
    assert_equal(geometric.send_u_recv(x, ids, ids, "max"), [-inf, 0, 1])


def test_positions_of_winners(tensor):
    x, ids = tensor([1, 3, 3, 2, nan, nan]), tensor([0, 0, 0, 2, 2, 2], torch.int64)
    assert_equal(geometric.segment_argmax(x, ids), [1, 6, 4])
    assert_equal(geometric.segment_argmin(x, ids), [0, 6, 4])


def test_geometric_integer_means_round_toward_zero(tensor):
    x, both, first = (tensor(v, torch.int32) for v in ([-1, -2], [0, 1], [0, 0]))
    assert_equal(geometric.segment_mean(x, first), [-1])
    assert_equal(geometric.send_u_recv(x, both, first, "mean"), [-1, 0])


def test_batched_ids_need_a_size(tensor):
    x, ids = tensor([1, 2]), tensor([[0, 0], [1, 0]], torch.int64)
    with pytest.raises(ValueError, match="out_size"):
        torch.vmap(lambda ids: geometric.segment_sum(x, ids))(ids)
    assert_equal(torch.vmap(lambda x: geometric.segment_sum(x, ids[0]))(x[None]), [[3]])
