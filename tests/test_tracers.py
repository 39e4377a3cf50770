"""A traced call gives eager's result for other numbers and sizes too, or is refused."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from cases import CASES, Module, assert_close, assert_equal, each, needs_jit_trace, operator_calls
from torch.fx.experimental.proxy_tensor import make_fx

import paddle_ops as P
from paddle_ops import geometric as G

INDEX = torch.tensor([0, 0])

# Each number is used in arithmetic too, which is when Inductor's cache can miss a change.
WITH_NUMBERS = {
    "index_add": lambda x, s: P.index_add(x * s, INDEX, 0, x[:2], alpha=s),
    "index_add_": lambda x, s: P.index_add_(x * s, INDEX, 0, x[:2], alpha=s),
    "put": lambda x, s: P.put_along_axis(x * s, INDEX, s, 0, "add"),
    "maximum": lambda x, s: P.maximum(x * s, s),
    "minimum": lambda x, s: P.minimum(s, x * s),
}
WITH_SIZES = {
    "segment": lambda x, n: G.segment_sum(x[:2] * n, INDEX, out_size=n),
    "send": lambda x, n: G.send_u_recv(x * n, INDEX, INDEX, out_size=n),
    "diagonal": lambda x, n: P.diagonal(x.expand(9, 3) * n, -n),
    "diagonal_scatter": lambda x, n: P.diagonal_scatter(x.expand(9, 3), x * n, -n),
    "axis": lambda x, n: P.sum(x.expand(2, 4, 3) * n, n % 3),
}


def same_as_eager(function, dtype, numbers, **options):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, **options)
    for number in numbers:
        x = torch.tensor([-1, 2, 3], dtype=dtype)
        x.requires_grad_(x.is_floating_point())
        results = [f(x, number) for f in (compiled, function)]
        assert_close(*results)
        if x.requires_grad:
            assert_close(*(torch.autograd.grad(r.square().sum(), x) for r in results))


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("name", WITH_NUMBERS)
def test_a_schedule_of_floats_needs_no_recompiling(name, dynamic):
    # More values than Dynamo would recompile for.
    schedule = [1.5 + k / 3 for k in range(12)] + [1.0, 0.0, -0.1]
    same_as_eager(WITH_NUMBERS[name], torch.float32, schedule, dynamic=dynamic)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64, torch.complex64], ids=str)
@pytest.mark.parametrize("name", WITH_NUMBERS)
def test_other_kinds_of_number(name, dtype):
    if not (dtype.is_complex and "imum" in name):
        same_as_eager(WITH_NUMBERS[name], dtype, range(2, 14), backend="aot_eager")
    if dtype.is_floating_point:
        numbers = [np.float64(0.1), np.float64(0.2), np.float32(3), True]
        same_as_eager(WITH_NUMBERS[name], dtype, numbers, backend="aot_eager")
    if dtype.is_complex and "imum" not in name:
        same_as_eager(WITH_NUMBERS[name], dtype, [0.5, 1.5, 2.5, 1j, 2j], backend="aot_eager")


@pytest.mark.parametrize("name", WITH_SIZES)
def test_changing_sizes_and_axes(name):
    same_as_eager(WITH_SIZES[name], torch.float32, [2, 3, 4, 5])


def test_a_compiled_alpha_gives_the_same_bits():
    torch.compiler.reset()
    compiled = torch.compile(P.index_add, fullgraph=True, dynamic=True)
    x, value = torch.zeros(1, dtype=torch.float16), torch.full([2], 60000, dtype=torch.float16)
    for alpha in (1e-9, 0.3):
        assert_equal(compiled(x, INDEX, 0, value, alpha), P.index_add(x, INDEX, 0, value, alpha))


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize(("good", "bad"), [([2.0, 3.0, 4.0, 5.0], 2.5), ([2, 3, 4, 5], 300)])
def test_a_compiled_number_is_checked(good, bad, dynamic):
    x = torch.ones(2, dtype=torch.uint8)
    for function in (
        lambda s: (P.put_along_axis(x, INDEX, s, 0), x * s),
        lambda s: (P.index_add(x, INDEX, 0, x, s), x * s),
    ):
        torch.compiler.reset()
        compiled = torch.compile(function, dynamic=dynamic)
        for number in good:
            assert_close(compiled(number), function(number))
        with pytest.raises(ValueError, match="cannot hold"):
            compiled(bad)


def everything(x, s):
    integers = P.put_along_axis(x.long(), INDEX, s * 2, 0)
    return torch.cat([integers, *(function(x, s) for function in WITH_NUMBERS.values())])


def test_the_cache_on_disk_gives_no_number_of_another_process(tmp_path):
    environment = os.environ | {
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "1",
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "1",
    }
    for number in (1.5, 2.5):
        output = subprocess.check_output([sys.executable, __file__, str(number)], env=environment)
        x = torch.tensor([-1.0, 2, 3])
        expected = [everything(x, number), WITH_NUMBERS["index_add"](x, number)]
        assert json.loads(output) == [t.tolist() for t in expected]


def test_a_compiled_target_that_overlaps_itself():
    torch.compiler.reset()
    memory = torch.zeros(5)
    with pytest.raises(ValueError, match="overlaps itself"):
        torch.compile(P.index_add_)(memory.unfold(0, 3, 1), INDEX, 0, torch.ones(2, 3))
    assert not memory.any()


@each(CASES)
def test_make_fx(case):
    graph = make_fx(case.function(), tracing_mode="symbolic")(*case.tensors(torch.float64))
    others = case.tensors(torch.float64, seed=1, grow=2)
    assert_close(graph(*others), case.expected(others).value())


@needs_jit_trace
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@each(CASES)
def test_jit_trace_is_refused(case):
    tensors = tuple(case.tensors(torch.float64))
    with pytest.raises(
        NotImplementedError, match=rf"({case.short}|Segments|Graph): .*torch\.export"
    ):
        torch.jit.trace(Module(case.function()), tensors)
    for op, args in operator_calls(case, "cpu").items():
        with pytest.raises(NotImplementedError, match=r"torch\.export"):
            torch.jit.trace(lambda _, op=op, args=args: op(*args), tensors[:1])


if __name__ == "__main__":
    x, number = torch.tensor([-1.0, 2, 3]), float(sys.argv[1])
    functions = everything, WITH_NUMBERS["index_add"]
    print([torch.compile(f, dynamic=True, fullgraph=True)(x, number).tolist() for f in functions])
