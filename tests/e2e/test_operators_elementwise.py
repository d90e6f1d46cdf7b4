"""Arithmetic, activations, comparisons and casts."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes

LENGTHS = sizes("n", [0], [1], [37])


def test_functions_of_one_float():
    names = "Abs Neg Exp Erf Floor Ceil Round Sign Sin Cos Tan Tanh Sinh Cosh Atan Asinh Reciprocal"
    body = "\n".join(f"{name.lower()} = {name}(x)" for name in names.split())
    body += """
        sqrt = Sqrt(abs)
        log = Log(abs)
        asin = Asin(tanh)
        acos = Acos(tanh)
        atanh = Atanh(tanh)
        acosh = Acosh(exp)
    """
    assert_matches_reference(model("float[n] x", body), LENGTHS)


def test_composed_functions_are_accurate_at_the_extremes():
    functions = {"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh, "Cosh": np.cosh}
    functions |= {"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh, "Log1p": np.log1p, "Expm1": np.expm1}
    compiled = pliant.compile(model("float[n] x", "\n".join(f"{f}_ = {f}(x)" for f in functions), opset=29))
    x = np.float32([0, 1e-20, 1e-6, 0.3, 0.999, 1, 1.001, 7, 89, 1e30, np.inf, np.nan])
    x = np.concatenate([x, -x])
    outputs = compiled.run({"x": x})
    with np.errstate(all="ignore"):
        for name, function in functions.items():
            expected = function(x.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(outputs[f"{name}_"], expected, rtol=1e-5, err_msg=name)


def test_activations():
    names = "Relu Sigmoid Gelu Elu Selu Celu Softplus Softsign Mish HardSwish HardSigmoid LeakyRelu"
    body = "\n".join(f"{name.lower()} = {name}(x)" for name in names.split())
    body += """
        quick = Gelu<approximate = "tanh">(x)
        steep = Elu<alpha = 2.5>(x)
        wide = Celu<alpha = 2.5>(x)
        gate = ThresholdedRelu<alpha = 0.25>(x)
        shrunk = Shrink<bias = 0.1, lambd = 0.4>(x)
        sloped = PRelu(x, slope)
        above = Clip(x, least)
        below = Clip(x, , least)
        kept, mask = Dropout(x)
    """
    extremes = {"x": [[-80.0, 80.0, 0.0]]}
    assert_matches_reference(model("float[n, 3] x", body, slope=[0.1, 2.0, -1.0], least=-0.5), [*LENGTHS, extremes])


def test_dynamic_sizes_broadcast_when_they_turn_out_to_be_one():
    body = """
        sum = Sum(x, y, x)
        mean = Mean(x, y)
        most = Max(x, y)
        ratio = Div(x, y)
        rest = Mod<fmod = 1>(x, y)
        ordered = GreaterOrEqual(x, y)
        either = Xor(ordered, flag)
        chosen = Where(flag, x, y)
    """
    runs = sizes("a b c d e", (3, 5, 3, 5, 5), (1, 5, 3, 1, 1), (3, 1, 1, 1, 4), (0, 1, 1, 4, 1), (1, 1, 1, 1, 1))
    compiled = assert_matches_reference(model("float[a, b] x, float[c, d] y, bool[e] flag", body), runs)
    with pytest.raises(pliant.InputError, match=r"Sum \(node 'sum'\): cannot broadcast \[\d, 5\] to \[\d, 5\]"):
        compiled.run({"x": np.ones((2, 5), np.float32), "y": np.ones((3, 5), np.float32), "flag": np.ones(1, bool)})


@pytest.mark.parametrize("element", ["int64", "int32", "int8", "uint8", "uint32"])
def test_integer_arithmetic(element):
    body = """
        quotient = Div(x, y)
        floored = Mod(x, y)
        truncated = Mod<fmod = 1>(x, y)
        product = Mul(x, y)
        flipped = BitwiseNot(x)
        common = BitwiseAnd(flipped, y)
        sign = Sign(x)
        less = Less(x, y)
    """
    divisors = [[3], [7]] if element.startswith("u") else [[3], [-7]]
    proto = model(f"{element}[n] x, {element}[2, 1] y", body)
    assert_matches_reference(proto, [{**run, "y": divisors} for run in LENGTHS])


def test_float_remainder_takes_the_sign_of_the_divisor():
    compiled = pliant.compile(model("float[n] x, float[n] y", "z = Mod(x, y)", opset=28))
    x, y = np.float32([5.5, -5.5, 5.5, -5.5, 4, -1]), np.float32([2, 2, -2, -2, -2, np.inf])
    z = compiled.run({"x": x, "y": y})["z"]
    assert_same(z, np.mod(x, y))
    assert_same(np.signbit(z), np.signbit(y))


def test_casts_powers_and_special_values():
    body = """
        nan = IsNaN(x)
        infinite = IsInf(x)
        sunk = IsInf<detect_positive = 0>(x)
        truth = Cast<to = 9>(x)
        wide = Cast<to = 11>(x)
        byte = Cast<to = 2>(k)
        back = CastLike(byte, x)
        cubed = Pow(x, three)
        whole = Pow(k, three)
    """
    runs = [*LENGTHS, {"x": [np.nan, np.inf, -np.inf, -0.0], "k": [255, 256, -1, 1000]}]
    assert_matches_reference(model("float[n] x, int64[n] k", body, three=3), runs)
