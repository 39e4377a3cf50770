"""What only a real GPU can show. Everything else runs on CUDA through the `device` fixture."""

import subprocess
import sys

import pytest
import torch
from cases import DIFFERENTIABLE, assert_close, assert_equal, of_data

import paddle_ops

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
