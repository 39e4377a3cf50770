"""In-place calls and `out=`: overlap, autograd, and cost."""

import pytest
import torch
from cases import SCATTER_REDUCTIONS, assert_equal, of_data
from torch.autograd import gradcheck

import paddle_ops as P


@pytest.fixture
def index(device):
    return torch.tensor([3, 0, 0, 1], device=device)


@pytest.fixture
def x(device):
    return torch.tensor([2, 3, 5, 7], dtype=torch.float64, device=device)


@pytest.mark.parametrize("reduce", SCATTER_REDUCTIONS)
def test_values_that_overlap_the_target(reduce, x, index):
    def in_place(x):
        x = x.clone()
        return P.put_along_axis_(x, index, x, 0, reduce)

    assert_equal(in_place(x), P.put_along_axis(x, index, x.clone(), 0, reduce))
    assert gradcheck(*of_data(in_place, [x]))


def test_overlap_of_a_single_element(device):
    memory, index = torch.arange(1.0, 4, device=device), torch.tensor([0, 1], device=device)
    P.index_add_(memory[1:], index, 0, memory[:2])
    assert_equal(memory, [1, 3, 5])
    P.index_add_(memory[:2], index.flip(0), 0, memory[1:].as_strided([2], [0]))
    assert_equal(memory, [4, 6, 5])


def test_index_that_overlaps_the_target(index):
    assert_equal(P.index_add_(a := index.clone(), a, 0, index + 50), [103, 51, 0, 54])
    assert_equal(P.index_select(index * 2, a := index.clone(), out=a), [2, 6, 6, 0])


def test_out_that_overlaps_an_input(x, index):
    assert_equal(P.index_select(a := x.clone(), index, out=a), [7, 2, 2, 3])
    d = x.clone().view(2, 2)
    P.sum(d, axis=0, out=d[0])
    assert_equal(d, [[7, 10], [5, 7]])
    line = torch.arange(5000.0, device=x.device)
    assert_equal(P.maximum(line[:-1], 0, out=line[1:]), torch.arange(4999.0))
    line = torch.cat([x, x])
    assert_equal(P.index_add(line[:4], index, 0, x, out=line[1:5]), [10, 10, 5, 9])


def test_gradient_when_out_is_an_input(x):
    def call(a, b):
        pair = torch.stack([a, b])
        P.maximum(pair[0], b, out=pair[0])
        return P.prod(pair, 0, out=pair[1])

    assert gradcheck(*of_data(call, [x, x.flip(0)]))


@pytest.mark.parametrize("strides", [(0, 1), (1, 1), (2, 4)])
def test_target_that_overlaps_itself(strides, device):
    memory = torch.zeros(20, device=device)
    target, index = memory.as_strided((3, 3), strides), torch.arange(3, device=device)
    with pytest.raises(ValueError, match="x overlaps itself"):
        P.index_add_(target, index, 0, target + 1)
    with pytest.raises(ValueError, match="out overlaps itself"):
        P.index_select(target + 1, index, out=target)
    assert not memory.any()


def test_target_that_interleaves_without_overlap(device):
    target = torch.zeros(20, device=device).as_strided((3, 3), (2, 3))
    P.index_add_(target, torch.arange(3, device=device), 0, target + 1)
    assert_equal(target, torch.ones(3, 3))


def test_leaves(x, index):
    leaf, source = x.clone().requires_grad_(), x.clone().requires_grad_()
    parameter = torch.nn.Parameter(x.clone())
    for call in (
        lambda: P.index_add_(leaf, index, 0, x),
        lambda: P.put_along_axis_(leaf[:], index, 1, 0),
        lambda: P.index_select(source, index, out=parameter),
        lambda: P.index_select(source, index, out=leaf[:]),
        lambda: P.index_select(leaf, index, out=leaf),
        lambda: P.index_select(x, index, out=leaf),
    ):
        with pytest.raises(ValueError, match="leaf that requires grad"):
            call()
    assert_equal(leaf, x)
    assert_equal(parameter, x)
    with torch.no_grad():
        assert_equal(P.index_add_(parameter, index, 0, x), [10, 10, 5, 9])


def test_leaf_stays_one_when_the_call_fails():
    out, x = torch.zeros(1, requires_grad=True), torch.ones(1, requires_grad=True)
    with pytest.raises(IndexError):
        P.index_select(x, torch.tensor([5]), out=out)
    assert out.requires_grad and out.is_leaf


def test_version_counter(x, index):
    weight = x.clone().requires_grad_()
    for write in (lambda: P.index_add_(x, index, 0, x), lambda: P.index_select(x, index, out=x)):
        loss = (weight * x).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_inference_tensor(x, index):
    with torch.inference_mode():
        target = P.index_add_(x.clone(), index, 0, x)
    with pytest.raises(ValueError, match="inference tensor"):
        P.index_add_(target, index, 0, x)
    assert_equal(target, [10, 10, 5, 9])


def test_lazy_conjugate_target(x, index):
    base = x * 1j
    P.index_add_(base.conj(), index, 0, x * 1j)
    assert_equal(base, [-6j, -4j, 5j, 5j])


def test_view_passes_the_write_to_its_base(x, index):
    def call(x):
        base = torch.stack([x, x])
        P.put_along_axis_(base[1], index, x, 0, "mul")
        P.diagonal(base).mul_(x[:2])
        return base

    assert_equal(call(x), [[4, 3, 5, 7], [30, 63, 5, 14]])
    assert gradcheck(*of_data(call, [x]))


@pytest.mark.parametrize("reduce", SCATTER_REDUCTIONS)
@pytest.mark.parametrize("include_self", [True, False])
def test_in_place_leaves_other_pages_alone(reduce, include_self):
    resource = pytest.importorskip("resource")
    target = torch.empty(2**16, 2**13, dtype=torch.bfloat16)  # 1 GiB, not yet backed by memory
    index = torch.tensor([[5], [5], [-1]])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    P.put_along_axis_(target, index, 1, 0, reduce, include_self)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 400


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("how", ["subclass", "compiled", "with gradients"])
def test_in_place_makes_no_copy_of_the_target(how):
    def write(target, values):
        P.index_add_(target, torch.tensor([3, 3]), 0, values)
        return P.put_along_axis_(target, torch.tensor([[0], [5]]), values, 0)

    torch.compiler.reset()
    function = torch.compile(write, fullgraph=True) if how == "compiled" else write
    values = torch.ones(2, 500, requires_grad=how == "with gradients")
    target = torch.zeros(500, 500).as_subclass(Subclass if how == "subclass" else torch.Tensor)
    function(target, values)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function(target, values)
    assert max(event.nbytes() for event in profile.kineto_results.events()) < target.nbytes / 10
    assert target[:6, 0].tolist() == [1, 0, 0, 4, 0, 1]


def test_compiled_in_place_changes_its_input(x, index):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: P.put_along_axis_(x, index, x, 0, "mul"), fullgraph=True)
    leaf = x.clone().requires_grad_()
    target = leaf * 1
    compiled(target)
    assert_equal(target, [30, 21, 5, 14])
    assert_equal(torch.autograd.grad(target.sum(), leaf)[0], [22, 17, 7, 5])


def test_assigning_a_few_values_takes_little_memory(device):
    target = torch.zeros(2**22, device=device)
    index, values = torch.tensor([5, -1, 5], device=device), torch.arange(3.0, device=device)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        P.put_along_axis_(target, index, values, 0)
    assert sum(max(event.nbytes(), 0) for event in profile.kineto_results.events()) < 2**20
    assert_equal(target[[5, -1]], [2, 1])
