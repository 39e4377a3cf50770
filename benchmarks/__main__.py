import argparse
import math
import os
import re
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from random import Random

import torch

from benchmarks import (
    dense,
    force_field,
    geometric,
    indexing,
    pyg,
    report,
    scaling,
    scattering,
    sweep,
)
from benchmarks.case import Case
from benchmarks.measure import Result, Step, copy_bandwidth, import_paddle, measure
from paddle_ops._library import SIMD_LEVEL

# Page faults would otherwise slow the peers, which allocate more, and flatter us.
REUSE_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}


def sample(cases: list[Case], share: float, random: Random) -> list[Case]:
    """A share of each family's large cases, but six or more, and then the small ones.

    Families take turns, so that a run that is cut short has some of each.
    """
    families: dict[str, list[Case]] = {}
    for case in cases:
        if case.elements > report.SMALL:
            families.setdefault(case.family, []).append(case)
    turns = []
    for family in families.values():
        kept = random.sample(family, min(len(family), max(round(share * len(family)), 6)))
        turns += [(k / len(kept), case) for k, case in enumerate(kept)]
    large = [case for _, case in sorted(turns, key=lambda turn: turn[0])]
    return large + [case for case in cases if case.elements <= report.SMALL]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times us and our peers.")
    parser.add_argument("filter", nargs="?", default="", help="a regex on 'family case size'")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes; 0 is the tuning set")
    parser.add_argument("--sweep", type=int, metavar="N", help="N cases from the whole surface")
    parser.add_argument("--share", type=float, default=1, help="of each family's large cases")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the large cases' sizes")
    parser.add_argument("--scaling", action="store_true", help="only how costs grow with size")
    parser.add_argument("--seconds", type=float, default=0.25, help="for each pass of each case")
    parser.add_argument("--limit", type=float, default=math.inf, help="seconds to start cases for")
    parser.add_argument("--eager", action="store_true", help="only torch's eager forms as peers")
    parser.add_argument("--deterministic", action="store_true", help="torch's mode, for CUDA")
    parser.add_argument("--default-allocator", action="store_true", help="with its page faults")
    parser.add_argument("--write", type=Path, metavar="FILE", help="a CSV file for all the rows")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="a picture of the models' gains")
    return parser.parse_args()


def draw_cases(options: argparse.Namespace) -> list[Case]:
    modules = indexing, dense, geometric, scattering
    drawn = [case for m in modules for case in m.cases(Random(options.seed), options.scale)]
    cases = [
        case
        for case in (sweep.cases(Random(options.seed), options.sweep) if options.sweep else drawn)
        if (options.device == "cpu" or case.suits_cuda)
        and re.search(
            options.filter,
            f"{case.family} {case.name} {'large' if case.elements >= report.LARGE else 'small'}",
        )
    ]
    return sample(cases, options.share, Random(options.seed))


def time_operators(
    options: argparse.Namespace, bandwidth: float, deadline: float
) -> tuple[list[Result], int]:
    """Goes on past cases that fail, and counts them."""
    is_cpu, threads = options.device == "cpu", torch.get_num_threads()
    paddle = import_paddle() if not options.eager and is_cpu and find_spec("paddle") else None
    print(
        f"torch {torch.__version__}{f', Paddle {paddle.__version__}' if paddle else ''},",
        f"{threads} threads, {SIMD_LEVEL}." if is_cpu else f"{torch.cuda.get_device_name()}.",
        f"Copy bandwidth: {bandwidth / 1e9:.0f} GB/s.",
    )
    cases, results, failures = draw_cases(options), [], 0
    for number, case in enumerate(cases, 1):
        if time.monotonic() > deadline:
            break
        torch.manual_seed(options.seed)
        torch.set_num_threads(case.threads or threads)
        print(f"{number:3}/{len(cases)} {case.name:58}", end=" ", flush=True)
        try:
            result = measure(case, options.device, options.seconds, not options.eager, paddle)
        except (AssertionError, RuntimeError) as error:
            print(f"FAILED: {error}")
            failures += 1
            continue
        if "forward" not in result.timings:
            print("has no peer")
            continue
        results.append(result)
        print(*(f"{cell:31}" for cell in report.line(result, bandwidth)[1:]))
    torch.set_num_threads(threads)
    if results:
        print(f"\n{report.summary(report.groups(results))}")
        if options.sweep:
            print(report.summary(report.by_interface(results), "called as"))
        print(report.worst(results, bandwidth))
    return results, failures


def time_models(options: argparse.Namespace, deadline: float) -> list[Step]:
    steps: list[Step] = []
    setting = options.seed, options.scale, options.device, options.seconds, not options.eager
    for step in pyg.compare(options.filter, *setting):
        if not steps:
            print(report.table(report.STEP_HEADER, []), end="")
        steps.append(step)
        print(report.table_row(report.step_line(step)), end="", flush=True)
        if time.monotonic() > deadline:
            return steps
    if options.device == "cpu" and re.search(options.filter, "models force field"):
        print(f"\n{force_field.compare(options.seconds)}")
    return steps


def main() -> None:
    options = parse_options()
    if not options.default_allocator and "MALLOC_MMAP_MAX_" not in os.environ:
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | REUSE_MEMORY
        )  # glibc reads it at start
    os.environ["KINETO_LOG_LEVEL"] = "6"  # the memory profiler is chatty
    torch.use_deterministic_algorithms(options.deterministic)
    torch.utils.deterministic.fill_uninitialized_memory = False
    warnings.simplefilter("ignore")  # peers announce beta features
    if options.scaling:
        print(scaling.compare())
        return
    deadline, bandwidth = time.monotonic() + options.limit, copy_bandwidth(options.device)
    results, failures = time_operators(options, bandwidth, deadline)
    is_over = options.sweep or time.monotonic() > deadline
    steps = [] if is_over else time_models(options, deadline)
    if options.write:
        report.write_rows(results, steps, bandwidth, options.write)
    if options.chart:
        report.chart(steps, options.chart)
    sys.exit(failures > 0)


main()
