"""The arguments that segments and messages share."""

from typing import SupportsIndex

from torch import Tensor

from paddle_ops._arguments import INDEX_DTYPES, as_integer, check_tensor, shape_of
from paddle_ops._primitives.sizes import holds

Size = SupportsIndex | None


def check_rows(name: str, tensor: Tensor) -> None:
    check_tensor(name, tensor)
    if not tensor.ndim:
        raise ValueError(f"{name} needs at least one dimension, but has shape []")


def as_ids(name: str, ids: Tensor, length: int | None = None, of: str = "") -> Tensor:
    """Of shape [n]."""
    check_tensor(name, ids, INDEX_DTYPES)
    shape = ids.shape
    if len(shape) != 1 and not (len(shape) == 2 and holds(shape[1] == 1)):
        raise ValueError(f"{name} must have shape [n] or [n, 1], not {shape_of(ids)}")
    if length is not None and not holds(shape[0] == length):
        raise ValueError(f"{name} of shape {shape_of(ids)} must have the length {length} of {of}")
    return ids if len(shape) == 1 else ids.select(1, 0)


def as_size(name: str, size: SupportsIndex) -> int:
    number = as_integer(name, size)
    if not holds(number >= 0):
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number
