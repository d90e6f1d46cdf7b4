"""Every instruction with every feed, against the interpreter. The compiler itself lists the cases."""

import functools
import json
from collections import defaultdict

import numpy as np
import onnx
import pytest

import pliant
from bench import deployed
from graph_ir import PLIANT_OPT, interpret
from onnx_text import model
from quantized_models import NBits, codes
from small_models import cli
from tunings import write_tuning

# Each adds instructions to one before it, and is tried on those alone.
TARGETS = {
    "f32": ["x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "aarch64-dotprod", "aarch64-i8mm"],
    "bf16": ["x86-64-v3", "x86-64-v4-bf16"],
}
# A tuning file gives each method of a kernel a range of rows. The depth makes passes of even and odd lengths.
ROWS, DEPTH, COLUMNS = 8, 148, 37


def eighths(*shape):
    """bfloat16 and float16 hold these exactly, and float32 the sums of their products."""
    return np.random.default_rng(shape).integers(-16, 17, shape).astype(np.float32) / 8


def products(precision):
    inputs = f"float[n, {DEPTH}] x, float[1, 18, n, 1] image"
    body = "floats = MatMul(x, w)\n filtered = Conv<pads = [1, 0, 1, 0]>(image, taps)\n"
    constants = {"w": eighths(DEPTH, COLUMNS), "taps": eighths(COLUMNS, 18, 3, 1)}
    if precision == "f32":
        inputs += f", uint8[n, {DEPTH}] u, uint8[1, 20, n, 1] pixels, uint8[n, 48] v"
        body += "_w = Cast<to = 1>(h)\n halves = MatMul(x, _w)\n bytes = MatMulInteger(u, s)\n"
        body += "counted = ConvInteger<pads = [1, 0, 1, 0]>(pixels, signs)\n"
        constants |= {"h": np.float16(eighths(DEPTH, COLUMNS + 1)), "s": codes("int8", DEPTH, COLUMNS)}
        body += "bounded = MatMulInteger(v, small)\n"
        constants["small"] = codes("int8", 48, COLUMNS) // 8
        constants["signs"] = codes("int8", COLUMNS, 20, 3, 1)
        for number, (bits, level) in enumerate([(4, 0), (4, 4), (8, 4)]):
            coded = NBits(DEPTH, COLUMNS + 2 + number, bits, zeros="packed", level=level, name=str(number))
            body += f"coded{number} = {coded.node('x')}\n"
            constants |= coded.constants
    return model(inputs, body, **constants)


def feed_for(ports, rows):
    shapes = {port["name"]: [rows if size == "n" else size for size in port["shape"]] for port in ports}
    return {
        name: codes("uint8", *shape) if name in ("u", "v", "pixels") else eighths(*shape)
        for name, shape in shapes.items()
    }


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """For a precision: the planned IR, all the instructions, and the methods that are new to each target."""

    @functools.cache
    def for_precision(precision):
        folder = tmp_path_factory.mktemp(precision)
        onnx.save(products(precision), folder / "m.onnx")
        cli(
            "compile", folder / "m.onnx", "--precision", precision, "--stop-after", "plan", "-o", folder / "2-plan.mlir"
        )
        targets = [f"cpu:{name}" for name in TARGETS[precision]]
        configure = f"--pliant-stage-configure=target={','.join(targets)}"
        text = deployed.call(
            PLIANT_OPT, folder / "2-plan.mlir", configure, "--pliant-list-methods", "-o", folder / "out"
        )
        lines = [line.split(" ", 1) for line in text.splitlines()]
        rows = sorted(
            (rest.split("; ") for kind, rest in lines if kind == "method"), key=lambda row: targets.index(row[1])
        )
        methods, seen = defaultdict(lambda: defaultdict(list)), set()
        for kernel, target, *method in rows:
            if (kernel, *method) not in seen:
                seen.add((kernel, *method))
                methods[target][kernel].append(method)
        return folder / "2-plan.mlir", {rest for kind, rest in lines if kind == "dot"}, methods

    return for_precision


def variant(number, packing, widening, dot, width):
    config = pliant.LoweringConfig(
        register_tile=(5, 2),
        cache_tile=(10, 2, 16) if packing == "kept" else (10, 16),
        packing=packing,
        prefetch=("left", "right")[number % 2],
        unroll=2,
        widening=widening,
        dot=dot,
    )
    info = pliant.CompilationInfo(config, pliant.TranslationInfo(generator="contraction", vector_width=width))
    return {"when": {"rows": [number * ROWS, (number + 1) * ROWS - 1]}, "compilation_info": str(info)}


def test_every_instruction_is_listed_with_some_feed(listed):
    used = set()
    for precision in TARGETS:
        _, dots, methods = listed(precision)
        used |= {dot for kernels in methods.values() for each in kernels.values() for _, _, dot in each}
    # These need longer sums and taller tiles, and have tests of their own.
    assert dots - used == {"amx_int8", "amx_bf16"}


@pytest.mark.parametrize(("precision", "target"), [(each, f"cpu:{name}") for each in TARGETS for name in TARGETS[each]])
def test_each_method_gives_the_interpreters_answer(precision, target, listed, tmp_path):
    planned, _, methods = listed(precision)
    width = 4 if "aarch64" in target else 8 if "v3" in target else 16
    entries = [
        {
            "signature": kernel,
            "target": target,
            "variants": [variant(n, *method, width) for n, method in enumerate(own)],
        }
        for kernel, own in methods[target].items()
    ]
    artifact = tmp_path / "m.pliant"
    cli("compile", planned, "--target", target, "--tuning", write_tuning(tmp_path / "t.json", *entries), "-o", artifact)
    description = json.loads(cli("inspect", artifact, "--json").stdout)
    chosen = sum(
        "dot = " in each["compilation_info"] for kernel in description["kernels"] for each in kernel["variants"]
    )
    assert chosen == sum(len(each["variants"]) for each in entries)
    command = deployed.aarch64_runner() if "aarch64" in target else [deployed.RUN_RAW]
    for number in range(max(map(len, methods[target].values()))):
        feed = feed_for(description["inputs"], number * ROWS + ROWS - 1 - number % 2)
        try:
            answer = deployed.run_artifact(command, artifact, description, feed)
        except deployed.CommandError as error:
            if "lacks" not in str(error) or "aarch64" in target:
                raise
            pytest.skip(str(error))
        for got, expected in zip(answer.outputs, interpret(planned, list(feed.values())), strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)
