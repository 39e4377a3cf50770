"""Every private name of torch that we use, and what they tell of the mode that a call runs in."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling
from torch.utils import _pytree

F = TypeVar("F", bound=Callable[..., Any])

below_autograd = torch._C._AutoDispatchBelowAutograd
is_transforming = torch._C._are_functorch_transforms_active
is_jit_tracing = torch._C._get_tracing_state
is_forward_mode_enabled = torch._C._is_fwd_grad_enabled
set_forward_mode = forward_ad._set_fwd_grad_enabled
check_at_run_time = torch._check
# The tensors of is_grads_batched=True, which hide whether they require grad.
is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor


def is_plain_mode() -> bool:
    """Whether there is no forward mode and no transform of torch.func."""
    return forward_ad._current_level < 0 and not is_transforming()


def is_eager() -> bool:
    """Whether tensors are what they seem: not traced, and not wrapped by torch.func."""
    return not (is_compiling() or is_transforming())


def can_look_at(tensor: Tensor) -> bool:
    """Whether its values may choose a path: they are at hand, and nothing records the choice."""
    is_recorded = torch._C._len_torch_dispatch_stack() if is_eager() else True
    return not is_recorded and type(tensor) is Tensor and tensor.is_cpu


def is_differentiated(tensors: Sequence[Any]) -> bool:
    """Whether anything may ask for a derivative of what is computed from these arguments."""
    if not is_plain_mode():
        return True
    if torch.is_grad_enabled():
        for t in tensors:
            if isinstance(t, Tensor) and (
                t.requires_grad or (not is_compiling() and is_legacy_batched(t))
            ):
                return True
    return False


def is_plain_reverse_mode(*tensors: Tensor) -> bool:
    """Whether `backward` alone may ask for a derivative, so that a plain Function will do."""
    if not (torch.is_grad_enabled() and is_plain_mode()) or is_compiling():
        return False
    return any(t.requires_grad for t in tensors) and not any(map(is_legacy_batched, tensors))


def is_last_derivative(*tensors: Tensor) -> bool:
    """Whether nothing differentiates or records what is now computed from these."""
    if is_compiling() or torch._C._len_torch_dispatch_stack() or is_differentiated(tensors):
        return False
    return not any(map(is_wrapper, tensors))


def is_batched(tensor: Tensor) -> bool:
    """Whether a vmap, at any level, has a batch of this tensor."""
    functorch = torch._C._functorch
    while not is_compiling() and functorch.is_functorch_wrapped_tensor(tensor):
        if functorch.is_batchedtensor(tensor):
            return True
        tensor = functorch.get_unwrapped(tensor)
    return False


def constant_when_compiled(function: F) -> F:
    """torch.compiler.assume_constant_result, without the second it takes to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@constant_when_compiled  # Dynamo's own answer is always no
def is_exporting_onnx() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()  # its import is slow


@constant_when_compiled  # in torch 2.11, Dynamo's own answer is always yes
def is_exporting() -> bool:
    return torch.compiler.is_exporting()


def shares_storage(a: Tensor, b: Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))  # type: ignore[attr-defined]


def is_wrapper(tensor: Tensor) -> bool:
    """Whether it is of a subclass, such as DTensor, whose memory is other tensors'."""
    return hasattr(tensor, "__tensor_flatten__")


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that this is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def count_write(tensor: Tensor) -> None:
    torch._C._increment_version((tensor,))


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


def parameters_of(op: Any) -> list[Any]:
    return list(op._schema.arguments)


def kernel_of(op: Any) -> Callable[..., Any]:
    """The operator without its wrapper in Python."""
    return op._op


@functools.cache
def one_level_of(function: Any) -> Callable[..., Any]:
    """`apply` for one level of differentiation, as in a kernel: torch.func has done its part."""
    names = "forward", "backward", "jvp", "_compiled_autograd_key"
    methods = {name: staticmethod(getattr(function, name)) for name in names}
    twin: Any = type(function.__name__, (_SingleLevelFunction,), methods)
    twin._backward_cls.apply = function.backward  # or the engine would look it up each time
    return twin.apply


@contextmanager
def inside_transform() -> Iterator[tuple[bool, bool]]:
    """Allows `one_level_of` under torch.func. Gives whether reverse and forward mode are on."""
    with enable_single_level_autograd_function():
        yield torch.is_grad_enabled(), is_forward_mode_enabled()


def register_container(cls: Any, module: str) -> None:
    """Lets a class of tensors into graphs, and out of `torch.load`, under its documented name."""

    def with_keys(value: Any) -> tuple[list[Any], Any]:
        children, context = value._flatten()
        return [(_pytree.SequenceKey(k), child) for k, child in enumerate(children)], context

    cls.__module__ = module
    _pytree.register_pytree_node(
        cls,
        cls._flatten,
        cls._unflatten,
        serialized_type_name=f"{module}.{cls.__name__}",
        flatten_with_keys_fn=with_keys,
    )
    torch.serialization.add_safe_globals([cls])


def describe_to_dtensor(op: Any, shape_position: int | None) -> None:
    """What register_sharding does not work out by itself."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    propagator = DTensor._op_dispatcher.sharding_propagator
    # Every argument belongs in the key of the cache of strategies, and lists stay whole.
    propagator.op_to_schema_info[op] = RuntimeSchemaInfo(0, needs_pytree=False)
    if shape_position is not None:  # the result's, of which each rank needs its own
        propagator.op_to_shape_and_stride_idx[op] = shape_position


def was_written(tensor: Tensor) -> bool:
    """Whether it, or a view of it, may have been."""
    return tensor.is_inference() or tensor._version > 0


def is_operator(target: Any) -> bool:
    """Whether it is from `torch.ops`."""
    return isinstance(target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket)


def is_plain_example(tensor: Tensor) -> bool:
    """Whether a fake tensor stands for a dense one, of no subclass and under no transform."""
    from torch._subclasses import FakeTensor

    if type(tensor) is not FakeTensor or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    return tensor.layout is torch.strided and not tensor.is_nested


def checkpointed_graphs(module: torch.fx.GraphModule) -> list[Any]:
    """Dynamo makes a graph of its own of each function that is checkpointed."""
    calls = [n for n in module.graph.nodes if "checkpoint" in getattr(n.target, "__name__", "")]
    bodies = [n for call in calls for n in call.all_input_nodes if n.op == "get_attr"]
    return [module.get_submodule(body.target) for body in bodies]


def inductor(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
    return torch._dynamo.lookup_backend("inductor")(module, list(inputs))
