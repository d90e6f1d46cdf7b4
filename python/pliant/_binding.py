"""ONNX Runtime's `OrtValue` and `IOBinding`, for arrays on the host."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pliant._errors import InputError, UsageError

Array = NDArray[Any]
# By their numbers in ONNX.
_ELEMENTS = dict(enumerate(["f4", "u1", "i1", "u2", "i2", "i4", "i8", "U", "?", "f2", "f8", "u4", "u8"], 1))


def type_name(dtype: str) -> str:
    """As in "tensor(float)"."""
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype.replace('_', '')) })"


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UsageError(f"Pliant binds only memory on 'cpu', not on '{device_type}'; use Model.run_on_device")


def _dtype_of(element_type: Any) -> np.dtype[Any]:
    if isinstance(element_type, int) and element_type not in _ELEMENTS:
        raise UsageError(f"give the element type {element_type} as a NumPy dtype")
    return np.dtype(_ELEMENTS[element_type] if isinstance(element_type, int) else element_type)


def _view(element_type: Any, shape: Sequence[int] | None, pointer: int) -> Array:
    if element_type is None or shape is None:
        raise UsageError("a buffer needs its element_type and its shape")
    dtype = _dtype_of(element_type)
    if (size := math.prod(shape) * dtype.itemsize) == 0:
        return np.empty(shape, dtype)
    if not pointer:
        raise UsageError("buffer_ptr is null")
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(pointer)), dtype).reshape(shape)


def array_of(value: Any) -> Array:
    """The memory of Pliant's OrtValue, or of ONNX Runtime's."""
    if isinstance(value, OrtValue):
        return value.numpy()
    _require_host(value.device_name())
    return _view(value.element_type(), value.shape(), value.data_ptr())


class OrtValue:
    """A NumPy array, under the names that ONNX Runtime uses."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_host(device_type)
        return cls(np.zeros(shape, _dtype_of(element_type)))

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype.name)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, np_arr: Array) -> None:
        fill(self._array, np_arr, "the value")


def fill(buffer: Array, array: Array, what: str) -> None:
    if (buffer.dtype, buffer.shape) != (array.dtype, array.shape):
        raise InputError(
            f"{what} is {array.dtype}{list(array.shape)}, but its buffer is {buffer.dtype}{list(buffer.shape)}"
        )
    np.copyto(buffer, array)


class IOBinding:
    """Inputs are read in place, at each run. An output that has a buffer is copied into it."""

    def __init__(self, session: Any) -> None:
        self._names = {"input": session._dtypes, "output": session._output_names}
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}
        self._results: list[Array] | None = None

    def _known(self, kind: str, name: str) -> str:
        if name not in self._names[kind]:
            raise InputError(f"the model has no {kind} '{name}'")
        return name

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[self._known("input", name)] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _require_host(device_type)
        self.bind_cpu_input(name, _view(element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[self._known("input", name)] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_host(device_type)
        self.bind_ortvalue_output(
            name, None if buffer_ptr is None else OrtValue(_view(element_type, shape, buffer_ptr))
        )

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._buffers[self._known("output", name)] = ortvalue

    def _deliver(self, outputs: Sequence[Array]) -> None:
        self._results = []
        for (name, value), output in zip(self._buffers.items(), outputs, strict=True):
            self._results.append(output if value is None else array_of(value))
            if value is not None:
                fill(self._results[-1], output, f"output '{name}'")

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise UsageError("there are no outputs before run_with_iobinding")
        return list(map(OrtValue, self._results))

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """Memory on the host needs no waiting for."""

    synchronize_outputs = synchronize_inputs
