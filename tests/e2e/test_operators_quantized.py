"""ONNX Runtime's own quantised operators, and random models as its quantiser writes them."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import pliant
from bench.engines import relative_error
from onnx_text import model, reference_session, weights
from quantized_models import codes, scales

A, B, OUT = "a, s, z", "b, t, w", "u, v"


@pytest.mark.parametrize("sign", ["uint8", "int8"])
@pytest.mark.parametrize(
    "node",
    [
        f"QLinearAdd({A}, {B}, {OUT})",
        f"QLinearMul({A}, {B}, {OUT})",
        f"QLinearConcat<axis = -2>({OUT}, {A}, {B})",
        f"QLinearGlobalAveragePool({A}, {OUT})",
        f"QLinearGlobalAveragePool<channels_last = 1>({A}, {OUT})",
        f"QLinearLeakyRelu<alpha = 0.3>({A}, {OUT})",
        f"QLinearSigmoid({A}, {OUT})",
        f"QLinearSoftmax<axis = 1, opset = 13>({A}, step, lowest)",
        f"QLinearSoftmax<axis = 1, opset = 11>({A}, step, lowest)",
        f"QLinearWhere(choice, {A}, {B}, {OUT})",
        f"QGemm<transB = 1, alpha = 0.1>(m, s, z, kt, ks, kz, sums, {OUT})",
        "QGemm(m, s, z, k, ks, kz)",
        'MatMulIntegerToFloat(m, k, s, ks, z, "", bias)',
        'MatMulIntegerToFloat(m, k, ks, s, z, "", bias)',
        "DynamicQuantizeMatMul(x, k, ks, kz, bias)",
    ],
)
def test_against_onnx_runtime(node, sign):
    # Weights of 7 bits keep ONNX Runtime's own sums from saturating on AVX2.
    k, zeros = (
        codes("int8", 24, 20) // 2,
        {name: np.asarray(value, sign) for name, value in zip("zwv", (90, 20, 60), strict=True)},
    )
    constants = {"s": 0.02, "t": 0.013, "u": 0.031, "step": 1 / 256, "lowest": np.asarray(np.iinfo(sign).min, sign)}
    constants |= {"k": k, "kt": k.T, "ks": scales(20), "kz": np.zeros(20, np.int8), "bias": weights(20)}
    constants |= {"sums": codes("int16", 20).astype(np.int32), "choice": weights(2, 5, 6) > 0}
    feed = {"a": codes(sign, 2, 5, 6), "b": codes(sign, 2, 5, 6)[::-1], "m": codes(sign, 7, 24), "x": weights(7, 24)}
    inputs = f"{sign}[n, 5, 6] a, {sign}[n, 5, 6] b, {sign}[r, 24] m, float[r, 24] x"
    proto = model(inputs, f"y = com.microsoft.{node}", **constants, **zeros)
    got, expected = pliant.compile(proto).run(feed)["y"], reference_session(proto).run(None, feed)[0]
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got.astype(float), expected, rtol=1e-5, atol=1e-4 if got.dtype.kind == "f" else 1)


def test_zero_points_may_be_left_out():
    proto = model("int8[3] a", 'y = com.microsoft.QLinearAdd(a, s, "", a, s, "", u)', s=0.5, u=0.25)
    y = pliant.compile(proto).run({"a": np.array([-100, 3, 31], np.int8)})["y"]
    assert (y.dtype, y.tolist()) == (np.int8, [-128, 12, 124])


def random_network(generator):
    """Convolutions of all kinds, with pools and residual sums between them, and then a classifier."""
    channels = first = int(generator.choice([1, 3, 8]))
    lines, constants, x = [], {}, "x"
    for layer in range(4):
        out, side = int(generator.choice([channels, 8, 12, 24])), int(generator.choice([1, 3]))
        groups = int(generator.choice([each for each in (1, 1, 2, channels) if channels % each == out % each == 0]))
        constants[f"w{layer}"] = generator.standard_normal((out, channels // groups, side, side), np.float32) / side / 2
        constants[f"b{layer}"] = generator.standard_normal(out, np.float32)
        lines.append(f"_c{layer} = Conv<group = {groups}, pads = {[side // 2] * 4}>({x}, w{layer}, b{layer})")
        after = ["Relu({y})", "Identity({y})", "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({y})"]
        after += ["Add({y}, {x})", "Add({x}, {y})", "Mul({x}, {y})"] * (out == channels)
        lines.append(f"_x{layer} = " + str(generator.choice(after)).format(x=x, y=f"_c{layer}"))
        x, channels = f"_x{layer}", out
    lines += [f"_p = GlobalAveragePool({x})", "_f = Flatten(_p)", "y = Gemm<transB = 1>(_f, head, last)"]
    proto = model(
        f"float[n, {first}, h, v] x", "\n".join(lines), head=weights(30, channels), last=weights(30), **constants
    )
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 30]))
    return proto, {"x": weights(3, first, 10, 13)}


class OneBatch:
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("seed", range(18))
def test_random_networks(seed, tmp_path):
    generator = np.random.default_rng(seed)
    proto, feed = random_network(generator)
    signed, unsigned = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
    activation, weight = [(unsigned, signed), (signed, signed), (unsigned, unsigned)][seed // 3 % 3]
    settings = {"weight_type": weight, "per_channel": bool(generator.integers(2)), "reduce_range": True}
    if seed % 3 == 0:
        quantization.quantize_dynamic(proto, tmp_path / "q.onnx", **settings | {"weight_type": unsigned})
    else:
        form = quantization.QuantFormat.QDQ if seed % 3 == 1 else quantization.QuantFormat.QOperator
        quantization.quantize_static(
            proto, tmp_path / "q.onnx", OneBatch(feed), form, activation_type=activation, **settings
        )
    expected = reference_session(onnx.load(tmp_path / "q.onnx")).run(None, feed)
    assert relative_error([pliant.compile(tmp_path / "q.onnx").run(feed)["y"]], expected) < 0.01
