"""Graphs that ONNX Runtime takes, although their ranks vary or they bend the specification."""

import subprocess

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, random_feed, reference_session, sizes, weights

VARYING_RANKS = """
    _doubled = Add(x, x)
    squeezed = Squeeze(_doubled)
    _size = Size(x)
    _large = Greater(_size, few)
    chosen = If(_large) <
        then_branch = flat () => (row) { row = Reshape(x, all) },
        else_branch = whole () => (same) { same = Neg(x) }>
"""


def varying_ranks():
    return model("float[a, 1, b] x", VARYING_RANKS, few=4, all=[-1])


@pytest.mark.parametrize("options", [{}, {"host_target": "emitc"}, {"target": "opencl"}], ids=str)
def test_an_output_has_the_rank_that_the_run_gives_it(options):
    assert_matches_reference(varying_ranks(), sizes("a b", (2, 3), (1, 3), (7, 1), (1, 1), (0, 1)), **options)


def test_verify_expects_that_rank(tmp_path):
    onnx.save(varying_ranks(), source := tmp_path / "model.onnx")
    command = [pliant._compiler._COMPILER, "verify", source, "--dim=a=1", "--dim=b=1:9"]
    assert subprocess.run(command, check=False).returncode == 0


def test_a_squeeze_without_axes_broadcasts_as_its_rank_says():
    proto = model("float[a, b, 3] x", "_fewer = Squeeze(x) y = Add(x, _fewer)")
    assert_matches_reference(proto, sizes("a b", (2, 4), (1, 4), (4, 1), (1, 1)))


def test_a_squeeze_may_change_the_rank_of_a_branch():
    body = """
        y = If(flag) <
            then_branch = first () => (bare) { bare = Squeeze(x, no_axes) },
            else_branch = second () => (same) { same = Neg(x) }>
    """
    proto = model("float[n, 1] x, bool flag", body, no_axes=np.zeros(0, np.int64))
    assert_matches_reference(proto, sizes("n flag", (3, True), (1, True), (1, False)))


def test_nodes_may_come_in_any_order():
    body = """
        y = If(flag) <
            then_branch = first () => (late) { late = Neg(early) early = Abs(_sum) },
            else_branch = second () => (kept) { kept = Identity(_half) }>
        _sum = Add(_half, x)
        _half = Mul(x, factor)
    """
    compiled = pliant.compile(model("float[n] x, bool flag", body, factor=0.5))
    x = weights(5)
    assert_same(compiled.run({"x": x, "flag": np.array(True)})["y"], -abs(1.5 * x))
    assert_same(compiled.run({"x": x, "flag": np.array(False)})["y"], 0.5 * x)


def test_an_empty_part_of_a_concat_may_have_any_other_sizes():
    body = """
        _old = Relu(past)
        plain = Concat<axis = 1>(_old, x)
        backwards = Concat<axis = 1>(x, past)
        _projected = MatMul(x, w)
        cache = Concat<axis = 1>(past, _projected)
        declared = Concat<axis = 1>(single, x)
    """
    proto = model("float[batch, p, width] past, float[batch, s, 4] x, float[1, q, 4] single", body, w=weights(4, 4))
    shapes = [((2, 3, 4), (2, 1, 4)), ((1, 0, 4), (3, 2, 4)), ((0, 0, 0), (2, 5, 4))]
    runs = [{"past": weights(*past), "x": weights(*x), "single": weights(1, 0, 4)} for past, x in shapes]
    compiled = assert_matches_reference(proto, runs)
    with pytest.raises(pliant.InputError, match="input 'past' has 1 along axis 0"):
        compiled.run(runs[1] | {"past": weights(1, 2, 4)})


def test_a_computed_shape_may_hold_the_special_values():
    body = """
        _sizes = Shape(z)
        _less = Sub(_sizes, one)
        y = Reshape(x, _less)
        _rows = Shape<end = 1>(x)
        _third = Div(_rows, three)
        _thirds = Concat<axis = 0>(_third, rest)
        copied = Reshape(x, _thirds)
    """
    runs = [{"a": 2, "b": 6, "c": c + 1, "d": d + 1} for c, d in [(3, 4), (0, -1), (-1, 2), (0, 0), (2, 0)]]
    assert_matches_reference(model("float[a, b] x, float[c, d] z", body, one=1, three=3, rest=[-1]), runs)


def test_a_filter_may_have_any_size():
    body = """
        plain = Conv(x, w)
        padded = Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>(x, w, bias)
        dilated = Conv<dilations = [1, 2], pads = [0, 3, 1, 5]>(x, w)
        _twice = Concat<axis = 1>(x, x)
        _both = Concat<axis = 0>(w, w)
        grouped = Conv<group = 2>(_twice, _both)
        transposed = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1]>(plain, w)
    """
    proto = model("float[n, c, 9, 12] x, float[k, c, h, v] w, float[k] bias", body)
    assert_matches_reference(proto, sizes("n c k h v", (1, 3, 1, 3, 3), (2, 1, 4, 7, 6), (1, 2, 5, 1, 1)))


def test_batch_normalization_for_each_activation():
    given = {name: weights(3, 2) + shift for shift, name in enumerate(["gain", "shift", "mean"])}
    body = "y = BatchNormalization<spatial = 0>(x, gain, shift, mean, variance)"
    assert_matches_reference(model("float[n, 3, 2] x", body, 8, variance=weights(3, 2) ** 2, **given), [{"n": 4}])


@pytest.mark.parametrize("element", ["uint8", "int8", "int32"])
def test_linear_resizing_of_integers(element):
    body = """
        doubled = Resize<mode = "linear">(x, "", twice)
        uneven = Resize<mode = "linear">(x, "", odd)
    """
    proto = model(f"{element}[1, 2, h, w] x", body, twice=[1.0, 1, 2, 2], odd=[1, 1, 1.7, 0.6])
    compiled, feed = pliant.compile(proto), random_feed(proto, {"h": 5, "w": 9})
    got, (doubled, uneven) = compiled.run(feed), reference_session(proto).run(None, feed)
    assert_same(got["doubled"], doubled)
    assert abs(got["uneven"].astype(int) - uneven).max() <= 1
    if element != "int32":
        assert (compiled.run({"x": np.full_like(feed["x"], 127)})["uneven"] == 127).all()


def test_feeding_an_input_that_has_an_initializer(tmp_path):
    w, x = weights(3, 4), weights(2, 3)
    proto = model("float[n, 3] x, float[3, 4] w, float gain", "_p = MatMul(x, w) y = Mul(_p, gain)", w=w, gain=2.0)
    onnx.save(proto, source := tmp_path / "model.onnx")
    session = pliant.InferenceSession(source)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [(port.name, port.shape) for port in session.get_overridable_initializers()] == [("w", [3, 4]), ("gain", [])]
    assert_same(session.run(None, {"x": x, "gain": [3]})[0], 3 * x @ w)
    assert_same(session.run(None, {"x": x})[0], 2 * x @ w)

    session.model.save(tmp_path / "model.pliant")
    with pytest.raises(pliant.InputError, match=r"compile the model with overrides=\['w'\]"):
        pliant.load(tmp_path / "model.pliant").run({"x": x, "w": -w})
    assert_same(pliant.compile(source, overrides=["w"]).run({"x": x, "w": -w})["y"], -2 * x @ w)

    proto.doc_string = "another model"
    onnx.save(proto, source)
    with pytest.raises(pliant.InputError, match="has changed"):
        session.run(None, {"x": x, "w": -w})
