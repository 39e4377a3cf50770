"""Writing a result to a tensor of the caller's: in place, or to `out=`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from paddle_ops._arguments import check_tensor, shape_of
from paddle_ops._primitives.dispatch import base_of, is_differentiated, is_eager, shares_storage
from paddle_ops._primitives.spread import spread


def tensors_in(args: Sequence[Any]) -> list[Tensor]:
    return [a for a in args if isinstance(a, Tensor)]


def is_wrapper(tensor: Tensor) -> bool:
    """Whether it may be a subclass, such as DTensor, whose memory is not its own."""
    return type(tensor) not in (Tensor, torch.nn.Parameter)


def overlaps_itself(tensor: Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    dims = sorted((s, n) for s, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1)
    reach, interleaved = 0, 0
    for count, (stride, size) in enumerate(dims, 1):
        if stride == 0:
            return True
        if stride <= reach:
            interleaved = count
        reach += stride * (size - 1)
    # Dimensions that interleave may still miss each other; only their offsets can tell.
    offsets = [0]
    for stride, size in dims[:interleaved]:
        offsets = [offset + stride * i for offset in offsets for i in range(size)]
        if len(set(offsets)) < len(offsets):
            return True
    return False


def is_protected_leaf(tensor: Tensor) -> bool:
    """Whether autograd forbids writing to it."""
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        return False
    return tensor.is_leaf or (base_of(tensor).is_leaf and base_of(tensor).requires_grad)


def check_target(name: str, target: Tensor, may_adopt: bool = False) -> None:
    """Raises unless the tensor can be written. Compilers and transforms make their own checks."""
    if not is_eager():
        return
    if overlaps_itself(target):
        raise ValueError(
            f"{name} overlaps itself (shape {shape_of(target)}, strides {list(target.stride())})"
        )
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
    return spread(tensor, tensor.shape, [], True, False)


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
    eager = is_eager()
    if eager and not is_differentiated([target, *tensors_in(args)]):
        if into is None or is_wrapper(target) or target.is_conj() or target.is_neg():
            target.copy_(function(*args))
        else:
            into(target, *args)
        return
    if keeps_inputs:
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
    if out.shape != tuple(shape):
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
    tracked = [t for t in tensors_in(args) if t.requires_grad]
    return bool(tracked) and not any(shares_storage(a, out) for a in tracked)
