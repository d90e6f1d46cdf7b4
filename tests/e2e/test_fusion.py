"""What becomes one kernel, and which symbols it is given."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, model, sizes, weights

ROWS = sizes("m n", (3, 40), (1, 1), (17, 16), (2, 131))


def only_kernel(compiled: pliant.Model) -> dict:
    (kernel,) = compiled.inspect()["kernels"]
    return kernel


@pytest.mark.parametrize(
    ("inputs", "size", "runs"),
    [
        ("int64[1] n", "Identity(n)", sizes("n", ([0],), ([1],), ([37],))),
        ("float[n] x", "Shape(x)", sizes("n", (0,), (1,), (37,))),
    ],
)
def test_a_causal_mask_is_one_kernel_whose_only_input_is_its_size(inputs, size, runs):
    body = f"""
        _size = {size}
        _square = Concat<axis = 0>(_size, _size)
        _ones = ConstantOfShape<value = float[1] {{1}}>(_square)
        _upper = Trilu(_ones)
        _shape = Concat<axis = 0>(front, _square)
        mask = Expand(_upper, _shape)
    """
    kernel = only_kernel(assert_matches_reference(model(inputs, body, front=[1, 1]), runs))
    assert kernel["free_symbols"] == ["n"]
    assert "upper" in kernel["nodes"]


def test_a_size_that_is_only_part_of_a_sum_is_free():
    body = "joined = Concat<axis = 1>(a, b) \n y = Neg(joined)"
    proto = model("float[m, m] a, float[m, n] b", body)
    joined, negated = assert_matches_reference(proto, [*ROWS, {"m": 2, "n": 0}], dim_names="promise").inspect()[
        "kernels"
    ]
    assert (joined["free_symbols"], negated["free_symbols"]) == ([], ["n"])


@pytest.mark.parametrize(
    "body",
    [
        "_top = Tanh(x) \n _left = Sin(_top) \n _right = Exp(_top) \n y = Mul(_left, _right)",
        "y = Softmax<axis = 1>(x)",
        "y = Softmax<axis = 0>(x)",
        "y = LogSoftmax<axis = 0>(x)",
        "_sum = Add(x, x) \n y = LayerNormalization(_sum, v, v)",
    ],
)
def test_one_kernel_with_no_free_symbols(body):
    kernel = only_kernel(assert_matches_reference(model("float[m, n] x, float[n] v", body), ROWS))
    assert kernel["free_symbols"] == []


@pytest.mark.parametrize("activation", ["Relu", "Gelu", "Sigmoid"])
def test_a_matmul_takes_its_bias_and_activation(activation):
    body = f"_product = MatMul(x, w) \n _biased = Add(_product, bias) \n y = {activation}(_biased)"
    proto = model("float[m, n, 24] x", body, w=weights(24, 70), bias=weights(70))
    assert only_kernel(assert_matches_reference(proto, ROWS))["nodes"] == ["product", "biased", "y"]


@pytest.mark.parametrize(("last", "kernels"), [("Identity(_up)", 1), ("Transpose<perm = [1, 0, 2]>(_up)", 2)])
def test_gate_and_up_are_one_kernel_if_they_meet_at_the_same_element(last, kernels):
    body = f"_gate = MatMul(x, g) \n _up = MatMul(x, u) \n _v = {last} \n _s = Sigmoid(_gate) \n y = Mul(_s, _v)"
    proto = model("float[m, m, 24] x", body, g=weights(24, 70), u=weights(70, 24).T)
    assert len(assert_matches_reference(proto, ROWS, dim_names="promise").inspect()["kernels"]) == kernels


def test_a_dynamic_size_that_turns_out_to_be_one_broadcasts():
    proto = model("float[a, b] x, float[c, d] y", "sum = Add(x, y)")
    rows = [(3, 40, 3, 40), (1, 40, 3, 1), (3, 1, 1, 40), (1, 1, 5, 17), (0, 1, 1, 3), (2, 0, 2, 1)]
    compiled = assert_matches_reference(proto, sizes("a b c d", *rows))
    with pytest.raises(pliant.InputError, match="node 'sum'"):
        compiled.run({"x": np.zeros((2, 3), np.float32), "y": np.zeros((2, 4), np.float32)})


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    steps = [f"_v{step + 1} = Sin(_v{step})" for step in range(450)]
    proto = model("float[n] x", "\n".join(["_v0 = Neg(x)", *steps, "y = Neg(_v450)"]))
    assert len(assert_matches_reference(proto, sizes("n", (19,))).inspect()["kernels"]) == 3
