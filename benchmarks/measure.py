"""Times one case: every contender, in three passes."""

import itertools
import logging
import os
import statistics
import time
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.agreement import Run, agree, exact, gives, outcome
from benchmarks.case import Case, Function, is_data

PASSES = ["forward", "backward", "penalty"]
OURS = "paddle_ops"


@dataclass
class Timing:
    ours: float  # seconds
    peer: float
    peer_name: str

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


@dataclass
class Result:
    case: Case
    timings: dict[str, Timing]
    traffic: int  # bytes that the forward pass must move
    memory: tuple[int, int] | None  # peak bytes with backward: ours, and the fastest peer's


@dataclass
class Step:
    """A training step of a model."""

    model: str
    data: str
    timing: Timing
    memory: tuple[int, int]  # peak bytes: ours, and eager mode's
    first_call: float  # seconds


def import_paddle() -> Any:
    threads = torch.get_num_threads()
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):  # else the import sets it to 1
        import paddle
    paddle.base.core.set_num_threads(threads)
    torch.set_num_threads(threads)
    logging.getLogger().setLevel(logging.WARNING)  # which the import lowers too
    return paddle


def race(runs: dict[str, Run], device: str, seconds: float) -> dict[str, float]:
    """Median seconds per call. Contenders take turns, so that all meet the same machine."""

    def timed(run: Run, calls: int) -> float:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - start) / calls

    first = {name: min(timed(run, 1), timed(run, 1)) for name, run in runs.items()}
    # A peer that is far behind another cannot be the fastest, and would take most of the time.
    best = min((t for name, t in first.items() if name not in (OURS, "paddle")), default=0)
    first = {name: t for name, t in first.items() if name == OURS or t < 3 * best + 1e-4}
    calls = {name: max(1, int(0.002 / t)) for name, t in first.items()}
    round_time = sum(calls[name] * t for name, t in first.items())
    # In a virtual machine, the first few uses of fresh memory can take twenty times as long.
    for name in list(first) * min(5, int(0.5 / round_time)):
        runs[name]()
    rounds = max(5, int(seconds / round_time))
    for _ in range(3):
        samples = [{name: timed(runs[name], calls[name]) for name in first} for _ in range(rounds)]
        times = {name: statistics.median(sample[name] for sample in samples) for name in first}
        # A median far above the quickest call means that the machine stalled: run it again.
        if all(times[name] < 2 * min(first[name], *(s[name] for s in samples)) for name in first):
            break
    return times


def peak_memory(run: Run, device: str) -> int:
    """The most bytes that a run holds at once from torch's allocator."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [
        event.nbytes()
        for event in events
        if event.name() == "[memory]" and event.device_type().name.lower() == device.split(":")[0]
    ]
    return max(itertools.accumulate(changes, initial=0))


def copy_bandwidth(device: str) -> float:
    """Bytes read and written per second, by a copy between buffers too large for the cache."""
    source, target = torch.ones(2, 1 << (26 if device == "cpu" else 28), device=device)
    return 2 * source.nbytes / race({OURS: lambda: target.copy_(source)}, device, 0.5)[OURS]


def make_run(
    which: str,
    function: Function,
    inputs: list[Any],
    seeds: list[Any],
    grad: Any = torch.autograd.grad,
    leaves: list[Any] | None = None,
) -> Run:
    """`seeds` are the result's cotangent, then one for each leaf's gradient."""
    leaves = [t for t in inputs if is_data(t)] if leaves is None else leaves
    if which == "forward":
        return lambda: function(*inputs)
    if which == "backward":
        return lambda: grad(function(*inputs), leaves, seeds[0])

    def penalty() -> Any:
        first = grad(function(*inputs), leaves, seeds[0], create_graph=True)
        return grad(first, [seeds[0], *leaves], seeds[1:], allow_unused=True)

    return penalty


def confirmed_peers(case: Case, which: str, inputs: list[Tensor], seeds: list[Tensor]) -> list[str]:
    """The eager peers that agree with us in one pass.

    They are compared in float64, so that a peer stays even where it rounds more than we do.
    """

    def in_float64(function: Function) -> Run:
        def unless_zero(*args: Any) -> Any:
            """torch's derivative is wrong where a max or min is 0, which half precision meets."""
            result = function(*args)
            return result if which == "forward" else result * (result != 0)

        return make_run(which, unless_zero, [*map(exact, inputs)], [*map(exact, seeds)])

    expected = in_float64(case.ours)()
    found = {name: outcome(in_float64(peer)) for name, peer in case.peers.items()}
    found = {name: result for name, result in found.items() if result is not None}
    peers = [name for name, result in found.items() if agree(result, expected)]
    # torch_scatter's derivatives have none of their own, which shows as zeros.
    if not peers and set(found) - ({"torch_scatter"} if which == "penalty" else set()):
        raise AssertionError(f"{case.name}: no peer agrees with us in the {which} pass")
    return peers


def measure(case: Case, device: str, seconds: float, compiled: bool, paddle: Any) -> Result:
    torch.compiler.reset()
    with torch.device(device):
        inputs = case.inputs()
    result = case.ours(inputs[0].clone(), *inputs[1:])
    if not agree(result, case.ours(*map(exact, inputs))):
        raise AssertionError(f"{case.name}: our result is not the one in float64")
    # For a small case, the compiled function's guards alone take longer than eager torch does.
    compiled = case.is_compiled or (compiled and case.compiles and case.elements >= 10_000)
    is_half = result.itemsize == 2

    timings, memory = {}, None
    differentiable = is_data(result) and not case.in_place
    for which in PASSES[: case.passes if differentiable else 1]:
        seeds = []
        if which != "forward":
            tracked = (t.requires_grad_() for t in (result, *inputs) if is_data(t))
            seeds = [torch.randn_like(t) for t in tracked]
            seeds[0].requires_grad_(which == "penalty")

        def run_of(function: Function, fresh: bool = False, which=which, seeds=seeds) -> Run:
            first = inputs[0].clone() if fresh and case.in_place else inputs[0]
            return make_run(which, function, [first, *inputs[1:]], seeds)

        peers = {name: case.peers[name] for name in confirmed_peers(case, which, inputs, seeds)}
        runs = {
            name: run_of(f) for name, f in peers.items() if outcome(run_of(f, True)) is not None
        }
        expected = run_of(case.ours, True)()
        if compiled and peers and which != "penalty":  # it has no double backward
            function = torch.compile(next(iter(peers.values())), dynamic=False)
            # In half precision it rounds less often than we do, and so finds other ties.
            ties_differ = is_half and which == "backward" and outcome(run_of(function))
            if ties_differ or gives(run_of(function, True), expected):
                runs["compiled"] = run_of(function)
        if paddle and case.paddle and not is_half and which in PASSES[: 1 + case.paddle_backward]:
            run = paddle_run(paddle, case.paddle, which, inputs, seeds[:1])
            runs |= {"paddle": run} if gives(run, expected) else {}
        if not runs:
            continue
        runs[OURS] = run_of(case.ours)
        times = race(runs, device, seconds)
        ours = times.pop(OURS)
        fastest = min(times, key=times.__getitem__)
        timings[which] = Timing(ours, times[fastest], fastest)
        if case.track_memory and which == "backward":
            peer = min((name for name in times if name != "paddle"), key=times.__getitem__)
            memory = peak_memory(runs[OURS], device), peak_memory(runs[peer], device)
    touched = [*inputs[case.in_place :], inputs[-1] if case.in_place else result]
    traffic = sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in touched)
    return Result(case, timings, traffic, memory)


def paddle_run(
    paddle: Any, function: Function, which: str, inputs: list[Tensor], seeds: list[Tensor]
) -> Run:
    def convert(t: Tensor) -> Any:
        return paddle.to_tensor(t.numpy(force=True), stop_gradient=not t.requires_grad)

    theirs = [convert(t) for t in inputs]
    leaves = [t for t in theirs if not t.stop_gradient]
    cotangents = [convert(t) for t in seeds]
    return make_run(which, lambda *t: function(paddle, *t), theirs, cotangents, paddle.grad, leaves)
