"""The functions of paddle_ops.geometric that the examples use, written on torch's built-ins.

The examples' models take either module, so that the two can be compared.
"""

import torch
from torch import Tensor


def segment_sum(data: Tensor, segment_ids: Tensor, *, out_size: int) -> Tensor:
    return data.new_zeros(out_size, *data.shape[1:]).index_add_(0, segment_ids, data)


def segment_max(data: Tensor, segment_ids: Tensor, *, out_size: int) -> Tensor:
    index = segment_ids.view(-1, *[1] * (data.dim() - 1)).expand_as(data)
    zeros = data.new_zeros(out_size, *data.shape[1:])
    return zeros.scatter_reduce_(0, index, data, "amax", include_self=False)


def segment_softmax(data: Tensor, segment_ids: Tensor, *, out_size: int) -> Tensor:
    largest = segment_max(data.detach(), segment_ids, out_size=out_size)
    powers = (data - largest.index_select(0, segment_ids)).exp()
    return powers / segment_sum(powers, segment_ids, out_size=out_size).index_select(0, segment_ids)


def send_u_recv(x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str) -> Tensor:
    messages = x.index_select(0, src_index)
    if reduce_op == "max":
        return segment_max(messages, dst_index, out_size=len(x))
    degrees = torch.bincount(dst_index, minlength=len(x)).clamp_min(1)
    return segment_sum(messages, dst_index, out_size=len(x)) / degrees[:, None]


def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str
) -> Tensor:
    messages = getattr(torch, message_op)(x.index_select(0, src_index), y)
    return segment_sum(messages, dst_index, out_size=len(x))


def send_uv(x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str) -> Tensor:
    return getattr(torch, message_op)(x.index_select(0, src_index), y.index_select(0, dst_index))
