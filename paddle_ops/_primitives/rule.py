"""The base of every operator's derivatives."""

import functools
from collections import namedtuple
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from paddle_ops._primitives.broadcasting import sum_to
from paddle_ops._primitives.declaring import OPERATORS
from paddle_ops._primitives.roles import CONSTANT, NEED, Array, Call
from paddle_ops._primitives.torch_internals import (
    below_autograd,
    one_level_of,
    set_forward_mode,
)

Context = Any  # torch's class for `ctx` declares neither its own attributes nor ours
Gradients = Sequence[Tensor | None]


class Rule(torch.autograd.Function):
    """The derivatives of `operator`. A subclass has two static methods:

    gradients(ctx, call, *grads): one for each data argument. Broadcast ones are summed afterwards.
    tangents(ctx, call, *tangents): that of each result, from one for each data argument.

    `call` has the arguments by name, `result`, and a second result as `ties`. Of its tensors, only
    indices, points, constants and those that `keeps(call)` names are there. `ctx.shapes` and
    `ctx.dtypes` are those of the data. A gradient or a tangent of zero is None.
    """

    operator: ClassVar[Callable[..., Any]]
    gradients: ClassVar[Callable[..., Gradients]]
    tangents: ClassVar[Callable[..., Any]]
    # A subclass may set this to a function of the arguments that writes the result to the first.
    in_place: ClassVar[Callable[..., None] | None] = None

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ()


def register(rule: type[Rule]) -> type[Rule]:
    """Gives a rule the methods that torch calls, and makes it its operator's."""
    operator = OPERATORS[rule.operator]
    roles, kernel, count = operator.roles, operator.kernel, len(operator.data)
    names = list(dict.fromkeys([*operator.names, "result", "ties"]))
    named: Any = namedtuple(operator.name, names)  # type: ignore[misc]
    place = {name: k for k, name in enumerate(names)}
    tensors = {"result", "ties"} | {
        n for n, role in roles.items() if isinstance(role, Array) or role == CONSTANT
    }
    constants = tuple(n for n in operator.names if n in tensors and n not in operator.data)
    needs = [place[name] for name in roles if roles[name] == NEED]
    without_tensors = itemgetter(*(-1 if name in tensors else place[name] for name in names))
    has_ties = operator.results[-1].kind == "point"  # a second result, which has no derivative
    nones = (None,) * (len(operator.inputs) + 2)
    keeps, gradients, in_place = rule.keeps, rule.gradients, rule.in_place

    @functools.cache
    def places_of(kept: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(place[name] for name in constants + kept)

    def forward(ctx: Context, *inputs: Any) -> Any:
        args, modes = inputs[-2:]
        if in_place:
            in_place(args[0], *args)
            ctx.mark_dirty(result := args[0])
        elif modes is None:
            with below_autograd():
                result = kernel(*args)
        else:  # `apply` turns both modes off, but outer transforms need them as they were
            with below_autograd(), torch.set_grad_enabled(modes[0]), set_forward_mode(modes[1]):
                result = kernel(*args)
        everything = (*args, *result, None) if has_ties else (*args, result, None, None)
        ctx.call = without_tensors(everything)
        ctx.kept = kept = places_of(keeps(tuple.__new__(named, args)))
        ctx.to_save = ctx.saved_for_forward = tuple(map(everything.__getitem__, kept))
        ctx.shapes = [t if t is None else t.shape for t in inputs[:count]]
        ctx.dtypes = [t if t is None else t.dtype for t in inputs[:count]]
        ctx.materialize_grads = False
        if has_ties:
            ctx.mark_non_differentiable(result[1])
        if needs and not (args[needs[0]] and args[needs[1]]):
            unwanted = (r for r, k in zip(result, needs, strict=True) if not args[k])
            ctx.mark_non_differentiable(*unwanted)
        return result

    def call_with(ctx: Context, saved: Sequence[Any]) -> Call:
        values = list(ctx.call)
        for n, k in enumerate(ctx.kept):
            values[k] = saved[n]
        return named(*values)

    def backward(ctx: Context, *grads: Tensor | None) -> Gradients:
        wanted = ctx.needs_input_grad
        if (grads[0] is None and grads[-1] is None) or True not in wanted[:count]:
            return nones
        result: list[Any] = list(nones)
        for k, gradient in enumerate(gradients(ctx, call_with(ctx, ctx.saved_tensors), *grads)):
            if gradient is not None and wanted[k]:
                result[k] = sum_to(gradient, ctx.shapes[k])
        return tuple(result)

    def jvp(ctx: Context, *tangents: Tensor | None) -> Any:
        with set_forward_mode(True):
            # Without this level's tangents, but with those of outer ones.
            saved = [
                t if t is None else forward_ad.unpack_dual(t, level=0)[0] for t in ctx.saved_tensors
            ]
            result = rule.tangents(ctx, call_with(ctx, saved), *tangents[:count])
        return (
            tuple(r if ctx.call[k] else None for r, k in zip(result, needs, strict=True))
            if needs
            else result
        )

    for method in (forward, backward, jvp):
        setattr(rule, method.__name__, staticmethod(method))
    if not in_place:
        operator.apply = one_level_of(rule)
    return rule
