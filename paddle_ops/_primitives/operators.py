"""Every operator of csrc/cpu/schemas.cpp, with the roles of its results and arguments."""

import torch

from paddle_ops._primitives.declaring import declare, declare_writer
from paddle_ops._primitives.dtypes import reduced_dtype
from paddle_ops._primitives.roles import (
    AXIS,
    CELLS,
    DIAGONAL,
    INDEX,
    MEMBERS,
    NEED,
    REDUCED,
    SCALAR,
    SHAPE,
    SIZE,
    Call,
    cells,
    point,
    result,
    stacked,
)


def always(call: Call) -> bool:
    return True


def sums(call: Call) -> bool:
    return call.reduce == "add" and getattr(call, "include_self", True)


BY_INDEX = {"index": INDEX, "axis": AXIS}

gather = declare("gather", MEMBERS, x=CELLS, **BY_INDEX, splits=always)
gather_vjp = declare("gather_vjp", CELLS, grad=MEMBERS, **BY_INDEX, shape=SHAPE, splits=always)
gather_into = declare_writer(gather)

scatter = declare("scatter", CELLS, x=CELLS, values=MEMBERS, **BY_INDEX, scale=SCALAR, splits=sums)
scatter_into = declare_writer(scatter)
AT_SCATTER = {"x": point(CELLS), "values": point(MEMBERS), "result": point(CELLS), "scale": SCALAR}
scatter_jvp = declare("scatter_jvp", CELLS, dx=CELLS, dvalues=MEMBERS, **BY_INDEX, **AT_SCATTER)
scatter_vjp = declare(
    "scatter_vjp",
    (CELLS, MEMBERS),
    grad=CELLS,
    **BY_INDEX,
    **AT_SCATTER,
    need_x=NEED,
    need_values=NEED,
)

FACTORS = {"x": CELLS, "values": MEMBERS, "dx": stacked(CELLS), "dvalues": stacked(MEMBERS)}
scatter_product_jvp = declare("scatter_product_jvp", CELLS, **FACTORS, **BY_INDEX)
scatter_product_vjp = declare(
    "scatter_product_vjp", (CELLS, MEMBERS), grad=CELLS, **FACTORS, **BY_INDEX
)

reduce = declare(
    "reduce",
    result(REDUCED, dtype=lambda call: call.dtype or reduced_dtype(call.x.dtype, call.reduce)),
    x=MEMBERS,
    axes=AXIS,
    splits=sums,
)
spread = declare(
    "spread", MEMBERS, grad=REDUCED, shape=SHAPE, axes=AXIS, splits=lambda call: not call.mean
)
LIKE_X = result(MEMBERS, layout=("x",))
AT_EXTREMUM = {"x": point(MEMBERS), "result": point(REDUCED), "axes": AXIS, "broadcasts": False}
extremum_jvp = declare("extremum_jvp", REDUCED, dx=MEMBERS, **AT_EXTREMUM)
extremum_vjp = declare("extremum_vjp", LIKE_X, grad=REDUCED, **AT_EXTREMUM)

LIKE_X_OR_Y = result(MEMBERS, layout=("x", "y"))
maximum = declare("maximum", LIKE_X_OR_Y, x=MEMBERS, y=MEMBERS)
maximum_into = declare_writer(maximum)
AT_MAXIMUM = {"x": point(MEMBERS), "y": point(MEMBERS)}
maximum_jvp = declare("maximum_jvp", LIKE_X_OR_Y, dx=MEMBERS, dy=MEMBERS, **AT_MAXIMUM)
maximum_vjp = declare(
    "maximum_vjp",
    tuple(result(MEMBERS, layout=(side,), shape_of=side) for side in "xy"),
    grad=MEMBERS,
    **AT_MAXIMUM,
    need_x=NEED,
    need_y=NEED,
    broadcasts=False,
)
checked_cast = declare("checked_cast", result(MEMBERS, dtype=lambda call: call.dtype), x=MEMBERS)

diagonal_scatter = declare(
    "diagonal_scatter", LIKE_X, x=MEMBERS, y=DIAGONAL, axis1=AXIS, axis2=AXIS, broadcasts=False
)

message = declare(
    "message",
    cells("out_index"),
    x=cells("x_index"),
    y=cells("y_index"),
    x_index=INDEX,
    y_index=INDEX,
    out_index=INDEX,
    axis=AXIS,
    shape=SHAPE,
    splits=sums,
)
winners = declare(
    "winners",
    (result(MEMBERS, dtype=torch.bool), result(CELLS, dtype=torch.float64)),
    x=cells("x_index"),
    x_index=INDEX,
    result=CELLS,
    **BY_INDEX,
)
first_winner = declare(
    "first_winner", result(CELLS, dtype=torch.int64), x=MEMBERS, result=CELLS, **BY_INDEX
)
IN_GROUPS = {"x": MEMBERS, **BY_INDEX, "size": SIZE, "broadcasts": False}
segment_softmax = declare("segment_softmax", MEMBERS, **IN_GROUPS)
segment_logsumexp = declare("segment_logsumexp", CELLS, **IN_GROUPS)
