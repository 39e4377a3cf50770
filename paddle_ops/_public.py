"""What every public function does around its own work: other spellings, tracers, and errors."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import torch
from torch import Tensor
from torch.fx.node import has_side_effect, map_aggregate

from paddle_ops._primitives.declaring import refuse_jit_trace
from paddle_ops._primitives.torch_internals import is_jit_tracing

P = ParamSpec("P")

# Paddle's name of a parameter, and torch's.
TORCH_SPELLINGS = {
    "x": ("input",),
    "arr": ("input",),
    "data": ("input", "src"),
    "y": ("other",),
    "axis": ("dim",),
    "axis1": ("dim1",),
    "axis2": ("dim2",),
    "indices": ("index",),
    "segment_ids": ("index",),
    "values": ("src",),
    "value": ("source",),
}
IDS = ("index", "indices", "segment_ids", "src_index", "dst_index")


def public_with(
    torch_form: Callable[..., Tensor],
) -> Callable[[Callable[P, Tensor]], Callable[P, Tensor]]:
    """`public`, for a name that means another function when `dim` is given, or comes second."""
    return lambda function: public(function, torch_form)


def unwrapped(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """A public function for another one to call, so that errors have only the outer name."""
    return inspect.unwrap(function)


def public(
    function: Callable[P, Tensor], torch_form: Callable[..., Tensor] | None = None
) -> Callable[P, Tensor]:
    """Accepts torch's keywords and Paddle's `name`, and puts the function's name in its errors."""
    name, parameters = function.__name__, inspect.signature(function).parameters
    own = frozenset(parameters)
    positional = sum(p.kind is not p.KEYWORD_ONLY for p in parameters.values())
    aliases = {alias: p for p in parameters for alias in TORCH_SPELLINGS.get(p, ())}
    has_torch_order = list(parameters)[1:3] == ["index", "axis"]
    ids = [p for p in parameters if p in IDS]

    def respelled(args: tuple[Any, ...], given: dict[str, Any]) -> Tensor:
        if "dim" in given and name in ("max", "min"):
            raise TypeError(f"returns no indices, unlike torch.{name}(dim=); use a{name}, or axis=")
        kwargs = {key: value for key, value in given.items() if key != "name"}
        for alias in [key for key in kwargs if key in aliases]:
            if aliases[alias] in kwargs:
                raise TypeError(f"got both {aliases[alias]}= and its alias {alias}=")
            kwargs[aliases[alias]] = kwargs.pop(alias)
        if has_torch_order and len(args) == 2 and "index" in kwargs:  # f(x, dim, index=...)
            args = (*args, kwargs.pop("index"))
        # Paddle's name follows the last argument; in prod, it follows `out`.
        extra = args[positional:]
        if len(extra) <= 1 + (name == "prod") and all(isinstance(a, str | None) for a in extra):
            args = args[:positional]
        return function(*args, **kwargs)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Tensor:
        if is_jit_tracing():
            refuse_jit_trace(name)
        try:
            if torch_form and ("dim" in kwargs or (len(args) > 1 and isinstance(args[1], int))):
                return torch_form(*args, **{k: v for k, v in kwargs.items() if k != "name"})
            if len(args) > positional or (
                kwargs and (has_torch_order or not own.issuperset(kwargs))
            ):
                return respelled(args, kwargs)
            return function(*args, **kwargs)
        except (TypeError, ValueError, IndexError) as error:
            if torch.compiler.is_dynamo_compiling():
                raise
            for proxy in proxies_in((args, kwargs)):
                return proxy.tracer.create_proxy("call_function", wrapper, args, kwargs)  # type: ignore[return-value]
            error.args = (reworded(str(error), name, ids),)
            raise

    # Pickles and generated code find it under its documented name.
    wrapper.__module__ = function.__module__.rsplit(".", 1)[0]
    return has_side_effect(wrapper) if name.endswith("_") else wrapper


def proxies_in(arguments: Any) -> list[torch.fx.Proxy]:
    """Every check refuses torch.fx's proxies, so only a call that failed need look for them."""
    found: list[Any] = []
    map_aggregate(arguments, found.append)
    return [each for each in found if isinstance(each, torch.fx.Proxy)]


def reworded(message: str, function: str, ids: list[str]) -> str:
    """A kernel ends the message for a bad id with its own name of that argument."""
    start, _, argument = message.rpartition(", in ")
    if ids and argument in ("index", "x_index", "y_index"):
        message = f"{start}, in {ids[0] if argument == 'x_index' else ids[-1]}"
    return message if message.startswith(f"{function}()") else f"{function}: {message}"
