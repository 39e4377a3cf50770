"""What only a real GPU can show. Everything else runs on CUDA through the `device` fixture."""

import subprocess
import sys

import pytest
import torch
from cases import DIFFERENTIABLE, assert_close, assert_equal, of_data
from torch._dynamo.utils import counters

import paddle_ops
from paddle_ops import geometric

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("deterministic", [False, True])
def test_graph_capture(deterministic):
    """Capture fails on any synchronisation, and misses any work on another stream."""
    for case in DIFFERENTIABLE:
        function, leaves = of_data(case.function(), case.tensors(torch.float32, "cuda"))

        def step(function=function, leaves=leaves):
            result = function(*leaves)
            return [t.detach() for t in (result, *torch.autograd.grad(result.sum(), leaves))]

        torch.use_deterministic_algorithms(deterministic)
        try:
            step()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                captured = step()
            for leaf in leaves:
                leaf.detach().mul_(-2)
            graph.replay()
            assert_close(captured, step(), msg=case.label)
        finally:
            torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("edges", [200, 100_000])
def test_reduce_overhead(edges):
    """Inductor replays a CUDA graph from the third call on."""

    def layer(x, weights, src, dst):
        weights = geometric.segment_softmax(weights, dst, out_size=len(x))
        return geometric.send_ue_recv(x, weights, src, dst, "mul").tanh().sum()

    compiled = torch.compile(layer, mode="reduce-overhead", fullgraph=True, dynamic=False)
    counters.clear()
    for _ in range(5):
        leaves = [
            torch.randn(shape, device="cuda", requires_grad=True)
            for shape in ([50, 64], [edges, 1])
        ]
        ids = torch.randint(50, [2, edges], device="cuda").unbind()
        actual, expected = (
            [t.clone() for t in torch.autograd.grad(f(*leaves, *ids), leaves)]
            for f in (compiled, layer)
        )
        assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    assert not counters["inductor"]["cudagraph_skips"]


def test_out_of_memory_has_torchs_type():
    x, index = torch.zeros(1, 2**20, device="cuda"), torch.zeros(2**20, device="cuda").long()
    with pytest.raises(torch.OutOfMemoryError):
        paddle_ops.index_select(x, index)


def test_a_number_on_the_cpu_meets_a_tensor_on_the_gpu():
    x = torch.tensor([-1.0, 1.0], device="cuda")
    zero = torch.tensor(0.0, requires_grad=True)
    result = paddle_ops.maximum(x, zero)
    assert_equal(result, [0, 1])
    assert_equal(torch.autograd.grad(result.sum(), zero)[0], 1)


def test_assigning_a_few_values_takes_little_memory():
    x, index = torch.zeros(2**26, device="cuda"), torch.randint(2**26, [1000], device="cuda")
    torch.cuda.reset_peak_memory_stats()
    paddle_ops.put_along_axis_(x, index, index.float(), 0)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**20
    assert_equal(x[index], index.float())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_second_device():
    x, index = torch.arange(3.0, device="cuda:1"), torch.tensor([2, 0], device="cuda:1")
    assert_equal(paddle_ops.index_select(x, index), [2, 0])
    with pytest.raises((ValueError, RuntimeError), match="different devices"):
        paddle_ops.index_select(x, index.to("cuda:0"))


def test_mixed_devices():
    for x, index in (("cuda", "cpu"), ("cpu", "cuda")):
        with pytest.raises((ValueError, RuntimeError), match="different devices"):
            paddle_ops.index_select(torch.ones(2, device=x), torch.tensor([0], device=index))


@pytest.mark.parametrize("call", ["index_select(x, i)", "index_add_(x, i, 0, x)"])
def test_bad_index_is_a_device_side_assert(call):
    program = (
        "import torch, paddle_ops; x = torch.ones(2).cuda(); i = torch.tensor([0, 2]).cuda(); "
        f"paddle_ops.{call}; torch.cuda.synchronize()"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "device-side assert" in result.stderr
