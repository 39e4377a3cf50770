"""Reductions within groups, and message passing along the edges of a graph.

Ids and edge indices have shape [n] or [n, 1], come in any order, and are never negative. A group
without members gives 0.
"""

from paddle_ops.geometric._graph import Graph
from paddle_ops.geometric._ids import Segments
from paddle_ops.geometric._messages import send_u_recv, send_ue_recv, send_uv
from paddle_ops.geometric._segments import (
    segment_argmax,
    segment_argmin,
    segment_log_softmax,
    segment_logsumexp,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_softmax,
    segment_std,
    segment_sum,
    segment_var,
)

__all__ = [
    "Graph",
    "Segments",
    "segment_argmax",
    "segment_argmin",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_softmax",
    "segment_std",
    "segment_sum",
    "segment_var",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]
