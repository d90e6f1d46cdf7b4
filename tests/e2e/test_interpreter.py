"""The reference interpreter against NumPy. test_math.py covers its integer functions and casts."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from graph_ir import InterpreterError, Program, interpret


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(len(shape)).integers(-9, 10, shape).astype(dtype)


@pytest.fixture
def apply(tmp_path):
    """Interprets one op, in whose text {0}, {1} and so on are the operands."""

    def run(form, shape, *arrays, dtype=None):
        program = Program()
        operands = [program.input(array.dtype, array.shape) for array in arrays]
        result = program.op(form.format(*operands), operands, shape, dtype)
        return interpret(program.write(tmp_path, [result]), arrays)[0]

    return run


@pytest.fixture
def check(apply):
    def compare(form, expected, *arrays):
        actual = apply(form, expected.shape, *arrays, dtype=expected.dtype)
        np.testing.assert_array_equal(actual, expected, strict=True)

    return compare


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
@pytest.mark.parametrize("order", [[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 2, 3], [0, 1, 3, 2]])
def test_transposes_larger_than_a_block(check, dtype, order):
    x = numbers(37, 5, 3, 71, dtype=dtype)
    check(f"transpose {{0}} {order}", x.transpose(order), x)


def test_views(check):
    x, fill = numbers(4, 9, 20), np.array(7, "float32")
    check("slice {0} from <[3, 1, 2]> by <[-2, 3, 1]>", x[3::-2, 1::3, 2:], x)
    check("broadcast {0}", np.broadcast_to(x[:, :1], (4, 6, 20)), x[:, :1])
    check("pad {0}, {1} low <[1, -2, 0]>", np.pad(x[:, 2:, :19], [(1, 2), (0, 1), (0, 0)], constant_values=7), x, fill)
    check("concat {0}, {1}, {2} along 1", np.concatenate([x, x[:, :2]], 1), x, x[:, :0], x[:, :2])
    check("iota 1", np.broadcast_to(np.arange(3)[:, None], (2, 3, 4)))


@pytest.mark.parametrize("array", [numbers(3, 5) > 0, np.full((2, 9), True), np.full((3, 4), 2.5), numbers(2, 0)])
def test_packed_and_splat_constants(array, tmp_path):
    program = Program()
    [actual] = interpret(program.write(tmp_path, [program.constant(array)]), [])
    np.testing.assert_array_equal(actual, array, strict=True)


def test_any_byte_but_zero_is_true(check):
    flags = np.array([0, 2, 255, 1], "uint8").view(bool)
    check("map and {0}, {1}", np.array([False, True, True, True]), flags, np.full(4, True))
    check("compact {0}", np.array([1, 2, 3]), flags)


def test_gather_counts_from_the_end_and_checks_its_indices(apply, check):
    x, index = numbers(3, 5), np.array([[0, -1], [-5, 4], [2, 2]])
    check("gather {0}[{1}] [0, -1]", np.take_along_axis(x, index, 1), x, index)
    for wrong in (5, -6):
        with pytest.raises(InterpreterError, match=f"index {wrong} is out of range"):
            apply("gather {0}[{1}] [0, -1]", (3, 2), x, np.full((3, 2), wrong))


def test_reductions(check):
    x = numbers(3, 4, 5)
    check("reduce sum {0} [0, 2]", x.sum((0, 2), keepdims=True), x)
    check("reduce sum {0} [0]", np.ones(1, "float32"), np.array([1e9, 1, -1e9], "float32"))
    check("reduce max {0} [1]", np.full((3, 1, 5), -np.inf, "float32"), x[:, :0])
    check("reduce min {0} [0]", np.array([127], "int8"), np.zeros(0, "int8"))
    check("scan product {0} along 1", x.cumprod(1), x)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)], constant_values=-np.inf), 3, 2)
    form = "window max {0} sizes [1, 1, 2] strides [1, 1, 2] dilations [1, 1, 2] low <[0, 0, 1]>"
    check(form, windows[:, :, ::2, ::2].max(-1), x)


def test_contractions(check):
    a, b = numbers(2, 3, 5), numbers(2, 5, 4)
    check("matmul {0}, {1}", a @ b, a, b)
    x, weights = numbers(2, 7, 8, 6), numbers(3, 2, 3, 4)
    patches = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (2, 0), (0, 0)]), (3, 3), (1, 2))[:, ::2, :, :, :, ::2]
    grouped = np.einsum("nhwgcij,ijcgo->nhwgo", patches.reshape(2, 4, 8, 2, 3, 3, 2), weights.reshape(3, 2, 3, 2, 2))
    check(
        "conv {0}, {1} strides [2, 1] dilations [1, 2] low <[1, 2]> groups 2", grouped.reshape(2, 4, 8, 4), x, weights
    )


def test_a_weight_must_be_what_was_imported(apply, tmp_path):
    file = tmp_path / "weights.bin"
    file.write_bytes(bytes(64))
    for offset, reason in [(0, "has changed"), (1, "too short")]:
        with pytest.raises(InterpreterError, match=reason):
            apply(f'constant(#graph.weight<"{file}", {offset}, 1>)', [16], dtype="float32")


CONTROL_FLOW = """
!count = !graph.tensor<i64[]>
!any = !graph.tensor<i64["size"]>
func.func private @ramp(%n: index {pliant.symbol = #graph.dims<["n{-9:9}"]>}) -> !graph.tensor<i64["2*n{-9:9}"]> {
  %ramp = graph.iota 0 : !graph.tensor<i64["2*n{-9:9}"]>
  return %ramp : !graph.tensor<i64["2*n{-9:9}"]>
}
func.func @main(%count: !count {pliant.name = "count"}) -> (!any {pliant.name = "y"}) {
  graph.bind %count to <["n{-9:9}"]> : !count
  graph.check <["n{-9:9}"]> else ["the count is ", ", below 0"] <["n{-9:9}"]>
  %y = graph.if <["mod(n{-9:9}, 2)"]> defines <["size"]> -> !any {
    %n = graph.symbol <["n{-9:9}"]>
    %ramp = func.call @ramp(%n) : (index) -> !graph.tensor<i64["2*n{-9:9}"]>
    graph.yield sizes <["2*n{-9:9}"]> %ramp : !graph.tensor<i64["2*n{-9:9}"]>
  } else {
    %third = graph.dims <["floordiv(-n{-9:9}, 3)"]> : !graph.tensor<i64[1]>
    graph.yield sizes <[1]> %third : !graph.tensor<i64[1]>
  }
  return %y : !any
}
"""


def test_symbols_checks_branches_and_calls(tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(CONTROL_FLOW)
    assert interpret(path, [np.array(3)])[0].tolist() == [0, 1, 2, 3, 4, 5]
    assert interpret(path, [np.array(4)])[0].tolist() == [-2]
    for wrong, message in [(-1, "the count is -1, below 0"), (10, "outside its range"), ([3], r"found int64\[1\]")]:
        with pytest.raises(InterpreterError, match=message):
            interpret(path, [np.array(wrong)])
