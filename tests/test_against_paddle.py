"""Random calls on PaddlePaddle itself, wherever it is right and supports the call."""

import os
from unittest import mock

import numpy as np
import pytest
import strategies
import torch
from cases import assert_close, is_data, of_data

with mock.patch.dict(os.environ):  # the import sets OMP_NUM_THREADS
    paddle = pytest.importorskip("paddle")

DTYPES = [torch.float32, torch.float64, torch.int32, torch.int64]


def agrees(call):
    """Whether the call avoids every documented difference."""
    tensors = call.tensors()
    if any(t.numel() == 0 or t.isnan().any() for t in tensors):
        return False
    if "padding_id" in call.kwargs or call.kwargs.get("message_op") == "dot":
        return False
    if call.name.startswith("se") and not is_data(tensors[0]):
        return False
    if call.name in ("index_sample", "scatter") and (tensors[1] < 0).any():
        return False
    if call.name.startswith("segment"):
        data, ids = tensors
        plain = call.kwargs["axis"] % data.dim() == 0 and hasattr(paddle.geometric, call.name)
        whole = call.kwargs["out_size"] in (None, ids.max() + 1)
        return plain and whole and ids.equal(ids.sort().values) and data.isfinite().all()
    if call.name.startswith("send"):
        return tensors[-1].dtype == tensors[-2].dtype and tensors[0].isfinite().all()
    if call.kwargs.get("alpha", 1) != 1 and not is_data(tensors[0]):
        return False
    if call.name in ("put_along_axis", "mean", "sum", "prod") and not is_data(tensors[0]):
        # Paddle's integers overflow, or wrap in the input's dtype.
        small = all(t.abs().max() < 100 for t in tensors[::2])
        if not small or (call.name == "prod" and tensors[0].dtype != torch.int64):
            return False
    if call.name == "put_along_axis" and call.kwargs["broadcast"]:
        arr, indices, _, axis = call.args
        return indices.shape[axis] <= arr.shape[axis]
    if call.name == "take_along_axis" and call.kwargs["broadcast"]:
        return all(a >= i for a, i in zip(*(t.shape for t in tensors), strict=True))
    return True


def gradients_agree(call):
    if call.name == "send_ue_recv" and call.kwargs["out_size"] != len(call.args[0]):
        return False  # Paddle's backward then raises
    if call.name.startswith("se"):  # Paddle gives each tie the whole gradient
        return call.kwargs.get("reduce_op", call.name)[-3:] not in ("max", "min")
    if call.name == "scatter":  # Paddle gives an overwritten row a gradient too
        index, updates = call.args[1:]
        return len(updates) == len(index.unique() if call.kwargs["overwrite"] else index)
    if call.name == "put_along_axis":
        return call.kwargs["reduce"] in ("add", "assign") and call.kwargs["broadcast"]
    if call.name == "diagonal_scatter":  # Paddle has no gradient for y
        return False
    if call.name in ("max", "min", "amax", "amin"):
        return call.args[0].dim() <= 4
    return call.name not in ("all", "any") and (call.name != "prod" or call.args[0].all())


@pytest.mark.parametrize("family", strategies.FAMILIES, ids=lambda f: f.__name__)
def test_same_results(family, draws):
    paddle.base.core.set_num_threads(1)  # on several, its max of messages is a data race
    compared = 0
    for call in filter(agrees, strategies.calls(family, 4 * draws, 2000, dtypes=DTYPES)):
        compared += 1
        function, leaves = of_data(call, call.tensors())
        ours = function(*leaves)

        args = [
            paddle.to_tensor(np.array(a.numpy(), order="C"), stop_gradient=not is_data(a))
            if isinstance(a, torch.Tensor)
            else a
            for a in call.args
        ]
        call.kwargs.pop("prepared", None)
        if call.name.startswith("segment"):
            call.kwargs = {}
        theirs = getattr(paddle.geometric if call.name.startswith("se") else paddle, call.name)(
            *args, **call.kwargs
        )
        assert_close(ours.detach(), torch.tensor(theirs.numpy()))

        negative = any(not is_data(t) and (t < 0).any() for t in call.tensors())
        if leaves and gradients_agree(call) and not negative:
            inputs = [a for a in args if isinstance(a, paddle.Tensor) and not a.stop_gradient]
            expected = [torch.tensor(g.numpy()) for g in paddle.grad(theirs.sum(), inputs)]
            assert_close(list(torch.autograd.grad(ours.sum(), leaves)), expected)
    assert compared
