"""ONNX Runtime's `OrtValue` and `IOBinding`, for arrays on the host."""

import ctypes
import math
from collections.abc import Sequence
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pliant._errors import InputError, UsageError

Array = NDArray[Any]
# By their numbers in ONNX.
_ELEMENTS = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    24: "float8_e8m0fnu",
}
_DLPACK_CPU = (1, 0)


def type_name(dtype: str) -> str:
    """As in "tensor(float)"."""
    return (
        f"tensor({ {'float32': 'float', 'float64': 'double', 'object': 'string'}.get(dtype, dtype.replace('_', '')) })"
    )


def dtype_named(name: str) -> str | None:
    """The reverse. None for what is no tensor, or is of a type that NumPy cannot hold."""
    return next((dtype for dtype in _ELEMENTS.values() if type_name(dtype) == name), None)


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UsageError(f"Pliant binds only memory on 'cpu', not on '{device_type}'; use Model.run_on_device")


def _dtype_of(element_type: Any) -> np.dtype[Any]:
    given = element_type
    if isinstance(given, int):
        if given not in _ELEMENTS:
            raise UsageError(f"give the element type {given} as a NumPy dtype")
        name = _ELEMENTS[given]
        given = name if name in np.sctypeDict else getattr(import_module("ml_dtypes"), name)
    dtype: np.dtype[Any] = np.dtype(given)
    if dtype.kind in "OSU":
        raise UsageError("Pliant binds only numbers, not strings")
    return dtype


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
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        """Takes the bits of `data` as that type, such as those of uint16 as bfloat16."""
        dtype = _dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise UsageError(f"elements of {data.dtype} cannot be taken as {dtype}, which has another size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """Shares the memory of an array on the host, or of a DLPack capsule."""
        source: Any = data
        if not hasattr(data, "__dlpack__"):
            source = SimpleNamespace(__dlpack__=lambda **_: data, __dlpack_device__=lambda: _DLPACK_CPU)
        try:
            array = np.from_dlpack(source)
        except (BufferError, RuntimeError, ValueError) as error:
            raise UsageError(f"Pliant binds only arrays on the host that NumPy can share: {error}") from None
        if not array.flags.c_contiguous:
            raise UsageError("an OrtValue shares only contiguous memory")
        return cls(array)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_host(device_type)
        return cls(np.zeros(shape, _dtype_of(element_type)))

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype.name)

    def element_type(self) -> int:
        """Its number in ONNX."""
        for number, name in _ELEMENTS.items():
            if name == self._array.dtype.name:
                return number
        raise UsageError(f"ONNX has no element type that is laid out as {self._array.dtype} is")

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    has_value = is_tensor

    def is_sparse_tensor(self) -> bool:
        return False

    is_tensor_sequence = is_sparse_tensor

    def update_inplace(self, np_arr: Any) -> None:
        """Copies from an array or another OrtValue."""
        fill(self._array, np_arr if isinstance(np_arr, np.ndarray) else array_of(np_arr), "the value")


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
