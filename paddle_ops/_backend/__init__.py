"""`torch.compile(model, backend="paddle_ops")`: runs a model's gathers and scatters on our kernels.

`spellings` reads single nodes of Dynamo's graph, `patterns` finds what several of them compute,
`effects` says whether that may be done in one place, and `rewriting` then changes the graph.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule, Node

from paddle_ops._backend.effects import Effects, NearMiss, follow_writes, has_changing_shapes
from paddle_ops._backend.patterns import PATTERNS, Match
from paddle_ops._backend.rewriting import Rewriter, call_directly
from paddle_ops._backend.spellings import is_tensor
from paddle_ops._backend.worth import check_worth
from paddle_ops._primitives.torch_internals import checkpointed_graphs, inductor

log = logging.getLogger("paddle_ops.backend")


def backend(
    module: GraphModule, inputs: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    if unknown := set(options or ()) - {"inductor"}:
        raise ValueError(f"the only option of backend paddle_ops is inductor, not {unknown.pop()}")
    goes_on = bool(options and options.get("inductor"))
    for each in (module, *checkpointed_graphs(module)):
        fuse(each)
        if not goes_on:
            call_directly(each.graph)
        each.recompile()
    return inductor(module, inputs) if goes_on else module.forward


def fuse(module: GraphModule) -> None:
    graph = module.graph
    if has_changing_shapes(graph):
        log.info("left a whole graph: it changes a tensor's shape in place")
        return
    follow_writes(graph)
    effects = Effects(graph)
    rewriter = Rewriter(graph, effects)
    matches: list[Match] = []
    taken: set[Node] = set()
    for pattern in PATTERNS:
        for node in reversed(graph.nodes):
            try:
                match = node not in taken and is_tensor(node) and pattern(node, effects)
                if not match or taken.intersection(match.inner):
                    continue
                check_worth(match)
                effects.check(match.root, match.inner, match.reads)
                rewriter.check(match)
            except NearMiss as reason:
                log.info("left %s at %s: %s", pattern.__name__, node.name, reason)
                continue
            log.info("fused %s at %s", pattern.__name__, node.name)
            matches.append(match)
            taken |= {node, *match.inner}
    rewriter.apply(matches)
