"""Writes the valid files that the fuzzers start from, into a folder for each."""

import sys
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import pliant
from random_onnx.trial import Trial

importer, loader, arrays = folders = [Path(sys.argv[1], name) for name in ("importer", "loader", "arrays")]
for folder in folders:
    folder.mkdir(parents=True, exist_ok=True)

with warnings.catch_warnings(action="ignore"):
    for case in collect_testcases(None):
        if case.model.ByteSize() < 2000:
            onnx.save(case.model, importer / case.name)

for seed in range(200):
    model = Trial.of(seed).model()[0]
    onnx.save(model, importer / str(seed))
    if seed < 20:
        pliant.compile(model, host_target="llvm" if seed % 4 == 3 else "executor").save(loader / str(seed))

for number, dtype in enumerate(["<f4", ">i8", "?", "f2", ml_dtypes.bfloat16, ml_dtypes.int4]):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    np.save(arrays / f"{number}.npy", array.T)
    (np.savez_compressed if number % 2 else np.savez)(arrays / f"{number}.npz", a=array, b=array[0])
    onnx.save_tensor(
        onnx.numpy_helper.from_array(array.astype(array.dtype.newbyteorder("=")) if number == 1 else array),
        arrays / f"{number}.pb",
    )
