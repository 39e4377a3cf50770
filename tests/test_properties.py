"""Random calls against the oracle."""

from random import Random

import pytest
import strategies
import torch
from cases import (
    DTYPES,
    SCATTER_REDUCTIONS,
    assert_close,
    assert_equal,
    check_against_oracle,
    is_data,
    of_data,
)

families = pytest.mark.parametrize("family", strategies.FAMILIES, ids=lambda f: f.__name__)


@families
def test_values_and_gradients(family, device, draws):
    for call in strategies.calls(family, draws, limit=75_000):
        check_against_oracle(call, call.tensors(device), call.expected())


def test_a_thousand_tied_messages_from_one_source(device):
    call = strategies.messages(strategies.Maker(Random(1069), 75_000, "exact", DTYPES))
    assert call.kwargs["reduce_op"] == "max" and call.args[2].unique().numel() == 1
    check_against_oracle(call, call.tensors(device), call.expected())


def calls_in_slabs():
    """Random calls seldom have enough cells to be cut into slabs."""
    m = strategies.Maker(Random(0), 0, "exact", DTYPES)
    for k, (shape, axis) in enumerate([([37, 4100], 1), ([1100, 150], 0), ([9, 500, 35], 1)]):
        for reduce in SCATTER_REDUCTIONS[k::3]:
            arr, values = (m.data(shape, torch.float32, reduce) for _ in "xy")
            args = [arr, m.integers(0, shape[axis], shape), values, axis]
            yield strategies.Call(
                "put_along_axis", args, {"reduce": reduce, "include_self": m.flip()}
            )
    points, cells = (
        m.integers(-9, 9, [4, 300, 33]).float().permute(0, 2, 1),
        torch.ones(4, 33, 1000),
    )
    for reduce in ("add", "mean"):
        ids = m.integers(0, 1000, [4, 1, 300])
        yield strategies.Call("put_along_axis", [cells, ids, points, 2], {"reduce": reduce})
    yield strategies.Call("segment_argmax", [points, ids[0, 0]], {"out_size": 1000, "axis": 2})
    for y in (m.integers(-9, 9, [1101, 15]).float(), torch.arange(15.0).expand(1101, 15)):
        yield strategies.Call("diagonal_scatter", [torch.ones(1101, 16, 17), y, 2, 1, 2])


def test_work_in_slabs():
    for call in calls_in_slabs():
        check_against_oracle(call, call.tensors(), call.expected())


@families
def test_forward_mode_is_the_transpose_of_reverse_mode(family, device, draws):
    for call in strategies.calls(family, draws, 75_000, dtypes=[torch.float64]):
        tensors = [
            t.double().nan_to_num(0, 5, -5) if is_data(t) else t for t in call.tensors(device)
        ]
        function, leaves = of_data(call, tensors)
        result = function(*leaves)
        if not is_data(result):
            continue
        tangents = [torch.randn_like(t) for t in leaves]
        cotangent = torch.randn_like(result)
        gradients = torch.autograd.grad(result, leaves, cotangent)
        dense = tuple(
            t.detach().contiguous() for t in leaves
        )  # a dual tensor cannot overlap itself
        tangent = torch.func.jvp(function, dense, tuple(tangents))[1]
        expected = sum((g * t).sum() for g, t in zip(gradients, tangents, strict=True))
        assert_close((tangent * cotangent).sum(), expected)


@pytest.mark.parametrize("family", [strategies.put_along_axis, strategies.index_add])
def test_in_place_gives_the_same_bits(family, device, draws):
    for call in strategies.calls(family, draws, limit=300_000, numbers="rough"):
        target, *rest = call.tensors(device)
        torch.use_deterministic_algorithms(True)  # the `device` fixture turns it off again
        expected = call(target, *rest)
        if 0 in target.stride():
            target = target.contiguous()
        assert call(target, *rest, name=call.name + "_") is target
        assert_equal(target, expected)
