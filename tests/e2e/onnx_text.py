"""Models written in ONNX's text syntax, and how to hold them against ONNX Runtime."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
import onnxruntime

import pliant

Feed = dict[str, np.ndarray]


def model(inputs: str, body: str, opset: int = 21, **constants: object) -> onnx.ModelProto:
    """`body` has a node on each line. Every value that it defines is an output, unless its name starts with `_`.

    A constant that is not an array becomes int64 or float32.
    """
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]> main ({inputs}) => () {{{body}}}'
    )
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for node in proto.graph.node:
        node.name = node.output[0].lstrip("_")
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name[:1] not in ("", "_"))
    return proto


def random_feed(proto: onnx.ModelProto, given: Mapping[str, object]) -> Feed:
    """`given` has a size for each named dimension, and may have values for inputs. The other inputs are random."""
    generator = np.random.default_rng(0)
    feed = {}
    for port in proto.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if port.name in given:
            feed[port.name] = np.asarray(given[port.name], dtype)
            continue
        shape = [given[dim.dim_param] if dim.dim_param else dim.dim_value for dim in port.type.tensor_type.shape.dim]
        if dtype.kind == "f":
            values = generator.standard_normal(shape)
        else:
            values = generator.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, shape)
        feed[port.name] = np.asarray(values, dtype)
    return feed


def reference_session(proto: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def assert_same(got: np.ndarray, expected: np.ndarray, what: str = "") -> None:
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5, err_msg=what)
    else:
        np.testing.assert_array_equal(got, expected, err_msg=what)


def assert_matches_reference(
    proto: onnx.ModelProto, runs: Iterable[Mapping[str, object]], **options: object
) -> pliant.Model:
    """Compiles once, and compares every output on a `random_feed` for each of `runs`."""
    compiled, reference = pliant.compile(proto, **options), reference_session(proto)
    for given in runs:
        feed = random_feed(proto, given)
        outputs = compiled.run(feed)
        for port, expected in zip(proto.graph.output, reference.run(None, feed), strict=True):
            assert_same(outputs[port.name], expected, f"'{port.name}' at {given}")
    return compiled


def sizes(names: str, *rows: Iterable[object]) -> list[dict[str, object]]:
    """A table of runs: `sizes("n m", (1, 2), (3, 4))`."""
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def weights(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
