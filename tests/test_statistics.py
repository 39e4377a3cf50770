"""The products, variances and log-softmaxes of groups, where a hand-made one goes wrong."""

from math import inf, log, nan

import pytest
import strategies
import torch
from cases import FLOATING, assert_close, assert_equal, check_against_oracle, gradient

from paddle_ops import geometric


def test_random_calls(draws, device):
    for call in strategies.calls(strategies.statistics, draws, 5000, dtypes=[torch.float64]):
        call.args[0] = call.args[0].double()
        check_against_oracle(call, call.tensors(device), call.expected())


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("count", [3, 700, 5000])
def test_equal_members_have_no_spread(dtype, count, tensor):
    data, ids = tensor([[1000.1, 0.3]] * count, dtype), tensor([0] * count, torch.int64)
    assert_equal(geometric.segment_var(data, ids), [[0, 0]])
    assert not gradient(lambda x: geometric.segment_std(x, ids, out_size=1), data).any()


def test_a_large_mean(device):
    data, ids = torch.randn(3000, device=device) + 1e6, torch.arange(3000, device=device) % 3
    expected = data.double().reshape(-1, 3).var(0).float()
    assert_close(geometric.segment_var(data, ids), expected, rtol=1e-5, atol=0)


def test_groups_of_at_most_correction_members(tensor):
    data, ids = tensor([nan, 1, 3, 0, 3, 6]), tensor([0, 1, 1, 3, 3, 3], torch.int64)
    assert_equal(geometric.segment_var(data, ids), [0, 2, 0, 9])
    assert_equal(geometric.segment_var(data, ids, correction=2), [0, 0, 0, 18])
    assert_equal(geometric.segment_var(data, ids, correction=0), [nan, 1, 0, 6])
    slopes = gradient(lambda x: geometric.segment_std(x, ids, out_size=4, correction=2), data)
    assert_equal(slopes[1:3], [0, 0])


def test_log_softmax_at_the_edges(tensor):
    data = tensor([1e30, 1e30, 0, -2000, -inf, -inf, inf, 1, inf], torch.float32).requires_grad_()
    ids = tensor([0, 0, 1, 1, 2, 2, 3, 3, 3], torch.int64)
    result, half = geometric.segment_log_softmax(data, ids), -log(2)
    assert_close(
        result, tensor([half, half, 0, -2000, -inf, -inf, half, -inf, half], torch.float32)
    )
    cotangent = tensor([1, 0, 0, 1, inf, nan, 1, 1, 1], torch.float32)
    assert_equal(torch.autograd.grad(result, data, cotangent)[0], [0.5, -0.5, -1, 1, *[0] * 5])


def test_padding_takes_no_part_in_a_product(tensor):
    segments = geometric.Segments(tensor([0, -1, 0, -1], torch.int64), 2, padding_id=-1)
    data = tensor([0, inf, 3, nan])
    assert_equal(geometric.segment_prod(data, segments), [0, 1])
    assert_equal(gradient(lambda x: geometric.segment_prod(x, segments), data), [3, 0, 0, 0])
