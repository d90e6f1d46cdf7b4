"""Products of two quantised operands, which run on their bytes."""

import numpy as np
import pytest

import pliant
from bench import deployed
from onnx_text import model, reference_session, weights
from quantized_models import centred, codes, convolved, scales
from tunings import changed, default_of, entry, write_tuning

SIGNS = [("uint8", "int8"), ("uint8", "uint8"), ("int8", "int8"), ("int8", "uint8")]


def planned(proto, folder, **options):
    return pliant.compile(proto, dump_ir=folder, **options), (folder / "2-plan.mlir").read_text()


def products_in(text):
    return [line for line in text.splitlines() if "graph.matmul" in line or "graph.conv" in line]


def on_bytes(proto, folder, **options):
    compiled, text = planned(proto, folder, **options)
    assert products_in(text)
    assert all("<ui8[" in line for line in products_in(text))
    return compiled


def integer_matmul(left, right, depth, columns, zero_shape=()):
    w, zero = codes(right, depth, columns), codes(right, *zero_shape)
    proto = model(f"{left}[n, {depth}] x, {left} xz", "y = MatMulInteger(x, w, xz, wz)", w=w, wz=zero)
    return proto, lambda feed: centred(feed["x"], feed["xz"]) @ centred(w, zero)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    ("depth", "columns", "per_column"), [(3, 200, False), (64, 96, False), (37, 19, True), (9001, 5, True)]
)
def test_integer_matmuls_are_exact(left, right, depth, columns, per_column, tmp_path):
    proto, expected = integer_matmul(left, right, depth, columns, (columns,) * per_column)
    compiled = on_bytes(proto, tmp_path)
    for count in (0, 1, 5, 70):
        feed = {"x": codes(left, count, depth), "xz": np.asarray(count + 3, left)}
        np.testing.assert_array_equal(compiled.run(feed)["y"], expected(feed))


@pytest.mark.parametrize("target", ["cpu:x86-64-all", "cpu:aarch64", "cpu:aarch64-dotprod", "cpu:aarch64-i8mm"])
def test_no_instruction_set_saturates(target, tmp_path):
    proto, expected = integer_matmul("uint8", "int8", 200, 40)
    compiled = pliant.compile(proto, target=target)
    compiled.save(artifact := tmp_path / "m.pliant")
    feed = {"x": codes("uint8", 13, 200), "xz": np.asarray(7, "uint8")}
    if "aarch64" in target:
        answer = deployed.run_artifact(deployed.aarch64_runner(), artifact, compiled.inspect(), feed)
        assert answer.target == target
        np.testing.assert_array_equal(answer.outputs[0], expected(feed))
        return
    names = [each["name"] for each in compiled.inspect()["targets"]]
    assert names == ["cpu:x86-64-v4-vnni", "cpu:x86-64-v4", "cpu:x86-64-v3-vnni", "cpu:x86-64-v3"]
    assert pliant.load(artifact).target == pliant.compile(proto).target
    for level in names:
        np.testing.assert_array_equal(pliant.load(artifact, max_cpu=level).run(feed)["y"], expected(feed))


@pytest.mark.parametrize("threads", [1, 3])
def test_avx2_widens_each_block_of_rows_and_each_pass(threads):
    body = """
        grouped = ConvInteger<group = 2, pads = [1, 2, 1, 0], strides = [1, 2]>(x, halves)
        deep = ConvInteger<pads = [1, 1, 1, 1]>(x, whole)
        batched = MatMulInteger(a, stack)
    """
    filters = {"halves": (42, 44, 3, 3), "whole": (400, 88, 3, 3), "stack": (2, 2100, 37)}
    w = {name: codes("int8", *shape) for name, shape in filters.items()}
    proto = model("uint8[n, 88, h, 11] x, uint8[2, m, 2100] a", body, **w)
    compiled = pliant.compile(proto, target="cpu:x86-64-v3")._with(threads)
    assert (
        sum("widening = scratch" in k["variants"][-1]["compilation_info"] for k in compiled.inspect()["kernels"]) == 3
    )
    floats = model(
        "float[n, 88, h, 11] x, float[2, m, 2100] a",
        body.replace("Integer", ""),
        **{k: np.float32(v) for k, v in w.items()},
    )
    for n, h, m in ((1, 1, 1), (2, 9, 7), (3, 14, 303), (2, 9, 7)):
        # Small enough for float32 to be exact.
        feed = {"x": codes("uint8", n, 88, h, 11) // 4, "a": codes("uint8", 2, m, 2100) // 4}
        expected = reference_session(floats).run(None, {name: np.float32(x) for name, x in feed.items()})
        for got, exact in zip(compiled.run(feed).values(), expected, strict=True):
            np.testing.assert_array_equal(got, exact)


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_narrow_vectors(width, tmp_path):
    w = codes("int8", 80, 24)
    proto = model("uint8[n, 80] x", "y = MatMulInteger(x, w)", w=w)
    (kernel,) = pliant.compile(proto).inspect()["kernels"]
    info = changed(default_of(kernel), register_tile=(3, 2), prefetch="left", widening="registers")
    info = pliant.CompilationInfo(info.lowering_config, info.translation_info.replace(vector_width=width))
    compiled, x = (
        pliant.compile(proto, tuning=write_tuning(tmp_path / "t.json", entry(kernel, info))),
        codes("uint8", 7, 80),
    )
    np.testing.assert_array_equal(compiled.run({"x": x})["y"], centred(x, 0) @ centred(w, 0))


@pytest.mark.parametrize(("left", "right"), SIGNS[:2])
def test_two_activations_and_a_zero_point_for_each_row(left, right, tmp_path):
    proto = model(f"{left}[n, 22] x, {right}[22, m] w, {left}[n] xz, {right}[m] wz", "y = MatMulInteger(x, w, xz, wz)")
    compiled = on_bytes(proto, tmp_path)
    for n, m in ((1, 1), (9, 70), (600, 33)):
        feed = {"x": codes(left, n, 22), "w": codes(right, 22, m), "xz": codes(left, n), "wz": codes(right, m)}
        expected = centred(feed["x"], feed["xz"][:, None]) @ centred(feed["w"], feed["wz"])
        np.testing.assert_array_equal(compiled.run(feed)["y"], expected)


def test_batches(tmp_path):
    proto = model(
        "uint8[b, n, 10] x, int8[b, 10, 21] w", "y = MatMulInteger(x, w, xz, wz)", xz=np.uint8(9), wz=np.int8(-4)
    )
    feed = {"x": codes("uint8", 3, 8, 10), "w": codes("int8", 3, 10, 21)}
    np.testing.assert_array_equal(
        on_bytes(proto, tmp_path).run(feed)["y"], centred(feed["x"], 9) @ centred(feed["w"], -4)
    )


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    ("filter_shape", "attributes", "input_zero", "has_filter_zero"),
    [
        ((20, 3, 5, 5), "<pads = [2, 1, 0, 3], strides = [2, 2]>", 11, True),
        ((24, 16, 3, 3), "<pads = [1, 1, 1, 1]>", 0, False),
        ((24, 13, 1, 1), "", 100, True),
        ((12, 8, 3, 1), "<dilations = [2, 1], pads = [2, 0, 1, 0]>", 0, True),
        ((12, 5, 2, 3), "<dilations = [1, 2], pads = [1, 2, 0, 3], strides = [1, 3]>", 0, True),
        ((18, 8, 3, 2), "<group = 2, dilations = [2, 1], pads = [1, 1, 1, 1]>", 5, False),
    ],
)
def test_integer_convolutions_are_exact(left, right, filter_shape, attributes, input_zero, has_filter_zero, tmp_path):
    channels, w = filter_shape[1] * (2 if "group" in attributes else 1), codes(right, *filter_shape)
    zero = codes(right, len(w)) if has_filter_zero else np.full(len(w), 128 * (right == "uint8"), right)
    body = f"y = ConvInteger{attributes}(x, w, xz, wz)"
    proto = model(f"{left}[n, {channels}, h, v] x", body, w=w, xz=np.asarray(input_zero, left), wz=zero)
    compiled = on_bytes(proto, tmp_path)
    for shape in ((1, channels, 5, 5), (2, channels, 12, 17)):
        x = codes(left, *shape)
        expected = convolved(centred(x, input_zero), centred(w, zero[:, None, None, None]), attributes)
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], expected)


def residual_block(sign):
    """As a static quantiser writes it: every value is quantised and at once dequantised."""

    def again(name):
        return f"_{name}q = QuantizeLinear(_{name}, s, z) \n _{name}d = DequantizeLinear(_{name}q, s, z) \n"

    body = (
        "_w = DequantizeLinear<axis = 0>(w, ws) \n _x = Identity(x) \n"
        + again("x")
        + "_a = Conv<pads = [1, 1, 1, 1]>(_xd, _w, bias) \n"
        + again("a")
        + "_b = Conv<pads = [1, 1, 1, 1]>(_ad, _w) \n"
        + again("b")
        + "_c = Add(_bd, _ad) \n y = QuantizeLinear(_c, s, z)"
    )
    constants = {"w": codes("int8", 16, 16, 3, 3), "ws": scales(16) / 30, "bias": weights(16), "s": 0.03}
    return model("float[n, 16, h, v] x", body, z=np.asarray(100 if sign == "uint8" else -20, sign), **constants)


@pytest.mark.parametrize("sign", ["uint8", "int8"])
def test_a_qdq_graph_keeps_bytes_between_layers(sign, tmp_path):
    proto, feed = residual_block(sign), {"x": weights(2, 16, 9, 11)}
    compiled, text = planned(proto, tmp_path)
    assert ["<ui8[" in line for line in products_in(text) if "graph.conv" in line] == [True, True]
    assert all("i8[" in line.split("->")[-1] for line in text.splitlines() if "call @" in line)
    # A sum that lies at a tie may round either way.
    difference = np.abs(centred(compiled.run(feed)["y"], reference_session(proto).run(None, feed)[0]))
    assert difference.max() <= 2
    assert np.mean(difference != 0) < 0.01


def test_dynamic_quantisation(tmp_path):
    body = """_q, _s, _z = DynamicQuantizeLinear(x)
              _sums = MatMulInteger(_q, w, _z)
              _floats = Cast<to = 1>(_sums)
              _scale = Mul(_s, ws)
              y = Mul(_floats, _scale)"""
    proto = model("float[b, n, 72] x", body, w=codes("int8", 72, 50) // 2, ws=scales(50))
    compiled = on_bytes(proto, tmp_path)
    for shape in ((1, 1, 72), (3, 200, 72)):
        feed = {"x": weights(*shape)}
        np.testing.assert_allclose(compiled.run(feed)["y"], reference_session(proto).run(None, feed)[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("depth", "axis"), [(40_000, 1), (64, 0)], ids=["a sum that would overflow", "scales along the sum"]
)
def test_what_bytes_cannot_compute_stays_in_floats(depth, axis):
    w, scale = np.full((depth, 8), 127, np.int8), scales(8 if axis else depth)
    body = f"_x = DequantizeLinear(x, s) \n _w = DequantizeLinear<axis = {axis}>(w, ws, wz) \n y = MatMul(_x, _w)"
    proto = model(f"uint8[n, {depth}] x", body, s=0.5, w=w, ws=scale, wz=np.full(scale.shape, -128, np.int8))
    expected = np.full((2, depth), 127.5) @ (255.0 * np.broadcast_to(scale if axis else scale[:, None], w.shape))
    np.testing.assert_allclose(
        pliant.compile(proto).run({"x": np.full((2, depth), 255, np.uint8)})["y"], expected, 1e-3
    )


def test_a_float_model_needs_no_instructions_for_bytes():
    proto = model("float[n, 64] x", "y = MatMul(x, w)", w=weights(64, 64))
    assert "vnni" not in pliant.compile(proto).target
