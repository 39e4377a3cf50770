"""A short list of calls that between them reach every kind of kernel, for compute-sanitizer."""

from random import Random

import pytest
import torch
from cases import DTYPES, SCATTER_REDUCTIONS, check_against_oracle
from strategies import Call, Maker

# Single elements, rows without packs and with them, and rows wider than a block.
WIDTHS = [1, 3, 8, 64, 1100]


@pytest.fixture
def check(device):
    def run(name, *args, **kwargs):
        call = Call(name, list(args), kwargs)
        print(call)
        check_against_oracle(call, call.tensors(device), call.expected())

    return run


class Dense(Maker):
    def __init__(self):
        super().__init__(Random(0), 0, "exact", DTYPES)

    def laid_out(self, tensor):
        return tensor

    def skewed(self, count, size):
        """Ids with one hub, many small groups and some empty ones."""
        ids = self.integers(0, size, [count]) // 2 * 2
        return ids.masked_fill(self.integers(0, 2, [count]) == 0, size // 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [[65537], [33, 516], [35, 517], [3, 1100, 4], [9001, 3]], ids=str)
def test_dense(shape, dtype, check):
    m = Dense()
    x = m.data(shape, dtype)
    for other in (shape, shape[-1:], [*shape[:-1], 1]):
        check("maximum", x, m.data(other, dtype))
    for axes in {(0,), (len(shape) - 1,), tuple(range(len(shape))), tuple(range(0, len(shape), 2))}:
        check("sum", x, axis=list(axes))
        check("amax", x, axis=list(axes))


@pytest.mark.parametrize("reduce", SCATTER_REDUCTIONS)
@pytest.mark.parametrize("width", WIDTHS)
def test_through_an_index(width, reduce, check):
    m = Dense()
    for count, size in ((3, 2), (2, 13), (min(30_000 // width, 5000), 20)):
        arr, values = (m.data([rows, width], torch.float32, reduce) for rows in (size, count))
        ids = m.skewed(count * width, size).view(count, width)
        for index in (ids, ids[:, :1], ids[:, :1].sort(0).values):
            check("put_along_axis", arr, index, values, 0, reduce=reduce)


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_sorted_groups(width, prepared, check):
    m = Dense()
    edges = 70_000 // width
    options = {"prepared": True, "padding_id": 4} if prepared else {}
    for nodes in (3, edges // 10 + 3):
        options["out_size"] = nodes + 2
        src, dst = m.skewed(edges, nodes + 2), m.skewed(edges, nodes + 2)
        x, weights = m.data([nodes + 2, width], torch.float32), m.data([edges, 1], torch.float32)
        check("send_u_recv", x, src, dst, reduce_op="max", **options)
        check("send_ue_recv", x, weights, src, dst, message_op="mul", **options)
        check("segment_softmax", m.data([edges, width], torch.float64), dst, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("width", [32, 129, 1025])  # the last leaves a block of one column
def test_a_weight_for_each_row(width, dtype, check):
    m = Dense()
    for edges in (9, 300):
        src, dst = m.skewed(edges, 7), m.skewed(edges, 7)
        x, weights = m.data([7, width], dtype), m.data([edges, 1], dtype)
        check("send_ue_recv", x, weights, src, dst, message_op="mul", reduce_op="min")
        check("send_uv", x, weights[:7], src, dst, message_op="sub")
        check("maximum", weights, m.data([edges, width], dtype))
