"""Pliant as an `onnx.backend`: `pliant.backend.prepare(model).run(inputs)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from pliant._compile import compile
from pliant._errors import CompileError, InputError
from pliant._model import Model
from pliant._session_options import cuda_target


class PliantRep(base.BackendRep):
    """A compiled model. One that takes axes as inputs is compiled for each value of them, since ranks are static."""

    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        weights = {tensor.name for tensor in model.graph.initializer}
        self._source, self._options = model, options
        self._inputs = [port.name for port in model.graph.input if port.name not in weights]
        self._axes = [name for name in self._inputs if name in ("axis", "axes")]
        self._models: dict[str, Model] = {} if self._axes else {"[]": compile(model, **options)}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the graph's order, or one array. The result can also be indexed by name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(arrays) != len(self._inputs):
                raise InputError(f"the model takes {len(self._inputs)} inputs, not {len(arrays)}")
            inputs = dict(zip(self._inputs, arrays, strict=True))
        feed = dict(inputs)
        if missing := [name for name in self._axes if name not in feed]:
            raise InputError(f"input '{missing[0]}' is missing")
        axes = {name: np.asarray(feed.pop(name)) for name in self._axes}
        if (key := str([each.tolist() for each in axes.values()])) not in self._models:
            self._models[key] = compile(self._source, constants=axes, **self._options)
        outputs = self._models[key].run(feed, **kwargs)
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())


class PliantBackend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PliantRep:
        """The keywords are the options of `pliant.compile`."""
        if not cls.supports_device(device):
            raise CompileError(f"there is no device '{device}' here; Pliant knows CPU and, with a GPU, CUDA")
        # ONNX's test runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return PliantRep(model, ({"target": cuda_target()} if device.startswith("CUDA") else {}) | options)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        helper, names = onnx.helper, [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        feed = {name: np.asarray(value) for name, value in given.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        graph = helper.make_graph(
            [node], "node", ports, [onnx.ValueInfoProto(name=name) for name in node.output if name]
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0") or (device in ("CUDA", "CUDA:0") and cuda_target() is not None)


is_compatible = PliantBackend.is_compatible
prepare = PliantBackend.prepare
run_model = PliantBackend.run_model
run_node = PliantBackend.run_node
supports_device = PliantBackend.supports_device
