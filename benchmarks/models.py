"""A training step of each example, against the same model on built-ins."""

import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks.measure import OURS, Run, race
from benchmarks.report import table
from paddle_ops import geometric


def step(model: torch.nn.Module, loss_of: Any, data: Any) -> Run:
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def run() -> None:
        optimizer.zero_grad()
        loss_of(model, data).backward()
        optimizer.step()

    return run


def compare(seconds: float) -> str:
    """A table of the steps' times, on the CPU."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    import builtin_ops
    import force_field
    import graph_network
    import numpy as np

    clusters = force_field.rattled_clusters(64, np.random.default_rng(0))
    problems = {
        "graph network": (graph_network, graph_network.Network, graph_network.digits_graph()),
        "force field, 8 clusters": (
            force_field,
            force_field.Potential,
            force_field.make_batch(clusters[:8]),
        ),
        "force field, 64 clusters": (
            force_field,
            force_field.Potential,
            force_field.make_batch(clusters),
        ),
    }
    rows = []
    for name, (example, model, data) in problems.items():
        contenders = {OURS: geometric, "built-ins": builtin_ops}
        runs = {k: step(model(ops), example.loss_of, data) for k, ops in contenders.items()}
        ours, theirs = race(runs, "cpu", 10 * seconds).values()
        rows.append(
            [name, f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms", f"{theirs / ours:.2f}"]
        )
    return table(["training step", OURS, "built-ins", "ratio"], rows)
