"""Matmuls of floats by weights that stay quantised."""

import numpy as np
import onnx
import pytest

import pliant
from bench import deployed
from onnx_text import assert_matches_reference, model, reference_session, sizes, weights
from quantized_models import NBits, codes, pack, rows, scales
from small_models import cli
from tunings import changed, default_of, entry, write_tuning


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block", "zeros"),
    [
        (256, 96, 4, 32, None),
        (160, 50, 4, 32, "packed"),
        (100, 33, 4, 16, "float"),
        (24, 70, 4, 32, None),
        (600, 17, 8, 128, "packed"),
        (192, 64, 8, 64, None),
        (1100, 16, 2, 512, "packed"),
    ],
)
def test_matmul_n_bits(depth, columns, bits, block, zeros, level):
    product = NBits(depth, columns, bits, block, zeros, level)
    compiled = pliant.compile(product.model())
    for count in (0, 1, 2, 11, 150, 600):
        x = rows(count, depth)
        assert_close(compiled.run({"x": x})["y"], product(x))


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (4, "float"), (8, "packed"), (2, None)])
def test_the_layout_is_onnx_runtimes(bits, zeros):
    product, x = NBits(96, 20, bits, 32, zeros), rows(3, 96)
    np.testing.assert_allclose(reference_session(product.model()).run(None, {"x": x})[0], product(x), atol=0.05)


def test_a_bias_and_groups_in_any_order():
    product, groups = NBits(64, 20), np.random.default_rng(0).permutation(np.arange(64, dtype=np.int32) // 32)
    node = product.node("x").replace("s)", 's, "", groups, bias)')
    proto = model("float[2, n, 64] x", f"y = {node}", groups=groups, bias=weights(20), **product.constants)
    assert_matches_reference(proto, sizes("n", (3,)))


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("target", ["cpu:x86-64-all", "cpu:aarch64", "cpu:aarch64-dotprod"])
def test_every_instruction_set(target, bits, level, tmp_path):
    product = NBits(128, 40, bits, zeros="packed", level=level)
    compiled = pliant.compile(product.model(), target=target)
    compiled.save(artifact := tmp_path / "m.pliant")
    for x in (rows(1, 128), rows(17, 128)):
        if "aarch64" in target:
            answer = deployed.run_artifact(deployed.aarch64_runner(), artifact, compiled.inspect(), {"x": x})
            assert_close(answer.outputs[0], product(x))
            continue
        for cap in ("cpu", "cpu:x86-64-v4", "cpu:x86-64-v3"):
            assert_close(pliant.load(artifact, max_cpu=cap).run({"x": x})["y"], product(x))


@pytest.mark.parametrize("level", [0, 4])
def test_weights_stay_packed_even_if_large(level, tmp_path):
    """There are more of them than the compiler would fold as floats."""
    depth, columns = 512, 33_000
    b, s = np.full((columns, depth // 32, 16), 0x9B, np.uint8), scales(columns, depth // 32)
    node = f"com.microsoft.MatMulNBits<K = {depth}, N = {columns}, block_size = 32, accuracy_level = {level}>(x, b, s)"
    compiled = pliant.compile(model(f"float[n, {depth}] x", f"y = {node}", b=b, s=s))
    compiled.save(tmp_path / "m.pliant")
    assert len(compiled.inspect()["kernels"]) == 1
    assert (tmp_path / "m.pliant").stat().st_size < 1.05 * (b.nbytes + s.nbytes)
    assert_close(compiled.run({"x": np.ones((1, depth), np.float32)})["y"][0], 64 * s.sum(1))


@pytest.mark.parametrize("level", [0, 4])
def test_gate_and_up_share_a_kernel(level):
    gate, up = (NBits(96, 80, zeros="packed", level=level, name=name) for name in "gu")
    body = f"_g = {gate.node('x')} \n _u = {up.node('x')} \n _r = Relu(_g) \n y = Mul(_r, _u)"
    compiled = pliant.compile(model("float[n, 96] x", body, **gate.constants, **up.constants))
    assert len(compiled.inspect()["kernels"]) == 1
    for x in (rows(1, 96), rows(7, 96), rows(300, 96)):
        assert_close(compiled.run({"x": x})["y"], np.maximum(gate(x), 0) * up(x))


def test_rounded_rows_do_not_affect_each_other():
    product, x = NBits(64, 32, level=4), rows(5, 64)
    x[0, 40], x[1, 3], x[2], x[3] = np.nan, np.inf, 0, x[3] * 1e-42
    y = pliant.compile(product.model()).run({"x": x})["y"]
    assert np.isnan(y[0]).all()
    assert not np.isfinite(y[1]).any()
    assert_close(y[2:], [np.zeros(32), np.zeros(32), product(x[4:])[0]])


@pytest.mark.parametrize(
    ("element", "attributes", "scale_shape", "product", "most_bytes"),
    [
        ("INT4", "<axis = 0, block_size = 32>", (8, 512), "MatMul", 0.9),
        ("UINT4", "<axis = 1, block_size = 64>", (512, 4), "Gemm<transB = 1>", 0.9),
        ("INT8", "<axis = 1>", (512,), "MatMul", 1.3),
        ("UINT8", "", (), "MatMul", 1.3),
    ],
)
def test_dequantize_linear(element, attributes, scale_shape, product, most_bytes, tmp_path):
    shape, bits = (256, 512) if product == "MatMul" else (512, 256), int(element[-1])
    body = f"_w = DequantizeLinear{attributes}(w, s, z) \n y = {product}(x, _w)"
    proto = model("float[n, 256] x", body, s=scales(*scale_shape) / (1 << bits))
    for name, own in (("w", shape), ("z", scale_shape)):
        data = pack(codes("uint8", *own).reshape(1, -1) >> (8 - bits), bits).tobytes()
        proto.graph.initializer.append(
            onnx.helper.make_tensor(name, getattr(onnx.TensorProto, element), own, data, True)
        )
    assert_matches_reference(proto, sizes("n", (1,), (5,), (40,))).save(tmp_path / "m.pliant")
    code_bytes = 60_000
    assert (tmp_path / "m.pliant").stat().st_size < most_bytes * 256 * 512 + code_bytes


@pytest.mark.parametrize("options", [{"target": "opencl"}, {"offload": "onnxruntime", "dims": {"n": (1, 9)}}])
def test_elsewhere_the_weights_are_expanded(options):
    product, x = NBits(64, 48, level=4), rows(3, 64)
    assert_close(pliant.compile(product.model(), **options).run({"x": x})["y"], x @ product.weights)


@pytest.mark.parametrize("level", [0, 4])
def test_verify_and_the_tuner(level, tmp_path):
    product, x = NBits(256, 192, level=level), rows(20, 256)
    onnx.save(product.model(), tmp_path / "m.onnx")
    cli("verify", tmp_path / "m.onnx")
    found = pliant.tune(product.model(), [{"n": 20}], 5, tmp_path / "t.json")
    assert found.report["candidates"] > 0
    assert found.report["dropped"] == []
    assert_close(pliant.compile(product.model(), tuning=found).run({"x": x})["y"], product(x))


def test_a_tuning_file_cannot_turn_rounding_off(tmp_path):
    proto = NBits(64, 48, level=4).model()
    (kernel,) = pliant.compile(proto).inspect()["kernels"]
    path = write_tuning(tmp_path / "t.json", entry(kernel, changed(default_of(kernel), packing="scratch")))
    with pytest.raises(pliant.CompileError, match="needs packing = none, not"):
        pliant.compile(proto, tuning=path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bits = 4", "bits = 3", "its weights have 3 bits"),
        ("block_size = 32", "block_size = 24", "must be a power of two"),
        ("N = 48", "N = 47", "B"),
        ("K = 64", "K = 60", "cannot multiply"),
        ("bits = 4", "weight_prepacked = 1", "prepacked"),
    ],
)
def test_faulty_nodes(old, new, message):
    product = NBits(64, 48)
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(model("float[n, 64] x", f"y = {product.node('x').replace(old, new)}", **product.constants))


def test_in_branches_and_from_dumped_ir(tmp_path):
    product, w = NBits(64, 48, level=4), codes("int8", 64, 48) // 2
    body = f"""y = If(flag) <
        then_branch = a () => (float[n, 48] coded) {{ coded = {product.node("x")} }},
        else_branch = b () => (float[n, 48] bytes) {{ bytes = com.microsoft.DynamicQuantizeMatMul(x, w, scale) }}>"""
    proto, x = model("float[n, 64] x, bool flag", body, w=w, scale=0.01, **product.constants), rows(5, 64)
    onnx.save(proto, tmp_path / "m.onnx")
    pliant.compile(tmp_path / "m.onnx", dump_ir=tmp_path)
    other = {"x": x, "flag": np.asarray(False)}
    for stage in ("0-import", "2-plan", "4-kernel"):
        compiled = pliant.compile(tmp_path / f"{stage}.mlir")
        assert_close(compiled.run({"x": x, "flag": np.asarray(True)})["y"], product(x))
        assert_close(compiled.run(other)["y"], reference_session(proto).run(None, other)[0])
