"""The smallest kernel, which shows whether the device can be used at all."""

import sys

import numpy as np
from onnx import parser

import pliant


def check(target: str) -> None:
    text = '<ir_version: 9, opset_import: ["" : 18]> root (float[n] x) => (float[n] y) { y = Sqrt(x) }'
    compiled, y = pliant.compile(parser.parse_model(text), target=target), np.arange(1000, dtype=np.float32)
    assert [kernel["device"] for kernel in compiled.inspect()["kernels"]] == [target.partition(":")[0]]
    np.testing.assert_allclose(compiled.run({"x": y * y})["y"], y, rtol=1e-6)


if __name__ == "__main__":
    check(sys.argv[1])
