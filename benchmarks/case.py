"""What a benchmark case is, and the inputs that cases share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]

DTYPE_NAMES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.bool: "bool",
}


@dataclass
class Case:
    family: str
    name: str
    elements: int
    inputs: Callable[[], list[Tensor]]
    ours: Function
    # Ways to get the same result. The first is torch's plainest, and is also compiled.
    peers: dict[str, Function]
    # The same call in Paddle, given its module and then the inputs.
    paddle: Function | None = None
    in_place: bool = False
    paddle_backward: bool = True
    track_memory: bool = False


def data(shape: list[int], dtype: torch.dtype, near_one: bool = False) -> Tensor:
    """`near_one` keeps long products in range."""
    if dtype is torch.bool:
        return torch.rand(shape) < 0.5
    if not dtype.is_floating_point:
        return torch.randint(-100, 100, shape, dtype=dtype)
    values = torch.randn(shape)
    return (1 + values / 4096 if near_one else values).to(dtype)


def ids(shape: list[int], size: int, skew: str, axis: int = 0) -> Tensor:
    """Positions in an axis of this size."""
    if skew == "unique":
        return torch.rand([size if d == axis else n for d, n in enumerate(shape)]).argsort(axis)
    if skew == "power-law":  # the k-th most frequent id has a share of about 1 / k
        ranks = (float(size + 1) ** torch.rand(shape) - 1).long().clamp(max=size - 1)
        return torch.randperm(size)[ranks]
    uniform = torch.randint(size, shape)
    return uniform.sort(axis).values if skew == "sorted" else uniform
