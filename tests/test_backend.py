"""torch.compile(backend="paddle_ops") on small programs: what it fuses, and what it must not."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from cases import Recorder, assert_close, assert_equal
from compiling import assert_as_eager, derivatives, fused, fusing
from torch.utils.checkpoint import checkpoint

import paddle_ops
from paddle_ops import geometric
from paddle_ops._backend.worth import FEWEST_ELEMENTS
from paddle_ops.torch_scatter import scatter_softmax, scatter_sum

NODES, EDGES, WIDTH = 7, 40, 16


def inputs(nodes=NODES, edges=EDGES, dtype=torch.float64, device="cpu"):
    """x, a weight for each edge, and the two ends of the edges."""
    data = torch.randn(nodes, WIDTH, dtype=dtype), torch.rand(edges, 1, dtype=dtype) + 1
    ends = torch.randint(nodes, [edges]), torch.randint(nodes - 1, [edges])
    return [*(t.to(device).requires_grad_() for t in data), *(t.to(device) for t in ends)]


def spread(ids, like, axis=0):
    return ids.view([-1 if d == axis else 1 for d in range(like.dim())]).expand_as(like)


def zeros(x):
    return x.new_zeros(x.shape)


def total(rows, dst, x):
    return zeros(x).scatter_add_(0, spread(dst, rows), rows)


def extreme(rows, dst, x, reduce="amax"):
    return zeros(x).scatter_reduce_(0, spread(dst, rows), rows, reduce, include_self=False)


def mean(x, w, src, dst, at_least=lambda count: count.clamp(min=1)):
    count = x.new_zeros(x.shape[0])
    count.scatter_add_(0, dst, x.new_ones(dst.shape[0]))
    return total(x[src], dst, x) / at_least(count).unsqueeze(1)


def softmax(x, w, src, dst, guarded=lambda sums: sums + 1e-16, shift_ids=None):
    logits = x[src].sin()
    powers = (logits - extreme(logits.detach(), dst, x)[dst if shift_ids is None else src]).exp()
    return powers / guarded(total(powers, dst, x)).index_select(0, dst)


def edit_x_between(x, w, src, dst):
    h = x * 2
    rows = h[src]
    h.add_(1)
    return total(rows, dst, x) + h


def double(x):
    if not x.is_meta:
        x.data.mul_(2)  # which its version counter does not see
    return x.sum()


LIBRARY = torch.library.Library("test_backend", "DEF")
LIBRARY.define("double(Tensor(a!) x) -> Tensor")
LIBRARY.impl("double", double, "CompositeExplicitAutograd")


def edit_x_uncounted(x, w, src, dst):
    h = x.detach() + 1
    rows = h[src] * w
    torch.ops.test_backend.double(h)
    return total(rows, dst, x)


def edit_ids_between(x, w, src, dst):
    ids = src.clone()
    rows = x.detach()[ids] * w
    ids[:5] = 0
    return total(rows, dst, x)


def edit_spread_ids(x, w, src, dst):
    index = dst[:, None].repeat(1, WIDTH)
    index[:, 0] = 0
    return zeros(x).scatter_add(0, index, x[src])


def edit_ids_between_layers(x, w, src, dst):
    ids, h = src.clone(), x.detach()
    h = total(total(h[ids], dst, x)[ids], dst, x)
    ids[:5] = 0
    return total(total(h[ids], dst, x)[ids], dst, x)


def edit_x_afterwards(x, w, src, dst):
    h = x * 2
    h += total(h[src] * w, dst, x)
    return h


def edit_softmax_afterwards(*args):
    return softmax(*args).mul_(2)


def edit_zeros_first(x, w, src, dst):
    start = zeros(x)
    start[0].fill_(5)
    return start.index_add(0, dst, x[src])


def view_of_zeros(x, w, src, dst):
    start = zeros(x)
    first = start[0]
    start.index_add_(0, dst, x[src])
    return first * 2


def gather_without_grad(x, w, src, dst):
    with torch.no_grad():
        rows = x[src]
    return total(rows * w, dst, x)


def returns_messages(x, w, src, dst):
    messages = x[src] * w
    return total(messages, dst, x), messages


def reshapes_in_place(x, w, src, dst):
    return total(x[src], dst, x).t_()


def batched(x, w, src, dst):
    h = torch.stack([x, x * x])
    rows = w * h[:, src]
    return h.new_zeros(h.shape).scatter_add(-2, spread(dst, rows, 1), rows)


def two_layers(x, w, src, dst):
    edges = torch.stack([src, dst])
    for _ in range(2):
        x = total(x.index_select(0, edges[0]) * w, edges[1], x).tanh()
    return x


def two_layers_of_ours(x, w, src, dst):
    return geometric.send_u_recv(geometric.send_ue_recv(x, w, src, dst, "mul"), src, dst, "max")


PASSING, SCATTER, GATHER = "message_passing", "scatter", "gather"
# A program, what is fused in it, and a part of the reason for what is not.
PROGRAMS = {
    "scatter_add": (lambda x, w, s, d: total(x.index_select(0, s), d, x), [PASSING]),
    "index_add": (lambda x, w, s, d: torch.zeros_like(x).index_add_(0, d, w * x[s]), [PASSING]),
    "functions": (
        lambda x, w, s, d: torch.index_add(
            zeros(x), 0, d, torch.div(torch.index_select(x, 0, s), w)
        ),
        [PASSING],
    ),
    "keywords": (
        lambda x, w, s, d: zeros(x).index_add(
            dim=0, index=d, source=x.index_select(dim=0, index=s)
        ),
        [PASSING],
    ),
    "index_put": (
        lambda x, w, s, d: zeros(x).index_put((d - NODES,), x[s - NODES] - w, accumulate=True),
        [PASSING],
    ),
    "gather": (
        lambda x, w, s, d: total(x.gather(0, s[:, None].expand(-1, WIDTH)) + w, d, x),
        [PASSING],
    ),
    "onto x": (lambda x, w, s, d: x.index_add(0, d, x[s]), [PASSING]),
    "onto x in place": (lambda x, w, s, d: (h := x * 2).index_add_(0, d, h[s] * w), [PASSING]),
    "max": (lambda x, w, s, d: extreme(x[s] * w, d, x), [PASSING]),
    "min": (lambda x, w, s, d: extreme(x[s].sin(), d, x, "amin"), [GATHER, SCATTER]),
    "max with zero": (
        lambda x, w, s, d: zeros(x).index_reduce(0, d, x[s], "amax"),
        [GATHER, SCATTER],
    ),
    "product": (
        lambda x, w, s, d: torch.ones_like(x).scatter_reduce_(0, spread(d, x[s]), x[s], "prod"),
        [GATHER, GATHER, SCATTER],
    ),
    "mean": (mean, [PASSING]),
    "mean by name": (lambda x, w, s, d: extreme(x[s], d, x, "mean"), [PASSING]),
    "difference": (lambda x, w, s, d: x[s] - x[d], ["pair_of_gathers"]),
    "dot": (lambda x, w, s, d: (x[s] * x[d]).sum(-1), ["dot_product"]),
    "dot, kept": (lambda x, w, s, d: torch.sum(x[s] * x[d], dim=1, keepdim=True), ["dot_product"]),
    "softmax": (softmax, [GATHER, "softmax"]),
    "batched": (batched, [PASSING]),
    "two layers": (two_layers, [PASSING] * 2),
    "checkpoint": (lambda *t: checkpoint(two_layers, *t, use_reentrant=False), [PASSING] * 2),
    "ours, in parts": (
        lambda x, w, s, d: geometric.segment_sum(paddle_ops.index_select(x, s) * w, d, out_size=9),
        [PASSING],
    ),
    "ours, whole": (two_layers_of_ours, ["our_message"] * 2),
    "x edited afterwards": (edit_x_afterwards, [PASSING]),
    "softmax edited afterwards": (edit_softmax_afterwards, [GATHER, "softmax"]),
    "ids edited between layers": (edit_ids_between_layers, [PASSING] * 4),
    "zeros edited first": (edit_zeros_first, [PASSING]),
    "another count": (
        lambda *t: mean(*t, at_least=lambda count: count.clamp(min=2)),
        [PASSING, SCATTER],
    ),
    "sum over edges": (lambda x, w, s, d: (x[s] * x[d]).sum(0), ["pair_of_gathers"]),
    "alpha": (lambda x, w, s, d: zeros(x).index_add(0, d, x[s], alpha=2), [GATHER]),
    "assignment": (lambda x, w, s, d: zeros(x).index_put((d[:1],), x[:1]), []),
    "mask": (lambda x, w, s, d: x[s].sin()[s > 2], [GATHER]),
    "reversed": (lambda x, w, s, d: total(w - x[s], d, x), [GATHER, SCATTER]),
    "x edited between": (edit_x_between, [GATHER, SCATTER], "may write"),
    "x edited by an operator": (edit_x_uncounted, [SCATTER], "may write"),
    "an id for each logit": (
        lambda x, w, s, d: scatter_softmax(x[s].sin(), (x.detach()[d] > 0).long(), 0, 2),
        [GATHER],
    ),
    "torch_scatter's": (
        lambda x, w, s, d: scatter_sum(x[s] * scatter_softmax(w, d, 0, NODES), d, 0, None, NODES),
        [PASSING, "softmax"],
    ),
    "ids edited between": (edit_ids_between, [SCATTER], "may write"),
    "spread ids edited": (edit_spread_ids, [GATHER], "may write"),
    "view of zeros": (view_of_zeros, [GATHER], "too"),
    "no_grad": (gather_without_grad, [SCATTER], "changes the mode"),
    "messages returned": (returns_messages, [GATHER, SCATTER], "too"),
    "reshaped in place": (reshapes_in_place, [], "whole graph"),
    "large epsilon": (
        lambda *t: softmax(*t, guarded=lambda sums: sums + 0.1),
        [GATHER] * 2 + [SCATTER] * 2,
        "is added",
    ),
    "other shifts": (lambda *t: softmax(*t, shift_ids=1), [GATHER] * 2 + [SCATTER] * 2),
    "operand of features": (
        lambda x, w, s, d: total(x[s] * x[0], d, x),
        [GATHER, SCATTER],
        "no row for each edge",
    ),
    "integers": (lambda x, w, s, d: total(x.long()[s], d, x.long()), [], "int64"),
    "transposed": (lambda x, w, s, d: (x.t().contiguous().t()[s] * 2).t().reshape(-1), [GATHER]),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_program(name, dynamic, device):
    function, expected, *reason = PROGRAMS[name]
    with fusing() as log:
        compiled = torch.compile(function, backend="paddle_ops", dynamic=dynamic)
        assert_as_eager(compiled, function, inputs(device=device))
    assert fused(log) == expected, log
    assert all(any(part in line for line in log) for part in reason), log


def random_program(random):
    """Steps that each make a tensor with a row for each node or each edge, or edit one."""
    gathers = [
        lambda x, i: x[i],
        lambda x, i: x[i - x.shape[0], :],
        lambda x, i: x.index_select(-2, i),
        lambda x, i: x.gather(0, i.unsqueeze(1).expand(-1, x.shape[1])),
    ]
    scatters = [
        total,
        lambda rows, i, x: torch.zeros_like(x).index_add(0, i, rows),
        lambda rows, i, x: zeros(x).index_put_([i], rows, True),
        lambda rows, i, x: x.clone().index_add_(0, i, rows),
        lambda rows, i, x: extreme(rows, i, x, "mean"),
        lambda rows, i, x: (x * 0 - 1e3).scatter_reduce(0, spread(i, rows), rows, "amax"),
    ]
    ops = [torch.add, torch.sub, torch.mul, lambda a, b: a / (b * b + 1)]
    steps, counts = [], {"nodes": 1, "edges": 0}

    def recent(kind):
        return max(counts[kind] - 1 - int(random.expovariate(1.5)), 0)

    for _ in range(random.randint(3, 9)):
        kinds = ["gather"] * 2 + ["combine", "weigh", "scatter", "scatter", "edit"] * bool(
            counts["edges"]
        )
        step = SimpleNamespace(kind=random.choice(kinds), end=random.randrange(2))
        choices = {"gather": gathers, "scatter": scatters}.get(step.kind, ops)
        step.f, step.frozen = random.choice(choices), random.random() < 0.1
        step.node, step.a, step.b = recent("nodes"), recent("edges"), recent("edges")
        counts["nodes" if step.kind == "scatter" else "edges"] += step.kind != "edit"
        steps.append(step)
    returned = random.randrange(3 * counts["edges"])

    def program(x, w, *ends):
        nodes, edges = [x.clone()], []
        for s in steps:
            with torch.set_grad_enabled(not s.frozen or s.kind == "edit"):
                if s.kind == "gather":
                    edges.append(s.f(nodes[s.node], ends[s.end]))
                elif s.kind == "scatter":
                    nodes.append(s.f(edges[s.a], ends[s.end], x).clone())
                elif s.kind == "edit":
                    nodes[s.node].mul_(0.5)
                else:
                    edges.append(s.f(edges[s.a], w if s.kind == "weigh" else edges[s.b]))
        return nodes[-1], edges[returned] if returned < len(edges) else edges[-1].sum(1)

    return program


def test_random_programs(draws):
    count = 0
    for random in draws:
        program, args = random_program(random), inputs()
        try:
            expected = derivatives(program, args)
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)
            continue
        with fusing() as log:
            compiled = torch.compile(program, backend="paddle_ops", fullgraph=True)
            assert_close(derivatives(compiled, args), expected)
        count += PASSING in fused(log)
    assert count >= len(draws) // 20


@pytest.mark.parametrize("function", [two_layers, two_layers_of_ours])
def test_layers_and_their_backward_share_two_plans(function):
    with fusing():
        compiled, args = torch.compile(function, backend="paddle_ops"), inputs(500, 5000)
        compiled(*args)
        with torch.profiler.profile() as profile:
            derivatives(compiled, args, orders=1)
    assert sum(event.name == "paddle_ops::sort_ids" for event in profile.events()) == 2


@pytest.mark.parametrize(
    "name", ["scatter_add", "index_add", "difference", "softmax", "two layers"]
)
def test_each_spelling_keeps_its_range_of_ids(name):
    function, args = PROGRAMS[name][0], inputs()
    with fusing():
        compiled = torch.compile(function, backend="paddle_ops")
        for place in (2, 3):
            for bad in (-1, -NODES - 1, NODES, 2**32):
                spoiled = [
                    t.index_fill(0, torch.tensor(3), bad) if k == place else t
                    for k, t in enumerate(args)
                ]
                try:
                    expected = function(*spoiled)
                except (IndexError, RuntimeError):
                    with pytest.raises(IndexError, match="out of range"):
                        compiled(*spoiled)
                else:
                    assert_close(compiled(*spoiled), expected)


def test_an_input_may_be_edited_before_the_backward():
    def function(h, w, src, dst):
        return total(h[src] * w, dst, h)

    def edits(f):
        return lambda x, *rest: (h := x * 2).add_(f(h, *rest))

    with fusing() as log:
        assert_as_eager(
            edits(torch.compile(function, backend="paddle_ops")), edits(function), inputs()
        )
    assert fused(log) == [PASSING]


def test_inputs_that_overlap_only_in_a_later_call():
    def function(x, other, src, dst):
        rows = x[src]
        other.add_(1)
        return total(rows, dst, x)

    x, _, src, dst = (t.detach() for t in inputs())
    with fusing():
        compiled = torch.compile(function, backend="paddle_ops")
        compiled(x, x.clone(), src, dst)
        assert_close(*(f(h := x.clone(), h.detach(), src, dst) for f in (compiled, function)))


def test_autocast():
    def function(x, w, src, dst):
        with torch.autocast("cpu"):
            h = x @ x[:1].expand(WIDTH, -1)
            return total(h[src] * w, dst, x), h[src] + h[dst]

    with fusing() as log:
        compiled, args = torch.compile(function, backend="paddle_ops"), inputs(dtype=torch.float32)
        assert_close(compiled(*args), function(*args))
    assert fused(log) == [PASSING, "pair_of_gathers"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    with fusing() as log, mode():
        args = inputs()
        assert_close(torch.compile(two_layers, backend="paddle_ops")(*args), two_layers(*args))
    assert fused(log) == [PASSING] * 2


def test_transforms_are_left_alone():
    def function(x, *rest):
        return torch.func.vmap(lambda h: two_layers(h, *rest))(torch.stack([x, -x]))

    with fusing() as log:
        assert_as_eager(torch.compile(function, backend="paddle_ops"), function, inputs())
    assert not fused(log)


def test_sizes_that_depend_on_data():
    def function(x, w, src, dst):
        kept = (src != dst).nonzero()[:, 0]
        return two_layers(x, w[kept], src[kept], dst[kept])

    with fusing() as log:
        compiled = torch.compile(function, backend="paddle_ops", fullgraph=True)
        assert_as_eager(compiled, function, inputs())
        assert_as_eager(
            compiled, function, [*inputs()[:2], *[torch.zeros(EDGES).long() for _ in "sd"]]
        )
    assert fused(log).count(PASSING) == 2


def test_small_calls_are_left_alone():
    with fusing(FEWEST_ELEMENTS) as log, Recorder() as recorder:
        torch.compile(two_layers, backend="paddle_ops")(*inputs())
    assert not fused(log) and not recorder.calls


def test_on_to_inductor():
    def function(x, w, src, dst):
        return extreme(two_layers(x, w, src, dst)[src] * softmax(x, w, src, dst), dst, x)

    with fusing() as log:
        options = {"backend": "paddle_ops", "options": {"inductor": True}, "dynamic": True}
        compiled = torch.compile(function, **options)
        for size in ((9, 40), (12, 71)):
            assert_as_eager(compiled, function, inputs(*size), orders=1)
    assert fused(log) == [GATHER, *[PASSING] * 3, "softmax"]


def test_unknown_option():
    with fusing(), pytest.raises(Exception, match="the only option"):
        torch.compile(two_layers, backend="paddle_ops", options={"triton": True})(*inputs())


def test_it_needs_no_import():
    script = (
        "import torch; x, i = torch.ones(9, 64), torch.arange(9).repeat(999); "
        "f = torch.compile(lambda: (x * 0).index_add(0, i, x[i]), backend='paddle_ops'); "
        "import sys; print(f()[0, 0].item(), 'paddle_ops' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "999.0 True\n"


def test_ties_are_shared_as_they_should_be():
    """torch counts the excluded zero as one more tie."""
    x = torch.tensor([[-2.0], [0.0]], requires_grad=True)
    with fusing():
        best = torch.compile(extreme, backend="paddle_ops")(x, torch.tensor([0, 0]), x.detach())
    assert_equal(torch.autograd.grad(best.sum(), x)[0], [[0], [1]])


def test_a_model_on_built_ins_trains_on_forces(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    import builtin_ops
    import force_field
    import numpy as np

    model = force_field.Potential(builtin_ops)
    batch = force_field.make_batch(force_field.rattled_clusters(2, np.random.default_rng(0)))
    with fusing() as log:
        gradients = [
            torch.autograd.grad(force_field.loss_of(f, batch), list(model.parameters()))
            for f in (torch.compile(model, backend="paddle_ops"), model)
        ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)
    assert fused(log) == [PASSING, PASSING, "pair_of_gathers", SCATTER]
