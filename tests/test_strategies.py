"""Each strategy of a reduction through an index: an input that forces it, against the oracle."""

from random import Random

import pytest
import strategies
import torch
from cases import assert_close, assert_equal, bits, check_against_oracle, up_to_second_order

from paddle_ops import geometric

F32, F64, BF16, I32 = torch.float32, torch.float64, torch.bfloat16, torch.int32

# reduce, dtype, ids, cells, row, whether the ids ascend, and the strategy
FORCED = [
    ("add", F32, 100, 10, 3, False, "as given, output"),
    ("add", BF16, 100, 10, 3, False, "as given, narrow"),
    ("add", F32, 3000, 2, 3, False, "as given, wide"),
    ("add", F32, 2000, 10, 40, False, "as given, output"),
    ("mean", F32, 100, 10, 3, False, "as given, narrow"),
    ("mean", F32, 100, 10, 1, False, "as given, tally"),
    ("add", BF16, 10, 100, 3, False, "named cells, narrow"),
    ("mean", I32, 10, 100, 3, False, "named cells, wide"),
    ("assign", F32, 100, 10, 3, False, "last members, output"),
    ("assign", F32, 100, 20, 3, False, "as given, output"),
    ("add", F32, 2500, 2, 33, False, "sorted groups, output"),
    ("amax", BF16, 1100, 900, 33, False, "sorted groups, output"),
    ("amin", F64, 17000, 900, 1, True, "sorted groups, output"),
    ("add", BF16, 300, 40, 130, False, "sorted groups, narrow"),
    ("mean", F32, 2500, 2, 35, False, "sorted groups, narrow"),
    ("mean", I32, 6000, 70, 3, True, "sorted groups, wide"),
]


@pytest.mark.parametrize("row", FORCED, ids=lambda row: f"{row[0]}: {row[-1]}")
@pytest.mark.parametrize("include_self", [True, False])
def test_forced(include_self, row, request):
    reduce, dtype, count, size, width, ascends, name = row
    if request.config.getoption("--cuda-on-host"):
        pytest.skip("these inputs force the CPU's choices")
    m = strategies.Maker(Random(0), 0, "exact", [])
    x, values = (m.integers(-3, 4, [n, width]).to(dtype) for n in (size, count))
    index = m.integers(0, size, [count, 1])
    index = index.sort(0).values if ascends else index
    assert torch.ops.paddle_ops._strategy(x, index, values, 0, reduce) == name
    options = {"reduce": reduce, "include_self": include_self}
    call = strategies.Call("put_along_axis", [x, index, values, 0], options)
    check_against_oracle(call, call.tensors(), call.expected())


@pytest.mark.parametrize("width", [1, 20, 300])
def test_a_hub_is_accurate_and_has_the_same_bits_on_any_threads(width):
    count = 2_000_000 // width
    values, ids = torch.full((count, width), 2.0**-25), torch.ones(count, dtype=torch.int64)
    values[0], ids[-7:] = 1, torch.arange(7)
    segments = geometric.Segments(ids)
    exact = torch.zeros(7, width, dtype=F64).index_add(0, ids, values.double())
    assert_close(geometric.segment_sum(values, segments), exact.float(), rtol=1e-4, atol=0)
    call = strategies.Call("segment_softmax", [torch.randn(count, width), ids], {"prepared": True})
    runs = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        runs.append(torch.cat([bits(t) for t in up_to_second_order(call)]))
    assert_equal(*runs)
