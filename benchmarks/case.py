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
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.complex64: "c64",
    torch.complex128: "c128",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
}
COMMON_DTYPES = [torch.float32] * 3 + [torch.float64, torch.bfloat16, torch.int64]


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
    takes_out: bool = False  # whether `ours` and some peer take `out=`
    passes: int = 3  # how many of forward, backward and penalty it has, if it has a derivative
    threads: int | None = None
    compiles: bool = True  # whether the first peer can be compiled
    is_compiled: bool = False  # then a peer is too, always
    suits_cuda: bool = True  # torch's products there take quadratic time in a cell's members


def is_data(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def data(shape: list[int], dtype: torch.dtype, near_one: bool = False) -> Tensor:
    """`near_one` keeps long products in range."""
    if dtype is torch.bool:
        return torch.rand(shape) < 0.5
    if not (dtype.is_floating_point or dtype.is_complex):
        return torch.randint(-100 * dtype.is_signed, 100, shape, dtype=dtype)
    values = torch.randn(shape, dtype=torch.complex64 if dtype.is_complex else None)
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
