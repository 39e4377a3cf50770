"""PaddlePaddle's operators on torch tensors, with exact derivatives of every order."""

from paddle_ops import geometric, torch_scatter
from paddle_ops.diagonals import diagonal, diagonal_scatter
from paddle_ops.elementwise import maximum, minimum
from paddle_ops.gather_scatter import (
    gather,
    gather_nd,
    index_sample,
    scatter,
    scatter_,
    scatter_nd,
    scatter_nd_add,
)
from paddle_ops.indexing import (
    index_add,
    index_add_,
    index_select,
    put_along_axis,
    put_along_axis_,
    take_along_axis,
)
from paddle_ops.reduction import all, amax, amin, any, max, mean, min, prod, sum

__version__ = "0.3.0"
__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "diagonal",
    "diagonal_scatter",
    "gather",
    "gather_nd",
    "geometric",
    "index_add",
    "index_add_",
    "index_sample",
    "index_select",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "prod",
    "put_along_axis",
    "put_along_axis_",
    "scatter",
    "scatter_",
    "scatter_nd",
    "scatter_nd_add",
    "sum",
    "take_along_axis",
    "torch_scatter",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
