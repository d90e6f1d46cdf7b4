"""Element types that kernels do not compute in."""

import jax.numpy as jnp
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


GUARDS = {
    "IsInf": ("guard = IsInf(_sum)", [1, 1, 0, 0]),
    "one sign": ("guard = IsInf<detect_positive = 0>(_sum)", [0, 1, 0, 0]),
    "after a Cast": ("_wide = Cast<to = 1>(_sum) \n guard = IsInf(_wide)", [1, 1, 0, 0]),
    "Equal": ("_size = Abs(_sum) \n guard = Equal(_size, infinity)", [1, 1, 0, 0]),
    "Less": ("guard = Less(_sum, infinity)", [0, 1, 1, 1]),
    "an earlier node's": ("_back = Sub(_sum, x) \n guard = IsInf(_back)", [1, 1, 0, 0]),
    "IsNaN": ("_nothing = Sub(_sum, _sum) \n guard = IsNaN(_nothing)", [1, 1, 0, 0]),
    "a constant's": ("_twice = Add(stored, stored) \n guard = IsInf(_twice)", [1, 1, 0, 0]),
    "a loop's": (
        """_last = Loop(once, yes, x) <body = b (int64 i, bool go, float16[4] a) => (on, next) {
               on = Identity(go)
               next = Add(a, a)
           }>
           guard = IsInf(_last)""",
        [1, 1, 0, 0],
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_sees_float16_overflow(guard):
    body, expected = GUARDS[guard]
    x = np.float16([40000, -32768, 32752, 1])
    proto = model("float16[4] x", f"_sum = Add(x, x) \n {body}", infinity=np.float16("inf"), stored=x, once=1, yes=True)
    assert pliant.compile(proto).run({"x": x})["guard"].tolist() == expected


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_guard_sees_a_product_overflow(dtype):
    limits = ml_dtypes.finfo(dtype)
    # The first row's sum is still finite in f32.
    x = np.array([[limits.max, float(limits.max) * float(limits.eps) / 3], [limits.max, 0]], dtype)
    w = np.ones((2, 1), dtype)
    name = "float16" if dtype == np.float16 else "bfloat16"
    compiled = pliant.compile(model(f"{name}[n, 2] x", "_y = MatMul(x, w) \n guard = IsInf(_y)", w=w))
    assert compiled.run({"x": x})["guard"].tolist() == [[True], [False]]
    exported = pliant.from_jax(lambda x: jnp.isinf(x @ w), x)
    assert exported.run({"x": x})["output"].tolist() == [[True], [False]]


def test_float16_that_nothing_tests_stays_wide():
    body = "_sum = Add(x, x) \n y = Sub(_sum, x) \n positive = Greater(y, zero)"
    x = np.float16([40000, 1])
    assert_same(pliant.compile(model("float16[2] x", body, zero=np.float16(0))).run({"x": x})["y"], x)


def test_a_test_of_a_softmax_for_nan_leaves_its_attention_whole():
    body = """
        _scores = MatMul(q, k)
        _shares = Softmax(_scores)
        _empty = IsNaN(_shares)
        _safe = Where(_empty, zero, _shares)
        y = MatMul(_safe, q)
    """
    compiled = pliant.compile(model("float16[n, 16] q, float16[16, n] k", body, zero=np.float16(0)))
    assert any(kernel["name"].startswith("attention") for kernel in compiled.inspect()["kernels"])
