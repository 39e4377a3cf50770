"""What all public functions accept, and how they refuse the rest."""

import functools
import inspect
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, ParamSpec, SupportsIndex

import torch
from torch import Tensor

from paddle_ops._primitives.dispatch import is_jit_tracing, refuse_jit_trace

STRIDED = torch.strided
P = ParamSpec("P")

REAL_FLOATING = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
DTYPES = frozenset((*REAL_FLOATING, *INTEGERS, torch.bool, torch.complex64, torch.complex128))
INDEX_DTYPES = frozenset((torch.int32, torch.int64))

# Paddle's name of a parameter, and torch's.
TORCH_SPELLINGS = {
    "x": "input",
    "arr": "input",
    "y": "other",
    "axis": "dim",
    "axis1": "dim1",
    "axis2": "dim2",
    "indices": "index",
    "values": "src",
    "value": "source",
}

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


def public(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Accepts torch's keywords and `name=`, and puts the function's name in its errors."""
    name = function.__name__
    parameters = list(inspect.signature(function).parameters)
    aliases = {TORCH_SPELLINGS[p]: p for p in parameters if p in TORCH_SPELLINGS}
    has_torch_order = parameters[1:3] == ["index", "axis"]

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Tensor:
        if is_jit_tracing():
            refuse_jit_trace(name)
        if kwargs:
            kwargs.pop("name", None)
            if "dim" in kwargs and name in ("max", "min"):
                raise TypeError(
                    f"{name}: returns no indices, unlike torch.{name}(dim=); use a{name}, or axis="
                )
            for alias in [key for key in kwargs if key in aliases]:
                if aliases[alias] in kwargs:
                    raise TypeError(f"{name}: got both {aliases[alias]}= and its alias {alias}=")
                kwargs[aliases[alias]] = kwargs.pop(alias)
            if has_torch_order and len(args) == 2 and "index" in kwargs:  # f(x, dim, index=...)
                args = (*args, kwargs.pop("index"))
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError, IndexError) as error:
            if not str(error).startswith(f"{name}()"):
                error.args = (f"{name}: {error}",)
            raise

    return wrapper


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
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None


def as_axis(name: str, axis: SupportsIndex, tensor: Tensor) -> int:
    """The axis counted from the front. A 0-d tensor has the axes of a 1-D one."""
    number = axis if type(axis) is int else as_integer(name, axis)
    rank = tensor.dim() or 1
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
    if dtype.is_complex and kind in ("amax", "amin"):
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


def broadcasts_to(shape: torch.Size, target: list[int]) -> bool:
    d = len(target) - len(shape)
    if d < 0:
        return False
    for size in shape:
        if size != target[d] and size != 1:
            return False
        d += 1
    return True


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> list[int] | None:
    """None if there is none. torch.broadcast_shapes takes longer than a small call does."""
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    shape = list(longer)
    for d, size in enumerate(shorter, len(longer) - len(shorter)):
        if size != shape[d] and size != 1:
            if shape[d] != 1:
                return None
            shape[d] = size
    return shape
