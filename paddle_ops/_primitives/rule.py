"""The base of every operator's derivatives."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from paddle_ops._primitives.broadcasting import sum_to
from paddle_ops._primitives.declaring import OPERATORS, Operator
from paddle_ops._primitives.roles import CONSTANT, NEED, Array, Call
from paddle_ops._primitives.torch_internals import (
    below_autograd,
    one_level_of,
    set_forward_mode,
)

Context = Any  # torch's class for `ctx` declares neither its own attributes nor ours
Gradients = Sequence[Tensor | None]
RESULTS = ("result", "ties")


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
    # And this to a function of the call and `needs_input_grad`, which names a tensor that it keeps
    # but that only a tangent could need.
    drops: ClassVar[Callable[..., str | None] | None] = None

    @staticmethod
    def keeps(call: Call) -> tuple[str, ...]:
        return ()


# Written out for each rule, like an operator's caller, since loops over the arguments would take
# longer than a small kernel does.
_METHODS = """
def make(Named, kernel, keeps, drops, gradients, in_place, sum_to, below_autograd):
    def forward(ctx, {inputs} args, modes):
        {arguments} = args
        if in_place:
            in_place(args[0], *args)
            ctx.mark_dirty(results := args[0])
        elif modes is None:
            with below_autograd():
                results = kernel(*args)
        else:  # `apply` turns both modes off, but outer transforms need them as they were
            with below_autograd(), torch.set_grad_enabled(modes[0]), set_forward_mode(modes[1]):
                results = kernel(*args)
        {results} = results
        kept = keeps(tuple.__new__(Named, args))
        ctx.to_save = ctx.saved_for_forward = ({saved})
        if drops and (dropped := drops(tuple.__new__(Named, args), ctx.needs_input_grad)):
            kept = [name for name in kept if name != dropped]
            ctx.to_save = ({saved})
        ctx.options, ctx.shapes, ctx.dtypes = ({options}), ({shapes}), ({dtypes})
        ctx.materialize_grads = False
        {marks}
        return results

    def call_with(ctx, saved):
        ({tensors}), ({options}) = saved, ctx.options
        return Named({fields})

    def backward(ctx, *grads):
        wanted = ctx.needs_input_grad
        if (grads[0] is None and grads[-1] is None) or not ({any_wanted}):
            return (None,) * len(wanted)
        found, shapes = gradients(ctx, call_with(ctx, ctx.saved_tensors), *grads), ctx.shapes
        return ({summed} {nones})

    return forward, backward, call_with
"""


def listed(pattern: str, items: Iterable[Any]) -> str:
    return "".join(f"{pattern.format(item)}, " for item in items)


def source_of(operator: Operator) -> tuple[str, list[str]]:
    """A rule's methods, and the fields of the `call` that they hand to it."""
    roles, data, places = operator.roles, operator.data, range(len(operator.data))
    # A linear map may have another operator's result as an argument.
    results = ["_" * (name in roles) + name for name in RESULTS[: len(operator.results)]]
    fields = list(dict.fromkeys([*operator.names, *RESULTS]))
    always = [
        name
        for name, role in roles.items()
        if name not in data and (isinstance(role, Array) or role == CONSTANT)
    ]
    optional = [*data, *(name for name in results if name in RESULTS)]
    options = [name for name in operator.names if name not in always + data]
    needs = [name for name in roles if roles[name] == NEED] or ["True"] * len(results)
    constants = [
        f"([] if {need} else [{name}])" if role.kind == "data" else f"[{name}]"
        for name, role, need in zip(results, operator.results, needs, strict=True)
    ]
    summed = "sum_to(found[{0}], shapes[{0}]) if wanted[{0}] and found[{0}] is not None else None"
    source = _METHODS.format(
        inputs=listed("_{}_input", operator.inputs),
        arguments=listed("{}", operator.names),
        results=", ".join(results),
        saved=listed("{}", always) + listed("{0} if '{0}' in kept else None", optional),
        tensors=listed("{}", always + optional),
        options=listed("{}", options),
        shapes=listed("None if {0} is None else {0}.shape", data),
        dtypes=listed("None if {0} is None else {0}.dtype", data),
        marks=f"ctx.mark_non_differentiable(*{' + '.join(constants)})" * (len(results) > 1),
        fields=listed("{}", (n if n in always + optional + options else None for n in fields)),
        any_wanted=" or ".join(f"wanted[{k}]" for k in places),
        summed=listed(summed, places),
        nones="None, " * (len(operator.inputs) - len(data) + 2),
    )
    return source, fields


def register(rule: type[Rule]) -> type[Rule]:
    """Gives a rule the methods that torch calls, and makes it its operator's."""
    operator = OPERATORS[rule.operator]
    source, fields = source_of(operator)
    needs = [name for name, role in operator.roles.items() if role == NEED]
    exec(source, globals(), scope := {})  # type: ignore[var-annotated]
    named = namedtuple(operator.name, fields)  # type: ignore[misc]
    own = rule.keeps, rule.drops, rule.gradients, rule.in_place
    forward, backward, call_with = scope["make"](
        named, operator.kernel, *own, sum_to, below_autograd
    )

    def jvp(ctx: Context, *tangents: Tensor | None) -> Any:
        with set_forward_mode(True):
            # Without this level's tangents, but with those of outer ones.
            saved = [
                t if t is None else forward_ad.unpack_dual(t, level=0)[0] for t in ctx.saved_tensors
            ]
            call = call_with(ctx, saved)
            result = rule.tangents(ctx, call, *tangents[: len(operator.data)])
        if not needs:
            return result
        return tuple(r if getattr(call, n) else None for r, n in zip(result, needs, strict=True))

    for method in (forward, backward, jvp):
        setattr(rule, method.__name__, staticmethod(method))
    if not rule.in_place:
        operator.apply = one_level_of(rule)
    return rule
