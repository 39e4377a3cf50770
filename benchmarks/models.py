"""A training step of each example, against the same model on built-ins."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, grad

from benchmarks.agreement import Run
from benchmarks.measure import OURS, race
from benchmarks.report import table
from paddle_ops import geometric


def step(model: torch.nn.Module, loss_of: Any, data: Any) -> Run:
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def run() -> None:
        optimizer.zero_grad()
        loss_of(model, data).backward()
        optimizer.step()

    return run


def compiled_force_step(model: torch.nn.Module, batch: Any) -> Run:
    """The example's step with both derivatives through torch.func, which torch can compile."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def loss(parameters: dict[str, Tensor]) -> Tensor:
        def energy(positions: Tensor) -> tuple[Tensor, Tensor]:
            energies = functional_call(model, parameters, (positions, batch))
            return energies.sum(), energies

        slopes, energies = grad(energy, has_aux=True)(batch.positions)
        errors = (energies - batch.energies) / batch.sizes
        return (slopes + batch.forces).square().mean() + errors.square().mean()

    gradients = torch.compile(grad(loss), fullgraph=True)
    values = {name: p.detach() for name, p in model.named_parameters()}

    def run() -> None:
        for p, gradient in zip(model.parameters(), gradients(values).values(), strict=True):
            p.grad = gradient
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
        torch.compiler.reset()
        if example is force_field:
            compiled = compiled_force_step(model(geometric), data)
        else:
            compiled = step(torch.compile(model(geometric), fullgraph=True), example.loss_of, data)
        # In pairs, since whatever runs after the built-ins finds the caches and the heap cold.
        ours, theirs = race(runs, "cpu", 10 * seconds).values()
        eager, fused = race({OURS: runs[OURS], "compiled": compiled}, "cpu", 20 * seconds).values()
        rows.append([name, f"{ours * 1e3:.2f} ms", f"{theirs / ours:.2f}", f"{eager / fused:.2f}"])
    return table(
        ["training step", OURS, "built-ins' time over ours", "ours, eager over compiled"], rows
    )
