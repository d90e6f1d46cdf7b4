"""The least that uses each of NVRTC, cuBLASLt, cuDNN and graphs, so that a failure here names the one at fault."""

import numpy as np
import pytest

import pliant
from accelerators import CUDA_TARGETS, IS_MOCKED, TARGETS, run_python
from gpu_kit import smallest
from library_models import bert, masked_feed
from onnx_text import model, random_feed, reference_session, weights

pytestmark = pytest.mark.parametrize("target", TARGETS)

ATTENTION = """
    _q = MatMul(x, wq)
    _k = MatMul(x, wk)
    _v = MatMul(x, wv)
    _kt = Transpose<perm = [0, 1, 3, 2]>(_k)
    _scores = MatMul(_q, _kt)
    _shares = Softmax(_scores)
    _mixed = MatMul(_shares, _v)
    y = MatMul(_mixed, wq)
"""
MODELS = {
    "matmul": model("float[n, 64] x", "y = MatMul(x, w)", w=weights(64, 32)),
    "convolution": model("float[n, 16, 5, 5] x", "y = Conv(x, w)", w=weights(16, 16, 3, 3)),
    "attention": model(
        "float[2, 2, n, 64] x", ATTENTION, **dict(zip(("wq", "wk", "wv"), weights(3, 64, 64) / 16, strict=True))
    ),
}
MASKED = masked_feed("1" * 20, "1" * 7 + "0" * 13)
# Each has the function that it must reach, as its library logs that, and the mock's count of the same.
CALLS = {
    "matmul": (MODELS["matmul"], {}, "[cublasLtMatmul]", "matmuls"),
    "convolution": (MODELS["convolution"], {}, "cudnnBackendExecute()", "convolutions"),
    "attention": (MODELS["attention"], {}, "cudnnBackendExecute()", "attentions"),
    "masked": (bert(1), {"padding": "keep"}, "cudnnBackendExecute()", "attentions"),
    "packed": (bert(1), {"padding": "zero"}, "cudnnBackendExecute()", "ragged_attentions"),
}
LOGGING = {"CUBLASLT_LOG_LEVEL": 5, "CUDNN_LOGLEVEL_DBG": 3, "CUDNN_LOGDEST_DBG": "stdout"}
MOST_OF_A_LOG = 200_000
RUN = "import sys, numpy, pliant; pliant.load(sys.argv[1]).run(dict(numpy.load(sys.argv[2])))"


def test_kernel(target):
    smallest.check(target)


@pytest.mark.parametrize("runs", [1, 6], ids=["once", "replayed"])
@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 5e-3)])
@pytest.mark.parametrize("name", MODELS)
def test_library(target, name, precision, tolerance, runs):
    compiled, reference = (
        pliant.compile(MODELS[name], target=target, precision=precision),
        reference_session(MODELS[name]),
    )
    for run in range(runs):
        feed = {"x": np.roll(random_feed(MODELS[name], {"n": 40})["x"], run)}
        (expected,) = reference.run(None, feed)
        np.testing.assert_allclose(compiled.run(feed)["y"], expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.skipif(not CUDA_TARGETS, reason="only CUDA has libraries")
@pytest.mark.parametrize("name", CALLS)
def test_the_library_takes_the_call(target, name, tmp_path):
    """Generated code stands in for a library that declines, so right answers do not show that it has run."""
    proto, options, function, count = CALLS[name]
    pliant.compile(proto, target=target, precision="f16", **options).save(artifact := tmp_path / "model.pliant")
    np.savez(feed := tmp_path / "feed.npz", **(MASKED if options else random_feed(proto, {"n": 40})))
    if IS_MOCKED:
        run_python("-c", f"{RUN}; import mock_device; assert mock_device.counts()['{count}']", artifact, feed)
        return
    if function not in (log := run_python("-c", RUN, artifact, feed, **LOGGING)):
        print(log[-MOST_OF_A_LOG:])
        pytest.fail(f"there was no call of {function}; log.txt has the end of the library's log")
