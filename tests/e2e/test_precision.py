"""--precision bf16, and models that were saved in 16 bits."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16

import pliant
from accelerators import run_python
from bench import deployed
from onnx_text import model, random_feed, reference_session, sizes, weights
from small_models import cli, layers
from tunings import changed, default_of, entry, infos_of, write_tuning

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
ROOT = Path(__file__).parents[2]
EMULATOR = ROOT / "build/lib/libemulated_bf16.so"
PLAIN = {"precision": "bf16", "target": "cpu:x86-64-v3"}


def rounded(array):
    return array.astype(bfloat16).astype(np.float32)


def product(depth, columns):
    return f"float[n, {depth}] x", "y = MatMul(x, w)", (depth, columns), sizes("n", (0,), (1,), (5,), (40,), (301,))


def conv(attributes, *shape, channels=None):
    runs = sizes("n h w_", (1, 4, 4), (2, 13, 11))
    return f"float[n, {channels or shape[1]}, h, w_] x", f"y = Conv<{attributes}>(x, w)", shape, runs


# Each is linear in x, so rounding x beforehand is rounding the left operand.
CASES = {
    "small": product(18, 7),
    "kept": product(96, 200),
    "passes": product(4100, 90),
    "transposed": ("float[34, n] x", "y = Gemm<transA = 1, transB = 1>(x, w)", (20, 34), sizes("n", (1,), (70,))),
    "batched": ("float[3, n, 32] x", "y = MatMul(x, w)", (3, 32, 24), sizes("n", (1,), (70,))),
    "pointwise": conv("strides = [2, 2]", 40, 32, 1, 1),
    "padded": conv("pads = [1, 1, 1, 1], strides = [2, 1]", 40, 22, 3, 3),
    "contiguous": conv("strides = [2, 2]", 20, 16, 2, 3),
    "grouped": conv("group = 2, pads = [0, 2, 0, 2], dilations = [1, 2]", 36, 18, 1, 3, channels=36),
}


def assert_rounds(run, name, rounds_rows=lambda feed: False):
    inputs, body, shape, runs = CASES[name]
    proto = model(inputs, body, w=rounded(weights(*shape)))
    for given in runs:
        feed = random_feed(proto, given)
        (expected,) = reference_session(proto).run(None, {"x": rounded(feed["x"]) if rounds_rows(feed) else feed["x"]})
        np.testing.assert_allclose(run(feed)["y"], expected, rtol=1e-4, atol=3e-4, strict=True)


def source_of(name):
    inputs, body, shape, _ = CASES[name]
    return model(inputs, body, w=weights(*shape))


@pytest.mark.parametrize("name", CASES)
def test_without_the_instructions_only_weights_are_rounded(name, tmp_path):
    pliant.compile(source_of(name), precision="bf16", target="cpu:x86-64-all").save(tmp_path / "m.pliant")
    for level in ("cpu:x86-64-v4", "cpu:x86-64-v3"):
        assert_rounds(pliant.load(tmp_path / "m.pliant", max_cpu=level).run, name)


@pytest.mark.parametrize("widening", ["registers", "scratch", "none"])
@pytest.mark.parametrize("name", CASES)
def test_every_widening_with_short_passes_and_blocks(name, widening, tmp_path):
    kernel = next(k for k in pliant.compile(source_of(name), **PLAIN).inspect()["kernels"] if k["factors"] != "float32")
    info = changed(default_of(kernel), widening=widening, cache_tile=(12, 16), prefetch="right", unroll=2)
    compiled = pliant.compile(source_of(name), tuning=write_tuning(tmp_path / "t.json", entry(kernel, info)), **PLAIN)
    assert_rounds(compiled.run, name, lambda _: widening == "none")


@pytest.mark.skipif(
    "avx512_bf16" not in FLAGS and not {"avx512_vnni", "cpuid_fault"} <= FLAGS,
    reason="this CPU can neither run nor emulate the bfloat16 instructions",
)
def test_the_instructions_are_chosen_at_load(tmp_path):
    script = f"""if True:
        import ctypes, pliant, test_precision as t
        if "avx512_bf16" not in t.FLAGS:
            ctypes.CDLL("{EMULATOR}")
        for name in t.CASES.keys() - {{"passes"}}:
            compiled = pliant.compile(t.source_of(name), precision="bf16", target="cpu:x86-64-all")
            assert compiled.target == "cpu:x86-64-v4-bf16"
            t.assert_rounds(compiled.run, name, lambda _: True)
        compiled.save("{tmp_path}/m.pliant")
        print(pliant.load("{tmp_path}/m.pliant", max_cpu="cpu:x86-64-v4-vnni").target)
    """
    assert run_python("-c", script, PYTHONPATH=ROOT).strip() == "cpu:x86-64-v4"


def test_the_generated_code_has_the_instructions(tmp_path):
    onnx.save(source_of("kept"), tmp_path / "m.onnx")
    cli("compile", tmp_path / "m.onnx", "--precision=bf16", "--target=cpu:x86-64-v4-bf16", "--export", tmp_path / "e")
    code = subprocess.check_output(["objdump", "-d", *(tmp_path / "e").rglob("*.o")], text=True)
    assert re.search(r"vdpbf16ps .*zmm", code)
    assert re.search(r"vcvtneps2bf16\w? ", code)


def test_on_arm(tmp_path):
    compiled = pliant.compile(source_of("kept"), precision="bf16", target="cpu:aarch64")
    compiled.save(artifact := tmp_path / "m.pliant")
    runner, description = deployed.aarch64_runner(), compiled.inspect()
    assert_rounds(lambda feed: {"y": deployed.run_artifact(runner, artifact, description, feed).outputs[0]}, "kept")


def test_gate_and_up_stay_one_kernel(tmp_path):
    body = "_g = MatMul(x, gate) \n _u = MatMul(x, up) \n y = Mul(_g, _u)"
    gate, up, x = weights(64, 80), weights(80, 64).T, weights(50, 64)
    proto = model("float[n, 64] x", body, gate=gate, up=up)
    (kernel,) = pliant.compile(proto, **PLAIN).inspect()["kernels"]
    for widening, left in (("scratch", x), ("none", rounded(x))):
        tuning = write_tuning(tmp_path / "t.json", entry(kernel, changed(default_of(kernel), widening=widening)))
        got = pliant.compile(proto, tuning=tuning, **PLAIN).run({"x": x})["y"]
        np.testing.assert_allclose(got, (left @ rounded(gate)) * (left @ rounded(up)), rtol=1e-4, atol=1e-3)


def test_special_weights_round_as_they_should():
    w = np.zeros((16, 16), np.float32)
    w[0, :8] = [np.inf, -np.inf, 1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, 1e-30, 0, 0]
    w.view(np.uint32)[0, 6:8] = [0x7F800001, 0xFFFFFFFF]
    got = pliant.compile(model("float[n, 16] x", "y = MatMul(x, w)", w=w), **PLAIN).run({"x": np.ones((1, 16), "f")})
    np.testing.assert_array_equal(
        got["y"][0, :8], [np.inf, -np.inf, 1, 1 + 2**-6, np.inf, rounded(w[0, 5]), *[np.nan] * 2]
    )


def test_short_sums_odd_sums_and_activations_stay_exact():
    body = "angles = MatMul(at, rates) \n odd = MatMul(x, w) \n own = Gemm<transB = 1>(x, x) \n ids = Gather(table, i)"
    constants = {"rates": weights(1, 32), "w": weights(33, 20), "table": weights(90, 2)}
    proto = model("float[n, 1] at, float[n, 33] x, int64[n] i", body, **constants)
    feed = random_feed(proto, {"n": 9})
    compiled = pliant.compile(proto, precision="bf16")
    for got, expected in zip(compiled.run(feed).values(), pliant.compile(proto).run(feed).values(), strict=True):
        np.testing.assert_array_equal(got, expected)
    assert compiled.target != "cpu:x86-64-v4-bf16"


def language_model(dtype, softmax="_shares = Softmax(_scores)"):
    body = f"""
        _x = Gather(table, ids)
        _q = MatMul(_x, wq)
        _k = MatMul(_x, wk)
        _v = MatMul(_x, wv)
        _kt = Transpose<perm = [0, 2, 1]>(_k)
        _scores = MatMul(_q, _kt)
        {softmax}
        _mixed = MatMul(_shares, _v)
        y = Add(_mixed, _x)
    """
    shapes = {"table": (900, 256), "wq": (256, 128), "wk": (256, 128), "wv": (256, 256)}
    arrays = {name: np.roll(weights(*shape), i) / (16 if i else 1) for i, (name, shape) in enumerate(shapes.items())}
    return model("int64[b, n] ids", body, **{name: rounded(array).astype(dtype) for name, array in arrays.items()})


def saved_size(compiled, folder):
    compiled.save(folder / "m.pliant")
    return (folder / "m.pliant").stat().st_size


def test_weights_and_tables_take_half_the_room(tmp_path):
    proto = language_model(np.float32)
    assert saved_size(pliant.compile(proto, **PLAIN), tmp_path) < 0.55 * saved_size(pliant.compile(proto), tmp_path)


@pytest.mark.parametrize("casts", [False, True])
@pytest.mark.parametrize(("dtype", "number"), [(np.float16, 10), (bfloat16, 16)])
def test_a_model_in_16_bits_stays_small_and_fuses_as_in_f32(dtype, number, casts, tmp_path):
    wide = f"_wide = Cast<to = 1>(_scores) \n _s = Softmax(_wide) \n _shares = Cast<to = {number}>(_s)"
    narrow, plain = pliant.compile(language_model(dtype, *[wide] * casts)), pliant.compile(language_model(np.float32))
    assert saved_size(narrow, tmp_path) < 0.6 * saved_size(plain, tmp_path)
    names = [[re.sub(r"_\d+", "", k["name"]) for k in each.inspect()["kernels"]] for each in (narrow, plain)]
    assert names[0] == names[1]
    for length in (1, 7, 90):
        feed = {"ids": np.arange(length)[None] * 7}
        got = narrow.run(feed)["y"]
        assert got.dtype == dtype
        np.testing.assert_allclose(got.astype("f"), plain.run(feed)["y"], rtol=2**-8, atol=2e-4)


@pytest.mark.parametrize(
    ("options", "fields", "message"),
    [
        ({}, {"widening": "scratch"}, "needs widening = registers, not scratch"),
        (PLAIN, {"packing": "scratch"}, "needs packing = constant, not scratch"),
    ],
)
def test_illegal_widenings_are_named(options, fields, message, tmp_path):
    (kernel,) = pliant.compile(source_of("kept"), **options).inspect()["kernels"]
    tuning = write_tuning(tmp_path / "t.json", entry(kernel, changed(default_of(kernel), **fields)))
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(source_of("kept"), tuning=tuning, **options)


def test_verify_profile_and_tune(tmp_path):
    onnx.save(layers(), source := tmp_path / "m.onnx")
    cli("compile", source, "--precision=bf16", "-o", artifact := tmp_path / "m.pliant")
    report = json.loads(cli("verify", artifact, "--against", source, "--json").stdout)
    assert report["rtol"] == 0.1
    assert 1e-3 < max(sample["error"] for sample in report["samples"]) < 0.1
    profile = json.loads(cli("bench", artifact, "--dim", "rows=1", "--profile", "--json", "--runs=1").stdout)
    assert max(kernel["bytes"] for kernel in profile["kernels"]) == 256 * (2 * 256 + 8)
    cli("tune", source, "--precision=bf16", "--at=rows=30", "--budget=3", "-o", tuning := tmp_path / "t.json")
    tuned = pliant.compile(source, precision="bf16", tuning=tuning)
    assert {info.lowering_config.packing for k in tuned.inspect()["kernels"] for info in infos_of(k)} >= {"constant"}
    cli("verify", source, "--precision=bf16", "--tuning", tuning)
