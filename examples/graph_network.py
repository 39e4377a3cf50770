"""Classifies scikit-learn's digits from a tenth of their labels, on a nearest-neighbour graph.

The same model, of a mean, a max and an attention layer, trains on paddle_ops and on built-ins.
"""

import argparse
import statistics
import time
from dataclasses import dataclass

import builtin_ops
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from paddle_ops import geometric

NEIGHBOURS = 20


@dataclass
class Graph:
    pixels: Tensor  # [nodes, 64]
    labels: Tensor
    known: Tensor  # the nodes whose labels training may see
    src: Tensor
    dst: Tensor


def digits_graph() -> Graph:
    digits = load_digits()
    pixels = torch.tensor(digits.data, dtype=torch.float32) / 16
    nearest = torch.cdist(pixels, pixels).topk(NEIGHBOURS, largest=False).indices
    nodes = torch.arange(len(pixels))
    dst = nodes.repeat_interleave(NEIGHBOURS)
    return Graph(pixels, torch.tensor(digits.target), nodes[::10], nearest.flatten(), dst)


class Sage(nn.Module):
    """GraphSAGE: a node's own features, and a reduction of its neighbours'."""

    def __init__(self, ops, inputs: int, outputs: int, reduce: str) -> None:
        super().__init__()
        self.ops, self.reduce = ops, reduce
        self.neighbours = nn.Linear(inputs, outputs)
        self.own = nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor, src: Tensor, dst: Tensor) -> Tensor:
        return self.neighbours(self.ops.send_u_recv(x, src, dst, self.reduce)) + self.own(x)


class Attention(nn.Module):
    """Graph attention: each head weighs a node's neighbours by a softmax of learnt scores."""

    def __init__(self, ops, inputs: int, heads: int, width: int) -> None:
        super().__init__()
        self.ops, self.heads = ops, heads
        self.project = nn.Linear(inputs, heads * width, bias=False)
        self.as_source = nn.Parameter(torch.randn(heads, width) / width)
        self.as_target = nn.Parameter(torch.randn(heads, width) / width)

    def forward(self, x: Tensor, src: Tensor, dst: Tensor) -> Tensor:
        x = self.project(x).unflatten(1, (self.heads, -1))
        scores = self.ops.send_uv(
            (x * self.as_source).sum(2), (x * self.as_target).sum(2), src, dst, "add"
        )
        scores = nn.functional.leaky_relu(scores, 0.2)
        weights = self.ops.segment_softmax(scores, dst, out_size=x.shape[0])
        return self.ops.send_ue_recv(x, weights.unsqueeze(2), src, dst, "mul").flatten(1)


class Network(nn.Module):
    def __init__(self, ops=geometric, width: int = 64) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                Sage(ops, 64, width, "mean"),
                Sage(ops, width, width, "max"),
                Attention(ops, width, 2, width // 2),
            ]
        )
        self.classify = nn.Linear(width, 10)

    def forward(self, x: Tensor, src: Tensor, dst: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, src, dst).relu()
        return self.classify(x)


def loss_of(model: Network, graph: Graph) -> Tensor:
    logits = model(graph.pixels, graph.src, graph.dst)
    return nn.functional.cross_entropy(logits[graph.known], graph.labels[graph.known])


def train(ops, graph: Graph, steps: int, bfloat16: bool) -> tuple[float, float]:
    """The accuracy on the other nodes, and the median seconds of a step."""
    torch.manual_seed(0)
    model = Network(ops)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3, weight_decay=1e-3, fused=True)
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=bfloat16):
            loss = loss_of(model, graph)
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    right = model(graph.pixels, graph.src, graph.dst).argmax(1) == graph.labels
    unseen = torch.ones_like(right).index_fill_(0, graph.known, False)
    return right[unseen].float().mean().item(), statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--bfloat16", action="store_true", help="train under autocast")
    options = parser.parse_args()

    graph = digits_graph()
    print(f"{len(graph.pixels)} digits, {len(graph.src)} edges, {len(graph.known)} labels")
    for name, ops in (("paddle_ops", geometric), ("built-ins", builtin_ops)):
        accuracy, seconds = train(ops, graph, options.steps, options.bfloat16)
        print(f"{name:>10}: accuracy {accuracy:.1%}, {seconds * 1e3:.1f} ms a step", flush=True)


if __name__ == "__main__":
    main()
