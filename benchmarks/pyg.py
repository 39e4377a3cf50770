"""A training step of PyTorch Geometric's models as they ship: eager, on Inductor, and on ours."""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg

from benchmarks.agreement import Run, agree
from benchmarks.case import ids
from benchmarks.measure import OURS, Step, Timing, peak_memory, race

WIDTH, CLASSES, MOLECULES = 64, 16, 32


def perceptron() -> nn.Module:
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


LAYERS: dict[str, Callable[[], list[nn.Module]]] = {
    "GCN": lambda: [pyg.GCNConv(WIDTH, WIDTH) for _ in range(2)],
    "SAGE, mean": lambda: [pyg.SAGEConv(WIDTH, WIDTH) for _ in range(2)],
    "SAGE, max": lambda: [pyg.SAGEConv(WIDTH, WIDTH, "max") for _ in range(2)],
    "GIN": lambda: [pyg.GINConv(perceptron()) for _ in range(2)],
    "GAT": lambda: [pyg.GATConv(WIDTH, WIDTH // 4, heads=4) for _ in range(2)],
    "Transformer": lambda: [pyg.TransformerConv(WIDTH, WIDTH // 4, heads=4) for _ in range(2)],
    "APPNP": lambda: [pyg.APPNP(K=10, alpha=0.1)],
}


class Model(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.embed, self.classify = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, CLASSES)
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        x = self.embed(x)
        for layer in self.layers:
            x = layer(x, edge_index).relu()
        return self.classify(x if batch is None else pyg.global_mean_pool(x, batch, MOLECULES))


def large_graph(random: Random, scale: int) -> list[tuple[Any, ...]]:
    """Undirected, with skewed degrees, in the order of the sources, as PyG's data sets are."""
    nodes = scale * random.randrange(15_000, 30_000)
    ends = [ids([nodes * 10], nodes, skew) for skew in ("uniform", "power-law")]
    edges = torch.cat([torch.stack(ends), torch.stack(ends[::-1])], 1).unique(dim=1).contiguous()
    return [(torch.randn(nodes, WIDTH), edges, torch.randint(CLASSES, [nodes]))]


def molecules(random: Random) -> list[tuple[Any, ...]]:
    """Batches of random trees with 10 to 40 atoms."""
    batches = []
    for _ in range(16):
        sizes = [random.randint(10, 40) for _ in range(MOLECULES)]
        starts = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
        bonds = [(s + k, s + random.randrange(k)) for s, size in starts for k in range(1, size)]
        edges = torch.tensor(sorted(bonds + [bond[::-1] for bond in bonds])).T.contiguous()
        batch = torch.repeat_interleave(torch.tensor(sizes))
        labels = torch.randint(CLASSES, [MOLECULES])
        batches.append((torch.randn(len(batch), WIDTH), edges, batch, labels))
    return batches


def step(model: nn.Module, function: Any, batches: list[tuple[Any, ...]]) -> Run:
    optimizer, rest = torch.optim.Adam(model.parameters(), 1e-4), itertools.cycle(batches)

    def run() -> None:
        *inputs, labels = next(rest)
        optimizer.zero_grad()
        nn.functional.cross_entropy(function(*inputs), labels).backward()
        optimizer.step()

    return run


def measure(
    name: str, data: str, batches: list[Any], device: str, seconds: float, inductor: bool
) -> Step:
    torch.compiler.reset()
    model = Model(LAYERS[name]()).to(device)
    functions = {"eager": model, OURS: torch.compile(model, backend="paddle_ops")}
    start = time.perf_counter()
    results = [f(*batches[0][:-1]) for f in reversed(functions.values())]
    first_call = time.perf_counter() - start
    if not agree(*results):
        raise AssertionError(f"{name}: our result is not eager's")
    del results
    functions |= {"Inductor": torch.compile(model)} if inductor else {}
    runs = {label: step(model, function, batches) for label, function in functions.items()}
    for run in [*runs.values()] * len(batches):  # new sizes compile once more
        run()
    peaks = peak_memory(runs[OURS], device), peak_memory(runs["eager"], device)
    times = race(runs, device, seconds)
    ours = times.pop(OURS)
    fastest = min(times, key=times.__getitem__)
    return Step(name, data, Timing(ours, times[fastest], fastest), peaks, first_call)


def compare(
    pattern: str, seed: int, scale: int, device: str, seconds: float, inductor: bool
) -> Iterator[Step]:
    for is_large in (True, False):
        torch.manual_seed(seed)
        with torch.device(device):
            batches = large_graph(Random(seed), scale) if is_large else molecules(Random(seed))
        data = f"{len(batches[0][0]):,} nodes, {batches[0][1].shape[1]:,} edges"
        data = data if is_large else f"{MOLECULES} molecules"
        for name in LAYERS:
            if re.search(pattern, f"models {name} {data}"):
                yield measure(name, data, batches, device, 8 * seconds, inductor)
