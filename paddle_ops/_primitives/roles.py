"""The roles of an operator's arguments and results, and the dimensions that each role has.

Every dimension gets a label, as in einsum. Fake kernels, vmap and DTensor all work from those.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from paddle_ops._primitives.sizes import from_end

Call = Any  # a named tuple of an operator's arguments
Label = int | str | None  # a dimension of the members from the end, another one, or one of size 1

# Arguments that are not arrays. One without a role is an option.
AXIS = "axis"  # one, or a list
SHAPE = "shape"  # of the result
SIZE = "size"  # of the result along the axis
NEED = "need"  # whether a result is wanted; if not, it is empty
CONSTANT = "constant"  # a tensor that is passed whole, such as a plan, and never batched


@dataclass(frozen=True)
class Array:
    # "members": the dimensions of the operator's loop. "cells": the same, but the axis is the one
    # that the index `by` points into, if that is given. "reduced": the same without the axes.
    dims: Literal["members", "cells", "reduced", "diagonal"]
    by: str | Callable[[Call], str] = ""
    kind: Literal["data", "point", "index"] = "data"  # only data has a derivative
    stacked: bool = False  # along one more dimension, the last
    # For a result:
    dtype: torch.dtype | Callable[[Call], torch.dtype] | None = None  # else the first argument's
    layout: tuple[str, ...] = ()  # that of the first of these arguments that fits; else contiguous
    shape_of: str = ""  # the argument whose gradient it is, summed where that is broadcast
    length: Callable[[Call], int] | None = None  # if it is 1-D, and not of the loop at all


Role = Array | str


def cells(by: str | Callable[[Call], str]) -> Array:
    return Array("cells", by)


def point(role: Array) -> Array:
    """An argument of a linear map that only says where another operator is differentiated."""
    return replace(role, kind="point")


def stacked(role: Array) -> Array:
    return replace(role, stacked=True)


def result(role: Array, **details: Any) -> Array:
    return replace(role, **details)


MEMBERS = Array("members")
CELLS = cells("index")
REDUCED = Array("reduced")
DIAGONAL = Array("diagonal")
INDEX = Array("members", kind="index")  # it lies along the axis if it is 1-D


class Loop:
    """The dimensions that one call loops over. `ranks` are those of the arrays that it is given."""

    def __init__(self, roles: Mapping[str, Role], call: Call, ranks: Mapping[str, int]) -> None:
        self.roles, self.call, self.ranks = roles, call, ranks
        self.rank = max(
            [0, *(rank - self.role(name).stacked for name, rank in ranks.items())]
            + [len(shape) for shape in self.given(SHAPE)]
        )
        axes = [
            a
            for axis in self.given(AXIS)
            for a in (axis if isinstance(axis, list | tuple) else [axis])
        ]
        self.axes = [from_end(axis, self.rank) for axis in axes]

    def role(self, name: str) -> Array:
        role = self.roles[name]
        assert isinstance(role, Array)
        return role

    def given(self, role: str) -> list[Any]:
        return [getattr(self.call, name) for name in self.roles if self.roles[name] == role]

    def labels(self, role: Array) -> list[Label]:
        """Of all the dimensions of a role. An array that broadcasts has the last few."""
        dims = range(-self.rank, 0)
        labels: list[Label] = list(dims)
        by = role.by(self.call) if callable(role.by) else role.by
        if role.dims == "cells" and by in self.ranks:
            labels[self.axes[0]] = by
        elif role.dims == "reduced" and self.call.keepdim:
            labels = [None if d in self.axes else d for d in dims]
        elif role.dims in ("reduced", "diagonal"):
            labels = [d for d in dims if d not in self.axes]
        return labels + ["diagonal"] * (role.dims == "diagonal") + ["stack"] * role.stacked

    def labels_of(self, name: str) -> list[Label]:
        if self.role(name).kind == "index" and self.ranks[name] == 1:
            return [self.axes[0]]
        labels = self.labels(self.role(name))
        return labels[max(len(labels) - self.ranks[name], 0) :]


def arrays_of(roles: Mapping[str, Role], call: Call) -> dict[str, Tensor]:
    arrays = {name: getattr(call, name) for name, role in roles.items() if isinstance(role, Array)}
    return {name: array for name, array in arrays.items() if array is not None}
