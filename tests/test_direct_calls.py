"""torch.ops.paddle_ops.* with wrong arguments: each call raises, or agrees with its fake kernel."""

import random

import pytest
import torch
from cases import DIFFERENTIABLE, DTYPES, each, operator_calls

import paddle_ops

WORDS = ["assign", "add", "sub", "mul", "div", "mean", "amax", "all", "copy", "select", "nonsense"]


def spoiled(argument, draw):
    """Another value of the same kind."""
    if isinstance(argument, torch.Tensor):
        shape, dtype = list(argument.shape), argument.dtype
        change = draw.randrange(8)
        if change == 7:
            return argument.to("meta")
        if change == 6:  # vast, but with no elements
            shape[:2] = draw.sample([0, 2**45], 2)
            return argument.new_zeros(()).expand(shape)
        if change == 5:
            strides = [draw.randrange(4) for _ in shape]
            memory = torch.randint(2, [1 + 3 * sum(shape)]).to(dtype)
            return memory.as_strided(shape, strides)
        if change == 0:
            dtype = draw.choice([*DTYPES, torch.uint16])
        elif change == 1:
            shape.insert(draw.randint(0, len(shape)), draw.randrange(4))
        elif change == 2 and shape:
            shape.pop(draw.randrange(len(shape)))
        elif change == 3 and shape:
            shape[draw.randrange(len(shape))] = draw.choice([0, 1, 2, 7, 40])
        return torch.randint(-1, draw.choice([1, 2, 50]), shape).to(dtype)
    if isinstance(argument, list):
        return [draw.choice([-1, 0, 1, 2, 3, 2**62]) for _ in range(draw.randrange(4))]
    if isinstance(argument, bool):
        return not argument
    if isinstance(argument, int):
        return draw.choice([-(2**63), -3, -1, 0, 1, 2, 2**63 - 1])
    return draw.choice(WORDS) if isinstance(argument, str) else argument


@each(DIFFERENTIABLE)
def test_spoiled_arguments(case, draws):
    draw, refused = random.Random(case.label), 0
    calls = operator_calls(case, "cpu")
    for op, original in calls.items():
        for _ in range(len(draws) // 2):
            args = [a.detach().clone() if isinstance(a, torch.Tensor) else a for a in original]
            for k in draw.sample(range(len(args)), k=draw.randint(1, 2)):
                args[k] = spoiled(args[k], draw)
            try:
                result = op(*args)
            except (RuntimeError, ValueError, IndexError):
                refused += 1
                continue
            fake = op(*(a.to("meta") if isinstance(a, torch.Tensor) else a for a in args))
            described = torch.utils._pytree.tree_map_only(
                torch.Tensor, lambda t: (t.shape, t.dtype), [result, fake]
            )
            assert described[0] == described[1], (op, args)
    assert refused or not calls


@pytest.mark.parametrize("size", [2**20, 2**40])
def test_result_too_large_to_hold(size):
    x, index = torch.zeros(()).expand(2, size), torch.zeros((), dtype=torch.int64).expand(2**40)
    with pytest.raises((RuntimeError, ValueError), match=r"cannot allocate|out of range"):
        torch.ops.paddle_ops.gather(x, index, 0)


def test_out_of_memory_has_torchs_type():
    x = torch.zeros(1, 1, requires_grad=True).expand(2, 2**30)
    index = torch.zeros((), dtype=torch.int64).expand(2**20)
    for call in (
        lambda: paddle_ops.index_select(x, index),
        lambda: paddle_ops.index_select(x.detach(), index),
        lambda: torch.ops.paddle_ops.gather(x, index, 0),
        lambda: paddle_ops.index_select(x[:1].expand(2**20, -1), index[:0]).sum().backward(),
    ):
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            call()


def test_sizes_whose_product_overflows():
    one, index = torch.zeros(1, 1, 1), torch.zeros(1, dtype=torch.int64)
    ops, shape = torch.ops.paddle_ops, [2**32, 2**32, 1]
    for call in (
        lambda: ops.maximum(one.expand(2**32, 1, 1), one.expand(1, 2**32, 1), True),
        lambda: ops.spread(one, shape, [0, 1], True, False),
        lambda: ops.spread(one, [2**31, 2**31, 1], [0, 1], True, False),  # only the bytes do
        lambda: ops.gather_vjp(one, index, 0, shape),
        lambda: ops.scatter(one.expand(1, 2**32, 1), index.expand(2**32), one, 0, "add"),
        lambda: ops.message(one, None, None, None, index, 0, shape, "copy", "add"),
        lambda: ops.segment_softmax(one.expand(1, 4, 1), index, 0, 2**62),
    ):
        with pytest.raises((RuntimeError, ValueError), match=r"cannot allocate|out of range"):
            call()


def test_an_endless_index_with_nothing_to_gather_returns_at_once():
    index = torch.zeros((), dtype=torch.int64).expand(2**60)
    assert torch.ops.paddle_ops.gather(torch.ones(3, 0), index, 0).shape == (2**60, 0)
