"""The examples in the docs run, and every function has one."""

import doctest
from pathlib import Path

import pytest

import paddle_ops

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/reference.md", "docs/differences.md"])
def test_examples(page):
    failed, attempted = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_every_function_has_an_example():
    lines = (ROOT / "docs/reference.md").read_text(encoding="utf-8").splitlines()
    examples = " ".join(line for line in lines if line.startswith(">>>"))
    names = {*paddle_ops.__all__, *paddle_ops.geometric.__all__} - {"geometric", "torch_scatter"}
    assert {name for name in names if f".{name}(" not in examples} == set()


def test_type_checkers_see_real_signatures(tmp_path):
    api = pytest.importorskip("mypy.api")
    program = (
        "import torch, paddle_ops\n"
        "result: torch.Tensor = paddle_ops.sum(torch.ones(2), axis=0, keepdim=True)\n"
        "paddle_ops.geometric.segment_sum(result, result, out_size='two')\n"
    )
    output = api.run(["--cache-dir", str(tmp_path), "--config-file=", "-c", program])[0]
    assert output.count("error:") == 1
    assert ':3: error: Argument "out_size" to "segment_sum"' in output
