"""A key that a mask hides has no effect on a query, at any length and on every target."""

import random
import re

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
NUMBERS = {"start": 0, "step": 1, "two": 2, "three": 3, "last": [-1], "width": WIDTH}
NUMBERS |= {"zero": 0.0, "lowest": np.finfo(np.float32).min, "infinite": -np.inf}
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
    return model(INPUTS, body, **NUMBERS, **scales)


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


def stop_after(stage, proto, folder):
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    cli("compile", folder / "model.onnx", "-o", folder / "model.mlir", "--stop-after", stage)
    return folder / "model.mlir"


def runner(proto, target, folder):
    if target == "interpreter":
        path = stop_after("optimize", proto, folder)
        return lambda feed: interpret(path, list(feed.values()))
    compiled = pliant.compile(proto, target=target)
    return lambda feed: list(compiled.run(feed).values())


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


def test_ranges_are_left_out_of_signatures(tmp_path):
    """Stored tuning files know these kernels by the signatures that they have without ranges."""
    text = stop_after("configure", masked_attentions(MASKS), tmp_path).read_text()
    digests = re.findall(r'signature = "(?:attention|loops int64) .*? (\w+)"', text)
    assert digests == ["592b41ee773e", "df1af0d9f60f", "007de28a5ce4", "21c84d8dfdd7", "1e24bfb5fb93"]


class RandomMasks:
    """Attentions whose masks are random formulas of positions and inputs, applied in the ways that exporters use."""

    def __init__(self, count):
        self.random, self.lines, self.constants = random.Random(0), [], {}
        for number in range(count):
            scores = self.masked("_product")
            scores = self.masked(scores) if self.random.random() < 0.3 else scores
            shares = self.node("Softmax", scores)
            self.lines.append(f"y{number} = MatMul({shares}, v)")

    def node(self, operator, *inputs):
        for each in inputs:
            if not isinstance(each, str):
                self.constants.setdefault(repr(each), (f"c{len(self.constants)}", each))
        names = [each if isinstance(each, str) else self.constants[repr(each)][0] for each in inputs]
        self.lines.append(f"_n{len(self.lines)} = {operator}({', '.join(names)})")
        return f"_n{len(self.lines) - 1}"

    def condition(self, depth):
        node, pick = self.node, self.random.choice
        compare, offset = pick(["Less", "LessOrEqual", "Greater", "GreaterOrEqual"]), pick([0, 1, -1, 3, -4, 20])
        leaves = [
            lambda: node(compare, node("Sub", "_key", "_query"), pick([offset, 2**63 - 1])),
            lambda: node(compare, node("Add", "_query", offset), "_key"),
            lambda: node(compare, pick(["_key", "_query"]), "lengths"),
            lambda: pick(["live", "stretched"]),
        ]
        branches = [
            lambda: node("Not", self.condition(depth - 1)),
            lambda: node(pick(["And", "And", "Or"]), self.condition(depth - 1), self.condition(depth - 1)),
        ]
        return pick(leaves + branches * 2 * depth)()

    def masked(self, scores):
        node, mask, hidden = self.node, self.condition(2), self.random.choice([-np.inf, -3e38, -1e30])
        ways = [
            lambda: node("Where", mask, scores, hidden),
            lambda: node("Where", mask, hidden, scores),
            lambda: node("Add", node("Where", mask, hidden, 0.0), scores),
            lambda: node("Sub", scores, node("Mul", node("Cast<to = 1>", mask), 1e32)),
            lambda: node("Max", node("Add", scores, node("Where", mask, 0.0, hidden)), -3e38),
        ]
        return self.random.choice(ways)()


def test_random_masks_keep_their_meaning(tmp_path):
    masks = RandomMasks(100)
    body = POSITIONS + "_product = MatMul(q, _kt) \n" + "\n".join(masks.lines)
    inputs = INPUTS + ", bool[b, 1, 1, u] stretched, int64[b, 1, 1, 1] lengths"
    proto = model(inputs, body, **NUMBERS, **dict(masks.constants.values()))
    path, reference = stop_after("optimize", proto, tmp_path), reference_session(proto)
    assert path.read_text().count(" where %") == path.read_text().count("graph.attention") > 80
    for given in sizes("s t u", (7, 11, 11), (9, 9, 1)):
        feed = random_feed(proto, given | {"b": 3, "lengths": np.reshape([0, 5, 20], (3, 1, 1, 1))})
        for got, expected in zip(interpret(path, list(feed.values())), reference.run(None, feed), strict=True):
            assert_same(got, expected)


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
