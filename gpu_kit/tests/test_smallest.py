"""The least that uses each of NVRTC, cuBLASLt and cuDNN, so that a failure here names the one at fault."""

import pytest

from accelerators import TARGETS
from gpu_kit import smallest
from onnx_text import assert_matches_reference, model, weights

pytestmark = pytest.mark.parametrize("target", TARGETS)


def test_kernel(target):
    smallest.check(target)


def test_matmul(target):
    assert_matches_reference(model("float[n, 8] x", "y = MatMul(x, w)", w=weights(8, 4)), [{"n": 3}], target=target)


def test_convolution(target):
    proto = model("float[n, 4, 5, 5] x", "y = Conv(x, w)", w=weights(8, 4, 3, 3))
    assert_matches_reference(proto, [{"n": 2}], target=target)
