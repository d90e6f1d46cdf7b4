"""StableHLO input: what jax.export writes, held against JAX itself."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pliant
from onnx_text import weights
from small_models import PLIANT, cli

W = {
    name: weights(*shape) / 8
    for name, shape in {"embed": (50, 32), "qkv": (32, 96), "up": (32, 64), "down": (64, 32)}.items()
}


def assert_matches(function, shapes, *runs, **options):
    """Compiles once. Each run is a tuple of arguments."""
    model = pliant.from_jax(function, *runs[0], shapes=shapes, **options)
    names = [port["name"] for port in model.inspect()["inputs"]]
    for arguments in runs:
        outputs = model.run(dict(zip(names, jax.tree.leaves(arguments), strict=True)))
        for got, expected in zip(outputs.values(), jax.tree.leaves(jax.jit(function)(*arguments)), strict=True):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            slack = 1 if got.itemsize > 2 else 200
            np.testing.assert_allclose(got.astype(float), np.asarray(expected, float), 1e-4 * slack, 2e-5 * slack)
    return model


def transformer(ids):
    x = jnp.asarray(W["embed"])[ids]
    x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (part.reshape(*ids.shape, 4, 8) for part in jnp.split(x @ W["qkv"], 3, -1))
    at = jnp.arange(ids.shape[1])
    scores = jnp.where(at[:, None] >= at, jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8**0.5, -1e30)
    x += jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape)
    return x + jax.nn.gelu(x @ W["up"], approximate=False) @ W["down"]


def test_a_transformer_is_quantised():
    ids = np.arange(14, dtype=np.int32).reshape(2, 7)
    model = pliant.from_jax(transformer, ids, shapes="b, s", precision="int8", calibrate=[(ids,)])
    report = model.inspect()["quantization"]
    assert [layer["precision"] for layer in report["layers"]] == ["int8"] * 3
    (got,) = model.run({"ids": ids}).values()
    assert 1e-3 < np.linalg.norm(got - transformer(ids)) / np.linalg.norm(got) < 0.02


def test_a_transformer_at_three_shapes():
    runs = [(np.arange(b * n, dtype=np.int32).reshape(b, n) % 50,) for b, n in ((2, 7), (1, 1), (3, 40))]
    description = assert_matches(transformer, "batch, seq", *runs).inspect()
    assert description["inputs"] == [{"name": "ids", "dtype": "int32", "shape": ["batch", "seq"]}]
    assert description["outputs"][0]["shape"] == ["batch", "seq", 32]
    assert any(kernel["name"].startswith("attention") for kernel in description["kernels"])


def test_padding_is_skipped():
    def embed(ids, mask):
        x = jnp.asarray(W["embed"])[ids]
        q, k, v = (part.reshape(*ids.shape, 4, 8) for part in jnp.split(x @ W["qkv"], 3, -1))
        x += jax.nn.dot_product_attention(q, k, v, mask=mask[:, None, None]).reshape(x.shape)
        return (x @ W["up"]).mean(1, where=mask[..., None])

    ids = np.arange(33, dtype=np.int32).reshape(3, 11)
    (report,) = assert_matches(embed, "batch, seq", (ids, ids % 4 < 2)).inspect()["padding"]
    assert report["skipped_in"]
    assert "computed_because" not in report


def test_a_cnn_at_three_shapes():
    def cnn(x):
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.nn.relu(lax.conv_general_dilated(x, weights(3, 3, 3, 24), (2, 2), "SAME", dimension_numbers=layout))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x += lax.conv_general_dilated(x, weights(3, 3, 24, 24) / 15, (1, 1), "SAME", dimension_numbers=layout)
        return x.mean((1, 2)) @ weights(24, 10) / 9

    assert_matches(cnn, "n, h, w, 3", *[(weights(*shape, 3),) for shape in ((1, 16, 16), (2, 33, 21), (3, 5, 8))])


def test_sizes_stay_short_through_strided_layers():
    def shrink(x):
        for _ in range(7):
            x = jax.nn.relu(lax.conv_general_dilated(x, weights(3, 3, 3), (2,), "SAME"))
        return x, x.shape[2] % 3

    model = assert_matches(shrink, "1, 3, n", *[(weights(1, 3, n),) for n in (300, 1, 129)])
    assert len(model.inspect()["outputs"][0]["shape"][2]) < 60


def test_a_formula_that_doubles_at_each_step_is_left_to_the_run():
    def tangle(x):
        size = jnp.int32(x.shape[0])
        for step in range(2, 40):
            size = jnp.where(size % step > 1, size + 1, abs(size - step))
        return lax.dynamic_slice(jnp.arange(99), (size,), (1,))

    assert_matches(tangle, "n", *[(weights(n),) for n in (1, 30)])


def running_total(x):
    return lax.scan(lambda total, row: (total + jnp.tanh(row @ weights(6, 6)), total * 2), jnp.zeros(6), x)


FUNCTIONS = {
    "arg": lambda x: (x.argmax(0), x.argmin(1), (x > 0).any(0), (x > -9).all()),
    "sort": lambda x: (jnp.sort(x, 0), jnp.argsort(x, 1), lax.top_k(x, 2), lax.sort((x > 0, x), num_keys=2)),
    "scans": lambda x: (x.cumsum(0), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)),
    "special": lambda x: (
        jax.scipy.special.erf(x),
        jax.scipy.special.gammaln(abs(x) + 1),
        jnp.arctan2(x, -x[::-1]),
        jnp.cbrt(x),
    ),
    "layout": lambda x: (lax.pad(x, 7.0, [(1, -1, 2), (-2, 3, 0)]), jnp.concatenate([x, x.T.reshape(x.shape)])[1::2]),
    "masks": lambda x: (x[:, :, None] > 0) & (weights(6, 30) > 0),
    "repeated": lambda x: x.at[:, np.int32([1, 4, 1, 9])].apply(jnp.sin),
    "scan": running_total,
    "scans_of_several": lambda x: lax.scan(
        lambda c, row: (c + row, (c, c.sum() > 0, row.astype(jnp.bfloat16), x * c)), x[0], x, reverse=True
    ),
    "rows_written_twice_or_never": lambda x: lax.fori_loop(
        3, x.shape[0], lambda i, y: lax.dynamic_update_slice(y, x[i, None, :2] * 3, (i // 2 * 3, i)), -x
    ),
    "rows_read_again": lambda x: lax.fori_loop(
        1, x.shape[0], lambda i, y: lax.dynamic_update_slice(y, y[i - 1, None] + 1, (i, 0)), x
    ),
    "branches": lambda x: (
        lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
        lax.switch(x.shape[0] - 2, [jnp.exp, abs, jnp.negative], x),
    ),
    "while": lambda x: lax.while_loop(lambda y: abs(y).sum() < 500, lambda y: y * 2, x),
    "random": lambda x: x + jax.random.uniform(jax.random.key(3), (6,)),
    "bits": lambda x: (lax.population_count(i := x.view(jnp.int32)), lax.clz(i >> 9), i // (i % 3), x.view(jnp.uint8)),
    "halves": lambda x: (
        x.astype(jnp.bfloat16) * 3 + 1,
        x.astype(jnp.float16) @ weights(6, 4).astype(jnp.float16),
        x @ weights(6, 80).astype(jnp.bfloat16),
    ),
    "pool_gradient": jax.grad(lambda x: (lax.reduce_window(x[0], -jnp.inf, lax.max, (3,), (2,), "SAME") ** 2).sum()),
    "transposed_conv": lambda x: lax.conv_transpose(x[None], weights(3, 6, 4), (2,), "SAME"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_operations_with_a_dynamic_size(name):
    assert_matches(FUNCTIONS[name], "n, 6", *[(weights(n, 6),) for n in (3, 1, 18)])


def test_a_trip_of_a_scan_touches_only_its_own_row():
    description = pliant.from_jax(running_total, weights(3, 6), shapes="n, 6").inspect()
    inside = [
        step["number"] for step in description["dataflow"]["steps"] if step["kind"] == "kernel" and "inside" in step
    ]
    assert max(eval(description["kernels"][number]["bytes"], {"n": 10**6}) for number in inside) < 1000


def test_positions_out_of_range_do_what_they_do_in_jax():
    def index(x, at):
        window = lax.dynamic_slice(x, (at[0], at[1]), (1, 3))
        moved = lax.dynamic_update_slice(x, window * 2, (at[2], at[3]))
        return (
            x[at],
            x.at[at].get(mode="fill"),
            x.at[at].add(1),
            x.at[at, 1].set(5),
            moved,
            jnp.take_along_axis(x.T, at[None], 1),
        )

    assert_matches(index, ["n, 6", None], *[(weights(n, 6), np.int32([2, 40, -1, -90])) for n in (5, 1)])


def test_trees_name_the_ports():
    def function(batch, scale, unused):
        return {"sum": batch["a"] + batch["b"][0], "all": (scale * 2,)}

    x = np.ones(2, np.float32)
    description = assert_matches(function, None, ({"a": x, "b": [x]}, np.float32(2), x)).inspect()
    assert [port["name"] for port in description["inputs"]] == ["batch.a", "batch.b.0", "scale", "unused"]
    assert [port["name"] for port in description["outputs"]] == ["all.0", "sum"]


def test_shape_assertions_are_checked():
    shape = jax.export.symbolic_shape("2*half", constraints=["half <= 4"])
    model = pliant.from_jax(lambda x: x.reshape(2, -1), jax.ShapeDtypeStruct(shape, np.float32))
    np.testing.assert_array_equal(model.run({"x": weights(6)})["output"], weights(6).reshape(2, 3))
    for size, message in ((5, "remainder 1"), (10, "half <= 4"), (0, "Expected value >= 1")):
        with pytest.raises(pliant.InputError, match=message):
            model.run({"x": weights(size)})


@pytest.fixture(scope="module")
def exported():
    shape = jax.export.symbolic_shape("n, 32")
    return jax.export.export(jax.jit(lambda x: jnp.tanh(x @ W["up"])))(jax.ShapeDtypeStruct(shape, np.float32))


@pytest.mark.parametrize("form", ["text.mlir", "WINDOWS.MLIR", "portable.mlirbc"])
def test_files_on_the_command_line(exported, form, tmp_path):
    text = exported.mlir_module()
    contents = {"text.mlir": text.encode(), "WINDOWS.MLIR": text.replace("\n", "\r\n").encode("utf-8-sig")}
    (source := tmp_path / form).write_bytes(contents.get(form, exported.mlir_module_serialized))
    cli("compile", source, "-o", tmp_path / "m.pliant")
    (got,) = pliant.load(tmp_path / "m.pliant").run({"arg0": weights(5, 32)}).values()
    np.testing.assert_allclose(got, exported.call(weights(5, 32)), atol=1e-6)


def test_the_generic_form_needs_no_python(exported, tmp_path, monkeypatch):
    (text := tmp_path / "m.mlir").write_text(exported.mlir_module())
    subprocess.run([sys.executable, "-m", "pliant._stablehlo", text, generic := tmp_path / "m.stablehlo"], check=True)
    monkeypatch.setenv("PLIANT_PYTHON", "/nowhere")
    cli("verify", generic, "--task", "stablehlo-to-executable")
    refusal = subprocess.run([PLIANT, "inspect", text], capture_output=True, text=True, check=False)
    assert (refusal.returncode, "/nowhere" in refusal.stderr) == (1, True)


def test_an_exported_function_takes_options(exported):
    model = pliant.from_jax(exported, dims={"n": (1, 4)}, target="opencl")
    np.testing.assert_allclose(model.run({"arg0": weights(2, 32)})["output"], exported.call(weights(2, 32)), atol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.linalg.cholesky(x) + jnp.fft.fft(x).real, r"operations that Pliant lacks: .*lapack.*fft \(node"),
        (lambda x: x.at[np.zeros(20, int)].apply(jnp.sin), "only with unique_indices"),
    ],
)
def test_what_is_lacking_is_named(function, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.from_jax(function, weights(3, 3))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('"stablehlo.add"(%x)', "too few operands"),
        ('"stablehlo.transpose"(%x) {permutation = array<i64: 4>}', "axis 4 is out of range"),
        ('"stablehlo.slice"(%x) {start_indices = [2], limit_indices = [6], strides = [1]}', "cannot take 2:6:1"),
        ('"stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<= 1>}', "is malformed"),
        ('"stablehlo.reduce"(%x, %x)', "lacks a region"),
        ('"func.call"(%x) {callee = @main}', "nest more than 200 deep"),
        ("stablehlo.nonsense %x", "(?s)cannot read .* as StableHLO: Unable to parse.*line 1, column"),
    ],
)
def test_malformed_operations_are_refused(body, message, tmp_path):
    kind = "tensor<4xf32>"
    operands = ", ".join([kind] * body.count("%x"))
    (source := tmp_path / "m.stablehlo").write_text(
        f"func.func @main(%x: {kind}) -> {kind} {{ %y = {body} : ({operands}) -> {kind}\n return %y : {kind} }}"
    )
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(source)
