"""The examples in the docs run, and every function has one."""

import doctest
from pathlib import Path

import pytest

import paddle_ops

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/reference.md"])
def test_examples(page):
    failed, attempted = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_every_function_has_an_example():
    lines = (ROOT / "docs/reference.md").read_text(encoding="utf-8").splitlines()
    examples = " ".join(line for line in lines if line.startswith(">>>"))
    names = {*paddle_ops.__all__, *paddle_ops.geometric.__all__} - {"geometric"}
    assert {name for name in names if f".{name}(" not in examples} == set()
