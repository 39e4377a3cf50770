"""Python numbers as operands: which a dtype can hold, and how a compiled graph gets them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from paddle_ops._primitives.sizes import holds

Number = bool | int | float | complex


def as_number(name: str, value: Any) -> Number:
    if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:  # Dynamo sees arrays
        value = value.item()
    if not isinstance(value, (int, float, complex, torch.SymInt, torch.SymFloat)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return value  # type: ignore[return-value]


def may_change(number: Any) -> bool:
    """Whether a traced graph may run with another value. Dynamo does not tell which ones will."""
    return torch.compiler.is_compiling() or isinstance(number, (torch.SymInt, torch.SymFloat))


def range_of(dtype: torch.dtype) -> tuple[int, int]:
    return (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def fit_number(name: str, value: Any, dtype: torch.dtype) -> Number:
    """The number as a dtype takes it, which may round it only if it is floating."""
    number: Any = as_number(name, value)
    if isinstance(number, complex) and dtype.is_complex:
        return number
    if not isinstance(number, complex) or number.imag == 0:
        real = number.real if isinstance(number, complex) else number
        if dtype.is_floating_point or dtype.is_complex:
            return real * 1.0
        if isinstance(real, (float, torch.SymFloat)) and may_change(real):
            from torch.fx.experimental.symbolic_shapes import guard_scalar

            real = guard_scalar(real)  # a graph keeps no other guard on a float
        low, high = range_of(dtype)
        if holds(low <= real) and holds(real <= high) and real % 1 == 0:
            return torch.sym_int(real)
    raise ValueError(f"{name} is {value}, which {dtype} cannot hold")


def number_as_tensor(name: str, value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    number = fit_number(name, value, dtype)
    # Through the widest type, where a number beyond a floating dtype's range rounds to infinity.
    if isinstance(number, complex):
        return torch.scalar_tensor(number, dtype=torch.complex128, device=device).to(dtype)
    wide = torch.float64 if dtype.is_floating_point or dtype.is_complex else torch.int64
    if may_change(number):
        # The compiler makes an input of a number in arithmetic. Any other use fixes its value, and
        # Inductor's cache does not notice.
        return (torch.ones((), dtype=wide, device=device) * number).to(dtype)
    return torch.scalar_tensor(number, dtype=wide, device=device).to(dtype)


def numbers_as_tensor(name: str, values: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A number, a NumPy array, or nested lists of numbers."""
    if isinstance(values, np.ndarray) and values.ndim:
        tensor = torch.as_tensor(values.copy(), device=device)
        result = tensor.to(dtype)
        may_round = dtype.is_complex or (dtype.is_floating_point and not tensor.is_complex())
        if not (may_round or (result == tensor).all()):
            raise ValueError(f"{name} has a number that {dtype} cannot hold")
        return result
    if not isinstance(values, (list, tuple)):
        return number_as_tensor(name, values, dtype, device)
    parts = [numbers_as_tensor(name, part, dtype, device) for part in values]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError(f"{name} has lists of different lengths")
    return torch.stack(parts) if parts else torch.empty(0, dtype=dtype, device=device)
