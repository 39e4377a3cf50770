"""Two gloo processes on this machine: DDP, and DTensor on the case table."""

import itertools
import os
import random

import pytest
import torch
from cases import PLAIN, assert_close, is_data, of_data
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import paddle_ops
import paddle_ops.distributed
from paddle_ops import geometric


def ddp(rank, mesh):
    class Layer(torch.nn.Linear):
        def forward(self, x, src, dst):
            return geometric.send_u_recv(super().forward(x), src, dst, "max").square().mean()

    graphs = [(torch.randn(5, 3), *torch.randint(5, (2, 12))) for _ in range(2)]
    layer = Layer(3, 4)
    expected = torch.autograd.grad(sum(layer(*g) for g in graphs) / 2, list(layer.parameters()))
    model = torch.nn.parallel.DistributedDataParallel(layer)
    model(*graphs[rank]).backward()
    assert_close([p.grad for p in layer.parameters()], list(expected))


def any_placements(rank, mesh):
    draw = random.Random(0)
    for case in PLAIN:
        tensors = case.tensors(torch.float64)
        if not all(t.numel() for t in (*tensors, case.function()(*tensors))):
            continue
        if case.name == "diagonal" and torch.__version__ < "2.13":
            continue  # it is torch's own view, whose backward DTensor did not know yet
        options = [[Replicate(), *map(Shard, range(t.dim()))] for t in tensors]
        if "_nd" in case.name:
            # DTensor flattens a sharded dimension only if it is the first, and even.
            options = [
                each[: 1 + (t.shape[0] % 2 == 0)] for each, t in zip(options, tensors, strict=True)
            ]
        combinations = list(itertools.product(*options))
        tries = len(combinations) if case.name == "prod" else min(3, len(combinations))
        for placements in draw.sample(combinations, tries):
            spread = [
                distribute_tensor(t, mesh, [p]) for t, p in zip(tensors, placements, strict=True)
            ]
            results = []
            for operands in (tensors, spread):
                function, leaves = of_data(case.function(), operands)
                result = function(*leaves)
                grads = torch.autograd.grad(result.sin().sum(), leaves) if is_data(result) else ()
                results.append([result, *grads])
            whole = [t.full_tensor() for t in results[1]]
            assert_close(
                whole, results[0], msg=lambda m, c=case, p=placements: f"{c.label} {p}: {m}"
            )


def no_communication(rank, mesh):
    x, values, index = torch.randn(4, 6), torch.randn(8, 6), torch.randint(4, (8,))
    across, along, whole = Shard(1), Shard(0), Replicate()
    for function, operands, placements, expected in [
        (paddle_ops.index_select, (x, index), (across, whole), across),
        (
            lambda x, i, v: paddle_ops.put_along_axis(x, i[:, None], v, 0, "amax"),
            (x, index, values),
            (across, whole, across),
            across,
        ),
        (lambda x: paddle_ops.amax(x, 0), (x,), (across,), along),
        (paddle_ops.maximum, (x, x[0]), (across, along), across),
        (lambda x, i: geometric.send_u_recv(x, i, i, "mean"), (x, index), (across, whole), across),
        (lambda x, i: geometric.send_u_recv(x, i, i), (x, index), (whole, along), Partial()),
        (
            lambda v, i: geometric.segment_sum(v, i, out_size=4),
            (values, index),
            (along, along),
            Partial(),
        ),
    ]:
        spread = [
            distribute_tensor(t, mesh, [p]) for t, p in zip(operands, placements, strict=True)
        ]
        with CommDebugMode() as mode:
            result = function(*spread)
        assert (mode.get_total_counts(), result.placements) == (0, (expected,))
        assert_close(result.full_tensor(), function(*operands))


def worker(rank, check, file):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{file}", rank=rank, world_size=2)
    torch.manual_seed(0)
    check(rank, init_device_mesh("cpu", (2,)))
    distributed.barrier()
    os._exit(0)  # gloo's threads can abort an interpreter that shuts down around them


@pytest.mark.parametrize("check", [ddp, any_placements, no_communication])
def test_on_two_processes(check, tmp_path):
    torch.multiprocessing.spawn(worker, (check, tmp_path / "rendezvous"), nprocs=2)
