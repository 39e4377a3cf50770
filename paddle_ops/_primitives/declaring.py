"""Declares an operator, whose schema and kernels are in csrc/, and makes a function to call it.

Its rule is its Autograd kernel rather than a wrapper around it, so that torch.export, torch.compile
and nested torch.func transforms all see one differentiable operator.
"""

from collections import namedtuple
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

from paddle_ops._library import why_no_kernels
from paddle_ops._primitives.onnx_forms import export_form
from paddle_ops._primitives.roles import Array, Call, Role
from paddle_ops._primitives.torch_internals import (
    below_autograd,
    count_write,
    inside_transform,
    is_differentiated,
    is_exporting_onnx,
    is_forward_mode_enabled,
    is_legacy_batched,
    is_plain_mode,
    is_transforming,
    kernel_of,
    parameters_of,
)

LIBRARY = torch.library.Library("paddle_ops", "FRAGMENT")

# Written out for each operator, as dataclasses do, since *args and **kwargs would cost a small call
# a fifth of its time. Where the dispatcher would only come back to us, this saves the trip.
_CALLER = """
def make(self, kernel, is_compiling, is_plain_mode, is_legacy_batched, has_torch_function):
    def {name}({signature}):
        if is_compiling():
            return self.trace({args})
        try:
            if not is_plain_mode():
                return kernel({args})
            if is_grad_enabled():
                if {hidden}:
                    return kernel({args})
                if {tracked}:
                    if has_torch_function(({inputs})):
                        return kernel({args})
                    return self.apply({inputs} ({args},), None)
            with below_autograd():
                return kernel({args})
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            raise
    return {name}
"""


class Operator:
    """`results` and `roles` are from roles.py.

    `broadcasts` says whether the kernel broadcasts its data, and `splits(call)` whether parts of
    the members along the axis give parts of the result, or terms of it.
    """

    def __init__(
        self,
        name: str,
        results: Array | tuple[Array, ...],
        *,
        broadcasts: bool = True,
        splits: Callable[[Call], bool] = lambda call: False,
        **roles: Role,
    ) -> None:
        self.name, self.roles, self.broadcasts, self.splits = name, roles, broadcasts, splits
        self.results = results if isinstance(results, tuple) else (results,)
        self.op = native(name)
        self.kernel = kernel_of(self.op)
        parameters = parameters_of(self.op)
        self.names = [p.name for p in parameters]
        defaults = [p.default_value for p in parameters if p.has_default_value()]
        self.Call: Any = namedtuple(name, self.names, defaults=defaults)  # type: ignore[misc]
        kinds = {n: role.kind for n, role in roles.items() if isinstance(role, Array)}
        self.data = [n for n in self.names if kinds.get(n) == "data"]
        # What autograd is told of. A point has no derivative, but links the result to its graph.
        self.inputs = self.data + [n for n in self.names if kinds.get(n) == "point"]
        self.apply: Callable[..., Any] = self.without_derivative  # until it has a rule
        self.call = self._caller({p.name for p in parameters if "Optional" in str(p.type)})
        LIBRARY.impl(self.op, self.autograd, "Autograd")
        OPERATORS[self.call] = self

    def _caller(self, optional: set[str]) -> Callable[..., Any]:
        def any_input(test: str) -> str:
            tests = (
                f"{n} is not None and " * (n in optional) + test.format(n) for n in self.inputs
            )
            return " or ".join(tests) or "False"

        defaults = self.Call._field_defaults
        source = _CALLER.format(
            name=self.name,
            signature=", ".join(f"{n}={defaults[n]!r}" if n in defaults else n for n in self.names),
            args=", ".join(self.names),
            inputs="".join(f"{n}, " for n in self.inputs),
            hidden=any_input("is_legacy_batched({})"),
            tracked=any_input("{}.requires_grad"),
        )
        exec(source, globals(), scope := {})  # type: ignore[var-annotated]
        tests = is_compiling, is_plain_mode, is_legacy_batched, has_torch_function
        return scope["make"](self, self.kernel, *tests)

    def trace(self, *args: Any) -> Any:
        return export_form(self.name, *args) if is_exporting_onnx() else self.op(*args)

    def without_derivative(self, *inputs: Any) -> Any:
        with below_autograd():
            return self.kernel(*inputs[-2])

    def autograd(self, *args: Any) -> Any:
        call = self.Call(*args)  # the dispatcher drops trailing defaults
        inputs = [getattr(call, name) for name in self.inputs]
        try:
            if is_transforming():
                with inside_transform() as modes:
                    return self.apply(*inputs, call, modes)
            # A compiled graph can enter a dual level without telling forward_ad.
            if is_forward_mode_enabled() or is_differentiated(inputs):
                return self.apply(*inputs, call, None)
            return self.without_derivative(call, None)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            raise


OPERATORS: dict[Callable[..., Any], Operator] = {}  # by the function that calls each


def declare(name: str, results: Array | tuple[Array, ...], **details: Any) -> Callable[..., Any]:
    """Returns the quickest way to call the operator. It has the schema's names and defaults."""
    return Operator(name, results, **details).call


def declare_writer(function: Callable[..., Any]) -> Callable[..., None]:
    """Declares `<name>_into(out, ...)`, which writes an operator's result and has no derivative."""
    name = OPERATORS[function].name
    op = native(f"{name}_into")
    kernel = kernel_of(op)

    def write(out: Tensor, *args: Any, **options: Any) -> None:
        if torch.compiler.is_dynamo_compiling():
            op(out, *args, **options)
            return
        try:
            with below_autograd():
                kernel(out, *args, **options)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            raise
        count_write(out)

    def autograd(*args: Any) -> None:
        if is_grad_enabled() and any(isinstance(a, Tensor) and a.requires_grad for a in args):
            raise ValueError(f"{name}_into has no derivative: use {name}")
        write(*args)

    def by_copy(out: Tensor, *args: Any) -> None:
        out.copy_(function(*args))

    def fake(*args: Any) -> None:
        device_of(args)

    LIBRARY.impl(op, autograd, "Autograd")
    LIBRARY.impl(op, by_copy, "FuncTorchBatchedDecomposition")
    torch.library.register_fake(op, fake, lib=LIBRARY)
    return write


def native(name: str) -> Any:
    """An operator of the compiled libraries, with clear errors where it cannot run."""
    op = getattr(torch.ops.paddle_ops, name).default

    def without_kernel(*args: Any) -> None:
        raise NotImplementedError(f"{op.name()}: {why_no_kernels(device_of(args))}")

    LIBRARY.impl(op, without_kernel, "CompositeExplicitAutograd")
    LIBRARY.impl(op, lambda *args: refuse_jit_trace(op.name()), "Tracer")
    return op


def raise_if_out_of_memory(error: RuntimeError) -> None:
    """A kernel cannot: torch's stable interface has no such exception."""
    if type(error) is RuntimeError and (
        "cannot allocate" in str(error) or "bad_alloc" in str(error)
    ):
        raise torch.OutOfMemoryError(f"out of memory: {error}") from None


def device_of(args: tuple[Any, ...]) -> torch.device:
    devices = {a.device for a in args if isinstance(a, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"the operands are on different devices: {sorted(map(str, devices))}")
    return devices.pop()


def refuse_jit_trace(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name}: torch.jit.trace and torch.onnx.export(dynamo=False) would freeze sizes and drop "
        "writes; use torch.export, or torch.onnx.export(dynamo=True)"
    )
