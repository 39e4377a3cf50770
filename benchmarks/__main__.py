import argparse
import os
import re
import shlex
import sys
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
from benchmarks.measure import copy_bandwidth, import_paddle, measure
from paddle_ops._library import SIMD_LEVEL

# Page faults would otherwise slow the peers, which allocate more, and flatter us.
REUSE_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}


def sample(cases: list[Case], share: float, random: Random) -> list[Case]:
    """Compiling the peers of every case takes an hour. A family keeps six large cases or more."""
    large: dict[str, list[int]] = {}
    for k, case in enumerate(cases):
        if case.elements > report.SMALL:
            large.setdefault(case.family, []).append(k)
    kept = {
        k
        for group in large.values()
        for k in random.sample(group, min(len(group), max(round(share * len(group)), 6)))
    }
    return [case for k, case in enumerate(cases) if k in kept or case.elements <= report.SMALL]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times us and our peers.")
    parser.add_argument("filter", nargs="?", default="", help="a regex on 'family case size'")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes; 0 is the tuning set")
    parser.add_argument("--sweep", type=int, metavar="N", help="N cases from the whole surface")
    parser.add_argument("--share", type=float, default=1, help="of each family's large cases")
    parser.add_argument("--scaling", action="store_true", help="only how costs grow with size")
    parser.add_argument("--seconds", type=float, default=0.25, help="for each pass of each case")
    parser.add_argument("--eager", action="store_true", help="only torch's eager forms as peers")
    parser.add_argument("--deterministic", action="store_true", help="torch's mode, for CUDA")
    parser.add_argument("--default-allocator", action="store_true", help="with its page faults")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="for the tables and the chart")
    options = parser.parse_args()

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
    use_paddle = not options.eager and options.device == "cpu" and find_spec("paddle")
    paddle = import_paddle() if use_paddle else None
    drawn = [
        case
        for m in (indexing, dense, geometric, scattering)
        for case in m.cases(Random(options.seed))
    ]
    cases = [
        case
        for case in (sweep.cases(Random(options.seed), options.sweep) if options.sweep else drawn)
        if re.search(
            options.filter,
            f"{case.family} {case.name} {'large' if case.elements >= report.LARGE else 'small'}",
        )
    ]
    cases = sample(cases, options.share, Random(options.seed))
    bandwidth = copy_bandwidth(options.device)
    setting = (
        f"`{shlex.join(['python', '-m', 'benchmarks', *sys.argv[1:]])}` with torch "
        f"{torch.__version__}{f', Paddle {paddle.__version__}' if paddle else ''}, "
        f"{torch.get_num_threads()} threads, {SIMD_LEVEL}. "
        f"Copy bandwidth: {bandwidth / 1e9:.0f} GB/s."
    )
    print(setting)

    results, threads = [], torch.get_num_threads()
    for number, case in enumerate(cases, 1):
        torch.manual_seed(options.seed)
        torch.set_num_threads(case.threads or threads)
        results.append(measure(case, options.device, options.seconds, not options.eager, paddle))
        name, *cells = report.line(results[-1], bandwidth)
        print(f"{number:3}/{len(cases)} {name:58}", *(f"{c:31}" for c in cells), flush=True)
    print(f"\n{report.summary(report.groups(results))}\n{report.worst(results, bandwidth)}")
    if options.sweep:
        if options.write:
            report.write_sweep(
                results, bandwidth, setting, options.write / f"sweep-{SIMD_LEVEL}.md"
            )
        return
    steps = pyg.compare(
        options.filter, options.seed, options.device, options.seconds, not options.eager
    )
    if options.device == "cpu" and re.search(options.filter, "models force field"):
        steps += f"\n{force_field.compare(options.seconds)}"
    print(steps)
    if options.write:
        report.write(results, bandwidth, setting, steps, options.write)


main()
