"""The case table, exported to ONNX and run in ONNX Runtime."""

import io
import itertools

import pytest
import torch
from cases import CASES, Module, assert_close, covering, is_data, needs_jit_trace, supports

import paddle_ops

onnxruntime = pytest.importorskip("onnxruntime")


def exported(function, tensors):
    # torch cannot trace a cast of an empty tensor whose sizes are dynamic.
    dims = [range(t.dim() if t.numel() else 0) for t in tensors]
    shapes = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in dims)
    program = torch.onnx.export(
        Module(function).eval(),
        tuple(tensors),
        dynamo=True,
        dynamic_shapes=(shapes,),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    names = [argument.name for argument in session.get_inputs()]

    def run(*tensors):
        feed = {name: t.numpy() for name, t in zip(names, tensors, strict=True)}
        return [torch.tensor(result) for result in session.run(None, feed)]

    return run


INTEGER_CASES = {c.label for c in covering(CASES) if c.short == c.name or "mean" in c.name}
GROUPS = {}
for _case in CASES:
    GROUPS.setdefault(
        f"{_case.name} {_case.label.split('-')[1]}" if "put" in _case.name else _case.name,
        [],
    ).append(_case)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
@pytest.mark.parametrize("group", GROUPS)
def test_same_results(group, dtype):
    """An export takes a while, so one model has a whole group of cases."""
    cases = [case for case in GROUPS[group] if supports(case.kind, dtype)]
    if dtype == torch.int32:
        cases = [case for case in cases if case.label in INTEGER_CASES]
    if not cases:
        pytest.skip("not for this dtype")
    tensors = [t for case in cases for t in case.tensors(dtype)]
    counts = [len(case.tensors(dtype)) for case in cases]

    def function(*tensors):
        rest = iter(tensors)
        return tuple(
            case.function()(*(next(rest) for _ in range(count)))
            for case, count in zip(cases, counts, strict=True)
        )

    run = exported(function, tensors)
    growth = [2 * all(t.numel() for t in case.tensors(dtype)) for case in cases]
    others = [
        t for c, g in zip(cases, growth, strict=True) for t in c.tensors(dtype, seed=1, grow=g)
    ]
    assert_close(run(*others), list(function(*others)))
    for start, special in enumerate((torch.inf, -torch.inf, torch.nan)):
        for t in filter(is_data, others):
            t.view(-1)[start::5] = special
        assert_close(run(*others), list(function(*others)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.uint8, torch.bool], ids=str)
def test_other_dtypes_and_sizes(dtype):
    def function(x, index):
        added = paddle_ops.index_add(x, index, 0, paddle_ops.index_select(x, index))
        largest = paddle_ops.geometric.send_u_recv(added, index.abs(), index.abs().flip(0), "max")
        return added, paddle_ops.sum(paddle_ops.maximum(x, largest), 0)

    def sample(rows, count):
        return torch.randint(0, 4, (rows, 3)).to(dtype), torch.randint(1 - rows, rows, (count,))

    run, larger = exported(function, sample(4, 6)), sample(9, 20)
    assert_close(run(*larger), list(function(*larger)))


def test_diagonal_is_a_view():
    def function(x):
        x = x.clone()
        views = [paddle_ops.diagonal(t, 1, -1, -2) for t in (x, x[1], x.mT, x[:, 1:, :-1])]
        x.mul_(2)
        return tuple(view + 1 for view in views)

    run, larger = exported(function, [torch.randn(3, 4, 5)]), torch.randn(4, 6, 7)
    larger[:, 2, 2] = torch.nan
    assert_close(run(larger), list(function(larger)))


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[1:, 1:]], ids=["whole", "slice"])
def test_a_write_to_a_diagonal_is_not_lost(part):
    def function(x):
        x = x.clone()
        paddle_ops.diagonal(part(x)).add_(1)
        return x

    with pytest.raises(torch.onnx.OnnxExporterError, match="mutation"):
        exported(function, [torch.randn(4, 5)])


def test_diagonal_of_an_example_input_that_is_a_slice():
    x = torch.randn(3, 4, 4)
    assert_close(exported(paddle_ops.diagonal, [x[1]])(x[2]), [x[2].diagonal()])
    with pytest.raises(torch.onnx.OnnxExporterError):
        exported(paddle_ops.diagonal, [x[..., 0]])


@pytest.mark.parametrize("example", [torch.arange(30.0).reshape(5, 6), torch.ones(9, 6, 5)[2].T])
def test_diagonal_of_a_slice_of_an_example_that_is_a_view(example):
    def function(x):
        return paddle_ops.diagonal(x[1:, 1:4])

    larger = torch.randn(7, 9)
    assert_close(exported(function, [example])(larger), [function(larger)])


@pytest.mark.parametrize(
    ("function", "least"),
    [
        (paddle_ops.index_select, -3),
        (lambda x, i: paddle_ops.take_along_axis(x, i[:, None], 0), -3),
        (lambda x, i: paddle_ops.put_along_axis(x, i[:, None], 1, 0), -3),
        (lambda x, i: paddle_ops.index_add(x, i, 0, x), -3),
        (lambda x, i: paddle_ops.geometric.segment_sum(x, i, out_size=3), 0),
        (lambda x, i: paddle_ops.geometric.send_u_recv(x, i, i.abs() % 3, "max"), 0),
    ],
)
def test_bad_id_fails_in_the_runtime(function, least):
    x, ids = torch.randn(3, 2), torch.tensor([least, 1, 2])
    run = exported(function, (x, ids))
    assert_close(run(x, ids), [function(x, ids)])
    for bad, width in itertools.product((least - 1, -6, 3), (2, 0)):
        with pytest.raises(Exception, match="out of data bounds"):
            run(x[:, :width], torch.tensor([0, bad, 1]))


def test_wide_integer_never_wraps():
    x = torch.tensor([5, 200], dtype=torch.uint8)
    run = exported(paddle_ops.maximum, (x, torch.tensor(7)))
    assert_close(run(x, torch.tensor(-1)), [x])
    with pytest.raises(Exception, match="out of data bounds"):
        run(x, torch.tensor(256))


@needs_jit_trace
def test_the_old_exporter_is_refused():
    model = Module(lambda x, i: paddle_ops.index_add_(x + 1, i, 0, x))
    with pytest.raises(NotImplementedError, match=r"index_add_: .*torch\.export"):
        torch.onnx.export(model, (torch.ones(2), torch.tensor([0, 0])), io.BytesIO(), dynamo=False)


@pytest.mark.parametrize(
    ("dtype", "reason"), [(torch.int64, "could overflow"), (torch.complex64, "has no form")]
)
def test_what_cannot_be_faithful_raises(dtype, reason):
    with pytest.raises(torch.onnx.OnnxExporterError, match=reason):
        exported(paddle_ops.mean, [torch.ones(3, dtype=dtype)])
