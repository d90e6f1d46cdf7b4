"""Byte products without VNNI: sums in 16 bits where the weights allow it, and patches for the weights that do not."""

import re

import numpy as np
import pytest

import pliant
from bench import deployed
from graph_ir import Program
from onnx_text import model
from quantized_models import centred, codes, convolved
from tunings import changed, default_of, entry, write_tuning

AVX2 = "cpu:x86-64-v3"


def normal(deviation, *shape):
    """With a few runs of extremes, which no bound allows."""
    generator = np.random.default_rng(shape)
    w = np.clip(generator.normal(0, deviation, shape).round(), -128, 127).astype(np.int8)
    for axis in (-2, 1):
        np.moveaxis(w, axis, 0)[:8, ..., 0], np.moveaxis(w, axis, 0)[-4:, ..., -1] = 127, -128
    return w


def compiled_with_notes(proto, folder, target=AVX2, **options):
    """Also the steps that each product sums in 16 bits, and its number of patches."""
    compiled = pliant.compile(proto, target=target, dump_ir=folder, **options)
    found = re.findall(r"pliant.patches = \[(\d+), (\d+)\]", (folder / "3-configure.mlir").read_text())
    return compiled, [(int(steps), int(patches)) for steps, patches in found]


def matmul(w):
    return model(f"uint8[{'2, ' * (w.ndim - 2)}n, {w.shape[-2]}] x", "y = MatMulInteger(x, w)", w=w)


def assert_exact(compiled, w, rows=(1, 7, 131)):
    for count in rows:
        x = codes("uint8", *w.shape[:-2], count, w.shape[-2])
        x[..., -1, :] = 255
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], centred(x, 0) @ centred(w, 0))


@pytest.mark.parametrize("steps", [1, 2, 4])
@pytest.mark.parametrize("excess", [0, 1])
def test_the_bound_is_exact(steps, excess, tmp_path):
    """Every sum of 16 bits is as large as it may be, or one of each sign is a little larger."""
    w = np.full((2048, 512), 64 // steps, np.int8)
    w[:, 1::2] *= -1
    w[37, 4] += excess
    w[130, 9] -= excess
    compiled, notes = compiled_with_notes(matmul(w), tmp_path)
    assert notes == [(steps, 2 * excess)]
    assert_exact(compiled, w, (1, 13))


@pytest.mark.parametrize(("deviation", "shape"), [(10, (4096, 70)), (22, (2, 328, 45)), (30, (1204, 500))])
def test_patched_matmuls_are_exact_and_hold_their_weights_once(deviation, shape, tmp_path):
    w = normal(deviation, *shape)
    compiled, ((_, patches),) = compiled_with_notes(matmul(w), tmp_path)
    assert patches > 0
    assert_exact(compiled._with(3), w)
    compiled.save(tmp_path / "m.pliant")
    assert w.size < 200_000 or (tmp_path / "m.pliant").stat().st_size < 1.4 * w.size


@pytest.mark.parametrize(
    ("shape", "attributes", "zero"),
    [
        ((40, 48, 3, 3), "<pads = [1, 1, 1, 1], strides = [1, 2]>", 0),
        ((33, 20, 2, 3), "<pads = [0, 2, 1, 0]>", 77),
        ((84, 40, 3, 1), "<group = 2, dilations = [2, 1], pads = [2, 0, 2, 0]>", 0),
    ],
)
def test_patched_convolutions_are_exact(shape, attributes, zero, tmp_path):
    w, channels = normal(15, *shape).clip(-40, 40), shape[1] * (2 if "group" in attributes else 1)
    w[::5, :4, 0, 0], w[-1, -2:, -1, -1] = 127, -128
    proto = model(f"uint8[n, {channels}, h, 9] x", f"y = ConvInteger{attributes}(x, w, z)", w=w, z=np.uint8(zero))
    compiled, ((_, patches),) = compiled_with_notes(proto, tmp_path)
    assert patches > 0
    for batch, height in ((1, 3), (2, 14)):
        x = codes("uint8", batch, channels, height, 9)
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], convolved(centred(x, zero), w, attributes))


def test_layers_that_share_a_kernel_have_patches_of_their_own(tmp_path):
    w = {"a": normal(25, 256, 64), "b": np.ones((256, 64), np.int8)}
    proto = model("uint8[n, 256] x", "ya = MatMulInteger(x, a)\n yb = MatMulInteger(x, b)", **w)
    compiled, ((_, patches),) = compiled_with_notes(proto, tmp_path)
    assert patches > 0
    x = codes("uint8", 9, 256)
    for name, got in zip(w, compiled.run({"x": x}).values(), strict=True):
        np.testing.assert_array_equal(got, centred(x, 0) @ centred(w[name], 0))


@pytest.mark.parametrize(
    ("width", "fields"),
    [
        (8, {"register_tile": (7, 3), "cache_tile": (21, 16), "epilogue": "direct", "order": "columns"}),
        (8, {"widening": "scratch", "cache_tile": (10, 32)}),
        (8, {"packing": "scratch", "prefetch": "none"}),
        (2, {"register_tile": (3, 3)}),
        (2, {"register_tile": (1, 3)}),
        (16, {"register_tile": (2, 1)}),
    ],
)
def test_any_configuration_takes_the_patches(width, fields, tmp_path):
    w = normal(20, 320, 52)
    (kernel,) = pliant.compile(matmul(w), target=AVX2).inspect()["kernels"]
    info = changed(default_of(kernel), **fields)
    info = pliant.CompilationInfo(info.lowering_config, info.translation_info.replace(vector_width=width))
    tuning = write_tuning(tmp_path / "t.json", entry(kernel, info))
    compiled, ((_, patches),) = compiled_with_notes(matmul(w), tmp_path / "ir", tuning=tuning)
    assert patches > 0
    assert_exact(compiled, w, (1, 47))


def test_targets_share_the_patches_unless_one_needs_none(tmp_path):
    w = normal(20, 320, 52)
    assert compiled_with_notes(matmul(w), tmp_path, "cpu:x86-64-all")[1] == []
    compiled, ((_, patches),) = compiled_with_notes(matmul(w), tmp_path, ["cpu:x86-64-v4", AVX2, "cpu:aarch64"])
    assert patches > 0
    assert_exact(compiled, w)
    compiled.save(artifact := tmp_path / "m.pliant")
    x = codes("uint8", 11, 320)
    answer = deployed.run_artifact(deployed.aarch64_runner(), artifact, compiled.inspect(), {"x": x})
    np.testing.assert_array_equal(answer.outputs[0], centred(x, 0) @ centred(w, 0))


@pytest.mark.parametrize(("start", "length", "kernels"), [(0, 96, 1), (0, 67, 2), (2, 96, 2)])
def test_rows_that_are_cut_short_are_read_in_place(start, length, kernels, tmp_path):
    program, w = Program(), normal(20, 64, 40)
    x = program.input(np.uint8, ["n", length])
    cut = program.op(f"slice {x} from <[0, {start}]> by <[1, 1]>", [x], ["n", 64])
    weights = program.constant(w)
    y = program.op(f"matmul {cut}, {weights}", [cut, weights], ["n", 40], np.int32)
    compiled, given = pliant.compile(program.write(tmp_path, [y])), codes("uint8", 21, length)
    assert len(compiled.inspect()["kernels"]) == kernels
    (got,) = compiled.run(program.feed([given])).values()
    np.testing.assert_array_equal(got, centred(given[:, start : start + 64], 0) @ centred(w, 0))
