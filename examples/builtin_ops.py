"""The functions of paddle_ops.geometric that the force field uses, on torch's built-ins.

Its model takes either module, so that the two can be compared.
"""

import torch
from torch import Tensor


def segment_sum(data: Tensor, segment_ids: Tensor, *, out_size: int) -> Tensor:
    return data.new_zeros(out_size, *data.shape[1:]).index_add_(0, segment_ids, data)


def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str
) -> Tensor:
    messages = getattr(torch, message_op)(x.index_select(0, src_index), y)
    return segment_sum(messages, dst_index, out_size=len(x))


def send_uv(x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str) -> Tensor:
    return getattr(torch, message_op)(x.index_select(0, src_index), y.index_select(0, dst_index))
