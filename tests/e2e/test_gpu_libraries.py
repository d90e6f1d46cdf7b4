"""Calls of cuBLASLt and cuDNN. test_mock_cuda.py runs these without a GPU, and there they count the calls too."""

import contextlib
import functools
import itertools
import re

import pytest

import library_models
import pliant
from accelerators import CUDA_TARGETS, IS_MOCKED
from half_models import ROUNDOFF, error_of, kernels_of
from library_models import masked_feed
from onnx_text import random_feed, reference_session, sizes
from padded_models import encoder

pytestmark = pytest.mark.parametrize("target", CUDA_TARGETS)

WHOLE, RIGHT, LEFT, EMPTY = "1" * 20, "1" * 7 + "0" * 13, "0" * 5 + "1" * 15, "0" * 20
HOLES = "1101" * 5


@contextlib.contextmanager
def making(**calls):
    """On the mock, what runs inside must make so many calls of each kind."""
    if not IS_MOCKED:
        yield
        return
    from mock_device import counted

    with counted() as growth:
        yield
    assert {name: growth[name] for name in calls} == calls


def assert_close(compiled, proto, feed, precision, kept=1):
    """Each row of each output by itself, so that a wrong one cannot hide among many."""
    outputs = compiled.run(feed)
    for port, expected in zip(proto.graph.output, reference_session(proto).run(None, feed), strict=True):
        for got, wanted in zip(outputs[port.name], expected * kept, strict=True):
            assert error_of(got, wanted) <= (1e-5 if precision == "f32" else 8 * ROUNDOFF[precision]), port.name


def is_library(kernel):
    return bool(re.search("generator = (cublaslt|cudnn)", kernel["variants"][0]["compilation_info"]))


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_a_product_is_one_call_with_its_views_and_its_epilogue(target, precision):
    proto = library_models.products()
    compiled = pliant.compile(proto, target=target, precision=precision, dim_names="promise")
    for name, body in library_models.PRODUCTS.items():
        nodes = {name, re.search(r"_?(\w+) = (MatMul|Conv)", body)[1]}
        assert any(nodes <= set(each["nodes"]) and is_library(each) for each in compiled.inspect()["kernels"]), name
    for given in sizes("n m h w", (2, 5, 6, 7), (1, 1, 3, 2), (3, 16, 4, 4)):
        with making(matmuls=6, convolutions=6):
            assert_close(compiled, proto, random_feed(proto, given), precision)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_only_a_gelu_of_the_tanh_form_and_in_16_bits_is_the_librarys(target, precision):
    proto = library_models.gelus()
    compiled = pliant.compile(proto, target=target, precision=precision)
    fused = [any(map(is_library, kernels_of(compiled, node))) for node in ("approximate", "spelled", "y")]
    assert fused == [precision == "f16", precision == "f16", False]
    if any(fused):
        assert_close(compiled, proto, random_feed(proto, {"n": 5}), precision)


@functools.cache
def compiled_bert(target, precision, padding):
    proto = library_models.bert(3)
    return proto, pliant.compile(proto, target=target, precision=precision, padding=padding)


@pytest.mark.parametrize("padding", ["keep", "zero"])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_layer_of_bert_is_eight_launches(target, precision, padding):
    proto, compiled = compiled_bert(target, precision, padding)
    kernels = compiled.inspect()["kernels"]
    attending = [number for number, each in enumerate(kernels) if each["name"].startswith("attention")]
    assert [later - earlier for earlier, later in itertools.pairwise(attending)] == [8, 8]
    feed = masked_feed(WHOLE, RIGHT)
    attentions = 3 * (precision == "f16")
    # No kernel takes two launches.
    on_device = sum(each["device"] == "cuda" for each in kernels)
    with making(
        matmuls=12, attentions=attentions, ragged_attentions=attentions * (padding == "zero"), launches=on_device
    ):
        assert_close(compiled, proto, feed, precision, feed["mask"][..., None] if padding == "zero" else 1)


@pytest.mark.parametrize(
    ("padding", "rows", "is_plain"),
    [
        ("keep", (RIGHT, "1" + "0" * 19, WHOLE), True),
        ("keep", (WHOLE, LEFT), False),
        ("keep", (HOLES, RIGHT), False),
        ("keep", (WHOLE, EMPTY), False),
        ("keep", (WHOLE, "12" * 10), False),
        ("keep", ("1" * 15,), False),
        ("zero", (LEFT, HOLES, RIGHT), True),
        ("zero", (WHOLE, EMPTY), False),
    ],
)
def test_cudnn_takes_only_the_masks_that_it_can_express(target, padding, rows, is_plain):
    proto, compiled = compiled_bert(target, "f16", padding)
    feed = masked_feed(*rows)
    kept = feed["mask"][..., None] if padding == "zero" else 1
    with making(attentions=3 * is_plain):
        assert_close(compiled, proto, feed, "f16", kept)


@pytest.mark.parametrize(
    ("mask", "attention", "pooling", "plain", "ragged"),
    [
        ("causal", "rotary", "mean", {RIGHT, LEFT, HOLES}, True),
        ("causal", "plain", "tokens", {RIGHT}, False),
        ("lowest", "relative", "mean", {RIGHT}, False),
    ],
)
def test_causal_masks_rotary_positions_and_biases(target, mask, attention, pooling, plain, ragged):
    proto = encoder(mask, attention, pooling)
    compiled = pliant.compile(proto, target=target, precision="f16")
    for row in (RIGHT, LEFT, HOLES):
        with making(attentions=2 * (row in plain), ragged_attentions=2 * (row in plain and ragged)):
            assert_close(compiled, proto, masked_feed(WHOLE, row), "f16")


def test_an_attention_without_a_mask_sees_the_padding(target):
    proto = library_models.unmasked_then_masked()
    compiled = pliant.compile(proto, target=target, precision="f16")
    for row in (RIGHT, LEFT):
        with making(attentions=2, ragged_attentions=1):
            assert_close(compiled, proto, masked_feed(WHOLE, row), "f16")


def test_a_prompt_after_a_cache_with_grouped_heads(target):
    proto = library_models.decoder()
    compiled = pliant.compile(proto, target=target, precision="bf16")
    for given in sizes("batch seq past", (2, 17, 0), (1, 16, 5), (2, 1, 9)):
        with making(attentions=int(given["seq"] >= 16)):
            assert_close(compiled, proto, random_feed(proto, given), "bf16")
