"""The checks of tensors, axes and names that public functions share."""

import operator
from collections.abc import Container
from typing import Any, SupportsIndex

import torch
from torch import Tensor

STRIDED = torch.strided
REAL_FLOATING = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
DTYPES = frozenset((*REAL_FLOATING, *INTEGERS, torch.bool, torch.complex64, torch.complex128))
INDEX_DTYPES = frozenset((torch.int32, torch.int64))

REDUCTIONS = {
    "assign": "assign",
    "add": "add",
    "sum": "add",
    "mul": "mul",
    "multiply": "mul",
    "prod": "mul",
    "mean": "mean",
    "amax": "amax",
    "max": "amax",
    "amin": "amin",
    "min": "amin",
}


def shape_of(tensor: Tensor) -> str:
    return str(list(tensor.shape))


def check_tensor(name: str, tensor: Any, dtypes: frozenset[torch.dtype] = DTYPES) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.layout is not STRIDED or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if tensor.dtype not in dtypes:
        if dtypes is INDEX_DTYPES:
            raise TypeError(f"{name} must be int32 or int64, not {tensor.dtype}")
        raise TypeError(f"{name} has dtype {tensor.dtype}, which is not supported")


def as_integer(name: str, value: SupportsIndex) -> int:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    if isinstance(value, Tensor) and value.dtype in INTEGERS and value.numel() == 1:
        return value.item()  # type: ignore[return-value]  # which a compiler can follow
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None


def as_axis(name: str, axis: SupportsIndex, tensor: Tensor) -> int:
    """The axis counted from the front. A 0-d tensor has the axes of a 1-D one."""
    number = axis if type(axis) is int else as_integer(name, axis)
    rank = tensor.ndim or 1
    if not -rank <= number < rank:
        raise IndexError(f"{name} {number} is out of range for shape {shape_of(tensor)}")
    return number % rank


def as_reduction(
    name: str, reduce: str, dtype: torch.dtype, kinds: Container[str] = REDUCTIONS
) -> str:
    kind = REDUCTIONS.get(reduce, "") if isinstance(reduce, str) else ""
    if kind not in kinds:
        valid = ", ".join(spelling for spelling, kind in REDUCTIONS.items() if kind in kinds)
        raise ValueError(f"{name} must be one of {valid}, not {reduce!r}")
    check_reducible(kind, dtype)
    return kind


def check_reducible(kind: str, dtype: torch.dtype) -> None:
    if kind in ("amax", "amin") and dtype.is_complex:
        raise TypeError(f"{dtype} has no order, so no max or min")
    if dtype is torch.bool and kind == "mean":
        raise TypeError("torch.bool has no mean")


def same_dtype(
    names: tuple[str, str], x: Tensor, y: Tensor, in_place: bool = False
) -> tuple[Tensor, Tensor]:
    """Two operands of one dtype. Only autocast makes them so."""
    if x.dtype is y.dtype:
        return x, y
    if x.is_floating_point() and y.is_floating_point() and is_autocasting(x.device.type):
        dtype = x.dtype if in_place else torch.promote_types(x.dtype, y.dtype)
        return x.to(dtype), y.to(dtype)
    raise TypeError(f"{names[1]} has dtype {y.dtype}, but {names[0]} has {x.dtype}")


def is_autocasting(device: str) -> bool:
    return device != "meta" and torch.is_autocast_enabled(device)
