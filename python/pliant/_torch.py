"""The backend of `torch.compile(model, backend="pliant")`.

Dynamo hands over a graph whose arguments are the inputs, the weights and every size that varies. At the first call the
weights are bound, the sizes are read from the inputs again, and PyTorch's exporter writes ONNX for Pliant to compile.
"""

import contextlib
import copy
import ctypes
import io
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from pliant._compile import compile
from pliant._errors import CompileError, UsageError
from pliant._model import Model
from pliant._session_options import cuda_target, default_cache

_MOST_MODELS_FOR_SAME_WEIGHTS = 8


def backend(
    graph: torch.fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `pliant.compile`."""
    if mode not in (None, "default"):
        raise UsageError(f"Pliant has no mode '{mode}'; it takes options=")
    return _Graph(graph, examples, dict(options or {})).__call__


class _Forbidden(torch.autograd.Function):
    """Marks a result as depending on what needs a gradient, so that no gradient is silently left out."""

    @staticmethod
    def forward(context: Any, result: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> None:
        raise UsageError("Pliant is for inference, and has no gradients")


class _Graph:
    def __init__(self, module: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> None:
        self.module, self.options = module, options
        self.inputs: list[int] = []
        self.weights: list[int] = []
        self.numbers: list[int] = []
        self.sizes: dict[int, tuple[int, int]] = {}
        """For an argument that is a size: the input and the axis that have it."""
        self.dynamic: list[list[int]] = []
        self.models: dict[tuple[int, ...], dict[tuple[Any, ...], _Compiled]] = {}

        nodes = module.graph.find_nodes(op="placeholder")
        axes: dict[str, tuple[int, int]] = {}
        for number, (node, example) in enumerate(zip(nodes, examples, strict=True)):
            if not isinstance(example, torch.Tensor):
                continue
            if isinstance(example, torch.nn.Parameter) or node.meta.get("tensor_dict", {}).get(
                "_dynamo_static_input_type"
            ):
                self.weights.append(number)
            elif example.dim() == 0 and getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False):
                self.numbers.append(number)
            else:
                shape = node.meta.get("example_value", example).shape
                self.dynamic.append([axis for axis, size in enumerate(shape) if _varies(size)])
                for axis in self.dynamic[-1]:
                    axes.setdefault(str(shape[axis]), (len(self.inputs), axis))
                self.inputs.append(number)
        for number, (node, example) in enumerate(zip(nodes, examples, strict=True)):
            if isinstance(example, torch.Tensor):
                continue
            if place := axes.get(str(node.meta.get("example_value"))):
                self.sizes[number] = place
            elif node.users:
                self.numbers.append(number)

    def __call__(self, *arguments: Any) -> Any:
        weights = [arguments[number] for number in self.weights]
        identity = tuple(map(id, weights))
        if (models := self.models.get(identity)) is None:
            # Dynamo gives one graph to all modules of a class. An id may come round again once its tensor is gone.
            models = self.models[identity] = {}
            for weight in weights:
                weakref.finalize(weight, self.models.pop, identity, None)
        state = (
            torch.get_num_threads(),
            *(_number(arguments[number]) for number in self.numbers),
            *map(_fingerprint, weights),
        )
        if (compiled := models.get(state)) is None:
            if len(models) == _MOST_MODELS_FOR_SAME_WEIGHTS:
                del models[next(iter(models))]
            compiled = models[state] = self._compile(arguments)
        results = compiled([arguments[number] for number in self.inputs])
        if (
            torch.is_grad_enabled()
            and (source := next((x for x in arguments if getattr(x, "requires_grad", False)), None)) is not None
        ):
            return [_Forbidden.apply(x, source) if torch.is_tensor(x) and x.is_floating_point() else x for x in results]
        return results

    def _bind(self, arguments: Sequence[Any]) -> torch.fx.GraphModule:
        """A module that takes only the inputs."""
        bound = torch.fx.GraphModule(self.module, copy.deepcopy(self.module.graph))
        graph = bound.graph
        nodes = list(graph.find_nodes(op="placeholder"))
        with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
            for number, node in enumerate(nodes):
                if number in self.inputs:
                    continue
                if number in self.sizes:
                    source, axis = self.sizes[number]
                    value = graph.call_method("size", (nodes[self.inputs[source]], axis))
                elif number in self.weights:
                    bound.register_buffer(f"{node.name}_", arguments[number].detach())
                    value = graph.get_attr(f"{node.name}_")
                else:
                    value = graph.call_function(_same, (_number(arguments[number]),))
                    for item in [user for user in node.users if user.target == "item"]:
                        item.replace_all_uses_with(value)
                        graph.erase_node(item)
                    if torch.is_tensor(arguments[number]):
                        value = graph.call_function(torch.tensor, (value,), {"dtype": arguments[number].dtype})
                node.replace_all_uses_with(value)
                graph.erase_node(node)
        bound.recompile()
        return bound.eval()

    def _compile(self, arguments: Sequence[Any]) -> "_Compiled":
        devices = {x.device for x in arguments if torch.is_tensor(x) and x.dim() > 0} or {torch.device("cpu")}
        if len(devices) != 1 or (device := devices.pop()).type not in ("cpu", "cuda"):
            raise CompileError("Pliant takes a graph whose tensors are all on the CPU, or all on one CUDA device")
        if torch.is_autocast_enabled(device.type):
            raise CompileError("Pliant does not take a graph under autocast; use options={'precision': 'bf16'}")
        examples = tuple(
            arguments[number].detach().clone(memory_format=torch.contiguous_format) for number in self.inputs
        )
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.dynamic)
        names = [f"input{number}" for number in range(len(examples))]
        with TemporaryDirectory(prefix="pliant-") as folder, torch.no_grad():
            try:
                with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                    program = torch.export.export(self._bind(arguments), examples, dynamic_shapes=shapes, strict=False)
                    exported = torch.onnx.export(program, input_names=names, verbose=False)
            except Exception as error:
                while error.__cause__ is not None and type(error).__module__.startswith("torch.onnx"):
                    error = error.__cause__  # type: ignore[assignment]
                raise CompileError(f"PyTorch cannot export this graph for Pliant: {error}") from error
            signature = exported.exported_program.graph_signature
            if changed := [*signature.user_inputs_to_mutate.values(), *signature.buffers_to_mutate.values()]:
                raise CompileError(
                    f"Pliant does not take a graph that changes {changed[0]} in place; is the model in eval()?"
                )
            exported.save(source := Path(folder) / "model.onnx", external_data=True)
            options = {"cache_dir": default_cache(), "target": cuda_target() if device.type == "cuda" else None}
            model = compile(source, **options | self.options)._with(torch.get_num_threads())
        results = self.module.graph.output_node().args[0]
        if len(results) != len(model.inspect()["outputs"]):
            raise CompileError("Pliant takes only a graph whose results are all tensors or numbers")
        return _Compiled(
            model, names, device, [getattr(node.meta.get("example_value"), "dtype", None) for node in results]
        )


class _Compiled:
    def __init__(self, model: Model, names: list[str], device: torch.device, dtypes: list[torch.dtype | None]) -> None:
        """A result without a dtype is a number. The exporter leaves some others in a wider type."""
        self.names, self.device, self.dtypes = names, device, dtypes
        self.run = model.run_on_device if device.type == "cuda" else model.run

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[Any]:
        outputs = self.run(dict(zip(self.names, map(_lend, inputs), strict=True))).values()
        return [
            _take(x).to(self.device, dtype) if dtype else _take(x).item()
            for x, dtype in zip(outputs, self.dtypes, strict=True)
        ]


def _fingerprint(weight: torch.Tensor) -> tuple[int, int, bytes]:
    """PyTorch counts no change through `.data`, nor any in inference mode. A sample shows those that touch it all."""
    address, sample = weight.data_ptr(), b""
    if weight.is_cpu and weight.is_contiguous():
        half = weight.nbytes // 2
        sample = ctypes.string_at(address + half, min(weight.nbytes - half, 64))
    return address, 0 if weight.is_inference() else weight._version, sample


def _varies(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _same(value: Any) -> Any:
    return value


def _number(value: Any) -> Any:
    return value.item() if torch.is_tensor(value) else value


def _lend(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().resolve_neg()
    if tensor.is_cuda:
        return tensor.contiguous()
    if tensor.dtype != torch.bfloat16:
        return np.from_dlpack(tensor)
    # NumPy's DLPack has no bfloat16.
    import ml_dtypes

    return np.from_dlpack(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)


def _take(array: Any) -> torch.Tensor:
    if isinstance(array, np.ndarray) and array.dtype.name == "bfloat16":
        return torch.from_dlpack(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array)
