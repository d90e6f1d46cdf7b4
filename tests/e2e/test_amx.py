"""The kernels for AMX: on the CPU's own tiles if it has them, and elsewhere on an emulator of their machine code."""

import ctypes
import json
import re

import numpy as np
import onnx
import pytest

import pliant
from accelerators import run_python
from onnx_text import model, random_feed, reference_session
from small_models import cli
from test_dots import eighths
from test_precision import FLAGS, ROOT
from tunings import changed, default_of, entry, write_tuning

AMX = "cpu:x86-64-v4-amx"
# ONNX's operators, and the types of their operands.
KINDS = {"amx_int8": ("MatMulInteger", "ConvInteger", "uint8"), "amx_bf16": ("MatMul", "Conv", "float")}
ROUNDING = re.compile(r'%(\w+) = llvm.call_intrinsic "llvm.x86.avx512bf16.cvtneps2bf16.512"\((%\w+)\).*')
# It drops the lower half, which is 0 in all the numbers here.
PORTABLE_ROUNDING = (
    r"""%halves\1 = llvm.bitcast \2 : vector<16xf32> to vector<32xbf16>
    %\1 = vector.shuffle %halves\1, %halves\1 """
    + f"{list(range(1, 32, 2))} : vector<32xbf16>, vector<32xbf16>"
)


def numbers(dtype, *shape):
    limits = None if dtype == "float" else np.iinfo(dtype)
    return (
        np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape, dtype) if limits else eighths(*shape)
    )


def products(dot):
    """They have part of a panel, a single panel, a sum of several spans, and taps that reach into the padding."""
    matmul, conv, left = KINDS[dot]
    body = f"""
        wide = {matmul}(x, w)
        long = {matmul}(z, narrow)
        filtered = {conv}<pads = [1, 0, 1, 1], strides = [1, 2], group = 2>(image, taps)
    """
    shapes = {"w": (192, 75), "narrow": (8256, 9), "taps": (40, 64, 3, 2)}
    constants = {name: numbers("int8" if left == "uint8" else left, *shape) for name, shape in shapes.items()}
    return model(f"{left}[n, 192] x, {left}[3, 8256] z, {left}[1, 128, n, 3] image", body, **constants)


def without_avx512(proto, folder, **options):
    """The same kernels, with their vectors left for LLVM to split in two."""
    onnx.save(proto, folder / "m.onnx")
    pliant.compile(folder / "m.onnx", target=[AMX, "cpu:x86-64-v4"], dump_ir=folder, **options)
    text = (folder / "4-kernel.mlir").read_text().replace(AMX, "cpu:x86-64-v3")
    (folder / "narrow.mlir").write_text(ROUNDING.sub(PORTABLE_ROUNDING, text))
    return pliant.compile(folder / "narrow.mlir")


def check_products(dot, folder):
    proto, options = products(dot), {"precision": "bf16" if dot == "amx_bf16" else "f32"}
    # From 40 rows on, the tiles and the passes are as small as they can be.
    kernels = pliant.compile(proto, target=AMX, **options).inspect()["kernels"]
    small = {"register_tile": (16, 1), "cache_tile": (32, 16), "dot": dot}
    entries = [
        entry(kernel, ({"rows": [40, 1000]}, changed(default_of(kernel), **small)))
        for kernel in kernels
        if "contraction" in kernel["compilation_info"] and "?" in kernel["signature"]
    ]
    options["tuning"] = write_tuning(folder / "t.json", *entries)
    if "amx_tile" in FLAGS:
        compiled, emulator = pliant.compile(proto, target=AMX, **options), None
    else:
        compiled = without_avx512(proto, folder, **options)
        compiled.save(folder / "m.pliant")
        compiled = pliant.load(folder / "m.pliant", max_cpu="cpu:x86-64-v3", threads=2)
        emulator = ctypes.CDLL(ROOT / "build/lib/libemulated_amx.so")
    for rows in (1, 16, 19, 39, 70):
        shapes = {name: x.shape for name, x in random_feed(proto, {"n": rows}).items()}
        feed = {name: numbers(KINDS[dot][2], *shape) for name, shape in shapes.items()}
        for got, expected in zip(compiled.run(feed).values(), exactly(proto, feed), strict=True):
            np.testing.assert_array_equal(got, expected)
    if emulator:
        assert emulator.count_products() > 1000
        assert not emulator.holds_tiles()


def exactly(proto, feed):
    """ONNX Runtime saturates sums of unsigned by signed bytes on some CPUs, but never those of unsigned ones."""
    shifted = onnx.ModelProto.FromString(proto.SerializeToString())
    for tensor in shifted.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            unsigned = onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(unsigned, tensor.name))
    shifted.graph.initializer.append(onnx.numpy_helper.from_array(np.array(128, np.uint8), "middle"))
    for node in shifted.graph.node:
        node.input.extend(["", "middle"] if "Integer" in node.op_type else [])
    return reference_session(shifted).run(None, feed)


@pytest.mark.parametrize("dot", KINDS)
def test_products_are_exact(dot, tmp_path):
    script = f"import pathlib, test_amx; test_amx.check_products('{dot}', pathlib.Path('{tmp_path}'))"
    run_python("-c", script, PYTHONPATH=f"{ROOT}:{pliant.__path__[0]}/..")


def test_it_is_taken_only_by_name_and_never_alone(tmp_path):
    proto = model("uint8[n, 64] x", "y = MatMulInteger(x, w)", w=np.ones((64, 32), np.int8))
    onnx.save(proto, tmp_path / "m.onnx")

    def targets(*names):
        cli("compile", tmp_path / "m.onnx", *(f"--target={name}" for name in names), "-o", tmp_path / "m.pliant")
        return [each["name"] for each in json.loads(cli("inspect", tmp_path / "m.pliant", "--json").stdout)["targets"]]

    assert AMX not in targets("cpu", "cpu:x86-64-all")
    assert targets(AMX) == [AMX, "cpu:x86-64-v4-vnni"]
    assert targets(AMX, "cpu:x86-64-v3") == [AMX, "cpu:x86-64-v3"]
    # Linux refuses the tiles to a process that has a signal stack too small for them.
    script = f"""if True:
        import ctypes, numpy, pliant
        stack = ctypes.create_string_buffer(8192)
        assert ctypes.CDLL(None).sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(stack), 0, len(stack)), None) == 0
        loaded = pliant.load("{tmp_path}/m.pliant")
        print(loaded.target, loaded.run({{"x": numpy.ones((3, 64), "uint8")}})["y"].min())
    """
    assert run_python("-c", script).split() == ["cpu:x86-64-v3", "64"]
