"""The backend, and arrays that pass between PyTorch and Pliant on the GPU while PyTorch's streams still have work."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import pliant
from accelerators import CUDA_TARGETS, TARGETS
from onnx_text import model

pytestmark = pytest.mark.parametrize("target", TARGETS)
HAS_GPU = bool(CUDA_TARGETS) and torch.cuda.is_available()
on_a_gpu = pytest.mark.skipif(not HAS_GPU, reason="it needs a CUDA target and a GPU that PyTorch finds")
SIZE = 1 << 20


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
@torch.no_grad()
def test_the_backend(target, device):
    torch.compiler.reset()
    torch.manual_seed(0)
    layers = [nn.Conv1d(4, 8, 3), nn.GELU(), nn.Linear(14, 32), nn.LayerNorm(32), nn.Softmax(-1)]
    module = nn.Sequential(*layers).eval()
    inputs = [torch.randn(batch, 4, 16) for batch in (3, 70)]
    expected = list(map(module, inputs))
    compiled = torch.compile(module.to(device), backend="pliant", dynamic=True, options={"target": target})
    for x, y in zip(inputs, expected, strict=True):
        torch.testing.assert_close(compiled(x.to(device)), y.to(device), rtol=1e-4, atol=1e-5)


def negation(target, kind="float"):
    compiled = pliant.compile(model(f"{kind}[n] x", "y = Neg(x)"), target=target)
    return lambda x: torch.from_dlpack(compiled.run_on_device({"x": x})["y"])


def stall():
    """Keeps the current stream busy for about half a second."""
    torch.cuda._sleep(1 << 30)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("float", torch.float32), ("float16", torch.float16), ("int64", torch.int64)]
)
@pytest.mark.parametrize("size", [0, 1, 1001])
@on_a_gpu
def test_tensors_come_and_go(target, kind, dtype, size):
    x = torch.arange(size + 1, device="cuda").to(dtype)[1:]
    torch.testing.assert_close(negation(target, kind)(x), -x, rtol=0, atol=0)


@on_a_gpu
def test_an_input_is_read_after_its_stream_has_written_it(target):
    negate, x = negation(target), torch.zeros(SIZE, device="cuda")
    negate(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        stall()
        x.fill_(3)
        assert negate(x).eq(-3).all()


@on_a_gpu
def test_a_freed_output_is_not_reused_while_a_stream_has_yet_to_read_it(target):
    negate, ones, kept = negation(target), torch.ones(SIZE, device="cuda"), torch.empty(SIZE, device="cuda")
    twos = 2 * ones
    with torch.cuda.stream(torch.cuda.Stream()):
        y = negate(ones)
        stall()
        kept.copy_(y)
        del y
    negate(twos)
    torch.cuda.synchronize()
    assert kept.eq(-1).all()


@on_a_gpu
def test_threads_with_streams_of_their_own(target):
    negate = negation(target)

    def is_right(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            return bool(negate(torch.full((SIZE,), float(value), device="cuda")).eq(-value).all())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(32)))
