"""Spellings that work, and bad input, which raises a clear error and changes nothing."""

import importlib
import pickle

import numpy as np
import pytest
import torch
from cases import SCATTER_REDUCTIONS, assert_equal

import paddle_ops as P
from paddle_ops import geometric as G

X = torch.arange(6.0).view(2, 3)
ROWS = torch.tensor([1, 0])
FULL = torch.tensor([[1, 0, 1]])


def test_torch_spellings():
    put = P.put_along_axis(X, FULL, X[:1], 0, "add")
    assert_equal(
        P.put_along_axis(input=X, index=FULL, src=X[:1], dim=0, reduce="sum", name="n"), put
    )
    assert_equal(P.take_along_axis(input=X, index=FULL, dim=0), [[3, 1, 5]])
    for selected in (
        P.index_select(X, 1, ROWS),
        P.index_select(X, 1, index=ROWS),
        P.index_select(input=X, dim=1, index=ROWS),
        P.index_select(X, ROWS, np.int32(1)),
        P.index_select(X, ROWS, torch.tensor(-1)),
    ):
        assert_equal(selected, [[1, 0], [4, 3]])
    for added in (
        P.index_add(X, 0, ROWS, X),
        P.index_add(X, 0, ROWS, source=X),
        P.index_add(X, 0, index=ROWS, source=X),
        P.index_add_(X.clone(), dim=0, index=ROWS, source=X),
    ):
        assert_equal(added, [[3, 5, 7]] * 2)
    assert_equal(P.sum(X, 0, True), [[3, 5, 7]])
    assert_equal(P.amax(input=X, dim=np.array([0, 1])), 5)
    assert_equal(P.minimum(input=X[0], other=np.float32(1)), [0, 1, 1])
    assert_equal(torch.ops.paddle_ops.diagonal(X, 1), [1, 5])


def test_paddle_spellings():
    for dtype in (np.float64, np.dtype("float64")):
        assert P.sum(X, dtype=dtype).dtype == torch.float64
    column = ROWS[:, None]
    assert_equal(G.segment_sum(X, column, "name"), X.flip(0))
    assert_equal(G.segment_sum(src=X, index=ROWS, dim=0), X.flip(0))
    assert_equal(G.send_u_recv(X, column, column.flip(0), "sum", None, "name"), X.flip(0))
    assert_equal(P.maximum(X, 9, None), X * 0 + 9)
    assert_equal(P.mean(X, None, False, "name"), 2.5)
    assert_equal(P.prod(X, 0, False, None, None, "name"), [0, 4, 10])
    for values in ([[7, 8, 9]], [7.0, np.int8(8), 9], np.arange(9, 6, -1)[::-1]):
        for x in (X, X.to(torch.uint8)):
            assert_equal(P.put_along_axis(x, FULL, values, 0), [[0, 8, 2], [7, 4, 9]])


def test_modules_show_their_api_alone():
    for module in (P, G, importlib.import_module("paddle_ops.distributed")):
        shown = {name for name in dir(module) if not name.startswith("_")}
        assert shown == set(getattr(module, "__all__", ()))


@pytest.mark.parametrize(
    "path",
    [
        "indexing.index_add",
        "reduction.sum",
        "elementwise.maximum",
        "diagonals.diagonal",
        "geometric.send_uv",
    ],
)
def test_functions_that_earlier_releases_pickled(path):
    module, name = path.split(".")
    function = pickle.loads(f"cpaddle_ops.{module}\n{name}\n.".encode())
    assert function is getattr(G if module == "geometric" else P, name)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "names", [("add", "sum"), ("mul", "multiply", "prod"), ("amax", "max"), ("amin", "min")]
)
def test_names_of_reductions(names):
    first, *rest = (P.put_along_axis(X, FULL, 2, 0, name) for name in names)
    for other in rest:
        assert_equal(other, first)


@pytest.mark.parametrize(
    ("name", "x", "dtype", "expected"),
    [
        ("sum", torch.tensor([60000, 60000]).half(), "float32", 120000),
        ("mean", torch.tensor([1, 1 + 2**-23]), torch.float64, 1 + 2**-24),
        ("prod", torch.tensor([300, 300]).half(), "float32", 90000),
        ("sum", torch.tensor([1.7, 1.7]), "int32", 2),
        ("sum", torch.tensor([200, 100]), "uint8", 44),
        ("sum", torch.tensor([-1, 1] * 128), "bool", True),
        ("sum", torch.tensor([True, True]), "int64", 2),
        ("mean", torch.tensor([True, False]), "float32", 0.5),
        ("sum", torch.tensor([257.0, 257, 257]), "bfloat16", 768),
    ],
)
def test_dtype_casts_first(name, x, dtype, expected):
    result = getattr(P, name)(x, dtype=dtype)
    assert str(result.dtype).endswith(str(dtype))
    assert result.item() == expected


def test_gradient_through_a_wider_dtype():
    x = torch.ones(4, dtype=torch.float16, requires_grad=True)
    P.mean(x, dtype="float64").backward()
    assert_equal(x.grad, torch.full_like(x, 0.25))


def test_maximum_promotes_as_torch_does():
    assert_equal(P.maximum(X[0].half(), torch.tensor(1.0).double()), torch.tensor([1, 1, 2]).half())
    assert_equal(P.maximum(ROWS, 0.5), torch.tensor([1, 0.5]))
    assert_equal(P.minimum(ROWS.to(torch.uint8), -ROWS.to(torch.int8)), -ROWS.to(torch.int16))
    assert_equal(P.maximum(1, 2.5), torch.tensor(2.5))


def test_autocast_promotes():
    with torch.autocast("cpu"):
        assert P.index_add(X.bfloat16(), ROWS, 0, X).dtype == torch.float32
        assert P.put_along_axis(X, FULL, X[:1].half(), 0).dtype == torch.float32
        assert_equal(
            P.index_add_(X.bfloat16(), ROWS, 0, X), torch.tensor([[3, 5, 7]] * 2).bfloat16()
        )
        with pytest.raises(TypeError, match="dtype"):
            P.index_add(X, ROWS, 0, X.long())


BAD = [
    (
        TypeError,
        "indices must be int32 or int64",
        lambda x: P.put_along_axis_(x, FULL.float(), 1, 0),
    ),
    (TypeError, "index must be int32 or int64", lambda x: P.index_select(x, ROWS.to(torch.uint8))),
    (TypeError, "index must be a tensor", lambda x: P.index_select(x, [0])),
    (TypeError, "values has dtype", lambda x: P.put_along_axis_(x, FULL, x[:1].double(), 0)),
    (TypeError, "values must be a number", lambda x: P.put_along_axis_(x, FULL, "1", 0)),
    (TypeError, "value has dtype", lambda x: P.index_add_(x, ROWS, 0, x.half())),
    (TypeError, "axis must be an integer", lambda x: P.index_select(x, ROWS, 1.0)),
    (TypeError, "both axis= and", lambda x: P.index_select(x, ROWS, axis=0, dim=0)),
    (TypeError, "multiple values for argument 'x'", lambda x: P.sum(x, input=x)),
    (TypeError, "unexpected keyword", lambda x: P.put_along_axis(x, FULL, 1, 0, out=x)),
    (TypeError, "dense", lambda x: P.index_select(x.to_sparse(), ROWS)),
    (TypeError, "dense", lambda x: P.sum(torch.nested.as_nested_tensor([x], layout=torch.jagged))),
    (TypeError, "not supported", lambda x: P.sum(x.to(torch.uint16))),
    (TypeError, "use amax", lambda x: P.max(x, dim=0)),
    (TypeError, "use amin", lambda x: P.min(x, dim=0)),
    (TypeError, "dtype must be", lambda x: P.sum(x, dtype="float")),
    (TypeError, "keepdim", lambda x: P.mean(x, 0, "float32")),
    (TypeError, "out has dtype", lambda x: P.index_select(x.double(), ROWS, out=x)),
    (TypeError, "y has dtype", lambda x: P.diagonal_scatter(x, ROWS)),
    (ValueError, "assign, add, sum", lambda x: P.put_along_axis_(x, FULL, 1, 0, "total")),
    (ValueError, r"\[2\] must have the rank.*\[2, 3\]", lambda x: P.put_along_axis_(x, ROWS, 1, 0)),
    (ValueError, r"\[1, 2\] does not broadcast", lambda x: P.put_along_axis_(x, FULL[:, :2], 1, 0)),
    (ValueError, r"values of shape \[2, 3\]", lambda x: P.put_along_axis_(x, FULL, x, 0)),
    (ValueError, "than values", lambda x: P.put_along_axis_(x, FULL, x[:, :1], 0, broadcast=False)),
    (ValueError, "rank of indices", lambda x: P.put_along_axis_(x, FULL, x[0], 0, broadcast=False)),
    (ValueError, "than arr", lambda x: P.take_along_axis(x[:, :1], FULL, 0, broadcast=False)),
    (ValueError, "do not broadcast", lambda x: P.take_along_axis(x, FULL[:, :2], 0)),
    (ValueError, "2.7", lambda x: P.put_along_axis(x.int(), FULL, 2.7, 0)),
    (ValueError, "300", lambda x: P.put_along_axis(x.byte(), FULL, 300, 0)),
    (ValueError, "nan", lambda x: P.put_along_axis(x.int(), FULL, float("nan"), 0)),
    (ValueError, "1j", lambda x: P.put_along_axis_(x, FULL, 1j, 0)),
    (ValueError, "alpha is 0.5", lambda x: P.index_add(x.int(), ROWS, 0, x.int(), 0.5)),
    (ValueError, r"\[n, 1\]", lambda x: P.index_select(x, FULL)),
    (ValueError, "1-D", lambda x: P.index_add_(x, ROWS[:, None], 0, x)),
    (ValueError, r"value must have shape \[2, 3\]", lambda x: P.index_add_(x, ROWS, 0, x[:1])),
    (ValueError, r"out has shape \[3\]", lambda x: P.index_select(x[0], ROWS.repeat(2), out=x[0])),
    (ValueError, r"out has shape \[2\]", lambda x: P.sum(x, 0, out=x[0, :2])),
    (ValueError, "out is on meta", lambda x: P.index_select(x, ROWS, out=x.to("meta"))),
    (ValueError, "twice", lambda x: P.sum(x, [0, -2])),
    (ValueError, "no elements", lambda x: P.amax(x[:0], 0)),
    (ValueError, "no elements", lambda x: P.mean(x[:0].int())),
    (ValueError, r"\[2, 3\] and y of shape \[2\]", lambda x: P.maximum(x, x[:, 0])),
    (ValueError, "both dimension 1", lambda x: P.diagonal(x, 0, 1, -1)),
    (ValueError, "two dimensions", lambda x: P.diagonal(x[0])),
    (ValueError, r"y must have shape \[2\]", lambda x: P.diagonal_scatter(x, x[0, :1])),
    (
        IndexError,
        r"axis 2 is out of range for shape \[2, 3\]",
        lambda x: P.index_select(x, ROWS, 2),
    ),
    (TypeError, "must be floating", lambda x: G.segment_softmax(x.int(), ROWS)),
    (TypeError, "segment_ids must be int32", lambda x: G.segment_sum(x, ROWS.float())),
    (TypeError, "y has dtype", lambda x: G.send_uv(x, x.double(), ROWS, ROWS)),
    (ValueError, "must have the length 3", lambda x: G.segment_sum(x, ROWS, axis=1)),
    (ValueError, r"segment_ids must have shape \[n\]", lambda x: G.segment_max(x, FULL)),
    (ValueError, "must not be negative", lambda x: G.send_u_recv(x, ROWS, ROWS, out_size=-1)),
    (ValueError, "add, sum, mean, amax", lambda x: G.send_u_recv(x, ROWS, ROWS, "mul")),
    (ValueError, "add, sub, mul, div", lambda x: G.send_uv(x, x, ROWS, ROWS, "pow")),
    (ValueError, "length 2 of src_index", lambda x: G.send_u_recv(x, ROWS, ROWS[:1])),
    (ValueError, "length 1 of y", lambda x: G.send_ue_recv(x, x[:1], ROWS, ROWS)),
    (ValueError, "after their first", lambda x: G.send_uv(x, x[:, :2], ROWS, ROWS)),
    (ValueError, "at least one dimension", lambda x: G.send_u_recv(x[0, 0], ROWS, ROWS)),
    (IndexError, "index -1 .* size 1", lambda x: G.segment_sum(x, -ROWS)),
    (IndexError, "index -2 .* size 0", lambda x: G.segment_argmax(x, -ROWS - 1)),
    (IndexError, "index 1 .* size 1", lambda x: G.segment_softmax(x, ROWS, out_size=1)),
    (IndexError, "index -1 .* size 2", lambda x: G.send_u_recv(x, -ROWS, ROWS)),
    (IndexError, "index -1 .* size 2", lambda x: G.send_uv(x[:, 0], x[:, 0], ROWS, -ROWS)),
    (IndexError, "index 2 .* size 2", lambda x: G.send_ue_recv(x, x, ROWS, ROWS + 1)),
    (IndexError, "index 2 .* size 2", lambda x: G.send_u_recv(x[:, :0], ROWS + 1, ROWS)),
    (IndexError, "index 1 .* size 0", lambda x: G.send_u_recv(x, ROWS, ROWS, out_size=0)),
    (
        IndexError,
        "size 2, in src_index$",
        lambda x: G.send_u_recv(x, ROWS + 1, ROWS + 1, out_size=3),
    ),
    (IndexError, "size 2, in dst_index$", lambda x: G.send_u_recv(x, ROWS, ROWS + 1)),
    (IndexError, "size 2, in dst_index$", lambda x: G.send_uv(x, x, ROWS, ROWS + 1)),
    (IndexError, "size 1, in segment_ids$", lambda x: G.segment_max(x, ROWS, out_size=1)),
    (IndexError, "size 2, in indices$", lambda x: P.put_along_axis_(x, FULL + 1, 1, 0)),
    (IndexError, "size 2, in index$", lambda x: P.index_select(x, ROWS + 1)),
    (TypeError, "positional", lambda x: G.segment_sum(x, ROWS, 5)),
    (TypeError, "positional", lambda x: P.maximum(x, 9, x)),
    (ValueError, "different lengths", lambda x: P.put_along_axis_(x, FULL, [[1], [1, 2]], 0)),
    (ValueError, "2.5", lambda x: P.put_along_axis(x.int(), FULL, [1, 2.5, 3], 0)),
    (
        ValueError,
        "cannot hold",
        lambda x: P.put_along_axis(x.byte(), FULL, np.array([1, -1, 3]), 0),
    ),
    (ValueError, "different devices", lambda x: P.index_select(x, ROWS.to("meta"))),
    (IndexError, "axis 1 is out of range", lambda x: P.sum(x[0, 0], 1)),
    (IndexError, "index -4 .* axis 1 of size 3", lambda x: P.index_select(x, ROWS - 4, 1)),
    (IndexError, "index 2 .* size 2", lambda x: P.index_select(X, 1 - ROWS + 1, out=x)),
    (IndexError, "index 2 .* size 2", lambda x: P.index_add(X, 1 - ROWS + 1, 0, X, out=x)),
    (IndexError, "index 1 .* size 0", lambda x: P.index_add(x[:0], ROWS, 0, x)),
    (IndexError, "index 1 .* size 0", lambda x: P.index_select(x[:0], ROWS)),
    (IndexError, "index 9 .* size 3", lambda x: P.index_select(x[:0], ROWS * 9, 1)),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD, ids=[row[1] for row in BAD])
def test_bad_input(error, message, call):
    x = X.clone()
    with pytest.raises(error, match=message) as raised:
        call(x)
    assert str(raised.value).split(":")[0].split("(")[0] in call.__code__.co_names
    assert_equal(x, X)


@pytest.mark.parametrize("bad", [9, -5, 2**32, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("count", [4, 200_000])
@pytest.mark.parametrize("reduce", SCATTER_REDUCTIONS)
def test_bad_index_anywhere(reduce, count, bad):
    x, index = torch.zeros(4), torch.arange(count) % 4
    index[-2] = bad
    for call in (
        lambda: P.put_along_axis_(x, index, 1, 0, reduce),
        lambda: P.put_along_axis(x, index, 1, 0, reduce),
        lambda: P.put_along_axis(x[:, None].expand(4, 9), index[:, None], 1, 0, reduce),
        lambda: P.take_along_axis(x, index, 0),
    ):
        with pytest.raises(IndexError, match=f"index {bad} is out of range for axis 0 of size 4"):
            call()
    assert not x.any()


def test_bad_id_that_is_read_ahead():
    index = torch.arange(500).index_fill(0, torch.tensor(200), 2**62)
    with pytest.raises(IndexError, match=f"index {2**62} is out of range"):
        P.put_along_axis(torch.zeros(600_000), index, torch.ones(500), 0, "add")
