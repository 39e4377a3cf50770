"""An ordinary PyTorch Geometric model, trained as it is, and again with one more line.

It classifies scikit-learn's digits from a tenth of their labels, on a nearest-neighbour graph.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, SAGEConv

NEIGHBOURS = 20


def digits_graph() -> Data:
    digits = load_digits()
    pixels = torch.tensor(digits.data, dtype=torch.float32) / 16
    nearest = torch.cdist(pixels, pixels).topk(NEIGHBOURS, largest=False).indices
    nodes = torch.arange(len(pixels))
    edges = torch.stack([nearest.flatten(), nodes.repeat_interleave(NEIGHBOURS)])
    return Data(pixels, edges, y=torch.tensor(digits.target), known=nodes % 10 == 0)


class Network(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.mean = SAGEConv(64, width)
        self.max = SAGEConv(width, width, aggr="max")
        self.attention = GATConv(width, width // 2, heads=2)
        self.classify = nn.Linear(width, 10)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.mean(x, edge_index).relu()
        x = self.max(x, edge_index).relu()
        return self.classify(self.attention(x, edge_index).relu())


def peak_bytes(run: Callable[[], object]) -> int:
    """The most that a call holds at once, as torch's allocator reports it."""
    os.environ["KINETO_LOG_LEVEL"] = "6"  # the profiler is chatty
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))


def train(name: str, model: Callable[..., Tensor], graph: Data, steps: int, half: bool) -> float:
    """Prints how it went, and returns the median seconds of a step."""
    optimizer = torch.optim.Adam(model.parameters(), 5e-3, weight_decay=1e-3, fused=True)

    def step() -> tuple[float, Tensor]:
        with torch.autocast("cpu", enabled=half):
            logits = model(graph.x, graph.edge_index)
            loss = nn.functional.cross_entropy(logits[graph.known], graph.y[graph.known])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item(), logits.argmax(1)

    seconds = []
    for number in range(1, steps + 1):
        start = time.perf_counter()
        loss, guesses = step()
        seconds.append(time.perf_counter() - start)
        if number % 20 == 0:
            print(f"{name:>10}: step {number:3}, loss {loss:.3f}", flush=True)
    accuracy = (guesses == graph.y)[~graph.known].float().mean()
    median, peak = statistics.median(seconds), peak_bytes(step) / 1e6
    print(f"{name:>10}: accuracy {accuracy:.1%}, {median * 1e3:.1f} ms a step, peak {peak:.0f} MB")
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--bfloat16", action="store_true", help="train under autocast")
    options = parser.parse_args()

    graph = digits_graph()
    print(f"{graph.num_nodes} digits, {graph.num_edges} edges, {graph.known.sum()} labels")
    seconds = []
    for name in ("as it is", "paddle_ops"):
        torch.manual_seed(0)
        model = Network()
        if name == "paddle_ops":
            model = torch.compile(model, backend="paddle_ops")  # the one line
        seconds.append(train(name, model, graph, options.steps, options.bfloat16))
    print(f"A step is {seconds[0] / seconds[1]:.1f} times as fast.")


if __name__ == "__main__":
    main()
