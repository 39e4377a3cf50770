"""How many launches and sorts a call on CUDA takes, on a GPU or on the host."""

import ctypes

import pytest
import torch

import paddle_ops
from paddle_ops import geometric
from paddle_ops._library import find


@pytest.fixture
def count(request, device):
    """A function from a call to its launches and its sorts."""

    def on_host(call):
        counters = (ctypes.c_int64 * 2).in_dll(ctypes.CDLL(find("_cpu_default")), "host_counters")
        counters[:] = 0, 0
        call()
        return tuple(counters)

    def on_gpu(call):
        call()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            call()
            torch.cuda.synchronize()
        names = [e.name for e in profile.events() if "paddle_ops::cuda" in e.name]
        return len(names), sum("MakePairs" in name for name in names)

    if device == "cpu" and not request.config.getoption("--cuda-on-host"):
        pytest.skip("needs CUDA")
    return on_host if device == "cpu" else on_gpu


def test_small_calls(count, device, uses_atomics):
    x, values = torch.randn(20, 8, device=device), torch.randn(100, 8, device=device)
    src, dst = torch.randint(20, [2, 100], device=device)
    graph = geometric.Graph(src, dst, 20)
    unprepared_sum = 2 if uses_atomics else 3  # with the zeros, and the sort
    calls = [
        (1, lambda: paddle_ops.index_select(x, src)),
        (1, lambda: paddle_ops.maximum(x, x)),
        (1, lambda: paddle_ops.sum(values, 0)),
        (1, lambda: paddle_ops.mean(values)),
        (1, lambda: graph.send_u_recv(x, "max")),
        (1, lambda: graph.send_ue_recv(x, values, "mul")),
        (2, lambda: paddle_ops.put_along_axis(x, dst[:, None], values, 0, "amax")),
        (unprepared_sum, lambda: paddle_ops.index_add(x, dst, 0, values)),
        (unprepared_sum, lambda: geometric.segment_sum(values, dst, out_size=20)),
        (unprepared_sum, lambda: geometric.send_ue_recv(x, values, src, dst, "mul")),
    ]
    assert [count(call)[0] for _, call in calls] == [launches for launches, _ in calls]


def test_ids_are_sorted_once_for_forward_and_backward(count, device, uses_atomics):
    # Sums of this size sort only in deterministic mode, or in double precision.
    dtype = torch.float64 if uses_atomics and device == "cuda" else torch.float32
    x, rows = (torch.randn(n, 8, dtype=dtype, device=device).requires_grad_() for n in (300, 3000))
    src, dst = torch.randint(len(x), [2, len(rows)], device=device)
    graph = geometric.Graph(src, dst, len(x))
    calls = [
        (1, lambda: geometric.segment_softmax(rows, dst, out_size=len(x))),
        (1, lambda: geometric.segment_max(rows, dst, out_size=len(x))),
        (1, lambda: paddle_ops.put_along_axis(x, dst[:, None], rows, 0, "mean")),
        (2, lambda: geometric.send_ue_recv(x, rows, src, dst, "mul", "max")),  # one for each end
        (0, lambda: graph.send_ue_recv(x, rows, "mul", "max")),
        (0, lambda: geometric.segment_softmax(rows, graph.dst)),
    ]
    sorts = dtype is torch.float64 or not uses_atomics
    found = [count(lambda call=call: call().sum().backward())[1] for _, call in calls]
    assert found == [expected * sorts for expected, _ in calls]
