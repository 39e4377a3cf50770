"""`paddle_ops.torch_scatter`: against the original where that is installed, and its own faults."""

import inspect
import io
import subprocess
import sys
from math import inf, nan

import pytest
import torch
from cases import CASES, assert_close, assert_equal, each, gradient, is_data
from torch.utils._pytree import tree_leaves

from paddle_ops import torch_scatter as ours


def random_call(name, random):
    """Its arguments. Members are small integers, so that there are ties."""
    shape = [random.choice([1, 2, 3, 5, 40]) for _ in range(random.randint(1, 3))]
    axis, size = random.randrange(len(shape)), random.randint(1, 6)
    parameters = inspect.signature(getattr(ours, name)).parameters
    is_composite = any(word in name for word in ("std", "soft", "log"))
    dtype = random.choice([torch.float64] * 2 + [torch.int64, torch.int32] * (not is_composite))
    count, options = shape[axis], {}
    # The original's segments have no gradient through a broadcast index, or outside the offsets.
    is_plain = name.startswith("gather") or random.random() < 0.5
    lead = [n if is_plain else random.choice([n, 1]) for n in shape[:axis]]
    if name.endswith("_csr"):
        index = torch.randint(count + 1, [*lead, size + 1]).sort().values
        if is_plain:
            index[..., 0], index[..., -1] = 0, count
    elif name.endswith("_coo"):
        index = torch.randint(size, [*lead, count]).sort().values
    else:
        rest = [random.choice([n, 1]) for n in shape[axis + 1 : random.randint(axis + 1, 3)]]
        index = torch.randint(size, random.choice([[count], [*lead, count, *rest]]))
        options["dim"] = axis - random.randrange(2) * len(shape)
    cells = [*shape[:axis], size, *shape[axis + 1 :]]
    if name.startswith("gather"):
        shape, cells = cells, shape
    if "reduce" in parameters:
        options["reduce"] = random.choice(["sum", "add", "mean", "min", "max"])
    if "unbiased" in parameters:
        options["unbiased"] = random.random() < 0.5
    # With `out`, the original's logsumexp loses empty groups, and its coo starts in a wrong cell.
    has_out = "out" in parameters and "logsumexp" not in name
    if has_out and random.random() < 0.3 and not (name.startswith("se") and "coo" in name):
        options["out"] = torch.randint(1, 3, cells).to(dtype)
    elif "dim_size" in parameters and random.random() < 0.6:
        options["dim_size"] = size
    src = torch.randint(-3, 4, shape).to(dtype)
    src = src.masked_fill(src == 0, 1) if "mul" in name else src
    is_tracked = is_data(src) and "out" not in options and (is_plain or "scatter" in name)
    return src.requires_grad_(is_tracked), index, options


def outcome(function, src, index, options):
    options = {
        key: value.clone() if torch.is_tensor(value) else value for key, value in options.items()
    }
    results = tree_leaves(function(src, index, **options))
    if src.requires_grad:
        weights = torch.arange(results[0].numel()).reshape(results[0].shape).sin().to(src.dtype)
        results += torch.autograd.grad(results[0], src, weights)
    return [*results, options.get("out")]


@pytest.mark.parametrize("name", ours.__all__)
def test_same_as_the_original(name, draws):
    theirs = getattr(pytest.importorskip("torch_scatter"), name)
    assert theirs is not getattr(ours, name)
    described = [
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (getattr(ours, name), theirs)
    ]
    assert described[0] == described[1]
    for random in draws:
        src, index, options = call = random_call(name, random)
        print(src.dtype, src.shape, index.shape, options)
        actual, expected = outcome(getattr(ours, name), *call), outcome(theirs, *call)
        if name == "scatter_std":  # it adds 1e-6 to the count, and has no gradient at zero variance
            expected = [t if t is None else t.nan_to_num(0) for t in expected]
            assert_close(actual, expected, rtol=1e-5, atol=1e-5)
        else:
            assert_close(actual, expected)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch has dropped it")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", ours.__all__)
def test_scripted_saved_and_loaded(name, draws):
    function, file = getattr(ours, name), io.BytesIO()
    torch.jit.save(torch.jit.script(function), file)
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    for random in draws[:8]:
        src, index, options = random_call(name, random)
        defaults = list(inspect.signature(function).parameters.values())[2:]  # which saving drops
        options = {p.name: p.default for p in defaults} | options
        assert_close(
            *(outcome(f, src, index, options) for f in (scripted, function)), rtol=0, atol=0
        )


@each(
    [case for case in CASES if case.name.startswith("torch_scatter") and "dim_size" in case.kwargs]
)
def test_default_size_and_negative_ids(case, device):
    function, (src, index) = getattr(ours, case.short), case.tensors(torch.float64, device)
    options = case.kwargs | {"dim_size": None}
    expected = function(src, index, **options | {"dim_size": int(index.max()) + 1})
    assert_close(function(src, index, **options), expected)
    if device == "cpu":
        with pytest.raises(IndexError, match=f"{case.short}: index -1 .* in index"):
            function(src, torch.full_like(index, -1), **case.kwargs)


def test_the_first_winner_gets_the_whole_gradient(tensor):
    src, index = tensor([1, 3, 3, nan, 5, nan, -inf]), tensor([0, 0, 0, 1, 1, 1, 3], torch.int64)
    values, positions = ours.scatter_max(src, index)
    assert_equal(values, [3, nan, 0, -inf])
    assert_equal(positions, [1, 3, 7, 6])
    for function in (ours.scatter, ours.segment_coo):
        slopes = gradient(lambda s, f=function: f(s, index, dim_size=4, reduce="max"), src)
        assert_equal(slopes, [0, 1, 0, 1, 0, 0, 1])


def test_out_takes_part_and_is_differentiated(tensor):
    src, index = tensor([1, 4, 2]).requires_grad_(), tensor([1, 1, 2], torch.int64)
    start = tensor([5, 3, 2]).requires_grad_()
    values, positions = ours.segment_max_coo(src, index, out := start.clone())
    assert values is out
    assert_equal(values, [5, 4, 2])
    assert_equal(positions, [3, 1, 3])
    assert_equal(torch.cat(torch.autograd.grad(values.sum(), (src, start))), [0, 1, 0, 1, 0, 1])
    assert_equal(ours.segment_sum_coo(src, index, start.clone()), [5, 8, 4])
    assert_equal(ours.segment_mean_coo(src, index, start.clone()), [5, 4, 4])
    logs = ours.scatter_logsumexp(src, index, out=start.clone())
    expected = [tensor(group).logsumexp(0) for group in ([5], [3, 1, 4], [2, 2])]
    assert_close(logs, torch.stack(expected))
    for name in ("sum", "mul", "mean", "std", "logsumexp"):
        function = getattr(ours, f"scatter_{name}")
        assert torch.autograd.gradgradcheck(
            lambda s, o, f=function: f(s, index, out=o.clone()), (src, start), nondet_tol=1e-12
        )


def test_derivatives_at_zero_factors_and_zero_variance(tensor):
    index = tensor([0, 0, 0], torch.int64)
    product = gradient(lambda s: ours.scatter_mul(s, index, dim_size=1), tensor([5, 0, 7]))
    assert_equal(product, [0, 35, 0])
    assert_equal(
        gradient(lambda s: ours.scatter_std(s, index, dim_size=1), tensor([0.1] * 3)), [0] * 3
    )


def test_members_outside_the_offsets(tensor):
    src, indptr = tensor([1, 2]), tensor([1, 2, 4], torch.int64)
    assert_equal(ours.gather_csr(src, indptr), [0, 1, 2, 2])
    assert_equal(ours.gather_csr(src, indptr, tensor([9] * 5)), [9, 1, 2, 2, 9])
    assert torch.autograd.gradgradcheck(
        lambda s: ours.gather_csr(s, indptr) ** 2, src.requires_grad_()
    )
    members = tensor([nan, 1, 2, 3, inf])
    assert_equal(ours.segment_csr(members, indptr), [1, 5])
    assert_equal(
        gradient(lambda s: ours.segment_csr(s, indptr, reduce="mean"), members), [0, 1, 0.5, 0.5, 0]
    )


@pytest.mark.parametrize("backend", ["aot_eager", "export"])
def test_traced_sizes_that_come_from_offsets_and_ids(backend):
    class Model(torch.nn.Module):
        def forward(self, src, indptr):
            rows = ours.gather_csr(src, indptr)
            return rows, *ours.scatter_max(src, indptr[1:] // 2, 0)

    samples = [(torch.randn(3, 2), torch.tensor(p)) for p in ([0, 2, 2, 5], [1, 1, 4, 9])]
    torch.compiler.reset()
    if backend == "export":
        traced = torch.export.export(Model(), samples[0]).module()
    else:
        traced = torch.compile(Model(), fullgraph=True, backend=backend)
    for args in samples:
        assert_close(traced(*args), Model()(*args))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            "indptr must ascend",
            lambda x, i, out: ours.segment_csr(x, i.flip(0), out[1:]),
        ),
        (ValueError, "indptr must ascend", lambda x, i, out: ours.segment_csr(x, i + 2, out[1:])),
        (ValueError, "indptr must ascend", lambda x, i, out: ours.segment_csr(x, i - 1, out[1:])),
        (ValueError, "does not broadcast", lambda x, i, out: ours.scatter_sum(x, i[1:], 0, out)),
        (ValueError, "does not fit", lambda x, i, out: ours.segment_csr(x, i, out)),
        (ValueError, "reduce must be", lambda x, i, out: ours.segment_coo(x, i, out, reduce="mul")),
        (IndexError, "index 3", lambda x, i, out: ours.scatter_sum(x, i + 1, 0, out)),
        (IndexError, "index 3", lambda x, i, out: ours.scatter_max(x, i + 1, 0, out)),
        (IndexError, "dim 1", lambda x, i, out: ours.scatter_mean(x, i, 1, out)),
        (TypeError, "int32 or int64", lambda x, i, out: ours.gather_coo(x, x, out)),
        (TypeError, "dtype", lambda x, i, out: ours.scatter_sum(x.double(), i, 0, out)),
    ],
)
def test_a_bad_call_changes_nothing(error, message, call):
    out = torch.zeros(3)
    with pytest.raises(error, match=message):
        call(torch.ones(3), torch.arange(3), out)
    assert not out.any()


def test_install():
    pytest.importorskip("torch_geometric")
    script = """
import sys, torch, paddle_ops
assert "torch_scatter" not in sys.modules
paddle_ops.torch_scatter.install()
import torch_scatter.composite, torch_geometric
from torch_scatter.composite.softmax import scatter_softmax
from torch_scatter.utils import broadcast
assert torch_scatter.composite.scatter_std is paddle_ops.torch_scatter.scatter_std
assert torch_scatter.utils.broadcast(torch.arange(2), torch.ones(3, 2, 4), -2).stride() == (0, 1, 0)
assert torch_geometric.typing.WITH_TORCH_SCATTER
print(torch_geometric.utils.segment(torch.arange(4.0), torch.tensor([0, 1, 4]), "mean").tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0.0, 2.0]\n"
