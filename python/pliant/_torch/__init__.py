"""The backend of `torch.compile(model, backend="pliant")`.

AOTAutograd turns Dynamo's graph into one of ATen operators that change nothing in place, and afterwards applies the
changes and restores the views. `lowering` writes that graph as ONNX, and `compiled` compiles and runs it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, cast
from unittest.mock import patch

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd import graph_compile
from torch._functorch.partitioners import default_partition

from pliant._errors import CompileError, UsageError
from pliant._torch import weights
from pliant._torch.compiled import Compiled
from pliant._torch.lowering import lower


def backend(
    graph: torch.fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `pliant.compile`."""
    if mode not in (None, "default"):
        raise UsageError(f"Pliant has no mode '{mode}'; it takes options=")
    forward = partial(_forward, options=dict(options or {}))
    trace = aot_autograd(fw_compiler=forward, bw_compiler=_backward, partition_fn=_without_gradients)
    # The pass makes a constant of each Python float that meets anything but plain arithmetic. Without the setting,
    # a random draw that nothing reads is dropped, and so all later draws differ from eager's.
    with patch.object(graph_compile, "tensorify_python_scalars"), torch._inductor.config.patch(fallback_random=True):
        function: Callable[..., Any] = trace(graph, examples)
    if not torch.is_grad_enabled():
        return function
    positions = [position for position, example in enumerate(examples) if weights.is_plain(example)]

    def with_gradients_on(*arguments: Any) -> Any:
        # Once autograd holds a weight, nothing tells that from an alias.
        weights.contents_of([arguments[position] for position in positions])
        return function(*arguments)

    return with_gradients_on


def _forward(module: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> Callable[..., Any]:
    try:
        lowered = lower(module)
    except CompileError as refusal:
        # Raised now, it would be Dynamo's to wrap or suppress.
        return _boxed(partial(_raise, CompileError, str(refusal)))
    facts = torch._guards.TracingContext.get().fw_metadata
    unchanged = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    return _boxed(Compiled(lowered, unchanged, options))


def _without_gradients(joint: torch.fx.GraphModule, examples: Any, *, num_fwd_outputs: int, **settings: Any) -> Any:
    """Splits off a forward graph that saves nothing for the backward one."""
    output = joint.graph.output_node()
    results = torch.utils._pytree.tree_leaves(output.args)
    output.args = (results[:num_fwd_outputs] + [None] * (len(results) - num_fwd_outputs),)
    joint.graph.eliminate_dead_code()
    return default_partition(joint, examples, num_fwd_outputs=num_fwd_outputs, **settings)


def _backward(module: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    return _boxed(partial(_raise, UsageError, "Pliant is for inference, and has no gradients"))


def _raise(kind: type[Exception], message: str, arguments: list[Any]) -> NoReturn:
    raise kind(message)


def _boxed(function: Any) -> Callable[..., Any]:
    """Tells AOTAutograd that it takes its arguments as one list."""
    function._boxed_call = True
    return cast(Callable[..., Any], function)
