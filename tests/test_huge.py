"""Each kind of loop past 2^31 elements, where a 32-bit offset or count would wrap."""

import pytest
import torch
from cases import assert_equal

import paddle_ops
from paddle_ops import geometric

pytestmark = pytest.mark.huge

SIZE = 2**31 + 5
ROWS, WIDTH = 2**21 + 3, 1024


@pytest.fixture
def tensor(device):
    return lambda data, dtype=torch.int64: torch.tensor(data, dtype=dtype, device=device)


@pytest.fixture
def rows(device):
    """Zeros, but for a 7 at the very end."""
    x = torch.zeros(ROWS, WIDTH, dtype=torch.uint8, device=device)
    x[-1, -1] = 7
    return x


def ends_in(result, total):
    """Whether all of its sum, which must be this, is in the last element."""
    return (paddle_ops.sum(result).item(), result.view(-1)[-1].item()) == (total, total)


def test_far_cells(tensor, device):
    x, index = torch.zeros(SIZE, dtype=torch.uint8, device=device), tensor([SIZE - 1, -2])
    paddle_ops.index_add_(x, index, 0, tensor([3, 4], torch.uint8))
    paddle_ops.put_along_axis_(x, index - 2, 9, 0)
    assert_equal(x[-5:], [0, 9, 9, 4, 3])
    assert_equal(paddle_ops.index_select(x, index), [3, 4])
    assert_equal(paddle_ops.sum(x), 25)
    assert_equal(paddle_ops.maximum(x, 1)[-5:], [1, 9, 9, 4, 3])


def test_reductions(rows):
    for axis in (0, 1):
        assert ends_in(paddle_ops.amax(rows, axis), 7)
    assert ends_in(paddle_ops.sum(rows.view(-1, 2), 0), 7)
    assert ends_in(paddle_ops.amax(rows.view(-1, 2), 1), 7)


def test_transposed_maximum_and_diagonal(rows, tensor):
    assert ends_in(paddle_ops.minimum(rows.T, tensor(5, torch.uint8).expand(WIDTH, ROWS)).T, 5)
    ones = tensor(1, torch.uint8).expand(WIDTH)
    result = paddle_ops.diagonal_scatter(rows, ones, WIDTH - ROWS)
    assert (paddle_ops.sum(result), result[-1, -1], result[-WIDTH, 0]) == (WIDTH, 1, 1)


def test_far_members(rows, device):
    places = torch.arange(ROWS, device=device)
    ids = places // (ROWS - 1)
    assert ends_in(paddle_ops.index_select(rows, places), 7)
    assert ends_in(paddle_ops.put_along_axis(rows[:2], ids[:, None], rows, 0), 7)
    assert ends_in(geometric.segment_sum(rows, ids), 7)
    assert ends_in(geometric.send_u_recv(rows, places, ids, "max", 2), 7)
    assert ends_in(geometric.send_uv(rows, rows[:1], places, ids * 0), 7)
    assert_equal(geometric.segment_argmax(rows, ids)[:, -1], [0, ROWS - 1])


def test_far_members_of_sorted_groups(rows, device):
    places = torch.arange(ROWS, device=device)
    graph = geometric.Graph(places, places % 5, (ROWS, 5))
    assert_equal(graph.send_u_recv(rows, "max")[(ROWS - 1) % 5, -1], 7)
    assert_equal(paddle_ops.sum(geometric.segment_sum(rows, graph.dst)), 7)
    assert ends_in(graph.reverse().send_u_recv(rows[-1:].expand(5, WIDTH))[-1:], 7)


def test_an_index_that_long(tensor):
    index, values = tensor(0, torch.int32).expand(SIZE), tensor(3, torch.uint8).expand(SIZE)
    assert_equal(paddle_ops.take_along_axis(values[:1], index, 0)[-2:], [3, 3])
    assert_equal(geometric.segment_mean(values, index, out_size=1), [3])


def test_that_many_ties(tensor):
    x = tensor(1, torch.bfloat16).expand(2**31).requires_grad_()
    shares = torch.autograd.grad(paddle_ops.amax(x), x)[0]
    assert_equal(shares[[0, -1]], [2.0**-31] * 2)


def test_scan(tensor):
    values = tensor(1, torch.bfloat16).expand(ROWS, WIDTH).requires_grad_()
    arr, index = values.detach()[:1], tensor(0).expand(ROWS, 1)
    result = paddle_ops.put_along_axis(arr, index, values, 0)
    assert ends_in(paddle_ops.sum(torch.autograd.grad(result, values, arr)[0], 1), WIDTH)
