"""A training step of the force field, against the same model on built-ins."""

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
    import numpy as np

    clusters = force_field.rattled_clusters(64, np.random.default_rng(0))
    rows = []
    for count in (8, 64):
        torch.compiler.reset()
        batch = force_field.make_batch(clusters[:count])
        models = {
            "our functions": force_field.Potential(geometric),
            "our back end": torch.compile(force_field.Potential(builtin_ops), backend="paddle_ops"),
        }
        runs = {name: step(model, force_field.loss_of, batch) for name, model in models.items()}
        runs["our functions, on Inductor"] = compiled_force_step(models["our functions"], batch)
        theirs = step(force_field.Potential(builtin_ops), force_field.loss_of, batch)
        for name, run in runs.items():
            run()  # it may compile
            # In pairs, since whatever runs after the built-ins finds the caches and the heap cold.
            ours, eager = race({OURS: run, "built-ins": theirs}, "cpu", 8 * seconds).values()
            rows.append([name, str(count), f"{ours * 1e3:.3g} ms", f"**{eager / ours:.2f}**"])
    return table(["force field on", "clusters", "step", "eager built-ins' time over ours"], rows)
