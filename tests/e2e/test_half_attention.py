"""Attention's products in bfloat16. The portable instruction stands in for AVX-512's, whose order of sums it has."""

import functools
import subprocess

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import model, random_feed
from small_models import cli
from test_precision import rounded
from tunings import changed, default_of, entry, write_tuning

DEPTH, WIDTH = 18, 21


def attention(keys="s"):
    body = """
        _kt = Transpose<perm = [0, 1, 3, 2]>(k)
        _product = MatMul(q, _kt)
        _scores = Where(sees, _product, hidden)
        _weights = Softmax(_scores)
        y = MatMul(_weights, v)
    """
    inputs = f"float[b, 2, s, {DEPTH}] q, float[b, 2, {keys}, {DEPTH}] k, float[b, 2, {keys}, {WIDTH}] v"
    return model(f"{inputs}, bool[b, 1, s, {keys}] sees", body, hidden=-np.inf)


def with_dot(proto, dot, folder, precision="bf16"):
    options = {"target": "cpu:x86-64-v3", "precision": precision, "dim_names": "promise"}
    kernel = next(each for each in pliant.compile(proto, **options).inspect()["kernels"] if "attention" in each["name"])
    info = changed(default_of(kernel), dot=dot, packing="scratch", cache_tile=(12, 15))
    return pliant.compile(proto, tuning=write_tuning(folder / "t.json", entry(kernel, info)), **options)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return with_dot(attention(), "bf16", tmp_path_factory.mktemp("halves"))


def feed_of(length):
    """The rows see all keys, a window that starts at odd and even keys, and keys with holes."""
    key, query = np.arange(length), np.arange(length)[:, None]
    masks = [key + query >= 0, (key <= query) & (key > query - 20), ((key + query) % 3 > 0) | (key == query)]
    return random_feed(attention(), {"b": 3, "s": length, "sees": np.stack(masks)[:, None]})


@pytest.mark.parametrize("length", [1, 8, 37, 70])
def test_only_the_factors_are_rounded(compiled, length):
    feed = feed_of(length)
    scores = np.where(feed["sees"], rounded(feed["q"]) @ rounded(feed["k"]).swapaxes(2, 3), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    errors = abs(compiled.run(feed)["y"] - rounded(weights) @ rounded(feed["v"]) / weights.sum(-1, keepdims=True))
    # A weight near a tie may round the other way.
    assert np.quantile(errors, 0.95) < 1e-5
    assert errors.max() < 1e-2


def test_hidden_keys_change_no_bit(compiled):
    feed = feed_of(53)
    clean = compiled.run(feed)["y"].copy()
    feed["k"][1:, :, 5], feed["v"][1:, :, 8], feed["v"][1:, :, 47] = np.nan, np.nan, np.inf
    reached = np.broadcast_to(feed["sees"][1:, ..., [5, 8, 47]].any(-1), clean[1:].shape[:-1])
    got = compiled.run(feed)["y"][1:]
    assert not np.isfinite(got[reached]).any()
    assert not reached.all()
    np.testing.assert_array_equal(got[~reached], clean[1:][~reached])


def test_a_row_has_the_same_bits_alone_and_padded(compiled):
    feed = feed_of(70)
    feed["sees"][..., 37:] = False
    alone = {name: np.ascontiguousarray(x[2:, :, :37, : 37 if name == "sees" else None]) for name, x in feed.items()}
    np.testing.assert_array_equal(compiled.run(alone)["y"], compiled.run(feed)["y"][2:, :, :37])


@pytest.mark.parametrize(("keys", "precision"), [("s", "f32"), ("t", "bf16")])
def test_f32_and_other_keys_are_never_rounded(keys, precision, tmp_path):
    with pytest.raises(pliant.CompileError, match="needs dot = multiply_add, not bf16"):
        with_dot(attention(keys), "bf16", tmp_path, precision)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_instruction_is_used_where_a_target_has_it(precision, tmp_path):
    onnx.save(attention(), tmp_path / "m.onnx")
    compile_to = functools.partial(cli, "compile", tmp_path / "m.onnx", "--precision", precision, "--export")
    compile_to(tmp_path / "e", "--target=cpu:x86-64-v4-bf16", "--dim-names=promise")
    assert "vdpbf16ps" in subprocess.check_output(["objdump", "-d", *(tmp_path / "e").rglob("*.o")], text=True)
