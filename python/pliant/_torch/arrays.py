"""Tensors as Pliant's arrays and back, without copying."""

from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import torch

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
NUMPY_TYPES: dict[torch.dtype, np.dtype[Any]] = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
NUMPY_TYPES[torch.bfloat16] = np.dtype(ml_dtypes.bfloat16)


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def lend(tensor: torch.Tensor) -> Any:
    """For reading only. `Tensor.numpy` and DLPack would count as writes to a weight that is being watched."""
    tensor = as_real(tensor).resolve_neg()
    if tensor.is_cuda:
        return tensor.detach().contiguous()
    tensor, dtype = tensor.contiguous(), NUMPY_TYPES[tensor.dtype]
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    interface = {"data": (tensor.const_data_ptr(), True), "shape": tensor.shape, "typestr": f"u{dtype.itemsize}"}
    return np.asarray(SimpleNamespace(owner=tensor, __array_interface__=interface)).view(dtype)


def take(array: Any) -> torch.Tensor:
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if array.dtype == NUMPY_TYPES[torch.bfloat16]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def on_memory(storage: torch.UntypedStorage, dtype: torch.dtype, *layout: Any) -> torch.Tensor:
    """`layout` is an offset, sizes and strides. Without it, the tensor has all of the storage."""
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *layout)
