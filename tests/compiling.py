"""Runs a function through our back end and eagerly, and compares the two."""

import logging
from contextlib import contextmanager
from unittest import mock

import torch
from cases import assert_close, is_data
from torch.utils._pytree import tree_leaves

from paddle_ops._backend import worth


@contextmanager
def fusing(fewest_elements=0):
    """Gives the back end's log, as a list that grows. By default, nothing is too small to fuse."""
    torch.compiler.reset()
    lines, handler, log = [], logging.Handler(), logging.getLogger("paddle_ops.backend")
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with mock.patch.object(worth, "FEWEST_ELEMENTS", fewest_elements):
            yield lines
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def fused(lines):
    return sorted(line.split()[1] for line in lines if line.startswith("fused"))


def derivatives(function, args, parameters=(), orders=2):
    """The results, the gradients of a loss, and the gradients of a loss of those."""
    torch.manual_seed(1)
    found = [t for t in tree_leaves(function(*args)) if isinstance(t, torch.Tensor)]
    found = last = [t.to_dense() for t in found]
    leaves = [t for t in tree_leaves([args, list(parameters)]) if getattr(t, "requires_grad", 0)]
    for order in range(1, orders + 1):
        if not (tracked := [t for t in last if is_data(t) and t.requires_grad]):
            break
        loss = sum(t.sin().sum() for t in tracked)
        last = torch.autograd.grad(
            loss, leaves, create_graph=order < orders, materialize_grads=True
        )
        found = [*found, *last]
    return found


def assert_as_eager(compiled, function, args, parameters=(), orders=2, **tolerances):
    expected = derivatives(function, args, parameters, orders)
    assert_close(derivatives(compiled, args, parameters, orders), expected, **tolerances)
