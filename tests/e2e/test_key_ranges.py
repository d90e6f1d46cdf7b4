"""A key that a mask hides has no effect on a query, at any length and on every target."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from accelerators import TARGETS
from graph_ir import interpret
from onnx_text import assert_matches_reference, assert_same, model, random_feed, reference_session, sizes
from small_models import cli

INPUTS = "float[b, 2, s, 8] q, float[b, 2, t, 8] k, float[b, 2, t, 20] v, bool[b, 1, 1, t] live, float[b, 1, s, t] bias"
POSITIONS = """
    _kt = Transpose<perm = [0, 1, 3, 2]>(k)
    _shape = Shape(bias)
    _s = Gather(_shape, two)
    _t = Gather(_shape, three)
    _past = Sub(_t, _s)
    _key = Range(start, _t, step)
    _queries = Range(_past, _t, step)
    _query = Unsqueeze(_queries, last)
    _causal = LessOrEqual(_key, _query)
    _age = Sub(_query, _key)
    _recent = Less(_age, width)
    _window = And(_causal, _recent)
    _padded = And(_causal, live)
    _both = And(_window, live)
    _lowered = Where(_padded, zero, lowest)
"""
WIDTH = 5
# How each output's scores are masked. The first has a formula for its range, and the others need a search.
MASKS = {
    "window": "Where(_window, {}, infinite)",
    "padded": "Add({}, _lowered)",
    "both": "Where(_both, {}, lowest)",
    "given": "Add({}, bias)",
}


def masked_attentions(names):
    """Each has queries of its own, since a product that several read would be stored."""
    body = POSITIONS + "".join(
        f"""
        _q_{name} = Mul(q, scale_{name})
        _product_{name} = MatMul(_q_{name}, _kt)
        _scores_{name} = {MASKS[name].format(f"_product_{name}")}
        _weights_{name} = Softmax(_scores_{name})
        y_{name} = MatMul(_weights_{name}, v)
        """
        for name in names
    )
    scales = {f"scale_{name}": 0.3 + 0.1 * number for number, name in enumerate(names)}
    numbers = {"zero": 0.0, "lowest": np.finfo(np.float32).min, "infinite": -np.inf, "width": WIDTH}
    return model(INPUTS, body, start=0, step=1, two=2, three=3, last=[-1], **numbers, **scales)


def case(proto, queries, keys):
    """A feed, and which keys each output's queries see. The rows are padded on the right, padded on the left, with a
    hole wider than the window, and empty."""
    key, query = np.arange(keys), np.arange(keys - queries, keys)[:, None]
    live = np.stack([key < keys - 7, key >= 19, abs(key - keys + 9) > WIDTH, key < 0])[:, None, None]
    causal = key <= query
    window, given = causal & (query - key < WIDTH), live & ((key + query) % 3 > 0)
    bias = np.where(given, np.sin(key), np.finfo(np.float32).min)
    feed = random_feed(proto, {"b": 4, "s": queries, "t": keys, "live": live, "bias": bias})
    return feed, {"window": window, "padded": causal & live, "both": window & live, "given": given}


def runner(proto, target, folder):
    if target != "interpreter":
        compiled = pliant.compile(proto, target=target)
        return lambda feed: list(compiled.run(feed).values())
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    cli("compile", folder / "model.onnx", "-o", folder / "model.mlir", "--stop-after", "optimize")
    return lambda feed: interpret(folder / "model.mlir", list(feed.values()))


@pytest.mark.parametrize("target", ["cpu", "interpreter", *TARGETS])
def test_hidden_keys_have_no_effect(target, tmp_path):
    # OpenCL takes seconds to build each variant of each kernel.
    names = ["window", "padded"] if target in TARGETS else list(MASKS)
    proto = masked_attentions(names)
    run, reference = runner(proto, target, tmp_path), reference_session(proto)
    for queries, keys in [(32, 32), (128, 128), (30, 210)] + [(1, 210)] * (target not in TARGETS):
        feed, sees = case(proto, queries, keys)
        clean = dict(zip(names, run(feed), strict=True))
        for name, expected in zip(names, reference.run(None, feed), strict=True):
            assert_same(clean[name], expected, f"'{name}' at {queries} by {keys}")

        spoilt = [3, keys - 10, keys - 6]
        feed["k"][:, :, spoilt[0]], feed["v"][:, :, spoilt[1]], feed["v"][:, :, spoilt[2]] = np.nan, np.nan, np.inf
        for name, got in zip(names, run(feed), strict=True):
            # A finite mask that covers all of a query's keys hides none of them.
            reached = sees[name][..., spoilt].any(-1) | ~sees[name].any(-1)
            reached = np.broadcast_to(reached, got.shape[:-1])
            assert not np.isfinite(got[reached]).any(), f"'{name}' at {queries} by {keys}"
            np.testing.assert_array_equal(got[~reached], clean[name][~reached], f"'{name}' at {queries} by {keys}")


def assert_no_search(compiled):
    assert [kernel["name"].split("_")[0] for kernel in compiled.inspect()["kernels"]] == ["attention"]


def test_an_operators_window_and_lengths_need_no_search():
    inputs = "float[b, 2, s, 8] q, float[b, 2, t, 8] k, float[b, 2, t, 8] v, int64[b] lengths"
    body = 'y = Attention<is_causal = 1, left_window_size = 4>(q, k, v, "", "", "", lengths)'
    proto = model(inputs, body, opset=25)
    compiled = pliant.compile(proto)
    assert_no_search(compiled)
    feed = random_feed(proto, {"b": 2, "s": 3, "t": 40, "lengths": [40, 17]})
    expected = ReferenceEvaluator(proto).run(None, feed)[0]
    # The second row's queries are its positions 14 to 16.
    for name in "kv":
        feed[name][1, :, :10] = feed[name][1, :, 17:] = np.nan
    assert_same(compiled.run(feed)["y"], expected)


def test_a_triangle_that_is_spelled_out_needs_no_search():
    body = """
        _kt = Transpose<perm = [0, 2, 1]>(k)
        _product = MatMul(q, _kt)
        _square = Shape<start = 1>(_product)
        _ones = ConstantOfShape<value = float[1] {1}>(_square)
        _lower = Trilu<upper = 0>(_ones, shift)
        _hidden = Equal(_lower, zero)
        _mask = Where(_hidden, lowest, zero)
        _scores = Add(_product, _mask)
        _weights = Softmax(_scores)
        y = MatMul(_weights, v)
    """
    inputs = "float[2, s, 8] q, float[2, t, 8] k, float[2, t, 8] v"
    # The first two queries see nothing, and so attend every key alike.
    proto = model(inputs, body, shift=-2, zero=0.0, lowest=np.finfo(np.float32).min)
    assert_no_search(assert_matches_reference(proto, sizes("s t", (1, 1), (2, 50), (70, 40))))
