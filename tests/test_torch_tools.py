"""The case table under torch.fx, compiled autograd, and sizes that depend on data."""

import pickle

import pytest
import torch
from cases import (
    CASES,
    DIFFERENTIABLE,
    PLAIN,
    Module,
    assert_close,
    assert_equal,
    check_against_oracle,
    covering,
    each,
    of_data,
)

import paddle_ops
from paddle_ops import geometric


class OfList(Module):
    """torch.fx cannot trace *args."""

    def forward(self, tensors):
        return self.function(*(tensors[k] for k in range(self.count)))


@each(PLAIN)
def test_symbolic_trace(case):
    tensors, model = case.tensors(torch.float64, grow=1), OfList(case.function())
    model.count = len(tensors)
    traced = torch.fx.symbolic_trace(model)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    again = pickle.loads(pickle.dumps(traced))
    assert [n.name for n in again.graph.nodes if case.name.split(".")[0] in n.name]
    check_against_oracle(lambda *t: again(t), tensors, case.expected(tensors))


def test_symbolic_trace_of_sizes_and_numbers():
    def function(x, ids, alpha):
        total = geometric.segment_sum(src=x, index=ids, out_size=x.size(0) + 1)
        return paddle_ops.index_add(total, 0, ids, x, alpha=alpha)

    traced = torch.fx.symbolic_trace(function)
    for rows in (2, 5):
        args = torch.randn(rows, 3), torch.randint(rows, [rows]), rows / 4
        assert_equal(traced(*args), function(*args))


def test_to_hetero():
    layers = pytest.importorskip("torch_geometric.nn")

    class Model(torch.nn.Module):
        def __init__(self, maximum):
            super().__init__()
            self.conv, self.maximum = layers.SAGEConv(3, 4), maximum

        def forward(self, x, edge_index):
            return self.maximum(self.conv(x, edge_index), 0.1)

    relations = [("a", "to", "b"), ("b", "to", "a")]
    x = {kind: torch.randn(5, 3) for kind in "ab"}
    edges = {relation: torch.randint(5, (2, 9)) for relation in relations}
    results = []
    for maximum in (paddle_ops.maximum, torch.clamp_min):
        torch.manual_seed(0)
        results.append(layers.to_hetero(Model(maximum), (list("ab"), relations))(x, edges))
    assert_close(*results)


@each(covering(DIFFERENTIABLE))
def test_compiled_autograd(case, device):
    torch.compiler.reset()
    compiler = torch.compile(fullgraph=True, backend="eager")
    for grow in (0, 2):
        function, leaves = of_data(case.function(), case.tensors(torch.float64, device, grow=grow))
        expected = torch.autograd.grad(function(*leaves).sin().sum(), leaves)
        loss = function(*leaves).sin().sum()
        with torch._dynamo.compiled_autograd._enable(compiler):
            loss.backward()
        assert_close([t.grad for t in leaves], list(expected))


def on_masked(case):
    """The case's function of tensors whose first size only the data can tell."""
    function = case.function()

    def call(*tensors):
        rows = (
            t[torch.ones(len(t), dtype=torch.bool)] if t.dim() and len(t) > 1 else t
            for t in tensors
        )
        return function(*rows)

    return call


@each(covering(CASES))
def test_sizes_that_depend_on_data(case):
    torch.compiler.reset()
    tensors = case.tensors(torch.float64)
    compiled = torch.compile(on_masked(case), fullgraph=True, backend="aot_eager")
    program = torch.export.export(Module(on_masked(case)), tuple(tensors))
    for function in (compiled, program.module()):
        check_against_oracle(function, tensors, case.expected(tensors))


@pytest.mark.parametrize("how", ["inductor", "export"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: paddle_ops.amax(x[x > 0]),
        lambda x, i: geometric.segment_sum(x[(m := x > 0)], i[m]),
        lambda x, i: geometric.segment_mean(x, i, out_size=i.max() + 1),
        lambda x, i: geometric.send_u_recv(x, i[(m := x > 0)], i.flip(0)[m], "max", i.max() + 1),
    ],
)
def test_masks_and_computed_sizes(function, how):
    torch.compiler.reset()
    samples = [(torch.randn(6).requires_grad_(), torch.randint(n, [6])) for n in (2, 6, 4)]
    if how == "export":
        traced = torch.export.export(Module(function), samples[0]).module()
    else:
        traced = torch.compile(function, fullgraph=True)
    for x, i in samples:
        results = [f(x, i) for f in (traced, function)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(r.sin().sum(), x) for r in results))


def test_sizes_that_depend_on_data_are_checked_as_the_graph_runs():
    def function(x, i):
        return geometric.segment_sum(x[x > 0], i[i >= 0])

    x, i = torch.ones(3), torch.arange(3)
    program = torch.export.export(Module(function), (x, i)).module()
    assert_equal(program(-x, -1 - i), torch.ones(0))
    with pytest.raises(RuntimeError, match="assertion failed"):
        program(torch.tensor([1.0, 0, 0]), i)
