"""Fourier transforms, determinants, losses, quantisation and random numbers."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes, weights


@pytest.mark.parametrize(
    ("declared", "lengths"), [("n", [2, 7, 96, 10007]), (400, [400]), (4096, [4096]), (202, [202])]
)
def test_fourier_transforms(declared, lengths):
    body = """
        forward = DFT(z)
        back = DFT<inverse = 1>(forward)
        _real = Slice(z, zero, one, two)
        half = DFT<onesided = 1>(_real)
    """
    compiled = pliant.compile(model(f"double[2, {declared}, 2] z", body, zero=[0], one=[1], two=[2]))
    for length in lengths:
        z = weights(2, length, 2).astype(np.float64)
        forward, back, half = (y.view(complex)[..., 0] for y in compiled.run({"z": z}).values())
        np.testing.assert_allclose(forward, np.fft.fft(z.view(complex)[..., 0]), atol=1e-10)
        np.testing.assert_allclose(back, z.view(complex)[..., 0], atol=1e-12)
        np.testing.assert_allclose(half, np.fft.rfft(z[..., 0]), atol=1e-10)


def test_a_spectrogram():
    body = "_window = HannWindow(length)\ny = STFT(x, step, _window)"
    assert_matches_reference(model("float[b, n, 1] x", body, length=16, step=5), sizes("b n", (1, 16), (2, 103)))


def test_the_phase_of_a_negative_mean_is_on_onnx_runtimes_side_of_the_cut():
    body = """
        _long = STFT(x, step, twenty)
        _short = STFT(x, step, sixteen)
        _both = Concat<axis = 2>(_long, _short)
        _means = Gather<axis = 2>(_both, firsts)
        is_above = Greater(_means, zero)
    """
    windows = {"twenty": np.ones(20, np.float32), "sixteen": np.ones(16, np.float32)}
    proto = model("float[1, 20, 1] x", body, step=5, firsts=[0, 11], zero=0.0, **windows)
    assert_matches_reference(proto, [{"x": weights(1, 20, 1) / 10 - 1}])


def test_determinants_and_losses():
    body = """
        det = Det(square)
        _labels = Abs(raw)
        loss, logits = SoftmaxCrossEntropyLoss<ignore_index = 3>(x, _labels, weight)
        each = NegativeLogLikelihoodLoss<reduction = "none">(x, _labels)
    """
    proto = model("float[b, n, n] square, float[b, 10, n] x, int64[b, n] raw", body, weight=abs(weights(10)))
    compiled = assert_matches_reference(proto, sizes("b n", (1, 1), (3, 6)))
    with pytest.raises(pliant.InputError, match="a label is 10"):
        compiled.run({"square": weights(1, 1, 1), "x": weights(1, 10, 1), "raw": np.int64([[10]])})


def test_quantized_products_are_exact():
    body = """
        q, scale, zero = DynamicQuantizeLinear(x)
        product = MatMulInteger(q, w, zero, centre)
        back = DequantizeLinear(q, scale, zero)
        _image = Unsqueeze(q, first)
        slid = ConvInteger<pads = [1, 1, 1, 1]>(_image, filter, zero)
    """
    constants = {
        "w": np.uint8(abs(weights(40, 9)) * 60),
        "centre": np.uint8(7),
        "filter": np.uint8(abs(weights(2, 1, 3, 3)) * 60),
    }
    assert_matches_reference(model("float[n, 40] x", body, first=[0, 1], **constants), sizes("n", (1,), (13,)))


def test_packed_blocks():
    formats = {
        32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17},
        64: {"q2_0": 18, "nvfp4": 36},
        128: {"q1_0": 18},
        256: {
            "q2_k": 84,
            "q3_k": 110,
            "q4_k": 144,
            "q5_k": 176,
            "q6_k": 210,
            "q8_k": 292,
            "iq4_xs": 136,
            "tq1_0": 54,
            "tq2_0": 66,
        },
    }
    blocks = [(name, elements, size) for elements, members in formats.items() for name, size in members.items()]
    body = "\n".join(
        f'{name} = DequantizePacked<format = "gguf:{name}", shape = [9, {n}]>(x{name})' for name, n, _ in blocks
    )
    proto = model(", ".join(f"uint8[n{name}] x{name}" for name, _, _ in blocks), body, opset=29)
    feed = {f"x{name}": np.random.default_rng(size).integers(0, 256, 9 * size, np.uint8) for name, _, size in blocks}
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(proto).run(None, feed)
    for (name, got), right in zip(pliant.compile(proto).run(feed).items(), expected, strict=True):
        np.testing.assert_allclose(got, right, rtol=1e-5, err_msg=name)


def test_random_numbers_have_their_distributions():
    body = """
        uniform = RandomUniformLike<low = 2.0, high = 4.0, seed = 1.0>(chance)
        normal = RandomNormalLike<mean = 1.0, scale = 3.0, seed = 2.0>(chance)
        coin = Bernoulli<seed = 3.0>(chance)
        die = Multinomial<sample_size = 100000, seed = 4.0>(logits)
    """
    compiled = pliant.compile(model("float[n] chance", body, logits=np.log(np.float32([[1, 3, 1e-30, 4]]))))
    uniform, normal, coin, die = compiled.run({"chance": np.full(100_000, 0.25, np.float32)}).values()
    assert 2 <= uniform.min() < 2.001 < 3.999 < uniform.max() <= 4
    measured = [uniform.mean(), normal.mean(), normal.std(), (abs(normal - 1) < 3).mean(), coin.mean()]
    np.testing.assert_allclose(measured, [3, 1, 3, 0.6827, 0.25], rtol=0.03)
    np.testing.assert_allclose(np.bincount(die[0]) / die.size, [1 / 8, 3 / 8, 0, 4 / 8], atol=0.01)


def test_only_a_seed_makes_runs_repeat():
    body = """
        free = RandomNormal<shape = [8]>()
        twin = RandomNormal<shape = [8]>()
        seeded = Loop(trips, yes) <body = b (int64 i, bool go) => (on, row) {
            on = Identity(go)
            row = RandomUniform<shape = [8], seed = 5.0>()
        }>
    """
    compiled = pliant.compile(model("int64 trips", body, yes=True))
    first, second = (compiled.run({"trips": np.int64(2)}) for _ in range(2))
    assert_same(first["seeded"], second["seeded"])
    assert len({row.tobytes() for row in (first["free"], first["twin"], second["free"], *first["seeded"])}) == 5
