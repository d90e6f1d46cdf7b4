"""Quantised convolutional networks: depthwise layers, pools, residual sums, and Winograd's method on bytes."""

import itertools
import re

import numpy as np
import pytest

import pliant
from onnx_text import model, reference_session, weights
from quantized_models import centred, codes, convolved, scales
from tunings import changed, entry, infos_of, write_tuning


def stored_types(folder):
    """The element type of each activation that a kernel writes."""
    lines = (folder / "2-plan.mlir").read_text().splitlines()
    results = " ".join(line.split("->")[-1] for line in lines if "call @" in line)
    return re.findall(r'tensor<(\w+)\["n"', results)


@pytest.mark.parametrize(
    ("left", "right", "taps", "attributes"),
    [
        ("uint8", "int8", (3, 3), "pads = [1, 1, 1, 1]"),
        ("int8", "uint8", (5, 5), "pads = [2, 1, 0, 3], strides = [2, 2]"),
        ("uint8", "uint8", (9, 9), "pads = [8, 4, 8, 4], dilations = [2, 1]"),
        ("int8", "int8", (17, 17), "pads = [8, 8, 8, 8]"),
    ],
)
def test_integer_depthwise_convolutions_are_exact(left, right, taps, attributes):
    attributes, limits = f"<group = 21, {attributes}>", np.iinfo(right)
    w, zero, input_zero = codes(right, 21, 1, *taps), codes(right, 21), np.asarray(np.iinfo(left).min + 1, left)
    # The first channel has the greatest sums that there are.
    w[0], zero[0] = limits.min, limits.max
    proto = model(f"{left}[n, 21, h, v] x", f"y = ConvInteger{attributes}(x, w, xz, wz)", w=w, xz=input_zero, wz=zero)
    compiled = pliant.compile(proto)
    for shape in ((1, 21, 3, 2), (2, 21, 19, 23)):
        x = codes(left, *shape)
        x[:, 0] = np.iinfo(left).max
        expected = exactly_convolved(centred(x, input_zero), centred(w, zero[:, None, None, None]), attributes)
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], expected)


@pytest.mark.parametrize(("group", "channels"), [(1, 12), (12, 1)])
def test_qlinear_convolutions_add_their_bias(group, channels):
    attributes = f"<group = {group}, pads = [1, 1, 1, 1]>"
    w, x, bias = codes("int8", 12, channels, 3, 3), codes("uint8", 2, 12, 6, 11), codes("int16", 12).astype(np.int32)
    # Powers of two leave nothing to the order of the multiplications.
    constants = {"xs": 0.5, "xz": np.uint8(120), "w": w, "ws": 0.125, "wz": np.int8(0), "ys": 64.0, "yz": np.uint8(99)}
    body = f"y = QLinearConv{attributes}(x, {', '.join(constants)}, bias)"
    sums = convolved(centred(x, 120), w, attributes) + bias[:, None, None]
    compiled = pliant.compile(model("uint8[n, 12, h, v] x", body, bias=bias, **constants))
    np.testing.assert_array_equal(compiled.run({"x": x})["y"], np.clip(np.round(sums / 1024) + 99, 0, 255))


@pytest.mark.parametrize(("sign", "activation"), [("uint8", "Identity"), ("int8", "Identity"), ("int8", "Relu")])
def test_codes_saturate_however_large_the_sums_are(sign, activation):
    x, w, scale = codes("uint8", 9, 8), codes("int8", 8, 43), np.float32(2) ** np.arange(-12, 31, dtype=np.float32)
    body = f"""_x = DequantizeLinear(x, one)
               _w = DequantizeLinear(w, scale)
               _sums = MatMul(_x, _w)
               _result = {activation}(_sums)
               y = QuantizeLinear(_result, one, zero)"""
    proto = model("uint8[n, 8] x", body, one=1.0, w=w, scale=scale, zero=np.asarray(7, sign))
    least = 7 if activation == "Relu" else np.iinfo(sign).min
    expected = np.clip(np.round(centred(x, 0) @ centred(w, 0) * scale) + 7, least, np.iinfo(sign).max)
    np.testing.assert_array_equal(pliant.compile(proto).run({"x": x})["y"], expected)


def exactly_convolved(x, w, attributes):
    """Three bits of each operand at a time keep every sum within what a float holds."""

    def parts(whole):
        return [(whole >> shift if shift == 6 else whole >> shift & 7, shift) for shift in (0, 3, 6)]

    return sum(convolved(a, b, attributes) << (i + j) for (a, i), (b, j) in itertools.product(parts(x), parts(w)))


@pytest.mark.parametrize(
    ("channels", "outputs", "pads", "zero"), [(44, 27, "2, 0, 1, 3", 9), (1824, 24, "1, 1, 1, 1", 0)]
)
def test_winograds_method_is_exact_on_bytes(channels, outputs, pads, zero, tmp_path):
    attributes, w = f"<pads = [{pads}]>", codes("int8", outputs, channels, 3, 3)
    w[0], w[1] = -128, 127
    # The other product leaves the artifact room for the transformed filter.
    body = f"y = ConvInteger{attributes}(x, w, xz) \n other = MatMulInteger(a, large)"
    constants = {"w": w, "xz": np.uint8(zero), "large": np.ones((channels, 8 * outputs * 9), np.int8)}
    proto = model(f"uint8[n, {channels}, h, v] x, uint8[1, {channels}] a", body, **constants)
    facts = pliant.compile(proto, target="cpu:x86-64-v3").inspect()
    assert facts["rows_depend_on_batch"] == []
    ((kernel, info),) = [(k, info) for k in facts["kernels"] for info in infos_of(k) if "winograd" in str(info)]

    # The signs of the input transform's widest row, under the second patch.
    signs = np.array([0, 0, 0, 1, -1, -1, 1, 1, 0, 0])
    widest = np.uint8(255) * (np.outer(signs, signs) > 0)
    inputs = [codes("uint8", 2, channels, 7, 13), np.full((1, channels, 1, 1), 255, np.uint8)]
    inputs.append(np.broadcast_to(np.stack([widest, ~widest, widest | 255])[:, None], (3, channels, 10, 10)))
    expected = [exactly_convolved(centred(x, zero), centred(w, 0), attributes) for x in inputs]
    for side in (2, 4):
        tuning = write_tuning(tmp_path / "t.json", entry(kernel, changed(info, cache_tile=(10, side))))
        compiled = pliant.compile(proto, target="cpu:x86-64-v3", tuning=tuning)
        for x, sums in zip(inputs, expected, strict=True):
            np.testing.assert_array_equal(compiled.run({"x": x, "a": codes("uint8", 1, channels)})["y"], sums)


def small_network(sign):
    """A stem, an inverted residual block, and each kind of pool, with every value quantised and at once dequantised."""
    layers = {
        "input": "Identity(x)",
        "stem": "Relu(_stem0)",
        "most": "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(_stem)",
        "wide": "Clip(_wide0, least, most)",
        "deep": "Clip(_deep0, least, most)",
        "narrow": "Conv(_deep, _w3)",
        "sum": "Add(_narrow, _most)",
        "mean": "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(_sum)",
        "both": "Add(_mean, _sum)",
        "all": "GlobalAveragePool(_both)",
    }
    before = {
        "stem": "Conv<pads = [1, 1, 1, 1]>(_input, _w0)",
        "wide": "Conv(_most, _w1)",
        "deep": "Conv<group = 40, pads = [1, 1, 1, 1]>(_wide, _w2, bias)",
    }
    constants = {"least": -0.5, "most": 1.5, "bias": weights(40) / 4}
    lines = []
    for number, shape in enumerate([(16, 3, 3, 3), (40, 16, 1, 1), (40, 1, 3, 3), (16, 40, 1, 1)]):
        scale = scales(shape[0]) / np.float32(2 * np.sqrt(np.prod(shape[1:])))
        constants |= {f"w{number}": codes("int8", *shape), f"ws{number}": scale}
        lines.append(f"_w{number} = DequantizeLinear<axis = 0>(w{number}, ws{number})")
    for number, (name, node) in enumerate(layers.items()):
        zero = np.asarray(90 + 7 * number - 128 * (sign == "int8"), sign)
        constants |= {f"s{name}": 0.031 + 0.0017 * number, f"z{name}": zero}
        result = name if name in ("both", "all") else f"_{name}"
        if name in before:
            lines.append(f"_{name}0 = {before[name]}")
        lines += [
            f"_{name}1 = {node}",
            f"{result}_codes = QuantizeLinear(_{name}1, s{name}, z{name})",
            f"_{name} = DequantizeLinear({result}_codes, s{name}, z{name})",
        ]
    return model("float[n, 3, h, v] x", "\n".join(lines), **constants)


@pytest.mark.parametrize("sign", ["uint8", "int8"])
def test_a_quantised_network_stores_only_bytes(sign, tmp_path):
    proto = small_network(sign)
    compiled, reference = pliant.compile(proto, dump_ir=tmp_path), reference_session(proto)
    # The input, the stem, its pool, the block's three layers with its sum, the next sum with its pool, and two outputs.
    assert [element.lstrip("u") for element in stored_types(tmp_path)] == ["i8"] * 9
    for shape in ((1, 3, 1, 1), (2, 3, 21, 38)):
        feed = {"x": weights(*shape)}
        for got, expected in zip(compiled.run(feed).values(), reference.run(None, feed), strict=True):
            # A sum that lies at a tie may round either way.
            difference = np.abs(centred(got, expected))
            assert difference.max() <= 2
            assert np.mean(difference != 0) < 0.01
