"""Paddle's gather and scatter family: torch's order, coordinates, and bad calls."""

import pytest
import torch
from cases import assert_equal

import paddle_ops

X, ROWS = torch.arange(12.0).reshape(3, 4), torch.tensor([[2], [0]])


def test_torchs_order():
    expected = X.gather(0, ROWS)
    assert_equal(paddle_ops.gather(X, 0, ROWS), expected)
    assert_equal(paddle_ops.gather(input=X, dim=0, index=ROWS), expected)
    assert_equal(paddle_ops.gather(X, 0, index=ROWS, out=torch.empty(2, 1)), expected)
    assert_equal(paddle_ops.gather(X, ROWS, torch.tensor(0), "name"), X[[2, 0]])
    assert_equal(paddle_ops.scatter(X, 1, ROWS, -X), X.scatter(1, ROWS, -X))
    assert_equal(paddle_ops.scatter(X, 1, ROWS, -X, "add"), X.scatter_add(1, ROWS, -X))
    assert_equal(paddle_ops.scatter(X, dim=1, index=ROWS, value=7), X.scatter(1, ROWS, 7))
    target = X.clone()
    assert paddle_ops.scatter_(target, 1, ROWS, src=-X) is target
    assert_equal(target, X.scatter(1, ROWS, -X))


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ([0, 4], "4 .* axis 1 of size 4"),
        ([1, -5], "-5 .* axis 1"),
        ([3, -4], "3 .* axis 0 of size 3"),
    ],
)
def test_a_coordinate_is_checked_against_its_own_axis(point, message):
    index, updates = torch.tensor([[0, 0], point]), torch.ones(2)
    for call in (
        lambda: paddle_ops.gather_nd(X, index),
        lambda: paddle_ops.scatter_nd_add(X, index, updates),
        lambda: paddle_ops.scatter_nd(index, updates, X.shape),
    ):
        with pytest.raises(IndexError, match=f"index {message}.*, in index"):
            call()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_many_points(dtype):
    x, points = torch.randn(7, 5, 9), torch.randint(-5, 5, [3, 70_001, 3], dtype=dtype)
    assert_equal(paddle_ops.gather_nd(x, points), x[points.unbind(-1)])
    points[2, -1, 1] = 5  # whose position in the flat array is in range
    with pytest.raises(IndexError, match=r"index 5 .* axis 1 of size 5"):
        paddle_ops.gather_nd(x, points)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "gather: index must have shape", lambda x: paddle_ops.gather(x, ROWS.T)),
        (ValueError, "equally many rows", lambda x: paddle_ops.index_sample(x, ROWS)),
        (ValueError, "coordinates", lambda x: paddle_ops.gather_nd(x, ROWS.expand(2, 3))),
        (ValueError, "a row of x", lambda x: paddle_ops.scatter_(x, ROWS, X[:1])),
        (ValueError, "a row of x", lambda x: paddle_ops.scatter_(x, ROWS, X[:, :1])),
        (IndexError, "scatter_: index 3", lambda x: paddle_ops.scatter_(x, ROWS.flip(0) + 1, -X)),
        (TypeError, "dtype", lambda x: paddle_ops.scatter_(x, ROWS, X.double())),
        (TypeError, "src or value", lambda x: paddle_ops.scatter_(x, 0, ROWS)),
        (TypeError, "reduce", lambda x: paddle_ops.scatter_(x, ROWS, X, reduce="add")),
        (ValueError, r"shape \[2, 4\]", lambda x: paddle_ops.scatter_nd_add(x, ROWS, X)),
        (ValueError, "negative", lambda x: paddle_ops.scatter_nd(ROWS, X[0, :2], [-1])),
    ],
)
def test_a_bad_call_changes_nothing(error, message, call):
    with pytest.raises(error, match=message):
        call(target := X.clone())
    assert_equal(target, X)
