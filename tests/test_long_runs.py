"""What a training job does for hours: threads, worker processes, and very many steps."""

import ctypes
import gc
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import strategies
import torch
from cases import CASES, DTYPES, assert_equal, bits, of_data, up_to_second_order


def call_of(seed):
    family = strategies.FAMILIES[seed % len(strategies.FAMILIES)]
    return family(strategies.Maker(random.Random(seed), 200_000, "rough", DTYPES))


def outcome(seed):
    return torch.cat([bits(t) for t in up_to_second_order(call_of(seed))])


def test_python_threads():
    seeds = list(range(60)) * 3
    with ThreadPoolExecutor(6) as pool:
        for actual, expected in zip(
            pool.map(outcome, seeds), list(map(outcome, seeds[:60])) * 3, strict=True
        ):
            assert_equal(actual, expected)


class Outcomes(torch.utils.data.Dataset):
    def __len__(self):
        return 30

    def __getitem__(self, seed):
        call = call_of(seed)
        return bits(call(*call.tensors()))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start):
    # First here, so that a fork comes after the thread pool and our buffers have been used.
    expected = [Outcomes()[seed] for seed in range(30)]
    loader = torch.utils.data.DataLoader(
        Outcomes(), None, num_workers=2, multiprocessing_context=start, timeout=120
    )
    for actual, wanted in zip(loader, expected, strict=True):
        assert_equal(actual, wanted)


class MallocInfo(ctypes.Structure):
    _fields_ = (("counters", ctypes.c_size_t * 10),)


mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None)


def memory():
    """Objects in reference cycles, other objects, and bytes from malloc."""
    mallinfo2.restype = MallocInfo
    counters = mallinfo2().counters
    return gc.collect(), sys.getallocatedblocks(), counters[4] + counters[7]  # mapped, and in use


def growth_in_training(steps):
    """Each step trains one row of the case table on a gradient penalty."""
    problems = [
        of_data(case.function(), case.tensors(torch.float32, smooth=True)) for case in CASES
    ]
    problems = [(f, leaves) for f, leaves in problems if f(*leaves).requires_grad]
    gc.disable()  # a reference cycle would hold a step's tensors far too long
    for step in range(-5 * len(problems), steps):
        if step == 0:
            gc.collect()
            before = memory()
        function, leaves = problems[step % len(problems)]
        first = torch.autograd.grad(function(*leaves).sin().sum(), leaves, create_graph=True)
        sum(g.square().sum() for g in first).backward()
        with torch.no_grad():
            for leaf in leaves:
                leaf -= 1e-6 * leaf.grad
                leaf.grad = None
    return [now - then for now, then in zip(memory(), before, strict=True)]


@pytest.mark.skipif(not mallinfo2, reason="needs glibc 2.33")
def test_memory_stays_flat():
    cycles, objects, size = map(int, subprocess.check_output([sys.executable, __file__]).split())
    assert cycles == 0
    # One small leak in every tenth step would reach these.
    assert objects < 1000
    assert size < 30_000


if __name__ == "__main__":
    print(*growth_in_training(10_000))
