"""Installs rules in torch's dispatcher. Every private name of torch that we use is in this file.

A rule is the operator's Autograd kernel rather than a wrapper around it, so that torch.export,
torch.compile and nested torch.func transforms all see one differentiable operator.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

from paddle_ops._library import why_no_kernels
from paddle_ops._primitives.onnx_forms import export_form

Context = Any  # torch's class for `ctx` declares neither its own attributes nor ours
F = TypeVar("F", bound=Callable[..., Any])
Gradients = tuple[Tensor | None, ...]
BatchDims = Sequence[int | None]

LIBRARY = torch.library.Library("paddle_ops", "DEF")

# For the CUDA kernels: torch's stable C interface cannot ask this.
LIBRARY.define("is_deterministic() -> bool")
LIBRARY.impl(
    "is_deterministic", torch.are_deterministic_algorithms_enabled, "CompositeExplicitAutograd"
)

_below_autograd = torch._C._AutoDispatchBelowAutograd
_is_transforming = torch._C._are_functorch_transforms_active
_is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
_is_grad_enabled = torch.is_grad_enabled
is_jit_tracing = torch._C._get_tracing_state


class Rule(torch.autograd.Function):
    """One operator. Besides `forward`, `backward` and `jvp`, a subclass has these static methods:

    fake(*args): an empty result of the right shape, strides and dtype.
    batch(size, dims, *args): the result, batch first, for arguments batched along `dims`.

    Tensors come first in a schema. `backward` may leave out trailing Nones, and `jvp` gets only
    the tensors' tangents. A gradient or tangent of zero arrives as None.
    """

    schema: ClassVar[str]
    kernel: ClassVar[Callable[..., Any]]  # the operator itself, for `forward` to call
    fake: ClassVar[Callable[..., Any]]
    batch: ClassVar[Callable[..., Any]]


def save(ctx: Context, *tensors: Tensor | None) -> None:
    ctx.save_for_backward(*tensors)
    ctx.saved_for_forward = tensors


def primals(ctx: Context) -> list[Any]:
    """The saved tensors for `jvp`: without this level's tangents, but with those of outer ones."""
    return [
        t if t is None else forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors
    ]


def is_differentiated(tensors: Sequence[Tensor | None]) -> bool:
    """Whether anything may ask for a derivative of what is computed from these tensors."""
    if forward_ad._current_level >= 0 or _is_transforming():
        return True
    if _is_grad_enabled():
        for tensor in tensors:
            # The tensors of is_grads_batched=True hide whether they require grad.
            if tensor is not None and (tensor.requires_grad or _is_legacy_batched(tensor)):
                return True
    return False


def is_eager() -> bool:
    """Whether tensors are what they seem: not traced, and not wrapped by torch.func."""
    return not (is_compiling() or _is_transforming())


def constant_when_compiled(function: F) -> F:
    """torch.compiler.assume_constant_result, without the second it takes to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@constant_when_compiled  # Dynamo's own answer is always no
def is_exporting_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def refuse_jit_trace(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name}: torch.jit.trace and torch.onnx.export(dynamo=False) would freeze sizes and drop "
        "writes; use torch.export, or torch.onnx.export(dynamo=True)"
    )


def viewed_tensors(x: Tensor) -> list[Tensor]:
    """The tensors of the graph being traced that x is a view of, from the first to x itself."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    slots = get_proxy_mode().tracer.tensor_tracker  # type: ignore[union-attr]
    tensors = {slot.proxy.node: tensor for tensor, slot in slots.items()}
    chain, node = [x], slots[x].proxy.node if x in slots else None
    while node and node.args and isinstance(node := node.args[0], torch.fx.Node):
        if node in tensors and shares_storage(tensors[node], x):
            chain.insert(0, tensors[node])
    return chain


def is_plain_reverse_mode(tensor: Tensor) -> bool:
    return is_eager() and forward_ad._current_level < 0 and not _is_legacy_batched(tensor)


def is_batched(tensor: Tensor) -> bool:
    """Whether a vmap, at any level, has a batch of this tensor."""
    functorch = torch._C._functorch
    while not is_compiling() and functorch.is_functorch_wrapped_tensor(tensor):
        if functorch.is_batchedtensor(tensor):
            return True
        tensor = functorch.get_unwrapped(tensor)
    return False


def shares_storage(a: Tensor, b: Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))  # type: ignore[attr-defined]


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that this is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def describe_arguments_to_dtensor(op: Any) -> None:
    """What register_sharding does not work out by itself."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    propagator = DTensor._op_dispatcher.sharding_propagator
    # Every argument belongs in the key of the cache of strategies, and lists stay whole.
    propagator.op_to_schema_info[op] = RuntimeSchemaInfo(0, needs_pytree=False)
    for position, parameter in enumerate(op._schema.arguments):
        if parameter.name == "shape":  # the result's, of which each rank needs its own
            propagator.op_to_shape_and_stride_idx[op] = position


def _define(schema: str) -> Any:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    return getattr(torch.ops.paddle_ops, name).default


def _define_native(schema: str, fake: Callable[..., Any]) -> Any:
    """Defines an operator whose kernels are in the compiled libraries."""
    op = _define(schema)

    def without_memory(*args: Any) -> Any:
        device_of(args)
        return fake(*args)

    def without_kernel(*args: Any) -> None:
        raise NotImplementedError(f"{op.name()}: {why_no_kernels(device_of(args))}")

    torch.library.register_fake(op, without_memory, lib=LIBRARY)
    LIBRARY.impl(op, without_kernel, "CompositeExplicitAutograd")
    LIBRARY.impl(op, lambda *args: refuse_jit_trace(op.name()), "Tracer")
    return op


def device_of(args: Sequence[Any]) -> torch.device:
    devices = {a.device for a in args if isinstance(a, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"the operands are on different devices: {sorted(map(str, devices))}")
    return devices.pop()


def _single_level(rule: type[Rule], tensors: int, arguments: int) -> Any:
    """A twin of the rule that handles one level of differentiation, as torch.func's own do."""
    nones = (None,) * (arguments + 1)

    def forward(ctx: Context, *args: Any) -> Any:
        *args, modes = args  # type: ignore[assignment]
        ctx.set_materialize_grads(False)
        with _below_autograd():
            if modes is None:
                return rule.forward(ctx, *args)
            # Function.apply turns both modes off, but outer transforms need them as they were.
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                return rule.forward(ctx, *args)

    def backward(ctx: Context, *grads: Tensor | None) -> Gradients:
        if grads[0] is None and grads[-1] is None:
            return nones
        result: Gradients = rule.backward(ctx, *grads)
        return result + nones[len(result) :]

    def jvp(ctx: Context, *tangents: Tensor | None) -> Any:
        with forward_ad._set_fwd_grad_enabled(True):
            return rule.jvp(ctx, *tangents[:tensors])

    methods = {f.__name__: staticmethod(f) for f in (forward, backward, jvp)}
    return type(rule.__name__, (_SingleLevelFunction,), methods).apply  # type: ignore[attr-defined]


def operator(rule: type[Rule]) -> Callable[..., Any]:
    """Registers a rule, and returns the quickest way to call its operator with all arguments."""
    op = _define_native(rule.schema, lambda *args: rule.fake(*complete(args)))
    kernel = rule.kernel = op._op
    name, parameters = rule.schema.split("(")[0], op._schema.arguments
    defaults = tuple(parameter.default_value for parameter in parameters)
    tensors = sum("Tensor" in str(p.type) and p.name != "scale" for p in parameters)
    apply = _single_level(rule, tensors, len(parameters))

    def complete(args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args + defaults[len(args) :]  # the dispatcher drops trailing defaults

    def autograd(*args: Any) -> Any:
        if _is_transforming():
            modes = _is_grad_enabled(), torch._C._is_fwd_grad_enabled()
            with enable_single_level_autograd_function():
                return apply(*complete(args), modes)
        # A compiled graph can enter a dual level without telling forward_ad.
        if torch._C._is_fwd_grad_enabled() or is_differentiated(args[:tensors]):
            return apply(*complete(args), None)
        with _below_autograd():
            return kernel(*args)

    def vmap(info: Any, dims: BatchDims, *args: Any) -> Any:
        result = rule.batch(info.batch_size, dims, *complete(args))
        if isinstance(result, Tensor):
            return result, 0
        # A result that was not asked for is None here, and empty for the caller.
        return (
            tuple(args[0].new_empty(0) if r is None else r for r in result),
            tuple(None if r is None else 0 for r in result),
        )

    def call(*args: Any) -> Any:
        args = args + defaults[len(args) :]
        if is_compiling():
            return export_form(name, *args) if is_exporting_onnx() else op(*args)
        operands = args[:tensors]
        if not is_differentiated(operands):
            with _below_autograd():
                return kernel(*args)
        # Where the dispatcher would go straight to `autograd`, save the trip.
        if _is_transforming() or has_torch_function(operands):
            return op(*args)
        for tensor in operands:
            if tensor is not None and _is_legacy_batched(tensor):
                return op(*args)
        return apply(*args, None)

    LIBRARY.impl(op, autograd, "Autograd")
    torch.library.register_vmap(op, vmap, lib=LIBRARY)
    return call


def writer(rule: type[Rule]) -> Callable[..., None]:
    """Registers `<name>_into(out, ...)`, which writes a rule's result and has no derivative."""
    name, parameters = rule.schema.split(" -> ")[0].split("(", 1)
    op = _define_native(f"{name}_into(Tensor(a!) out, {parameters} -> ()", lambda *args: None)

    def write(out: Tensor, *args: Any) -> None:
        with _below_autograd():
            op._op(out, *args)
        torch._C._increment_version((out,))

    def autograd(*args: Any) -> None:
        if _is_grad_enabled() and any(isinstance(a, Tensor) and a.requires_grad for a in args):
            raise ValueError(f"{name}_into has no derivative: use {name}")
        write(*args)

    def by_copy(out: Tensor, *args: Any) -> None:
        out.copy_(rule.kernel(*args))

    LIBRARY.impl(op, autograd, "Autograd")
    LIBRARY.impl(op, by_copy, "FuncTorchBatchedDecomposition")
    return write


def composite(schema: str, function: Callable[..., Any]) -> None:
    """Registers an operator that is made of torch's own, and differentiated through them."""
    op = _define(schema)
    LIBRARY.impl(op, function, "CompositeImplicitAutograd")
    LIBRARY.impl(op, function, "FuncTorchBatchedDecomposition")
