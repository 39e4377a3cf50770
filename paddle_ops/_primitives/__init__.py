"""The operators under torch.ops.paddle_ops, as torch's Python side needs to know them.

`operators` declares each one. Importing the other modules registers what follows from that, and the
derivatives, which are written with the operators themselves so that every order exists.
"""

from paddle_ops._primitives import (  # noqa: F401
    batching,
    diagonal,
    fake,
    linear,
    maximum,
    message,
    product,
    reduce,
    scatter,
    softmax,
)
