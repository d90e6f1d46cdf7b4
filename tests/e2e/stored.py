"""What a release stores for test_stored.py. Run this with the release's own build, and a new folder named after it."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx

import pliant

TARGET = "cpu:x86-64-v3"
ARTIFACTS = {
    "executor": {"target": TARGET},
    "llvm": {"target": TARGET, "host_target": "llvm"},
    "opencl": {"target": "opencl"},
}


def waves(*shape):
    return np.sin(np.arange(np.prod(shape)) ** 2).astype(np.float32).reshape(shape)


def parse(text, **constants):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> main {text}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return proto


def layer():
    text = "(float[n, 16] x) => (y) { p = MatMul(x, w) y = LayerNormalization(p, scale) }"
    return parse(text, w=waves(16, 16), scale=waves(16)), {"x": waves(5, 16)}


def convolutions():
    """The second has a box filter, for which the first release could choose Winograd's method."""
    text = "(float[1, 24, h, w] x) => (y) { c = Conv(x, trained) r = Relu(c) y = Conv(r, box) }"
    box = np.full((24, 24, 3, 3), 1 / 216, np.float32)
    return parse(text, trained=waves(24, 24, 3, 3) / 16, box=box), {"x": waves(1, 24, 9, 11)}


def tuning(proto):
    """The heuristic's choices, as entries."""
    kernels = pliant.compile(proto, target=TARGET).inspect()["kernels"]
    entries = {
        kernel["signature"]: {
            "signature": kernel["signature"],
            "target": TARGET,
            "variants": [{"when": {"rows": [2, None]}, "compilation_info": kernel["compilation_info"]}],
        }
        for kernel in kernels
    }
    return {"format": "pliant-tuning", "version": 1, "kernels": list(entries.values())}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, options in ARTIFACTS.items():
        pliant.compile(layer()[0], **options).save(folder / f"{name}.pliant")
    (folder / "model.pickle").write_bytes(pickle.dumps(pliant.load(folder / "executor.pliant")))
    for make in (layer, convolutions):
        (folder / f"{make.__name__}.json").write_text(json.dumps(tuning(make()[0]), indent=2) + "\n")
