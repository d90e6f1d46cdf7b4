"""Values that f16 cannot hold, in models that an accelerator runs partly in f16. The CPU says what is right."""

import numpy as np
import pytest

import pliant
from accelerators import TARGETS
from half_models import ROUNDOFF, error_of
from onnx_text import model, weights

pytestmark = pytest.mark.parametrize("target", TARGETS)

HALF = (weights(32, 32) / 6).astype(np.float16)
# Rounding leaves these as they are, so it turns no sign of their product.
X, V = weights(20, 32).astype(np.float16).astype(np.float32), HALF.T.astype(np.float32)
CODES = (weights(32, 32) * 40).clip(-127, 127).astype(np.int8)


def by_halves(first, second):
    return np.repeat(np.float32([first, second]), 16)


def branch(then, otherwise):
    return f"""_c = If<then_branch = yes () => (float[n, 32] p) {{ p = {then} }},
                       else_branch = no () => (float[n, 32] q) {{ q = {otherwise} }}>(flag)"""


def loop(body, initial):
    return f"""_c, _each = Loop<body = trip (int64 i, bool go, float[n, 32] h)
                                      => (bool on, float[n, 32] next, float[n, 32] seen) {{
        on = Identity(go)
        {body}
    }}>(two, "", {initial})"""


# Each is a body, its inputs and its constants.
SAVED_IN_F16 = {
    "an f32 term of a product's sum": (
        "_a = MatMul(x, same) \n _wide = Cast<to = 1>(_a) \n _b = Add(_wide, q) \n _c = Cast<to = 10>(_b)"
        "\n y = MatMul(_c, w)",
        {"x": np.full((20, 32), -60000, np.float16), "q": 70000 + X},
        {"same": np.eye(32, dtype=np.float16), "w": HALF / 8},
    ),
    "an f32 softmax that is also cast": (
        "_a = MatMul(x, w) \n _wide = Cast<to = 1>(_a) \n _p = Softmax(_wide) \n _half = Cast<to = 10>(_p)"
        "\n z = MatMul(_half, w) \n _logs = Log(_p) \n y = ReduceSum(_logs, axes)",
        {"x": (X * 6).astype(np.float16)},
        {"w": HALF, "axes": [0]},
    ),
    "the same products in f16 and in f32": (
        "_a = MatMul(x, w) \n _b = MatMul(_a, w) \n _t = Tanh(_b) \n z = Neg(_t)"
        "\n _x = Cast<to = 1>(x) \n _w = Cast<to = 1>(w) \n _c = MatMul(_x, _w) \n _d = MatMul(_c, _w)"
        "\n y = MatMul(_d, v)",
        {"x": (X * 1000).astype(np.float16)},
        {"w": HALF * 200, "v": V},
    ),
}

FLAGGED = {
    "a square from a branch": (
        branch("Mul(x, x)", "Neg(x)") + "\n y = MatMul(_c, v)",
        {"x": X * 300, "flag": np.array(True)},
        {"v": V},
    ),
    "an angle from a branch": (
        branch("MatMul(x, v)", "Neg(x)") + "\n y = Sin(_c)",
        {"x": X * 300, "flag": np.array(True)},
        {"v": V},
    ),
    "a square from the last trip": (
        loop("next = Mul(x, x) \n seen = MatMul(h, v)", "x") + "\n y = Identity(_each)",
        {"x": X * 300},
        {"v": V, "two": 2},
    ),
    "an angle from the last trip": (
        loop("next = MatMul(x, v) \n seen = Sin(h)", "x") + "\n y = Identity(_each)",
        {"x": X * 300},
        {"v": V, "two": 2},
    ),
    "a mask that is a bound": (
        "_a = MatMul(x, v) \n _b = Min(_a, mask) \n y = CumSum(_b, axis)",
        {"x": X},
        {"v": V, "mask": by_halves(1e9, -1e9), "axis": 0},
    ),
    "a mask that is chosen by a sign": (
        "_a = MatMul(x, v) \n _up = Greater(_a, zero) \n _b = Where(_up, _a, mask) \n y = CumSum(_b, axis)",
        {"x": X, "mask": np.full_like(X, -1e9)},
        {"v": V, "zero": np.float32(0), "axis": 0},
    ),
    "an exponential of what is positive": (
        "_a = MatMul(x, v) \n _up = Greater(_a, zero) \n _e = Exp(_a) \n _b = Where(_up, _e, _a)"
        "\n y = CumSum(_b, axis)",
        {"x": X * 8},
        {"v": np.eye(32, dtype=np.float32), "zero": np.float32(0), "axis": 0},
    ),
    "some tiny divisors": (
        "_a = MatMul(x, v) \n _b = Div(_a, divisors) \n y = CumSum(_b, axis)",
        {"x": X},
        {"v": V, "divisors": by_halves(1, 1e-6), "axis": 0},
    ),
    "large quantised weights": (
        "_w = DequantizeLinear(codes, scale) \n y = MatMul(x, _w)",
        {"x": X},
        {"codes": CODES, "scale": np.float32(1000)},
    ),
    "a table's tiny scales": (
        "_table = DequantizeLinear<axis = 0>(codes, scales) \n y = Gather(_table, rows)",
        {"rows": np.array([20, 21])},
        {"codes": CODES, "scales": by_halves(1e-2, 2e-8)},
    ),
}


def assert_as_on_the_cpu(body, feed, constants, **options):
    def port(name, value):
        sizes = ", ".join(["n", *map(str, value.shape[1:])])
        return f"{value.dtype.name.replace('float32', 'float')}{f'[{sizes}]' * (value.ndim > 0)} {name}"

    proto = model(", ".join(port(*each) for each in feed.items()), body, **constants)
    expected = pliant.compile(proto).run(feed)["y"]
    got = pliant.compile(proto, dim_names="promise", **options).run(feed)["y"]
    assert error_of(got, expected) < 4 * ROUNDOFF["f16"]


@pytest.mark.parametrize("name", SAVED_IN_F16)
def test_what_the_source_computes_in_f32_stays_so(target, name):
    assert_as_on_the_cpu(*SAVED_IN_F16[name], target=target)


@pytest.mark.parametrize("name", FLAGGED)
def test_the_flag_spares_what_would_not_fit(target, name):
    assert_as_on_the_cpu(*FLAGGED[name], target=target, precision="f16")


def test_a_square_from_an_engine_is_not_rounded(target):
    body = "_a = MatMul(x, v) \n _b = Mul(_a, _a) \n y = MatMul(_b, v)"
    options = {"target": ["cpu", target], "offload": "onnxruntime", "place": {"y": target.partition(":")[0]}}
    assert_as_on_the_cpu(body, {"x": X * 300}, {"v": V}, precision="f16", **options)
