"""`Segments` and `Graph`. Their values and derivatives are rows of the case table."""

import copy
import io
import pickle
from math import inf, nan

import pytest
import torch
from cases import Module, assert_close, assert_equal, bits, gradient

from paddle_ops import geometric as G
from paddle_ops.geometric import Graph, Segments


@pytest.fixture
def ids(tensor):
    return lambda *values: tensor(values, torch.int64)


def test_attributes(ids):
    segments = Segments(ids(2, -1, 0, 2).int()[:, None], padding_id=-1)
    assert (segments.size, segments.ids.dtype) == (3, torch.int32)
    assert_equal(segments.ids, [2, -1, 0, 2])
    assert_equal(segments.counts, ids(1, 0, 2))
    assert Segments(ids(9, 1, 9), padding_id=9).size == 2
    assert Segments(ids(9), padding_id=9).size == Segments(ids()).size == 0
    graph = Graph(ids(0, 0, 4, 7), ids(1, 7, 1, 0), padding_id=7)
    assert_equal(graph.src.counts, [1, 0, 0, 0, 1])
    assert_equal(graph.reverse().src.counts, [0, 2, 0, 0, 0])
    assert repr(graph) == "Graph(4 edges, size=(5, 5))"


def test_offsets_and_csr(ids, tensor):
    segments = Segments.from_offsets(ids(0, 2, 2, 3, 3))
    assert_equal(G.segment_sum(tensor([1, 2, 4]), segments), [3, 0, 4, 0])
    graph = Graph.from_csr(ids(0, 2, 3), ids(2, 0, 1), sources=4)
    assert_equal(graph.send_u_recv(tensor([1, 2, 4, 8])), [5, 2])
    assert_equal(graph.reverse().send_u_recv(tensor([1, 2])), [1, 2, 1, 0])
    assert Graph.from_csr(ids(0, 1, 1, 1), ids(0)).src.size == 3


def test_they_own_their_data(ids, tensor):
    for dtype in (torch.int32, torch.int64):
        index = ids(1, 0, 1).to(dtype)
        segments, graph = Segments(index), Graph(index, index)
        for edited in (index, segments.ids, graph.src.ids, segments.counts):
            edited.zero_()
        assert_equal(G.segment_softmax(tensor([1, 5, 1]), segments), [0.5, 1, 0.5])
        assert_equal(graph.send_uv(tensor([1, 2]), tensor([10, 20])), [[22], [11], [22]])
    with pytest.raises(AttributeError):
        segments.size = 1


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("op", ["add", "mul", "div"])
def test_values_of_padding_are_never_used(op, reduce, ids, tensor):
    def derivatives(graph, y):
        def loss(v):
            x, y = v[:2], v[2:]
            received = graph.send_ue_recv(x, y, op, reduce)[1] ** 3
            return (
                received + G.segment_logsumexp(y, graph.dst)[1] + G.segment_softmax(y, graph.dst)[0]
            )

        v = tensor([nan, 2, *y]).requires_grad_()
        first = torch.autograd.grad(loss(v), v)[0]
        return first, gradient(loss, v), gradient(lambda v: gradient(loss, v)[1:], v)

    padded = derivatives(
        Graph(ids(1, 1, -1, 0, 1), ids(1, 1, 1, -1, -1), padding_id=-1), [3, 4, nan, 0, inf]
    )
    for actual, expected in zip(
        padded, derivatives(Graph(ids(1, 1), ids(1, 1)), [3, 4]), strict=True
    ):
        assert_close(actual, torch.nn.functional.pad(expected, (0, 3)))


def test_nothing_but_padding(ids, tensor):
    graph, nothing = Graph(ids(-1, -1), ids(-1, -1), padding_id=-1), tensor([])
    assert_equal(graph.send_uv(nothing, nothing), [[0], [0]])
    assert_equal(G.segment_softmax(tensor([1, 2]), graph.dst), [0, 0])
    for function in (G.segment_sum, G.segment_mean, G.segment_max, G.segment_logsumexp):
        x = tensor([1, 2]).requires_grad_()
        assert_equal(torch.autograd.grad(function(x, graph.dst).sum(), x)[0], [0, 0])


I = torch.tensor  # noqa: E741
BAD = [
    (IndexError, "index 3 .* size 3, in segment_ids", lambda: Segments(I([0, 3]), 3)),
    (IndexError, "index -2 .* in segment_ids", lambda: Segments(I([-1, -2]), 3, padding_id=-1)),
    (IndexError, f"index {2**32} .* in dst_index", lambda: Graph(I([0]), I([2**32]), 1)),
    (IndexError, "index 2 .* size 2, in src_index", lambda: Graph(I([2]), I([2]), (2, 3))),
    (TypeError, "int32 or int64", lambda: Segments(I([0.0]))),
    (TypeError, "padding_id must be an integer", lambda: Segments(I([0]), padding_id=0.5)),
    (ValueError, "cannot hold", lambda: Segments(I([0]).int(), padding_id=2**32)),
    (ValueError, "length 1 of src_index", lambda: Graph(I([0]), I([0, 0]))),
    (ValueError, "sources, destinations", lambda: Graph(I([0]), I([0]), (1, 1, 1))),
    (ValueError, "must not be negative", lambda: Graph(I([0]), I([0]), -1)),
    (ValueError, "ascend from 0", lambda: Segments.from_offsets(I([1, 2]))),
    (ValueError, "ascend from 0", lambda: Segments.from_offsets(I([0, 3, 2]))),
    (ValueError, "is empty", lambda: Segments.from_offsets(I([0])[:0])),
    (ValueError, "length 1 of src_index, not 2", lambda: Graph.from_csr(I([0, 2]), I([0]))),
    (ValueError, "length of Segments", lambda: G.segment_sum(torch.ones(2), Segments(I([0])))),
    (
        ValueError,
        "out_size is 2",
        lambda: G.segment_sum(torch.ones(1), Segments(I([0])), out_size=2),
    ),
    (
        ValueError,
        "send_u_recv: .* 1 sources",
        lambda: Graph(I([0]), I([0])).send_u_recv(torch.ones(2)),
    ),
    (ValueError, "no batch", lambda: torch.vmap(lambda i: Segments(i, 1).counts)(I([[0], [0]]))),
    (
        ValueError,
        "div, not 'dot'",
        lambda: G.send_ue_recv(*torch.ones(2, 1), I([0]), I([0]), "dot"),
    ),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD, ids=[row[1] for row in BAD])
def test_bad_input(error, message, call):
    with pytest.raises(error, match=message):
        call()


def random_graph(nodes, edges):
    return Graph(*torch.randint(-1, nodes, (2, edges)), nodes, padding_id=-1)


def layer(graph, x, w):
    weights = G.segment_softmax(w, graph.dst) + graph.send_uv(x, x, "dot")[:, 0]
    degrees = graph.reverse().dst.counts[:, None]
    return graph.send_ue_recv(x, weights, "mul") + graph.send_u_recv(x, "max") * degrees


def operands(nodes, edges):
    return torch.randn(nodes, 3, requires_grad=True), torch.randn(edges, requires_grad=True)


def assert_same_layer(function, graph, nodes, edges):
    x, w = operands(nodes, edges)
    results = [f(graph, x, w) for f in (function, layer)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(r.sin().sum(), (x, w)) for r in results))


def test_pickles_hold_only_ids_and_sizes():
    graph, file = random_graph(5, 20), io.BytesIO()
    torch.save({"graph": graph, "segments": graph.src}, file)
    file.seek(0)
    loaded = torch.load(file)
    assert_equal(loaded["segments"].counts, graph.src.counts)
    for other in (
        loaded["graph"],
        pickle.loads(pickle.dumps(graph)),
        copy.deepcopy(graph),
        graph.to("cpu"),
    ):
        assert_same_layer(lambda _, *t, g=other: layer(g, *t), graph, 5, 20)
    # What is stored must open in every later release.
    assert list(graph.__getstate__()) == ["src_index", "dst_index", "size", "padding_id"]
    assert list(graph.src.__getstate__()) == ["segment_ids", "out_size", "padding_id"]
    assert b"cpaddle_ops.geometric\nGraph\n" in pickle.dumps(graph, protocol=2)


def test_moving_to_another_device():
    x, w = (t.to("meta") for t in operands(5, 20))
    assert layer(random_graph(5, 20).to("meta"), x, w).shape == (5, 3)


def test_a_graph_passes_into_compiled_code():
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for stance, sizes in (("default", (5, 20)), ("fail_on_recompile", (9, 31))):
        with torch.compiler.set_stance(stance):
            assert_same_layer(compiled, random_graph(*sizes), *sizes)


def test_a_graph_passes_into_symbolic_trace():
    assert_same_layer(torch.fx.symbolic_trace(layer), random_graph(5, 20), 5, 20)


def test_a_graph_passes_into_an_exported_program():
    program, file = (
        torch.export.export(Module(layer), (random_graph(5, 20), *operands(5, 20))),
        io.BytesIO(),
    )
    torch.export.save(program, file)
    assert_same_layer(torch.export.load(file).module(), random_graph(5, 20), 5, 20)


@pytest.mark.parametrize("how", ["compile", "export"])
def test_built_in_a_graph_without_sizes(how):
    def function(x, offsets, src):
        total = Graph.from_csr(offsets, src, x.shape[0]).send_u_recv(x)
        return total, G.segment_max(x[src], Segments.from_offsets(offsets)), Segments(src).counts

    torch.compiler.reset()
    x, samples = torch.randn(4, 2), [(I([0, 1, 3]), I([1, 0, 1])), (I([0, 3, 3]), I([3, 2, 2]))]
    if how == "export":
        traced = torch.export.export(Module(function), (x, *samples[0])).module()
    else:
        traced = torch.compile(function, fullgraph=True, backend="aot_eager")
    for sample in samples:
        assert_close(traced(x, *sample), function(x, *sample))
    with pytest.raises(RuntimeError, match="assertion failed"):
        traced(x, I([0, 4, 3]), samples[0][1])


def test_a_plan_takes_at_most_16_bytes_an_edge():
    leaves = torch.utils._pytree.tree_leaves(random_graph(100, 10_000))
    assert sum(t.nbytes for t in leaves) <= 2 * 16 * 10_000


def test_a_plan_is_handed_to_the_derivatives(device, uses_atomics):
    if uses_atomics:
        pytest.skip("so few messages are not sorted")
    src, dst = torch.randint(100, (2, 5000), device=device)
    x = torch.randn(100, 32, device=device, requires_grad=True)
    result = G.send_u_recv(x, src, dst, "mean")
    assert any(t is not None and t.dtype == torch.int32 for t in result.grad_fn.saved_tensors)
    assert_equal(bits(result.detach()), bits(G.send_u_recv(x.detach(), src, dst, "mean")))


def test_forged_plans_are_refused_or_harmless(device):
    ops, draw = torch.ops.paddle_ops, torch.Generator().manual_seed(0)
    if device != "cpu":
        pytest.skip("a device-side assert ends the process")
    src, dst = torch.randint(7, (2, 40))
    x, y, plan, refused = (
        torch.randn(7, 9),
        torch.randn(40, 9),
        ops.sort_ids(dst, 7, src, None, torch.int32),
        0,
    )
    for _ in range(300):
        forged = plan.clone()
        values = I([-1, 0, 1, 7, 8, 39, 40, 41, 2**31 - 1], dtype=torch.int32)
        forged[torch.randint(len(plan), [2], generator=draw)] = values[
            torch.randint(9, [2], generator=draw)
        ]
        try:
            result = ops.message(x, src, y, None, dst, 0, [7, 9], "mul", "mean", None, forged)
            weights = ops.segment_softmax(y, dst, 0, 7, forged)
            assert (result.shape, weights.shape) == (x.shape, y.shape)
        except (RuntimeError, ValueError, IndexError):
            refused += 1
    assert 0 < refused < 300
