"""The node tests that come with the onnx package, each with dynamic sizes in its first input."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import pliant

LEFT_OUT = (
    "_expanded",  # The same cases again, spelled in other operators.
    "training_dropout",
    "bernoulli",
    "image_decoder",
    # These expect what the specification, or both PyTorch and ONNX Runtime, contradict.
    "qlinearmatmul_2D_int8",
    "qlinearmatmul_3D_int8",
    "downsample_scales_linear_align_corners",
    "downsample_scales_cubic_align_corners",
    "maxunpool_export_with_output_shape",
)


def is_numeric_inference(case):
    kinds = {port.type.tensor_type.elem_type for port in [*case.model.graph.input, *case.model.graph.output]}
    return (
        kinds.isdisjoint({onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING})
        and all(opset.domain in ("", "ai.onnx.ml", "ai.onnx.preview") for opset in case.model.opset_import)
        and not any(node.op_type.startswith("Random") for node in case.model.graph.node)
        and not any(part in case.name for part in LEFT_OUT)
    )


with warnings.catch_warnings(action="ignore"):
    CASES = list(filter(is_numeric_inference, collect_testcases(None)))


def array_of(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case, **options):
    inputs, outputs = (list(map(array_of, values)) for values in case.data_sets[0])
    feed = {port.name: array for port, array in zip(case.model.graph.input, inputs, strict=True)}
    constants = {name: feed.pop(name) for name in ("axis", "axes") if name in feed}
    if inputs and inputs[0].dtype == np.float32:
        for dimension in case.model.graph.input[0].type.tensor_type.shape.dim:
            dimension.Clear()
    compiled = pliant.compile(case.model, constants=constants, **options)
    for got, expected in zip(compiled.run(feed).values(), outputs, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected)
        else:
            slack = 10 if expected.itemsize <= 2 else 1
            np.testing.assert_allclose(got.astype(float), expected.astype(float), 1e-3 * slack, 1e-5 * slack**2)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    check(case)
