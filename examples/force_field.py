"""Trains a small SchNet-style potential on the energies and forces of copper clusters.

Forces are the gradient of the predicted energy, so each training step differentiates paddle_ops'
operators twice. ASE builds the clusters, and its EMT calculator labels them.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from ase.calculators.emt import EMT
from ase.cluster import Decahedron, Icosahedron, Octahedron
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from paddle_ops import geometric

CUTOFF = 4.0  # Å


@dataclass
class Batch:
    """Several clusters as one graph."""

    positions: Tensor  # [atoms, 3]
    senders: Tensor  # [edges]
    receivers: Tensor  # [edges]
    cluster: Tensor  # [atoms]: the one that each atom belongs to
    sizes: Tensor  # [clusters]
    energies: Tensor  # [clusters], eV
    forces: Tensor  # [atoms, 3], eV/Å


def rattled_clusters(count: int, rng: np.random.Generator) -> list[Atoms]:
    shapes = [Icosahedron("Cu", 2), Octahedron("Cu", 3), Decahedron("Cu", 2, 2, 0)]
    shapes.append(Octahedron("Cu", 4, cutoff=1))
    clusters = [Atoms(shapes[k % len(shapes)]) for k in range(count)]
    for atoms in clusters:
        atoms.rattle(rng.uniform(0.03, 0.12), rng=rng)
        atoms.calc = EMT()
    return clusters


def make_batch(clusters: list[Atoms]) -> Batch:
    positions = torch.tensor(np.concatenate([a.positions for a in clusters]), dtype=torch.float32)
    sizes = torch.tensor([len(atoms) for atoms in clusters])
    cluster = torch.repeat_interleave(sizes)
    near = (torch.cdist(positions, positions) < CUTOFF) & (cluster[:, None] == cluster)
    receivers, senders = near.fill_diagonal_(False).nonzero().T.contiguous()
    energies = torch.tensor([a.get_potential_energy() for a in clusters], dtype=torch.float32)
    forces = torch.tensor(np.concatenate([a.get_forces() for a in clusters]), dtype=torch.float32)
    return Batch(positions, senders, receivers, cluster, sizes, energies, forces)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Potential(nn.Module):
    """`ops` is paddle_ops.geometric, or builtin_ops to compare it with."""

    def __init__(self, ops=geometric, width: int = 32, layers: int = 2, basis: int = 16) -> None:
        super().__init__()
        self.ops = ops
        self.centres = nn.Buffer(torch.linspace(1.8, CUTOFF, basis))
        self.embedding = nn.Parameter(torch.randn(width))
        self.filters = nn.ModuleList(nn.Linear(basis, width) for _ in range(layers))
        self.updates = nn.ModuleList(perceptron(width, width, width) for _ in range(layers))
        self.readout = perceptron(width, width, 1)

    def forward(self, positions: Tensor, batch: Batch) -> Tensor:
        """The energy of each cluster."""
        ops, senders, receivers = self.ops, batch.senders, batch.receivers
        bonds = ops.send_uv(positions, positions, senders, receivers, "sub")
        lengths = bonds.norm(dim=1, keepdim=True)
        envelope = (1 + torch.cos(torch.pi * lengths / CUTOFF)) / 2
        radial = torch.exp(-10 * (lengths - self.centres) ** 2)

        features = self.embedding.expand(positions.shape[0], -1)
        for weigh, update in zip(self.filters, self.updates, strict=True):
            filters = weigh(radial) * envelope
            received = ops.send_ue_recv(features, filters, senders, receivers, "mul")
            features = features + update(received)
        atom_energies = self.readout(features).squeeze(1)
        return ops.segment_sum(atom_energies, batch.cluster, out_size=batch.sizes.shape[0])


def predict(model: Potential, batch: Batch) -> tuple[Tensor, Tensor]:
    positions = batch.positions.clone().requires_grad_()
    energies = model(positions, batch)
    (gradient,) = torch.autograd.grad(energies.sum(), positions, create_graph=True)
    return energies, -gradient


def loss_of(model: Potential, batch: Batch) -> Tensor:
    energies, forces = predict(model, batch)
    energy_errors = (energies - batch.energies) / batch.sizes
    return (forces - batch.forces).square().mean() + energy_errors.square().mean()


def force_error(model: Potential, batch: Batch) -> float:
    """The mean absolute error of a force component, in meV/Å."""
    return 1000 * (predict(model, batch)[1] - batch.forces).abs().mean().item()


def save_package(model: Potential, example: Batch, path: Path) -> None:
    """Compiles the energy and forces of one cluster, of any size, for forces.cpp."""

    def energy_and_forces(positions: Tensor, senders: Tensor, receivers: Tensor) -> tuple:
        cluster, sizes = senders.new_zeros(positions.shape[0]), senders.new_empty(1)
        batch = replace(example, senders=senders, receivers=receivers, cluster=cluster, sizes=sizes)
        gradient, energy = torch.func.grad_and_value(lambda p: model(p, batch).sum())(positions)
        return energy, -gradient

    # torch.export does not follow a derivative, so make_fx writes it out first.
    model.requires_grad_(False)
    inputs = example.positions, example.senders, example.receivers
    graph = make_fx(energy_and_forces, tracing_mode="symbolic", _allow_non_fake_inputs=True)(
        *inputs
    )
    program = torch.export.export(graph, inputs, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * 3)
    torch._inductor.aoti_compile_and_package(program, package_path=str(path))


def plot(errors: list[float], model: Potential, held_out: Batch, path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    curve, parity = figure.subplots(1, 2)
    curve.semilogy(errors)
    curve.set(xlabel="epoch", ylabel="held-out force error (meV/Å)")
    parity.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    parity.scatter(held_out.forces, predict(model, held_out)[1].detach(), s=3)
    parity.set(xlabel="EMT force (eV/Å)", ylabel="predicted force (eV/Å)")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--plot", type=Path, default=Path("force_field.png"))
    parser.add_argument("--bfloat16", action="store_true", help="train under autocast")
    parser.add_argument("--package", type=Path, help="also compile the model for forces.cpp")
    options = parser.parse_args()

    torch.manual_seed(0)
    print("Labelling 240 rattled copper clusters with EMT...", flush=True)
    clusters = rattled_clusters(240, np.random.default_rng(0))
    held_out = make_batch(clusters[:40])
    batches = [make_batch(clusters[k : k + 8]) for k in range(40, len(clusters), 8)]

    model = Potential()
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    steps = options.epochs * len(batches)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    errors = [force_error(model, held_out)]
    print(f"Held-out force error before training: {errors[0]:.1f} meV/Å")
    for epoch in range(1, options.epochs + 1):
        for k in torch.randperm(len(batches)):
            optimizer.zero_grad()
            with torch.autocast("cpu", enabled=options.bfloat16):
                loss = loss_of(model, batches[k])
            loss.backward()
            optimizer.step()
            schedule.step()
        errors.append(force_error(model, held_out))
        if epoch % 5 == 0:
            print(f"  epoch {epoch:3}/{options.epochs}: {errors[-1]:6.1f} meV/Å", flush=True)
    print(f"Held-out force error after training: {errors[-1]:.1f} meV/Å")

    plot(errors, model, held_out, options.plot)
    print(f"Saved {options.plot}")
    if options.package:
        save_package(model, held_out, options.package)
        print(f"Saved {options.package}")


if __name__ == "__main__":
    main()
