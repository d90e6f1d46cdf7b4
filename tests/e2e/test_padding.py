"""Padding is not computed where no output depends on it, and whatever the mask holds, no output changes."""

import random
import re

import numpy as np
import onnx
import pytest

import pliant
from accelerators import TARGETS
from bench.deployed import build_export, run_export
from graph_ir import interpret
from onnx_text import assert_same, model, random_feed, reference_session, weights
from padded_models import ATTENTIONS, MASKS, POOLINGS, READERS, WORDS, awkward_feed, encoder, padded_feed
from small_models import cli
from tunings import changed, default_of, entry, write_tuning


def optimized(proto, folder, padding):
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    path = folder / f"{padding}.mlir"
    cli("compile", folder / "model.onnx", "-o", path, "--stop-after", "optimize", "--padding", padding)
    return path


def as_flags(feed, folder):
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
    return [f"--input={name}={folder / name}.npy" for name in feed]


def random_forms(count):
    """Each mask, attention and pooling comes up at least once."""
    chooser = random.Random(0)
    columns = [list(MASKS), [*ATTENTIONS, "plain", "relative", "rotary"], [*POOLINGS, *POOLINGS, *READERS]]
    return list(zip(*(chooser.sample((each * count)[:count], count) for each in columns), strict=True))


@pytest.mark.parametrize(("mask", "attention", "pooling"), random_forms(34))
def test_skipping_changes_no_output(mask, attention, pooling, tmp_path):
    proto, generator = encoder(mask, attention, pooling), np.random.default_rng(list((mask + pooling).encode()))
    skipping, dense = (optimized(proto, tmp_path, padding) for padding in ("skip", "keep"))
    assert ("or_zero" in skipping.read_text()) == (pooling in POOLINGS)
    assert "or_zero" not in dense.read_text()
    feed = list(awkward_feed(generator, generator.integers(5, 12)).values())
    np.testing.assert_array_equal(interpret(skipping, feed)[0], interpret(dense, feed)[0])


def test_two_encoders_whose_axes_have_no_names(tmp_path):
    """Each has its own live positions. Its mask may have one row for the whole batch."""
    proto = onnx.compose.add_prefix(encoder("legacy", shape="?, ?"), "query_")
    other = encoder("causal", "rotary", "first", shape="?, ?").graph
    for field in ("node", "input", "output", "initializer"):
        getattr(proto.graph, field).extend(getattr(other, field))
    skipping, dense = (optimized(proto, tmp_path, padding) for padding in ("skip", "keep"))
    assert skipping.read_text().count("graph.bind") == 2
    query, text = (awkward_feed(np.random.default_rng(0), length) for length in (5, 8))
    for feed in [[*query.values(), *text.values()], [query["ids"], query["mask"][:1], text["ids"][:1], text["mask"]]]:
        for got, expected in zip(interpret(skipping, feed), interpret(dense, feed), strict=True):
            np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (("legacy", "relative", "mean"), {}),
        (("causal", "rotary", "last"), {"host_target": "llvm", "target": "cpu:x86-64-v3"}),
        (("lowest", "microsoft", "first"), {"host_target": "emitc"}),
        *[(("chosen", "plain", "max"), {"target": target}) for target in TARGETS],
    ],
    ids=lambda each: "-".join(each.values() if isinstance(each, dict) else each),
)
def test_kernels_take_any_mask(form, options, tmp_path):
    proto, generator = encoder(*form), np.random.default_rng(0)
    exports = options.get("host_target") == "emitc"
    compiled = pliant.compile(proto, **options, **({"export": tmp_path / "net"} if exports else {}))
    reference = reference_session(proto)
    # OpenCL takes seconds to build each variant of each kernel.
    feeds = [awkward_feed(generator, length) for length in ([19] if options.get("target") in TARGETS else [19, 1, 70])]
    for feed in [*feeds, feeds[0] | {"mask": 0 * feeds[0]["mask"]}]:
        # Adding 1e4 leaves a score few digits.
        is_lowered = (feed["mask"] > 1).any(1) | (feed["mask"] < 1).all(1)
        got, (expected,) = compiled.run(feed)["y"], reference.run(None, feed)
        assert_same(got[~is_lowered], expected[~is_lowered])
        np.testing.assert_allclose(got, expected, rtol=1e-2, atol=2e-2)
    assert len(compiled.run({name: x[:0] for name, x in feeds[0].items()})["y"]) == 0
    if exports:
        answer = run_export([build_export(tmp_path / "net")], tmp_path / "net", compiled.inspect(), feeds[2])
        np.testing.assert_array_equal(answer.outputs[0], compiled.run(feeds[2])["y"])

    feed = padded_feed([[1] * 12] * 7, 19)
    feed["ids"][1, 15] = WORDS
    with pytest.raises(pliant.InputError, match=f"index {WORDS} is out of range.*'words'"):
        compiled.run(feed)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (("lowest", "rotary", "mean"), {}),
        (("legacy", "relative", "mean"), {"padding": "keep"}),
        (("causal", "plain", "last"), {"precision": "bf16"}),
        (("chosen", "plain", "first"), {"target": "cpu:x86-64-v3"}),
    ],
    ids=lambda each: "-".join(each.values() if isinstance(each, dict) else each),
)
def test_a_row_has_the_same_bits_in_any_batch(form, options):
    compiled, generator = pliant.compile(encoder(*form), **options), np.random.default_rng(0)
    assert compiled.inspect()["rows_depend_on_batch"] == []
    rows = [generator.integers(0, WORDS, length) for length in (1, 2, 7, 16, 17, 50, 65, 131)]
    alone = np.concatenate([compiled.run(padded_feed([row], len(row)))["y"] for row in rows])
    for trial in range(12):
        chosen = generator.choice(len(rows), generator.integers(1, 10))
        length = max(len(rows[each]) for each in chosen) + generator.choice([0, 1, 13, 150])
        got = compiled._with(1 + trial % 3).run(padded_feed([rows[each] for each in chosen], length))["y"]
        np.testing.assert_array_equal(got.view(np.uint32), alone[chosen].view(np.uint32))


def test_only_real_positions_are_live(tmp_path):
    """Padding on the left leaves a decoder's first queries with no key, but those are not read."""
    feed = {name: x[:, ::-1].copy() for name, x in padded_feed([[1, 2, 3], [4]], 9).items()}
    (tmp_path / "model.onnx").write_bytes(encoder("causal", "plain", "end").SerializeToString())
    cli("explain", tmp_path / "model.onnx", *as_flags(feed, tmp_path), "--seconds=0.01", "-o", tmp_path / "page.html")
    assert re.search(r'"live":(\d+)', (tmp_path / "page.html").read_text())[1] == "4"


def test_zero_padding(tmp_path):
    proto, feed = encoder("legacy", "plain", "tokens"), awkward_feed(np.random.default_rng(0), 21)
    feed["mask"] = feed["mask"].clip(0, 1)
    compiled = pliant.compile(proto, padding="zero")
    (expected,) = reference_session(proto).run(None, feed)
    assert_same(compiled.run(feed)["y"], expected * np.float32(feed["mask"][..., None]))

    (report,) = compiled.inspect()["padding"]
    assert (report["mask"], report["positions"]) == (["mask"], "batch*seq")
    assert {"q_flat0", "normed0", "down1"} <= set(report["skipped_in"])
    assert "computed_because" not in report
    assert report["live"] not in compiled.inspect()["workspace_bytes"]

    compiled.save(tmp_path / "model.pliant")
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    cli("verify", tmp_path / "model.pliant", "--against", tmp_path / "model.onnx", *as_flags(feed, tmp_path))
    assert "by mask: skipped" in cli("inspect", tmp_path / "model.pliant").stdout


def test_zero_padding_with_a_cache(tmp_path):
    """The mask covers the cache too. What is in the cache stays as it was given."""
    body = """
        _k = MatMul(x, keys)
        _v = MatMul(x, values)
        present_k = Concat<axis = 1>(past_k, _k)
        present_v = Concat<axis = 1>(past_v, _v)
        _kt = Transpose<perm = [0, 2, 1]>(present_k)
        _product = MatMul(x, _kt)
        _shape = Shape(present_k)
        _size = Gather(_shape, step)
        _key = Range(start, _size, step)
        _seen = Gather<axis = 2>(mask, _key)
        _scores = Where(_seen, _product, low)
        _shares = Softmax(_scores)
        _mixed = MatMul(_shares, present_v)
        y = MatMul(_mixed, keys)
    """
    inputs = "float[b, s, 8] x, bool[b, 1, t] mask, float[b, p, 8] past_k, float[b, p, 8] past_v"
    proto = model(inputs, body, keys=weights(8, 8), values=weights(8, 8).T.copy(), low=-np.inf, start=0, step=1)
    assert "has every position" in optimized(proto, tmp_path, "skip").read_text()
    compiled, reference = pliant.compile(proto, padding="zero"), reference_session(proto)
    assert compiled.inspect()["padding"][0]["skipped_in"]
    for past, fresh in [(0, 9), (5, 6), (7, 1)]:
        mask = np.arange(past + fresh) % np.array([99, 2, 3])[:, None, None] < np.array([99, 1, 2])[:, None, None]
        feed = random_feed(proto, {"b": 3, "s": fresh, "p": past, "mask": mask})
        kept = (mask | (np.arange(past + fresh) < past)).transpose(0, 2, 1)
        for got, expected in zip(compiled.run(feed).values(), reference.run(None, feed), strict=True):
            assert_same(got, expected * kept[:, -got.shape[1] :])

    stateful = pliant.compile(proto, padding="zero", state="auto")
    assert stateful.inspect()["padding"][0]["skipped_in"]
    feed = random_feed(proto, {"b": 3, "s": 8, "p": 0, "mask": mask})
    expected, prompt = compiled.run(feed)["y"], {"x": feed["x"], "mask": mask}
    assert_same(stateful.new_state(8).run(prompt)["y"], expected)
    assert_same(stateful.new_state(8).run(prompt, last=2)["y"], expected[:, -2:])


def test_a_dead_query_does_not_reach_a_product_with_the_mask(tmp_path):
    body = """
        _k = MatMul(x, w)
        _kt = Transpose<perm = [0, 2, 1]>(_k)
        _product = MatMul(x, _kt)
        _scores = Where(mask, _product, low)
        _shares = Softmax(_scores)
        _mixed = MatMul(_shares, _k)
        _column = Transpose<perm = [0, 2, 1]>(mask)
        _weights = Cast<to = 1>(_column)
        y = Mul(_mixed, _weights)
    """
    proto = model("float[b, s, 8] x, bool[b, 1, s] mask", body, w=weights(8, 8), low=-1e9)
    feed = random_feed(proto, {"b": 3, "s": 7})
    skipping = optimized(proto, tmp_path, "skip")
    assert "or_zero" in skipping.read_text()
    assert_same(interpret(skipping, list(feed.values()))[0], reference_session(proto).run(None, feed)[0])


def test_an_attention_operator_hides_what_its_mask_says():
    """Its mask is -1e4, and the output reads the padding."""
    body = "y = com.microsoft.Attention<num_heads = 1>(x, w, bias, mask)"
    proto = model("float[b, s, 4] x, int32[b, s] mask", body, w=weights(4, 12), bias=weights(12))
    feed = random_feed(proto, {"b": 1, "s": 3, "mask": [[1, 1, 0]]})
    feed["x"][0, 2] = np.nan
    assert np.isfinite(pliant.compile(proto).run(feed)["y"][0, :2]).all()
    assert np.isnan(pliant.compile(proto, padding="keep").run(feed)["y"]).all()


def test_zero_padding_needs_a_mask():
    with pytest.raises(pliant.CompileError, match="--padding zero needs a mask"):
        pliant.compile(model("float[n, 8] x", "y = MatMul(x, w)", w=weights(8, 8)), padding="zero")


@pytest.mark.parametrize(
    ("pooling", "quantized", "reason"),
    [("tokens", False, "output 'y'"), ("plain_mean", False, "node 'y'"), ("mean", True, "node 'up1'")],
)
def test_what_reads_the_padding_is_named(pooling, quantized, reason, tmp_path):
    text = optimized(encoder(pooling=pooling, quantized=quantized), tmp_path, "skip").read_text()
    assert reason in re.search(r'computed_because = "([^"]*)"', text)[1]
    assert "or_zero" not in text


def test_a_whole_tensors_scale_leaves_out_zeroed_padding():
    proto = encoder(pooling="tokens", quantized=True)
    compiled, row = pliant.compile(proto, padding="zero"), np.arange(9)
    assert {each["node"] for each in compiled.inspect()["rows_depend_on_batch"]} == {"up0", "up1"}
    assert compiled.inspect()["padding"][0]["skipped_in"]
    alone = compiled.run(padded_feed([row], 9))["y"]
    np.testing.assert_allclose(alone, reference_session(proto).run(None, padded_feed([row], 9))[0], atol=0.02)
    np.testing.assert_array_equal(compiled.run(padded_feed([row], 40))["y"][:, :9], alone)


def test_a_tuning_file_made_with_padding_applies(tmp_path):
    proto = encoder(shape="3, 20")
    dense = pliant.compile(proto, padding="keep")
    kernels = {each["signature"]: each for each in dense.inspect()["kernels"] if each["name"][:3] in ("mat", "att")}
    entries = [entry(each, changed(default_of(each), unroll=3)) for each in kernels.values()]
    tuned = pliant.compile(proto, tuning=write_tuning(tmp_path / "tuning.json", *entries))
    assert f"{len(entries)} of {len(entries)} tuning entries applied" in tuned.inspect()["tuning_notes"]
    feed = padded_feed([[1, 2], [3] * 20, [4] * 13], 20)
    assert_same(tuned.run(feed)["y"], dense.run(feed)["y"])
