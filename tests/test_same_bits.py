"""Results and derivatives have the same bits for any number of threads and any SIMD level."""

import hashlib
import os
import random
import subprocess
import sys

import oracle
import pytest
import strategies
import torch
from cases import DTYPES, assert_equal, bits, is_data, up_to_second_order

from paddle_ops._library import SIMD_LEVEL

FAMILIES = [*strategies.FAMILIES, strategies.statistics]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda f: f.__name__)
def test_any_number_of_threads(family, draws):
    for call in strategies.calls(family, draws, limit=600_000, numbers="rough"):
        torch.set_num_threads(1)
        expected = up_to_second_order(call)
        torch.set_num_threads(draws[0].choice([2, 3, 7]))
        for actual, wanted in zip(up_to_second_order(call), expected, strict=True):
            assert_equal(bits(actual), bits(wanted))


@pytest.mark.parametrize("family", strategies.FAMILIES, ids=lambda f: f.__name__)
def test_every_run(family, device, uses_atomics, draws):
    for call in strategies.calls(family, draws, limit=75_000, numbers="rough"):
        if uses_atomics and any(not is_data(t) for t in call.tensors()):
            # Sums through an index may vary then, but never in double precision.
            call.args = [
                a.to(oracle.wide(a.dtype)) if isinstance(a, torch.Tensor) and is_data(a) else a
                for a in call.args
            ]
        runs = [up_to_second_order(call, device) for _ in range(2)]
        for first, second in zip(*runs, strict=True):
            assert_equal(bits(first), bits(second))


def digests():
    lines = []
    for family in FAMILIES:
        for seed in range(130):
            numbers = "rough" if seed < 100 else "edges"
            call = family(strategies.Maker(random.Random(seed), 100_000, numbers, DTYPES))
            digest = hashlib.sha256(
                b"".join(bits(t).numpy().tobytes() for t in up_to_second_order(call))
            )
            lines.append(f"{digest.hexdigest()[:16]} {call}")
    return lines


LEVELS = ["default", "avx2", "avx512"]


@pytest.mark.parametrize("level", LEVELS[: LEVELS.index(SIMD_LEVEL)])
def test_lower_simd_level(level):
    environment = os.environ | {"ATEN_CPU_CAPABILITY": level}
    output = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    assert output.splitlines() == [level, *digests()]


if __name__ == "__main__":
    print(SIMD_LEVEL, *digests(), sep="\n")
