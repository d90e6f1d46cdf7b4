"""Small models for testing what surrounds the compiler: the runtime, the options and the command line."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

# The GPU kit has its own.
PLIANT = Path(os.environ.get("PLIANT_TEST_PROGRAMS", Path(sys.executable).parent)) / "pliant"
WIDTH = 256

_random = np.random.default_rng(0)
TABLE = _random.standard_normal((10, 4), np.float32)
WEIGHTS = _random.standard_normal((2, WIDTH, WIDTH), np.float32) / 16


def build(graph: str, **initializers: np.ndarray) -> onnx.ModelProto:
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]>\n{graph}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in initializers.items())
    return model


def lookup() -> onnx.ModelProto:
    """Two inputs that share their dimensions, two outputs, and an index that can be out of range."""
    return build(
        """lookup (int64[batch, seq] ids, float[batch, seq] mask)
             => (float[batch, seq, 4] vectors, float[batch, seq] flipped) {
             [embed] vectors = Gather(table, ids)
             [flip] flipped = Neg(mask)
           }""",
        table=TABLE,
    )


def lookup_feed(batch: int = 2, seq: int = 3) -> dict[str, np.ndarray]:
    count = np.arange(batch * seq).reshape(batch, seq)
    return {"ids": count % len(TABLE), "mask": count.astype(np.float32)}


def assert_lookup_right(outputs: dict[str, np.ndarray], feed: dict[str, np.ndarray]) -> None:
    assert list(outputs) == ["vectors", "flipped"]
    np.testing.assert_array_equal(outputs["vectors"], TABLE[feed["ids"]], strict=True)
    np.testing.assert_array_equal(outputs["flipped"], -feed["mask"].astype(np.float32), strict=True)


def layers() -> onnx.ModelProto:
    """Two matmuls: enough work for several threads, with an intermediate between them."""
    return build(
        f"""layers (float[rows, {WIDTH}] x) => (float[rows, {WIDTH}] y) {{
              [first] product = MatMul(x, w0)
              [relu] hidden = Relu(product)
              [second] y = MatMul(hidden, w1)
            }}""",
        w0=WEIGHTS[0],
        w1=WEIGHTS[1],
    )


def layers_feed(rows: int) -> dict[str, np.ndarray]:
    return {"x": np.random.default_rng(rows).standard_normal((rows, WIDTH), np.float32)}


def assert_layers_right(outputs: dict[str, np.ndarray], feed: dict[str, np.ndarray]) -> None:
    np.testing.assert_allclose(outputs["y"], np.maximum(feed["x"] @ WEIGHTS[0], 0) @ WEIGHTS[1], atol=1e-4)


def fill() -> onnx.ModelProto:
    """An output whose size is the input's data."""
    return build("fill (int64[2] sizes) => (float[a, b] y) { y = ConstantOfShape<value = float[1] {7}>(sizes) }")


def negate() -> onnx.ModelProto:
    return build("negate (float[n] x) => (float[n] y) { y = Neg(x) }")


def cli(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs `pliant`, and checks its exit status."""
    result = subprocess.run([PLIANT, *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == status, result.stderr
    return result
