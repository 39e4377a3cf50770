"""Checks paddle_ops' derivatives against finite differences, to second order and in both modes."""

import torch
from torch.autograd import gradcheck, gradgradcheck

import paddle_ops

arr = torch.tensor([1.5, -2.0, 0.5], dtype=torch.float64, requires_grad=True)
values = torch.tensor([0.0, 7.0, 0.0, 3.0], dtype=torch.float64, requires_grad=True)
indices = torch.tensor([0, 0, 0, -1])


def product(arr: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return paddle_ops.put_along_axis(arr, indices, values, axis=0, reduce="mul")


# Two zeros meet in the first cell, where a derivative that divides by its factors would fail.
print("first order: ", gradcheck(product, (arr, values), check_forward_ad=True))
print("second order:", gradgradcheck(product, (arr, values), check_fwd_over_rev=True))
