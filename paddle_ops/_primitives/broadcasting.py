"""Broadcasting and its transpose, on our kernels.

The backward of torch's `expand` is torch's `sum`, whose bits follow the number of threads. So
whatever is differentiated is broadcast with `spread`, and summed back with `reduce`.
"""

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from paddle_ops._primitives.operators import reduce, spread
from paddle_ops._primitives.sizes import Shape, known


def broadcast_axes(small: Shape, large: Shape) -> list[int]:
    new = len(large) - len(small)
    return [
        d
        for d, size in enumerate(large)
        if d < new or (known(small[d - new] == 1) and not known(size == 1))
    ]


def sum_to(grad: Tensor, shape: Shape) -> Tensor:
    """The gradient of an operand of this shape, which may have been broadcast."""
    if type(grad) is Tensor and not is_dynamo_compiling() and grad.shape == shape:
        return grad  # the usual case, in which every size is a plain number
    axes = broadcast_axes(shape, grad.shape)
    return reduce(grad, axes, "add", keepdim=True).reshape(shape) if axes else grad


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    axes = broadcast_axes(x.shape, shape)
    if not axes:
        return x
    padded = x.reshape([1] * (len(shape) - x.dim()) + list(x.shape))
    return spread(padded, shape, axes, keepdim=True, mean=False)


def or_zeros(tensor: Tensor | None, shape: Shape, like: Tensor) -> Tensor:
    """Stands in for a missing gradient or tangent, without the memory."""
    if tensor is not None:
        return tensor
    zero = like.new_zeros(())
    return zero.expand(shape) if shape else zero
