"""torch_scatter 2.1.2's functions, with its signatures and results, on our kernels.

Change the import to `from paddle_ops.torch_scatter import ...`, or call `install()`.
This file is in the subset of Python that TorchScript compiles.
"""

import sys

import torch
from torch import Tensor

from paddle_ops.torch_scatter._calling import run

__version__ = "2.1.2"
__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__", "install"]


def install() -> None:
    """Makes `import torch_scatter`, and each of its submodules, give this module."""
    this = sys.modules[__name__]
    composites = [f"composite.{name}" for name in ("std", "logsumexp", "softmax")]
    for name in ("scatter", "segment_coo", "segment_csr", "utils", "composite", *composites):
        sys.modules[f"torch_scatter.{name}"] = this
    sys.modules["torch_scatter"] = this
    globals().update(utils=this, composite=this)


def _call(
    name: str,
    what: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    flag: bool = False,
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return torch.ops.paddle_ops.torch_scatter(name, what, src, index, dim, out, dim_size, flag)
    else:  # which TorchScript then does not compile
        return run(name, what, src, index, dim, out, dim_size, flag)


def _checked(reduce: str, has_mul: bool = False) -> str:
    names = ["sum", "add", "mean", "min", "max"]
    if has_mul:
        names.append("mul")
    if reduce not in names:
        raise ValueError("reduce must be one of " + ", ".join(names) + ", not " + reduce)
    return reduce


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src`, an index, expanded to the shape of `other` as the scatters do."""
    lead = [1 for _ in range(dim % other.dim() if src.dim() == 1 else 0)]
    rest = [1 for _ in range(other.dim() - src.dim() - len(lead))]
    return src.reshape(lead + list(src.shape) + rest).expand(other.shape)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces `src` along `dim` into the cells that `index` names, starting from `out`."""
    return _call("scatter", _checked(reduce, True), src, index, dim, out, dim_size)[0]


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` by sum."""
    return _call("scatter_sum", "sum", src, index, dim, out, dim_size)[0]


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` by add."""
    return _call("scatter_add", "add", src, index, dim, out, dim_size)[0]


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` by mul."""
    return _call("scatter_mul", "mul", src, index, dim, out, dim_size)[0]


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` by mean."""
    return _call("scatter_mean", "mean", src, index, dim, out, dim_size)[0]


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """`scatter` by min, and the position of each first winner."""
    return _call("scatter_min", "min", src, index, dim, out, dim_size, True)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """`scatter` by max, and the position of each first winner."""
    return _call("scatter_max", "max", src, index, dim, out, dim_size, True)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of `index`."""
    return _call("segment_coo", _checked(reduce), src, index, 0, out, dim_size)[0]


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` by sum."""
    return _call("segment_sum_coo", "sum", src, index, 0, out, dim_size)[0]


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` by add."""
    return _call("segment_add_coo", "add", src, index, 0, out, dim_size)[0]


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` by mean."""
    return _call("segment_mean_coo", "mean", src, index, 0, out, dim_size)[0]


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_coo` by min, and the position of each first winner."""
    return _call("segment_min_coo", "min", src, index, 0, out, dim_size, True)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_coo` by max, and the position of each first winner."""
    return _call("segment_max_coo", "max", src, index, 0, out, dim_size, True)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces between the offsets along the last dimension of `indptr`. It overwrites `out`."""
    return _call("segment_csr", _checked(reduce), src, indptr, 0, out, None)[0]


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` by sum."""
    return _call("segment_sum_csr", "sum", src, indptr, 0, out, None)[0]


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` by add."""
    return _call("segment_add_csr", "add", src, indptr, 0, out, None)[0]


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` by mean."""
    return _call("segment_mean_csr", "mean", src, indptr, 0, out, None)[0]


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_csr` by min, and the position of each first winner."""
    return _call("segment_min_csr", "min", src, indptr, 0, out, None, True)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_csr` by max, and the position of each first winner."""
    return _call("segment_max_csr", "max", src, indptr, 0, out, None, True)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """The transpose of `segment_sum_coo`."""
    return _call("gather_coo", "gather", src, index, 0, out, None)[0]


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The transpose of `segment_sum_csr`."""
    return _call("gather_csr", "gather", src, indptr, 0, out, None)[0]


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group."""
    return _call("scatter_std", "std", src, index, dim, out, dim_size, unbiased)[0]


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """That of each group, and of `out`. An empty group gives 0, and `eps` is not used."""
    return _call("scatter_logsumexp", "logsumexp", src, index, dim, out, dim_size)[0]


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax within each group."""
    return _call("scatter_softmax", "softmax", src, index, dim, None, dim_size)[0]


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """Its logarithm. `eps` is not used."""
    return _call("scatter_log_softmax", "log_softmax", src, index, dim, None, dim_size)[0]
