"""The operators among the other things that a training script uses."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from cases import DIFFERENTIABLE, Module, assert_close, assert_equal, each, of_data
from torch.func import functional_call, grad
from torch.utils.checkpoint import checkpoint

import paddle_ops
from paddle_ops import geometric


def layer(x, weights, src, dst):
    scores = geometric.segment_softmax(weights, dst, out_size=x.shape[0])
    x = geometric.send_ue_recv(x, scores, src, dst, "mul") + geometric.send_u_recv(
        x, src, dst, "max"
    )
    return paddle_ops.index_add(x, dst, 0, paddle_ops.index_select(x, src)).sin()


def graph(nodes, edges, device="cpu"):
    tensors = torch.randn(nodes, 4), torch.randn(edges), *torch.randint(nodes, (2, edges))
    return [t.clone().to(device).requires_grad_(t.is_floating_point()) for t in tensors]


def test_inductor_does_not_recompile_for_new_sizes(device):
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for stance, size in (("default", (7, 30)), ("fail_on_recompile", (12, 51))):
        tensors = graph(*size, device)
        with torch.compiler.set_stance(stance):
            results = [f(*tensors) for f in (compiled, layer)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(r.sum(), tensors[:2]) for r in results))


def test_compiled_force_training(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    import force_field
    import numpy as np

    model = force_field.Potential(layers=1)
    batch = force_field.make_batch(force_field.rattled_clusters(2, np.random.default_rng(0)))

    def loss(parameters):
        def energy(positions):
            return functional_call(model, parameters, (positions, batch)).sum()

        return (grad(energy)(batch.positions) + batch.forces).square().mean()

    torch.compiler.reset()
    parameters = {name: p.detach() for name, p in model.named_parameters()}
    assert_close(torch.compile(grad(loss), fullgraph=True)(parameters), grad(loss)(parameters))


def test_exported_program_loads_in_a_new_process(tmp_path):
    nodes, edges = torch.export.Dim("nodes"), torch.export.Dim("edges")
    shapes = (({0: nodes}, {0: edges}, {0: edges}, {0: edges}),)
    program = torch.export.export(Module(layer), tuple(graph(7, 30)), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "layer.pt2")
    torch.save(tensors := graph(12, 51), tmp_path / "in.pt")
    script = (
        "import torch, paddle_ops; module = torch.export.load('layer.pt2').module(); "
        "torch.save(module(*torch.load('in.pt')), 'out.pt')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_equal(torch.load(tmp_path / "out.pt"), layer(*tensors))


@pytest.mark.parametrize("program", ["message", "select", "first_winner"])
def test_operators_that_only_saved_programs_call(program):
    ops, x, ids = (
        torch.ops.paddle_ops,
        torch.tensor([3.0, 3, 1], requires_grad=True),
        torch.tensor([0, 0, 0]),
    )
    best = ops.message(x, torch.arange(3), None, None, ids, 0, [1], "copy", "amax")
    if program == "message":
        assert_equal(torch.autograd.grad(best, x)[0], [0.5, 0.5, 0])
    elif program == "select":
        wins, counts = ops.winners(x.detach(), torch.arange(3), best.detach(), ids, 0)
        shares = ops.message(x[:1] / counts.float(), ids, wins, None, None, 0, [3], "select", "add")
        assert_equal(shares, [1.5, 1.5, 0])
        assert_equal(torch.autograd.grad(shares.sum(), x)[0], [1, 0, 0])
    else:
        assert_equal(ops.first_winner(x.detach(), best.detach(), ids, 0), [0])


def test_schemas_that_saved_programs_hold():
    """A schema here may gain trailing arguments with defaults, but must never change otherwise."""
    lines = Path(__file__).with_name("schemas.txt").read_text().splitlines()
    names = {n for n in torch._C._dispatch_get_all_op_names() if re.match("paddle_ops::[^_]", n)}
    assert {line.split("(")[0] for line in lines} == names
    for line in lines:
        saved = torch._C.parse_schema(line)
        current = getattr(torch.ops.paddle_ops, saved.name.split("::")[1]).default._schema
        assert current.is_backward_compatible_with(saved), line


@each(DIFFERENTIABLE)
def test_checkpointing_and_saved_tensor_hooks(case):
    function, leaves = of_data(case.function(), case.tensors(torch.float64))
    expected = torch.autograd.grad(function(*leaves).sin().sum(), leaves)
    result = checkpoint(lambda *data: function(*data).sin(), *leaves, use_reentrant=False)
    assert_close(torch.autograd.grad(result.sum(), leaves), expected)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.numpy(force=True), torch.tensor):
        result = function(*leaves).sin()
    assert_close(torch.autograd.grad(result.sum(), leaves), expected)


def test_autocast_promotes_in_messages():
    x, weights, src, dst = graph(5, 9)
    with torch.autocast("cpu"):
        result = geometric.send_ue_recv(x.bfloat16(), weights, src, dst, "mul")
    assert_equal(result, geometric.send_ue_recv(x.bfloat16().float(), weights, src, dst, "mul"))


def test_report_for_bugs():
    output = subprocess.check_output([sys.executable, "-m", "paddle_ops"], text=True)
    for part in (paddle_ops.__version__, torch.__version__, "SIMD level: ", "CUDA: ", ".so\n"):
        assert part in output


def test_import_without_the_library_says_what_to_run(tmp_path):
    source = Path(paddle_ops.__file__).parent
    shutil.copytree(source, tmp_path / "paddle_ops", ignore=shutil.ignore_patterns("*.so"))
    script = (
        "import torch, importlib.metadata as m; m.distributions = lambda **_: []; import paddle_ops"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"ImportError" in result.stderr and b"pip install ." in result.stderr


def test_device_without_kernels_says_what_to_do():
    with pytest.raises(NotImplementedError, match="CPU and CUDA tensors only"):
        torch.ops.paddle_ops.gather(torch.ones(2).to_sparse(), torch.tensor([0]), 0)
    assert "--no-build-isolation" in paddle_ops._library.why_no_kernels(torch.device("cuda")) or (
        paddle_ops._library.CUDA_PROBLEM is None
    )


@pytest.mark.skipif(paddle_ops._library.CUDA_PROBLEM is not None, reason="needs the CUDA library")
def test_cuda_library_has_every_cpu_kernel():
    on_cpu, on_cuda = (
        {
            name
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
            if name.startswith("paddle_ops::")
        }
        for key in ("CPU", "CUDA")
    )
    assert on_cuda == on_cpu
    assert "paddle_ops::message" in on_cuda


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32])
def test_exact_messages_are_never_stored(dtype):
    x, y = torch.ones(50, 64, dtype=dtype), torch.ones(20_000, dtype=dtype)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        for reduce in ("sum", "max"):
            geometric.send_ue_recv(x, y, *torch.randint(50, (2, len(y))), "add", reduce)
    assert max(event.nbytes() for event in profile.kineto_results.events()) < len(y) * 64


def large_allocations(step, least):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    return [e.nbytes() for e in profile.kineto_results.events() if e.nbytes() >= least]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("op", ["add", "sub", "mul", "div"])
def test_messages_are_never_stored(op, reduce, dtype):
    edges, width = 20_000, 64
    x = torch.randn(50, width, dtype=dtype, requires_grad=True)
    weights, rows = (torch.rand(edges, n, dtype=dtype, requires_grad=True) for n in (1, width))
    src, dst = torch.randint(50, (2, edges))

    def gradients(y, **options):
        result = geometric.send_ue_recv(x, y, src, dst, op, reduce)
        return torch.autograd.grad(result.square().sum(), (x, y), **options)

    def penalty():
        first = gradients(weights, create_graph=True)
        torch.autograd.grad(sum(g.square().sum() for g in first), (x, weights))

    assert large_allocations(penalty, edges * width) == []
    assert large_allocations(lambda: gradients(rows), edges * width) == [rows.nbytes]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", ["softmax", "logsumexp", "mean", "max"])
def test_a_segment_gradient_allocates_only_itself(kind, dtype):
    x = torch.randn(20_000, 64, dtype=dtype, requires_grad=True)
    result = getattr(geometric, f"segment_{kind}")(x, torch.randint(50, [len(x)]))
    grad = torch.randn_like(result)
    assert large_allocations(lambda: torch.autograd.grad(result, x, grad), x.numel()) == [x.nbytes]
