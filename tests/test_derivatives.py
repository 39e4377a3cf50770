"""The case table against finite differences, at three orders and in both modes."""

import itertools

import pytest
import torch
from cases import DIFFERENTIABLE, assert_close, each, of_data, supports
from torch.autograd import gradcheck
from torch.autograd.gradcheck import gradgradcheck
from torch.func import grad, jacfwd, jacrev

import paddle_ops

COMPLEX = [case for case in DIFFERENTIABLE if supports(case.kind, torch.complex128)]


def smooth(case, device, dtype=torch.float64):
    return of_data(case.function(), case.tensors(dtype, device, smooth=True))


def check_two_orders(case, function, leaves, **options):
    # gradcheck cannot batch a Jacobian that has no entries.
    batched = all(t.numel() for t in (*leaves, function(*leaves)))
    assert gradcheck(
        function,
        leaves,
        check_forward_ad=True,
        check_batched_grad=batched,
        check_batched_forward_grad=batched,
        **options,
    )
    assert gradgradcheck(
        function, leaves, check_fwd_over_rev=True, check_batched_grad=batched, **options
    )


@each(DIFFERENTIABLE)
def test_first_and_second_order(case, device):
    check_two_orders(case, *smooth(case, device))


@each(COMPLEX)
def test_complex(case, device):
    check_two_orders(case, *smooth(case, device, torch.complex128), fast_mode=True)


@each(DIFFERENTIABLE)
def test_third_order(case, device):
    function, leaves = smooth(case, device)

    def gradient(*data):
        return torch.autograd.grad(function(*data).sin().sum(), data, create_graph=True)

    assert gradgradcheck(gradient, leaves, check_fwd_over_rev=True, fast_mode=True)


def scalar_function(case, device):
    """A nonlinear function of one vector that holds all the data, and that vector."""
    function, leaves = smooth(case, device)

    def scalar(vector):
        parts = vector.split([t.numel() for t in leaves])
        data = [part.reshape(t.shape).sin() for part, t in zip(parts, leaves, strict=True)]
        return function(*data).sin().sum()

    return scalar, torch.cat([t.detach().flatten() for t in leaves])


@each([case for case in DIFFERENTIABLE if "empty" not in case.label])
def test_all_pairs_of_modes_agree(case, device):
    scalar, vector = scalar_function(case, device)
    if not len(vector):
        pytest.skip("no data")
    expected = torch.autograd.functional.hessian(scalar, vector)
    for outer, inner in itertools.product((jacfwd, jacrev), repeat=2):
        assert_close(outer(inner(scalar))(vector), expected)


@pytest.mark.parametrize("modes", list(itertools.product((jacfwd, jacrev), repeat=3)))
def test_fourth_order_of_a_product_with_zeros(modes, device):
    index = torch.zeros(4, dtype=torch.int64, device=device)

    def ours(v):
        return paddle_ops.put_along_axis(v[:1], index, v[1:] ** 2 + v[1:], 0, "mul")[0]

    def plain(v):
        w = v[1:] ** 2 + v[1:]
        return v[0] * w[0] * w[1] * w[2] * w[3]

    v = torch.tensor([0, 2, 0, 0, 3], dtype=torch.float64, device=device)
    ours, plain = jacrev(ours), jacrev(plain)
    for mode in modes:
        ours, plain = mode(ours), jacrev(plain)
    assert plain(v).any()
    assert_close(ours(v), plain(v))


def test_no_grad_inside_nested_transforms(device):
    index = torch.tensor([1, 1], device=device)

    def loss(select):
        def function(x):
            with torch.no_grad():
                constant = select(x * x, 0, index)
            return (constant * x**2).sum()

        return grad(lambda x: grad(function)(x).sum())

    x = torch.tensor([2.0, 3.0], device=device)
    assert_close(loss(paddle_ops.index_select)(x), loss(torch.index_select)(x))


def test_vectorised_jacobian_keeps_its_graph(device):
    index = torch.tensor([1, 1, 0], device=device)

    def penalty(select):
        x = torch.tensor([2.0, 3.0], device=device, requires_grad=True)
        jacobian = torch.autograd.functional.jacobian(
            lambda x: select(x, 0, index) ** 3, x, create_graph=True, vectorize=True
        )
        return torch.autograd.grad(jacobian.square().sum(), x)

    assert_close(penalty(paddle_ops.index_select), penalty(torch.index_select))


@pytest.mark.parametrize("reduce", ["assign", "add", "mean"])
def test_linear_results_and_inputs_may_be_edited(reduce, device):
    leaf = torch.ones(2, device=device, requires_grad=True)
    x, index = leaf * 1, torch.tensor([0, 1], device=device)
    result = paddle_ops.put_along_axis(x, index, x, 0, reduce)
    x.zero_()
    result.mul_(2).sum().backward()
    assert leaf.grad.tolist() == [4 if reduce == "add" else 2] * 2
