"""Which dtype a result has, and which one it is computed in."""

import torch
from torch import Tensor

HALF_DTYPES = (torch.float16, torch.bfloat16)


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALF_DTYPES else tensor


def reduced_dtype(dtype: torch.dtype, kind: str) -> torch.dtype:
    if kind in ("all", "any"):
        return torch.bool
    counts = kind in ("add", "mul") and not (dtype.is_floating_point or dtype.is_complex)
    return torch.int64 if counts else dtype


def arithmetic_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALF_DTYPES else dtype
