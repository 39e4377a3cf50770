"""Which peers give our values and our gradients. A quick way to another result is no peer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.case import is_data

Run = Callable[[], Any]


def exact(tensor: Tensor) -> Tensor:
    dtype = torch.promote_types(tensor.dtype, torch.float64) if is_data(tensor) else tensor.dtype
    return tensor.detach().to(dtype, copy=True).requires_grad_(tensor.requires_grad)


def agree(result: Any, expected: Any) -> bool:
    """For tensors, torch's or Paddle's, or lists of gradients in which None is zero."""
    if isinstance(expected, (list, tuple)):
        return all(agree(*pair) for pair in zip(result, expected, strict=True))
    if result is None or expected is None:
        return all(t is None or not t.any() for t in (result, expected))
    result = result if isinstance(result, Tensor) else torch.tensor(result.numpy())
    result, expected = result.detach().reshape(expected.shape), expected.detach()
    if not is_data(result):
        return result.equal(expected)
    tolerance = (
        1e-2 if 2 in (result.itemsize, expected.itemsize) else 1e-4
    ) * expected.abs().nan_to_num(0, 0, 0).max()
    residue = 1e-12  # what a peer's terms leave where they should cancel to 0
    return torch.allclose(
        exact(result), exact(expected), 0, tolerance.item() + residue, equal_nan=True
    )


def outcome(run: Run) -> Any:
    """None where a peer lacks the dtype or the derivative."""
    try:
        return run()
    except (RuntimeError, NotImplementedError, TypeError, ValueError, IndexError):
        return None


def gives(run: Run, expected: Any) -> bool:
    result = outcome(run)
    return result is not None and agree(result, expected)
