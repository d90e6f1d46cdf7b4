"""Sizes as values: the chains that exporters write, sizes from data, and branches."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes

SMALL = {"zero": 0, "one": 1, "two": 2, "front": [0], "rest": [-1]}


def nodes_in_kernels(compiled: pliant.Model) -> set[str]:
    return {node for kernel in compiled.inspect()["kernels"] for node in kernel["nodes"]}


def test_shape_chains_leave_no_kernel():
    body = """
        _shape = Shape(x)
        _batch = Gather(_shape, zero)
        _narrow = Cast<to = 6>(_batch)
        _wide = Cast<to = 7>(_narrow)
        _batches = Unsqueeze(_wide, front)
        _tail = Slice(_shape, after_first, beyond)
        _area = ReduceProd(_tail)
        _half = Div(_area, two)
        _target = Concat<axis = 0>(_batches, _half, rest)
        _pairs = Reshape(x, _target)
        _rank = Shape(_target)
        _ones = ConstantOfShape<value = int64[1] {1}>(_rank)
        _unset = Equal(_target, rest)
        _spread = Where(_unset, _ones, _target)
        _twos = Expand(gain, _spread)
        y = Mul(_pairs, _twos)
    """
    proto = model("float[a, b, 6] x", body, **SMALL, after_first=[1], beyond=[2**63 - 1], gain=2.0)
    compiled = assert_matches_reference(proto, sizes("a b", (2, 5), (1, 1)))
    described = compiled.inspect()
    assert len(described["kernels"]) == 1
    assert nodes_in_kernels(compiled) <= {"pairs", "twos", "y"}
    assert described["outputs"][0]["shape"] == ["a", "3*b", 2]


@pytest.mark.parametrize("source", ["int64[1] n", "float[n] x"])
def test_a_mask_needs_only_its_size(source):
    size = "Identity(n)" if source.endswith(" n") else "Shape(x)"
    body = f"""
        _size = {size}
        _square = Concat<axis = 0>(_size, _size)
        _ones = ConstantOfShape<value = float[1] {{1}}>(_square)
        _lower = Trilu<upper = 0>(_ones)
        _shape = Concat<axis = 0>(unit, unit, _size, _size)
        mask = Expand(_lower, _shape)
    """
    runs = [{"n": [n] if source.endswith(" n") else n} for n in (0, 1, 37)]
    (kernel,) = assert_matches_reference(model(source, body, unit=[1]), runs).inspect()["kernels"]
    assert kernel["free_symbols"] == ["n"]


def test_arithmetic_on_sizes_keeps_integer_semantics():
    body = """
        _size = Size(x)
        signed = Sub(_size, five)
        quotient = Div(signed, two)
        floored = Mod(signed, minus_three)
        truncated = Mod<fmod = 1>(signed, minus_three)
        _large = Mul(signed, hundred)
        wrapped = Cast<to = 3>(_large)
        unsigned = Cast<to = 2>(_large)
        truth = Cast<to = 9>(signed)
        below = Less(signed, zero)
        both = And(truth, below)
        chosen = Where(both, quotient, _large)
        _real = Cast<to = 1>(_size)
        _root = Sqrt(_real)
        _side = Cast<to = 7>(_root)
        counted = Range(zero, _side, one)
    """
    proto = model("float[n] x", body, **SMALL, five=5, minus_three=-3, hundred=100)
    assert_matches_reference(proto, sizes("n", [0], [1], [2], [5], [9], [26]))


def test_a_size_from_data_is_checked():
    proto = model("int64[2] shape", "y = ConstantOfShape(shape)")
    compiled = assert_matches_reference(proto, sizes("shape", [[2, 3]], [[0, 1]]))
    with pytest.raises(pliant.InputError, match=r"the shape \[2, -1\] has a negative size"):
        compiled.run({"shape": np.int64([2, -1])})


@pytest.mark.parametrize("bounds", [(1, 3), (3, 3)])
def test_value_bounds_are_checked(bounds):
    compiled = pliant.compile(model("int64[1] n", "y = ConstantOfShape(n)"), value_bounds={"n": bounds})
    assert compiled.run({"n": np.int64([3])})["y"].shape == (3,)
    with pytest.raises(pliant.InputError, match="4"):
        compiled.run({"n": np.int64([4])})


def test_options_fix_sizes_and_inputs():
    proto = model("float[n, m] x, int64[1] axes", "y = ReduceSum(x, axes)")
    compiled = pliant.compile(proto, dims={"n": 2}, constants={"axes": np.int64([1])})
    assert_same(compiled.run({"x": np.ones((2, 3), np.float32)})["y"], np.float32([[3], [3]]))
    assert [port["shape"] for port in compiled.inspect()["inputs"]] == [[2, "m"]]


def test_unnamed_dimensions_are_independent_and_names_are_opaque():
    proto = model("float[?, -1] x, float[a, b] y", "z = Concat<axis = 0>(x, y)")
    proto.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "past + seq"
    x, y = np.ones((2, 3), np.float32), np.zeros((1, 3), np.float32)
    assert_same(pliant.compile(proto).run({"x": x, "y": y})["z"], np.concatenate([x, y]))


def test_branches_with_different_sizes():
    body = """
        _total = ReduceSum<keepdims = 0>(x)
        _positive = Greater(_total, nought)
        _picked, same = If(_positive) <
            then_branch = found () => (row, doubled) {
                above = Greater(x, nought)
                row = Compress(x, above)
                doubled = Add(x, x)
            },
            else_branch = nested () => (inner, copy) {
                inner = If(flag) <
                    then_branch = twice () => (joined) { joined = Concat<axis = 0>(x, x) },
                    else_branch = once () => (negated) { negated = Neg(x) }
                >
                copy = Identity(x)
            }
        >
        y = Exp(_picked)
    """
    runs = sizes("x flag", ([3, -1, 2], True), ([-3, 1], True), ([-3, 1], False), ([], True))
    assert_matches_reference(model("float[n] x, bool flag", body, nought=0.0), runs)


def test_a_faulty_branch_fails_only_when_it_runs():
    body = """
        y = If(flag) <
            then_branch = bad () => (folded) { folded = Reshape(x, four) },
            else_branch = good () => (negated) { negated = Neg(x) }
        >
    """
    compiled = pliant.compile(model("float[3] x, bool flag", body, four=[4]))
    x = np.float32([1, 2, 3])
    with pytest.raises(pliant.InputError, match=r"cannot reshape \[3\] to \[4\]"):
        compiled.run({"x": x, "flag": np.array(True)})
    assert_same(compiled.run({"x": x, "flag": np.array(False)})["y"], -x)


def test_a_known_condition_imports_one_branch():
    body = """
        _width = Shape<start = 1>(x)
        _thin = Equal(_width, one)
        y = If(_thin) <
            then_branch = thin () => (squeezed) { squeezed = Squeeze(x, rest) },
            else_branch = wide () => (same) { same = Relu(x) }
        >
    """
    compiled = pliant.compile(model("float[n, 1] x", body, **SMALL))
    assert_same(compiled.run({"x": np.float32([[1], [-2]])})["y"], np.float32([1, -2]))


def test_dead_nodes_make_no_checks():
    compiled = pliant.compile(model("float[n] x", "_unused = Reshape(x, four)\ny = Neg(x)", four=[4]))
    assert_same(compiled.run({"x": np.float32([1])})["y"], np.float32([-1]))


def test_a_branch_whose_own_branches_both_fail():
    body = """
        y = If(outer) <
            then_branch = doomed () => (either) {
                either = If(inner) <
                    then_branch = first () => (p) { p = Reshape(x, four) },
                    else_branch = second () => (q) { q = Gather(x, four) }
                >
            },
            else_branch = good () => (_reused) { _reused = Neg(x) }
        >
        _dead = Abs(x)
        _reused = Neg(_dead)
    """
    compiled = pliant.compile(model("float[3] x, bool outer, bool inner", body, four=[4]))
    feed = {"x": np.float32([1, 2, 3]), "inner": np.array(True)}
    with pytest.raises(pliant.InputError, match=r"cannot reshape \[3\] to \[4\]"):
        compiled.run({**feed, "outer": np.array(True)})
    assert_same(compiled.run({**feed, "outer": np.array(False)})["y"], -feed["x"])
