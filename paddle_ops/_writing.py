"""Writing a result to a tensor of the caller's: in place, or to `out=`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paddle_ops._arguments import check_tensor, shape_of
from paddle_ops._primitives.operators import spread
from paddle_ops._primitives.sizes import known, same_shape
from paddle_ops._primitives.torch_internals import (
    base_of,
    constant_when_compiled,
    is_differentiated,
    is_eager,
    is_exporting,
    is_wrapper,
    shares_storage,
)


def overlaps_itself(tensor: Tensor) -> bool:
    dims = [(s, n) for s, n in zip(tensor.stride(), tensor.shape, strict=True) if known(n > 1)]
    for k, (stride, _) in enumerate(dims):
        reach = sum(s * (n - 1) for j, (s, n) in enumerate(dims) if j != k and known(s <= stride))
        if known(stride <= reach):  # it interleaves with the others, but may still miss them
            return steps_meet([(operator.index(s), operator.index(n)) for s, n in dims])
    return False


@constant_when_compiled
def steps_meet(dims: list[tuple[int, int]]) -> bool:
    """Whether two elements have one offset. NumPy solves that equation, and reads no memory."""
    strides, sizes = zip(*dims, strict=True)
    offsets = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), sizes, strides)
    for d in range(len(dims)):  # the first dimension in which the two differ
        part = offsets[(0,) * d]
        try:
            if np.shares_memory(part[:1], part[1:], max_work=1_000_000):  # type: ignore[arg-type]
                return True
        except np.exceptions.TooHardError:
            raise ValueError("the target's strides are too tangled to rule out overlap") from None
    return False


def is_protected_leaf(tensor: Tensor) -> bool:
    """Whether autograd forbids writing to it."""
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        return False
    return tensor.is_leaf or (base_of(tensor).is_leaf and base_of(tensor).requires_grad)


def check_target(name: str, target: Tensor, may_adopt: bool = False) -> None:
    """Raises unless the tensor can be written."""
    eager = is_eager()
    if not (eager and target.is_contiguous()) and overlaps_itself(target):
        raise ValueError(
            f"{name} overlaps itself (shape {shape_of(target)}, strides {list(target.stride())})"
        )
    if not eager:  # compilers and transforms check the rest themselves
        return
    if is_protected_leaf(target) and not may_adopt:
        raise ValueError(f"{name} is a leaf that requires grad, or a view of one")
    if target.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError(f"{name} is an inference tensor, and inference mode is off")


def apart_from(target: Tensor, tensor: Tensor) -> Tensor:
    """The tensor, or a copy if writing the target could change what backward keeps."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    if is_eager():
        return tensor.clone() if is_wrapper(target) or shares_storage(tensor, target) else tensor
    # The compiler would save the original in place of a clone, but cannot see through this copy.
    return spread(tensor, tensor.shape, axes=[], keepdim=True, mean=False)


def is_writable(target: Tensor) -> bool:
    """Whether a kernel may write to its memory. An exported program must stay differentiable."""
    if is_wrapper(target):
        return False
    if is_eager():
        return not (target.is_conj() or target.is_neg())
    return torch.compiler.is_dynamo_compiling() and not is_exporting()


def write(
    target: Tensor,
    function: Callable[..., Tensor],
    into: Callable[..., None] | None,
    args: Sequence[Any],
    keeps_inputs: bool = True,
) -> None:
    """Stores function(*args) in a checked target, with `into` where there is no derivative.

    `keeps_inputs` says whether the derivative needs the values of the arguments.
    """
    tracked = is_differentiated([target, *args])
    if into is not None and not tracked and is_writable(target):
        into(target, *args)
        return
    eager = is_eager()
    if keeps_inputs and (tracked or not eager):
        args = [apart_from(target, a) if isinstance(a, Tensor) else a for a in args]
    result = function(*args)
    if eager and target.is_leaf and target.requires_grad and torch.is_grad_enabled():
        target.requires_grad_(False)  # it takes over the result's history: see write_out
    target.copy_(result)


def write_out(
    out: Tensor,
    shape: Sequence[int],
    dtype: torch.dtype,
    function: Callable[..., Tensor],
    into: Callable[..., None] | None,
    args: Sequence[Any],
    keeps_inputs: bool = True,
) -> Tensor:
    """`write` for `out=`, where the result has this shape and dtype."""
    check_tensor("out", out)
    if out.dtype is not dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has {dtype}")
    if not same_shape(out.shape, shape):
        raise ValueError(f"out has shape {shape_of(out)}, but the result has {list(shape)}")
    if out.device != args[0].device:
        raise ValueError(f"out is on {out.device}, but the result is on {args[0].device}")
    check_target("out", out, may_adopt=is_eager() and may_adopt_history(out, args))
    write(out, function, into, args, keeps_inputs)
    return out


def may_adopt_history(out: Tensor, args: Sequence[Any]) -> bool:
    """As in Paddle, a plain leaf that is no input can become a result that requires grad."""
    if not (out.requires_grad and out.is_leaf) or isinstance(out, torch.nn.Parameter):
        return False
    if base_of(out) is not out and base_of(out).requires_grad:
        return False
    tracked = [t for t in args if isinstance(t, Tensor) and t.requires_grad]
    return bool(tracked) and not any(shares_storage(a, out) for a in tracked)
