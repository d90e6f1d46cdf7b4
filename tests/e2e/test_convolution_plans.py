"""How networks of convolutions are planned: algorithms, depth-first pairs, concats and layouts."""

import re

import numpy as np
import pytest

import pliant
from onnx_text import model, random_feed, reference_session, sizes, weights

IMAGES = sizes("n h w", (1, 1, 1), (1, 4, 5), (3, 7, 7), (1, 30, 41), (0, 3, 3))


def filters(**shapes):
    return {name: weights(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))) for name, shape in shapes.items()}


def checked(proto, tmp_path, runs=IMAGES, **options) -> list[dict]:
    """Holds it against the reference, and against itself on more threads. Returns the kernels."""
    pliant.compile(proto, **options).save(tmp_path / "model.pliant")
    alone, shared = (pliant.load(tmp_path / "model.pliant", threads=threads) for threads in (1, 3))
    for given in runs:
        feed = random_feed(proto, given)
        got, expected = alone.run(feed)["y"], reference_session(proto).run(["y"], feed)[0]
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, atol=5e-5, err_msg=str(given))
        np.testing.assert_array_equal(shared.run(feed)["y"], got)
    return alone.inspect()["kernels"]


def generators(kernel: dict) -> list[str]:
    return [re.search(r"generator = (\w+)", variant["compilation_info"])[1] for variant in kernel["variants"]]


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("pads", ["1, 1, 1, 1", "2, 0, 0, 3"])
def test_the_algorithm_is_chosen_by_size_where_there_is_room_for_all(pads, target, tmp_path):
    body = f"_a = Conv(x, large) \n _b = Conv(_a, back) \n _c = Conv<pads = [{pads}]>(_b, small) \n y = Relu(_c)"
    proto = model(
        "float[n, 100, h, w] x", body, **filters(large=(900, 100, 1, 1), back=(27, 900, 1, 1), small=(70, 27, 3, 3))
    )
    kernels = checked(proto, tmp_path, target=target)
    assert ["contraction", "winograd", "winograd"] in map(generators, kernels)


def test_the_forms_of_the_weights_keep_to_their_budget(tmp_path):
    constants = filters(w=(256, 256, 3, 3))
    kernels = checked(
        model("float[n, 256, h, v] x", "y = Conv<pads = [1, 1, 1, 1]>(x, w)", **constants),
        tmp_path,
        sizes("n h v", (1, 9, 12)),
    )
    assert ["winograd"] in map(generators, kernels)
    assert (tmp_path / "model.pliant").stat().st_size < 2.5 * constants["w"].nbytes


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Conv(x, pointwise)", "Conv<group = 40, pads = [1, 1, 1, 1]>(_b, depthwise)"),
        (
            "Conv(x, pointwise)",
            "Conv<group = 40, pads = [2, 1, 2, 1], strides = [2, 2], dilations = [2, 1]>(_b, depthwise)",
        ),
        (
            "Conv<pads = [1, 1, 1, 1]>(x, full)",
            "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(_b)",
        ),
        ("Conv(x, pointwise)", "MaxPool<kernel_shape = [1, 1], strides = [3, 3]>(_b)"),
    ],
)
def test_a_convolution_runs_line_by_line_with_the_stencil_after_it(first, second, target, tmp_path):
    constants = filters(pointwise=(40, 10, 1, 1), full=(40, 10, 3, 3), depthwise=(40, 1, 3, 3))
    body = f"_a = {first} \n _b = Tanh(_a) \n _c = {second} \n y = Neg(_c)"
    kernels = checked(
        model("float[n, 10, h, w] x", body, **constants), tmp_path, [*IMAGES, {"n": 2, "h": 90, "w": 70}], target=target
    )
    assert [generators(kernel) for kernel in kernels if {"a", "c"} <= set(kernel["nodes"])] == [["depth_first"]]


def test_convolutions_write_their_parts_of_a_concat(tmp_path):
    body = """
        _a = Conv(x, first)
        _left = Conv(_a, narrow)
        _b = Conv(_a, wide)
        _right = Relu(_b)
        _joined = Concat<axis = 1>(_left, _a, _right)
        y = Conv(_joined, last)
    """
    constants = filters(first=(20, 4, 1, 1), narrow=(7, 20, 1, 1), wide=(33, 20, 1, 1), last=(5, 60, 1, 1))
    kernels = checked(model("float[n, 4, h, w] x", body, **constants), tmp_path)
    assert [kernel["name"].split("_")[0] for kernel in kernels if "joined" in kernel["nodes"]] == [
        "conv",
        "map",
        "conv",
    ]


def test_a_concat_of_products_may_be_an_output(tmp_path):
    body = "_a = MatMul(x, u) \n _b = MatMul(x, v) \n y = Concat<axis = 1>(_a, _b)"
    assert len(checked(model("float[n, 9] x", body, u=weights(9, 17), v=weights(9, 5)), tmp_path)) == 2


@pytest.mark.parametrize(
    "between",
    [
        "_z = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 0]>(_a, square)",
        '_z = Resize<mode = "nearest">(_a, , twice)',
        '_z = Resize<mode = "linear">(_a, , twice)',
        "_z = GroupNormalization<num_groups = 4>(_a, gains, gains)",
        "_s = Shape(_a) \n _g = Reshape(_a, groups) \n"
        "_i = InstanceNormalization(_g, four, four) \n _z = Reshape(_i, _s)",
    ],
)
def test_the_channels_stay_last_between_convolutions(between, tmp_path):
    constants = filters(first=(24, 24, 1, 1), square=(24, 24, 3, 3))
    constants.update(twice=[1.0, 1, 2, 2], gains=weights(24), four=weights(4), groups=[0, 4, -1])
    proto = model("float[n, 24, h, w] x", f"_a = Conv(x, first) \n {between} \n y = Conv(_z, first)", **constants)
    inner = checked(proto, tmp_path, IMAGES[1:4])[1:-1]
    assert not any(
        kernel["shape"][:2] == ["n", 24] or "vector_axis" in kernel["compilation_info"]
        for kernel in inner
        if "h" in str(kernel["shape"])
    )
