"""Every operator of csrc/cpu/schemas.cpp, with the roles of its results and arguments."""

import torch

from paddle_ops._primitives.declaring import declare, declare_writer
from paddle_ops._primitives.dtypes import arithmetic_dtype, reduced_dtype
from paddle_ops._primitives.roles import (
    AXIS,
    CELLS,
    CONSTANT,
    DIAGONAL,
    INDEX,
    MEMBERS,
    NEED,
    REDUCED,
    SHAPE,
    SIZE,
    Array,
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
PLANNED = {**BY_INDEX, "plan": CONSTANT}

sort_ids = declare(
    "sort_ids",
    result(
        MEMBERS,
        dtype=lambda call: call.dtype,
        length=lambda call: call.size + 2 + call.ids.shape[0] * (1 if call.others is None else 2),
    ),
    **dict.fromkeys(("ids", "others", "padding"), CONSTANT),
)

gather = declare("gather", MEMBERS, x=CELLS, **PLANNED, splits=always)
gather_vjp = declare("gather_vjp", CELLS, grad=MEMBERS, **PLANNED, shape=SHAPE, splits=always)
gather_into = declare_writer(gather)
ravel = declare("ravel", result(MEMBERS, dtype=torch.int64), points=stacked(MEMBERS))

scatter = declare("scatter", CELLS, x=CELLS, values=MEMBERS, **PLANNED, scale=CONSTANT, splits=sums)
scatter_into = declare_writer(scatter)
AT_SCATTER = {
    "x": point(CELLS),
    "values": point(MEMBERS),
    "result": point(CELLS),
    "scale": CONSTANT,
}
scatter_jvp = declare("scatter_jvp", CELLS, dx=CELLS, dvalues=MEMBERS, **PLANNED, **AT_SCATTER)
scatter_vjp = declare(
    "scatter_vjp",
    (CELLS, MEMBERS),
    grad=CELLS,
    **PLANNED,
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

EDGES = {"x": cells("x_index"), "x_index": INDEX, "out_index": INDEX, "axis": AXIS}
EDGES |= dict.fromkeys(("plan", "x_plan", "padding"), CONSTANT)
message = declare(
    "message",
    result(cells("out_index"), dtype=lambda call: call.dtype or call.x.dtype),
    **EDGES,
    y=cells("y_index"),
    y_index=INDEX,
    shape=SHAPE,
    y_plan=CONSTANT,
    splits=sums,
)
BEST = result(cells("out_index"), dtype=lambda call: arithmetic_dtype(call.x.dtype))
extreme_message = declare("extreme_message", (BEST, point(BEST)), **EDGES, y=MEMBERS, size=SIZE)


def at_end(place: int) -> Array:
    return cells(lambda call: {"s": "src", "d": "dst"}.get(call.ends[place], ""))


winning_message = declare(
    "winning_message",
    result(at_end(2), dtype=lambda call: call.dtype),
    x=at_end(0),
    y=at_end(1),
    src=INDEX,
    dst=INDEX,
    axis=AXIS,
    shape=SHAPE,
    **dict.fromkeys(("src_plan", "dst_plan", "padding"), CONSTANT),
    at_x=point(cells("src")),
    at_y=point(MEMBERS),
    best=point(cells("dst")),
)

IN_GROUPS = {"x": MEMBERS, **PLANNED, "size": SIZE, "broadcasts": False}
POSITIONS = result(CELLS, dtype=torch.int64)
segment_winner = declare("segment_winner", POSITIONS, **IN_GROUPS, padding=CONSTANT)
segment_softmax = declare("segment_softmax", MEMBERS, **IN_GROUPS, padding=CONSTANT)
segment_logsumexp = declare("segment_logsumexp", CELLS, **IN_GROUPS, padding=CONSTANT)
softmax_gradient = declare(
    "softmax_gradient",
    MEMBERS,
    grad=cells(lambda call: "index" * (call.at == "logsumexp")),
    **IN_GROUPS,
    padding=CONSTANT,
)

# Only saved programs call these.
declare("first_winner", POSITIONS, x=MEMBERS, result=CELLS, **BY_INDEX)
declare(
    "winners",
    (result(MEMBERS, dtype=torch.bool), result(CELLS, dtype=torch.float64)),
    x=cells("x_index"),
    x_index=INDEX,
    result=CELLS,
    **BY_INDEX,
)
