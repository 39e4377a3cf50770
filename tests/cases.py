"""The table of calls that drives the tests of values, derivatives and transforms."""

import re
import zlib
from dataclasses import dataclass

import oracle
import oracle_torch_scatter
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import paddle_ops

FLOATING = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
COMPLEX = [torch.complex64, torch.complex128]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATING, *COMPLEX, *INTEGERS, torch.bool]
SCATTER_REDUCTIONS = ["assign", "add", "mul", "mean", "amax", "amin"]


def function_named(name):
    if name.startswith("torch_scatter."):
        return getattr(paddle_ops.torch_scatter, name.split(".")[1])
    return getattr(paddle_ops.geometric if name.startswith("se") else paddle_ops, name)


def call_named(name, *args, prepared=False, padding_id=None, **kwargs):
    """With `prepared`, the ids first become a Segments or a Graph."""
    if not prepared:
        return function_named(name)(*args, **kwargs)
    size = kwargs.pop("out_size", None)
    if name.startswith("segment"):
        segments = paddle_ops.geometric.Segments(args[1], size, padding_id=padding_id)
        return function_named(name)(args[0], segments, **kwargs)
    *data, src, dst = args
    size = data[-1 if name == "send_uv" else 0].shape[0] if size is None else size
    graph = paddle_ops.geometric.Graph(src, dst, (data[0].shape[0], size), padding_id=padding_id)
    return getattr(graph, name)(*data, **kwargs)


def supports(kind, dtype):
    """`kind` is a function's name or a reduction's, or several joined by a space."""
    words = set(re.split("[ _.]", kind))
    if "std" in words and "torch" in words:  # it makes floats of integers
        return not dtype.is_complex
    if words & {"softmax", "logsumexp", "var", "std"}:
        return dtype.is_floating_point
    if dtype.is_complex:
        return not any("max" in word or "min" in word for word in words)
    if dtype == torch.bool:
        return not words & {"mean", "sub", "div"}
    return dtype.is_floating_point or "div" not in words


class Data:
    """A tensor of the dtype under test, with this many zeros."""

    def __init__(self, *shape, zeros=0, divisor=False):
        self.shape, self.zeros, self.divisor = shape, zeros, divisor

    def make(self, shape, dtype, generator, smooth):
        if smooth:  # no ties, so that finite differences work
            tensor = torch.randn(shape, dtype=dtype, generator=generator)
        else:  # many ties, and no rounding
            tensor = torch.randint(-2, 4, (2, *shape), generator=generator)
            tensor = tensor[0] + 1j * tensor[1] if dtype.is_complex else tensor[0]
        if self.divisor:
            tensor = 2 + tensor.sin() / 4 if smooth else 2 ** tensor.real.abs()
        tensor.view(-1)[: 2 * self.zeros : 2] = 0
        return tensor.to(dtype, copy=True)


class Ids:
    """An index into an axis of this size, with negative values and duplicates."""

    def __init__(self, *shape, size, dtype=torch.int64, signed=True):
        self.shape, self.size, self.dtype, self.signed = shape, size, dtype, signed

    def make(self, shape, dtype, generator, smooth):
        low, high = -self.size * self.signed, max(self.size, 1)
        return torch.randint(low, high, shape, generator=generator, dtype=self.dtype)


class Ascending(Ids):
    """Ids, or offsets, that ascend along their last dimension."""

    def make(self, *args):
        return super().make(*args).sort().values


class Points(Ids):
    """Coordinates, along the last dimension, in axes of at least this size."""

    def __init__(self, *shape, depth, size):
        super().__init__(*shape, size=size)
        self.depth = depth

    def make(self, shape, *args):
        return super().make([*shape, self.depth], *args)


@dataclass
class Case:
    name: str
    label: str
    args: tuple
    kwargs: dict

    @property
    def kind(self):
        words = [self.kwargs.get(key) for key in ("reduce", "reduce_op", "message_op")]
        return " ".join(filter(None, words)) or self.name

    @property
    def short(self):
        return self.name.split(".")[-1]

    @property
    def is_prepared(self):
        return "prepared" in self.kwargs

    def tensors(self, dtype, device="cpu", smooth=False, seed=0, grow=0):
        """`grow` is added to every size but 0 and 1."""
        generator = torch.Generator().manual_seed(zlib.crc32(self.label.encode()) + seed)
        specs = [a for a in self.args if isinstance(a, Data | Ids)]
        shapes = [[n + grow * (n > 1) for n in spec.shape] for spec in specs]
        return [
            spec.make(shape, dtype, generator, smooth).to(device)
            for spec, shape in zip(specs, shapes, strict=True)
        ]

    def arguments(self, tensors):
        rest = iter(tensors)
        return [next(rest) if isinstance(a, Data | Ids) else a for a in self.args]

    def function(self):
        """A pure function of the tensors."""
        in_place = self.name.endswith("_")

        def call(*tensors):
            if in_place:
                tensors = tensors[0].clone(), *tensors[1:]
            result = call_named(self.name, *self.arguments(tensors), **self.kwargs)
            return tensors[0] if in_place else result[0] if isinstance(result, tuple) else result

        return call

    def expected(self, tensors):
        module = oracle if self.short == self.name else oracle_torch_scatter
        return module.expected(self.short, *self.arguments(tensors), **self.kwargs)


CASES = []


def row(name, label, *args, **kwargs):
    settings = [f"{key}={value}" for key, value in kwargs.items()]
    CASES.append(Case(name, "-".join([name, label, *settings]), args, kwargs))


def put(label, *args, name="put_along_axis", both=False, **kwargs):
    for reduce in SCATTER_REDUCTIONS:
        row(name, label, *args, reduce=reduce, **kwargs)
        if both:
            row(name, label, *args, reduce=reduce, include_self=False, **kwargs)


put("1d", Data(4), Ids(6, size=4), Data(6), 0, both=True)
put("full", Data(2, 3, 2), Ids(2, 4, 2, size=3, dtype=torch.int32), Data(2, 4, 2), -2, both=True)
put("rows", Data(2, 3), Ids(5, 1, size=2), Data(5, 3), 0, both=True)
put("sparse", Data(2, 13), Ids(2, 2, size=2), Data(2, 2), 1, both=True)
put("broadcast-values", Data(3, 2), Ids(4, 2, size=3), Data(2), 0)
put("number", Data(3, 2), Ids(4, 1, size=3), 1, 0)
put("corner", Data(3, 3), Ids(4, 2, size=3), Data(5, 3), 0, broadcast=False)
put("0d", Data(), Ids(size=1), Data(), 0)
put("no-ids", Data(3, 2), Ids(0, 2, size=3), Data(0, 2), 0, include_self=False)
put("in-place", Data(3, 2), Ids(4, 2, size=3), Data(4, 2), 0, name="put_along_axis_")
row("put_along_axis", "zeros", Data(2, zeros=1), Ids(6, size=1), Data(6, zeros=2), 0, reduce="mul")
row("put_along_axis", "0d-values", Data(3, 3), Ids(2, 2, size=3), Data(), 1, broadcast=False)
row("put_along_axis_", "corner", Data(3, 3), Ids(2, 2, size=3), Data(2, 2), 1, broadcast=False)

row("take_along_axis", "full", Data(3, 4), Ids(3, 5, size=4), 1)
row("take_along_axis", "broadcast-index", Data(3, 4), Ids(5, 1, size=3, dtype=torch.int32), 0)
row("take_along_axis", "broadcast-both", Data(1, 3, 2), Ids(2, 4, 1, size=3), -2)
row("take_along_axis", "corner", Data(3, 4), Ids(5, 2, size=3), 0, broadcast=False)
row("take_along_axis", "0d", Data(), Ids(size=1), -1)
row("take_along_axis", "empty", Data(0, 4), Ids(0, 2, size=4), 1)

row("index_select", "rows", Data(4, 3), Ids(6, size=4))
row("index_select", "middle", Data(2, 3, 2), Ids(4, size=3, dtype=torch.int32), axis=-2)
row("index_select", "column-index", Data(2, 4), Ids(3, 1, size=4), axis=1)
row("index_select", "0d-index", Data(4, 2), Ids(size=4))
row("index_select", "0d", Data(), Ids(1, size=1))
row("index_select", "no-ids", Data(4, 2), Ids(0, size=4))

for name in ("index_add", "index_add_"):
    row(name, "rows", Data(3, 2), Ids(5, size=3), 0, Data(5, 2))
    row(name, "last", Data(2, 3), Ids(4, size=3, dtype=torch.int32), -1, Data(2, 4), alpha=3)
row("index_add", "1d", Data(9), Ids(2, size=1), 0, Data(2), alpha=0)
row("index_add", "0d", Data(), Ids(1, size=1), 0, Data())

row("gather", "rows", Data(4, 3), Ids(6, size=4))
row("gather", "0d-index", Data(2, 4), Ids(size=4), axis=-1)
row("index_sample", "rows", Data(3, 4), Ids(3, 5, size=4, dtype=torch.int32))
for overwrite in (True, False):
    row("scatter", "surplus", Data(3, 2), Ids(5, size=3), Data(6, 2), overwrite=overwrite)
row("scatter", "0d-index", Data(3, 2), Ids(size=3), Data(2))
row("scatter_", "column", Data(3), Ids(5, 1, size=3), Data(5), overwrite=False)
for depth in (0, 1, 3):
    row("gather_nd", f"depth-{depth}", Data(2, 4, 2), Points(2, 4, depth=depth, size=2))
row("scatter_nd_add", "rows", Data(3, 4, 3), Points(5, depth=2, size=3), Data(5, 3))
row("scatter_nd", "cells", Points(4, 3, depth=2, size=2), Data(4, 3), shape=(2, 3))

for name in oracle.REDUCTIONS:
    row(name, "everything", Data(2, 3))
    row(name, "inner", Data(3, 4), axis=-1)
    row(name, "several", Data(2, 2, 2), axis=(2, 0), keepdim=True)
    row(name, "0d", Data(), axis=0)
    row(name, "empty-result", Data(0, 2), axis=1)
row("prod", "zeros", Data(2, 5, zeros=4), axis=1)
row("prod", "outer", Data(4, 2, zeros=1), axis=0)
row("sum", "no-elements", Data(2, 0), axis=1)
row("prod", "no-elements", Data(2, 0), axis=1)

for name in ("maximum", "minimum"):
    row(name, "equal", Data(2, 3), Data(2, 3))
    row(name, "row", Data(2, 3), Data(3))
    row(name, "outer", Data(2, 1), Data(1, 3))
    row(name, "0d", Data(), Data(4))
    row(name, "number", Data(4), True)
    row(name, "empty", Data(0, 1), Data(1, 2))

row("diagonal", "main", Data(3, 4))
row("diagonal", "batched", Data(3, 2, 4), offset=-1, axis1=2, axis2=0)
row("diagonal", "past-the-edge", Data(3, 4), offset=9)
row("diagonal_scatter", "main", Data(3, 4), Data(3))
row("diagonal_scatter", "batched", Data(3, 2, 4), Data(2, 2), offset=1, axis1=-1, axis2=0)
row("diagonal_scatter", "past-the-edge", Data(3, 4), Data(0), offset=-5)


def nodes(count, size, dtype=torch.int64):
    return Ids(count, size=size, dtype=dtype, signed=False)


for kind in oracle.SEGMENT_KINDS:
    row(f"segment_{kind}", "rows", Data(6, 2), nodes(6, 3), out_size=3 if "log" in kind else 4)
    row(f"segment_{kind}", "1d", Data(7), nodes(7, 1, torch.int32), out_size=1)
    row(f"segment_{kind}", "last", Data(2, 9), nodes(9, 2), out_size=2, axis=-1)
    row(f"segment_{kind}", "no-ids", Data(0, 2), nodes(0, 0), out_size=0)

EDGES = nodes(6, 3), nodes(6, 2, torch.int32)
for reduce in ("sum", "mean", "max", "min"):
    row("send_u_recv", "rows", Data(3, 2), *EDGES, reduce_op=reduce)
    row("send_u_recv", "1d", Data(3), *EDGES, reduce_op=reduce, out_size=9)
    row("send_u_recv", "no-edges", Data(3, 2), nodes(0, 0), nodes(0, 0), reduce_op=reduce)
for op in ("add", "sub", "mul", "div"):
    for reduce in ("sum", "mean", "max"):
        options = {"message_op": op, "reduce_op": reduce}
        row("send_ue_recv", "rows", Data(3, 2), Data(6, 2, divisor=op == "div"), *EDGES, **options)
    weights, heads = Data(6, divisor=op == "div"), Data(6, 2, 1, divisor=op == "div")
    row("send_ue_recv", "weights", Data(3, 2), weights, *EDGES, message_op=op, out_size=2)
    row("send_ue_recv", "outer", Data(3, 2), heads, *EDGES, message_op=op, reduce_op="min")
    row("send_uv", "rows", Data(3, 2), Data(4, 2, divisor=op == "div"), *EDGES, message_op=op)
    row("send_uv", "1d", Data(3, 2, 2), Data(2, divisor=op == "div"), *EDGES, message_op=op)

row("send_uv", "heads", Data(3, 2, 3), Data(2, 2, 3), *EDGES, message_op="dot")

PADDED = {"prepared": True, "padding_id": 1}
for kind in oracle.SEGMENT_KINDS:
    row(
        f"segment_{kind}",
        "padded",
        Data(7, 2),
        nodes(7, 3),
        out_size=3 if "log" in kind else 4,
        prepared=True,
        padding_id=3 if "log" in kind else 1,
    )
row("segment_mean", "last", Data(2, 9), nodes(9, 2), out_size=2, axis=-1, prepared=True)
row("segment_max", "no-ids", Data(0, 2), nodes(0, 0), out_size=2, prepared=True)
EDGES = nodes(9, 3), nodes(9, 3, torch.int32)
for reduce in ("sum", "mean", "max"):
    row("send_u_recv", "graph", Data(3, 2), *EDGES, reduce_op=reduce, **PADDED)
for op, reduce in (("add", "max"), ("mul", "sum"), ("mul", "min"), ("div", "mean"), ("div", "max")):
    options = {"message_op": op, "reduce_op": reduce, **PADDED}
    row("send_ue_recv", "graph", Data(3, 2), Data(9, divisor=op == "div"), *EDGES, **options)
for op in ("sub", "div", "dot"):
    row(
        "send_uv",
        "graph",
        Data(3, 2),
        Data(4, 2, divisor=op == "div"),
        *EDGES,
        message_op=op,
        **PADDED,
    )

for kind in oracle.STATISTICS:
    row(f"segment_{kind}", "last", Data(2, 9), nodes(9, 3), out_size=4, axis=-1)
    row(f"segment_{kind}", "padded", Data(9, 2), nodes(9, 3), out_size=4, **PADDED)
row("segment_var", "no-ids", Data(0, 2), nodes(0, 0), out_size=2, correction=0)

BATCHED = Data(2, 2, 5), Ids(2, 1, 5, size=3, signed=False)
for kind in ("sum", "mul", "mean", "max", "std", "softmax"):
    row(f"torch_scatter.scatter_{kind}", "batched", *BATCHED, dim_size=4)
for kind in ("add", "min", "logsumexp", "log_softmax"):
    row(f"torch_scatter.scatter_{kind}", "rows", Data(6, 2), nodes(6, 3), dim=0, dim_size=4)
row("torch_scatter.scatter", "rows", Data(6, 2), nodes(6, 3), dim=0, dim_size=4, reduce="max")
for k, kind in enumerate(("", "_sum", "_add", "_mean", "_min", "_max")):
    lead = [2] * (k % 2)
    ids, offsets = (
        Ascending(*lead, 5, size=3, signed=False),
        Ascending(*lead, 4, size=6, signed=False),
    )
    row(f"torch_scatter.segment{kind}_coo", "rows", Data(*lead, 5, 2), ids, dim_size=4)
    row(f"torch_scatter.segment{kind}_csr", "rows", Data(*lead, 5, 2), offsets)
row("torch_scatter.gather_coo", "batched", Data(2, 3, 2), Ascending(2, 5, size=3, signed=False))

PLAIN = [c for c in CASES if not c.is_prepared]
DIFFERENTIABLE = [c for c in CASES if c.name not in ("all", "any") and "_arg" not in c.name]


def covering(cases):
    """For slow checks: each function with each of its kinds and shapes, but not their product."""
    seen, chosen = set(), []
    for case in sorted(cases, key=lambda case: zlib.crc32(case.label.encode())):
        shapes = repr([getattr(a, "shape", a) for a in case.args])
        traits = {(case.name, trait) for trait in (case.kind, shapes, *case.kwargs.items())}
        if not traits <= seen:
            seen |= traits
            chosen.append(case)
    return chosen


def put(values, into, reduce, **kwargs):
    """Reduces all the values into one cell."""
    index = torch.zeros((), dtype=torch.int64, device=values.device).expand(len(values))
    return paddle_ops.put_along_axis(values.new_tensor([into]), index, values, 0, reduce, **kwargs)


def gradient(function, x):
    return torch.func.grad(lambda x: function(x).sum())(x)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.label)


needs_jit_trace = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch has dropped it")


def is_data(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def of_data(function, tensors):
    """The function with its indices fixed, and leaves to call it with."""

    def call(*data):
        rest = iter(data)
        return function(*(next(rest) if is_data(t) else t for t in tensors))

    return call, tuple(t.detach().requires_grad_() for t in tensors if is_data(t))


def assert_close(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, **tolerances)


def assert_equal(actual, expected):
    if not isinstance(expected, torch.Tensor):
        expected = torch.tensor(expected, dtype=actual.dtype)
    assert_close(actual, expected, rtol=0, atol=0)


def divisible(cotangent, expected):
    """A multiple whose shares in a mean or among ties are exact, if the dtype can hold it."""
    return cotangent if cotangent.itemsize == 2 else cotangent * getattr(expected, "sharers", 1)


def check_against_oracle(function, tensors, expected):
    """Compares the value and, where there are any, the gradients."""
    call, leaves = of_data(function, tensors)
    result = call(*leaves)
    assert_close(result, expected.value())
    if not (leaves and is_data(result)):
        return
    cotangent = Data().make(result.shape, result.dtype, torch.Generator().manual_seed(0), False)
    cotangent = divisible(cotangent, expected)
    actual = torch.autograd.grad(result, leaves, cotangent.to(result.device))
    assert_close(list(actual), expected.gradients(cotangent)[: len(actual)])


def up_to_second_order(call, device="cpu"):
    """The value, the gradients, and their gradients."""
    function, leaves = of_data(call, call.tensors(device))
    result = function(*leaves)
    if not result.requires_grad:
        return [result]
    cotangent = result.detach().clone().requires_grad_()
    first = torch.autograd.grad(result, leaves, cotangent, create_graph=True)
    second = torch.autograd.grad(first, [cotangent, *leaves], leaves, materialize_grads=True)
    return [t.detach() for t in (result, *first, *second)]


def bits(tensor):
    """All NaNs count as one."""
    tensor = tensor.nan_to_num(12345, torch.inf, -torch.inf) if is_data(tensor) else tensor
    return (
        tensor.resolve_conj()
        .flatten()
        .clone(memory_format=torch.contiguous_format)
        .view(torch.uint8)
    )


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "paddle_ops":
            self.calls.setdefault(op, args)
        return op(*args, **(kwargs or {}))


def operator_calls(case, device):
    """The first call of each of our operators, up to the second derivative."""
    tensors = case.tensors(torch.float64, device, smooth=True)
    function, leaves = of_data(case.function(), tensors)
    with Recorder() as recorder:
        case.function()(*tensors)
        result = function(*leaves)
        if result.requires_grad:
            first = torch.autograd.grad(result.sin().sum(), leaves, create_graph=True)
            torch.autograd.grad(sum(g.sin().sum() for g in first), leaves, allow_unused=True)
    return recorder.calls
