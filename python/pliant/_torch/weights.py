"""Knows whether a weight has changed, without reading it.

A storage that is marked copy-on-write loses the mark as soon as PyTorch hands out a pointer through which it could be
written. A mark says nothing of pointers that were handed out before, so only memory that has no alias outside PyTorch
gets one. No second copy shares it, so losing it copies nothing.
"""

import gc
import hashlib
import mmap
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pliant._torch.arrays import lend, on_memory


@dataclass(eq=False)
class Contents:
    """Stands for the bytes of one storage. It dies when they are found to have changed, or when the storage does."""

    digest: bytes


@dataclass
class _Watch:
    contents: Contents | None
    """None if the storage cannot be watched."""
    holders: int


_watches: dict[int, _Watch] = {}
"""By the address of the storage's object. All graphs share them, or one's mark would hide a change from another."""
_marking = threading.Lock()


def is_plain(value: object) -> bool:
    """Whether it is a parameter with its elements in a storage of its own."""
    parameter: Any = value
    return type(value) is torch.nn.Parameter and parameter.layout == torch.strided and not parameter.is_meta


def contents_of(weights: Sequence[torch.Tensor]) -> list[Contents | None]:
    """The same object for as long as a weight's storage holds the same bytes, or None if that cannot be known."""
    found, census = [], _Census()
    with _marking:
        for weight in weights:
            watch = _watches.get(weight.untyped_storage()._cdata)
            if watch is None or not _is_current(watch, weight):
                watch = _renew(weight, census)
            found.append(watch.contents)
    return found


def _is_current(watch: _Watch, weight: torch.Tensor) -> bool:
    """One that could not be watched gets another try when it has lost a holder, which may have been the alias."""
    return bool(torch._C._is_cow_tensor(weight) if watch.contents else _holders(weight) >= watch.holders)


def _holders(weight: torch.Tensor) -> int:
    """1 if only this tensor has its storage, and only Python has this tensor."""
    return int(_tensors_on(weight.untyped_storage()) + weight._use_count() - 1)


def _tensors_on(storage: torch.UntypedStorage) -> int:
    return int(torch._C._storage_Use_Count(storage._cdata) - 1)


def _renew(weight: torch.Tensor, census: "_Census") -> _Watch:
    storage, holders = weight.untyped_storage(), _holders(weight)
    if (watch := _watches.get(storage._cdata)) is None:
        watch = _watches[storage._cdata] = _Watch(None, holders)
        weakref.finalize(storage, _watches.pop, storage._cdata)
    before, watch.contents, watch.holders = watch.contents, None, holders
    if holders == 1 or census.explains_holders(storage):
        whole = on_memory(storage, torch.uint8)
        if not _mark(whole) and census.is_private_mapping(storage):
            storage._swap_data_ptr_(storage.clone())
        if _mark(whole):
            # Saving a weight, for one, costs the mark and changes nothing.
            digest = hashlib.sha256(lend(whole.cpu())).digest()
            watch.contents = before if before and before.digest == digest else Contents(digest)
    return watch


def _mark(tensor: torch.Tensor) -> bool:
    """Fails for memory that PyTorch did not allocate for itself: NumPy's, a file's, or that shared with a process."""
    try:
        torch._lazy_clone(tensor)
    except RuntimeError:
        return False
    return True


class _Census:
    """What holds memory in this process. It takes a walk over all objects, which is put off until it is needed."""

    def explains_holders(self, storage: torch.UntypedStorage) -> bool:
        """Whether Python's tensors, such as those of a `state_dict`, are all that has this storage.

        `Tensor.numpy` leaves a storage unresizable, and DLPack holds a tensor from C++.
        """
        tensors = self._tensors[storage._cdata]
        from_cpp = sum(tensor._use_count() - 1 for tensor in tensors)
        views = sum(tensor._is_view() for tensor in tensors)
        return bool(storage.resizable()) and len(tensors) == _tensors_on(storage) and from_cpp <= views

    def is_private_mapping(self, storage: torch.UntypedStorage) -> bool:
        """Whether it is a checkpoint mapped by safetensors or `torch.load`, and nothing else has these bytes."""
        start = storage.data_ptr()
        end = start + storage.nbytes()
        is_mapped = any(low <= start and end <= high for low, high in self._private_mappings)
        return is_mapped and sum(low < end and start < high for low, high in self._spans) == 1

    @cached_property
    def _objects(self) -> list[torch.Tensor | mmap.mmap]:
        kinds = (torch.Tensor, torch.nn.Parameter, mmap.mmap)
        return [each for each in gc.get_objects() if type(each) in kinds]

    @cached_property
    def _tensors(self) -> dict[int, list[torch.Tensor]]:
        tensors = defaultdict(list)
        for each in self._objects:
            if isinstance(each, torch.Tensor) and torch._C._has_storage(each) and not torch._is_functional_tensor(each):
                tensors[each.untyped_storage()._cdata].append(each)
        return tensors

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """The addresses of each storage, and of each file that Python or NumPy has mapped."""
        tensors = [each[0] for each in self._tensors.values() if each and each[0].numel()]
        spans = [
            (each.const_data_ptr() - each.storage_offset() * each.itemsize, each.untyped_storage().nbytes())
            for each in tensors
            if each.untyped_storage().device.type == "cpu"
        ]
        files = [each for each in self._objects if isinstance(each, mmap.mmap) and not each.closed]
        spans += [(np.frombuffer(each, np.uint8).ctypes.data, len(each)) for each in files]
        return [(start, start + length) for start, length in spans]

    @cached_property
    def _private_mappings(self) -> list[list[int]]:
        rows = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
        return [[int(end, 16) for end in row[0].split(b"-")] for row in rows if row[1][3:] == b"p" and int(row[4])]
