"""Element types that kernels do not compute in."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_same, model

FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
TYPES = [
    np.dtype(np.float16),
    *(np.dtype(getattr(ml_dtypes, name)) for name in [*FLOATS, "int4", "uint4", "int2", "uint2"]),
]


def every_value(dtype):
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_value_is_read_and_every_tie_is_rounded(dtype):
    number, values = onnx.helper.np_dtype_to_tensor_dtype(dtype), every_value(dtype)
    body = f"wide = Cast<to = 1>(x)\nstored = Cast<to = 1>(table)\nnarrow = Cast<to = {number}, saturate = 0>(y)"
    proto = model("float[n] x, float[m] y", body, opset=25, table=values)
    proto.graph.input[0].type.tensor_type.elem_type = number
    finite = np.sort(values.astype(np.float32)[np.isfinite(values.astype(np.float32))])
    ties = finite[:-1] / 2 + finite[1:] / 2
    y = np.concatenate([finite, ties, np.nextafter(ties, np.float32("inf")), np.nextafter(ties, np.float32("-inf"))])
    wide, stored, narrow = pliant.compile(proto).run({"x": values, "y": y}).values()
    np.testing.assert_array_equal(wide, values.astype(np.float32))
    np.testing.assert_array_equal(stored, wide)
    assert narrow.dtype == dtype
    np.testing.assert_array_equal(narrow.astype(np.float32), y.astype(dtype).astype(np.float32))


def test_bfloat16_is_rounded_after_each_node():
    compiled = pliant.compile(model("bfloat16[2] x, bfloat16[2] y", "_sum = Add(x, y)\nz = Sub(_sum, x)"))
    x, y = np.array([[256, 1], [1, 1]], ml_dtypes.bfloat16)
    assert_same(compiled.run({"x": x, "y": y})["z"].astype(np.float32), np.float32([0, 1]))
