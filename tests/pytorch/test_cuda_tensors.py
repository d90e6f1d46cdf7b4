"""The backend on CUDA tensors, which stay on the GPU."""

import pytest
import torch
from torch import nn


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
def test_tensors_stay_on_the_gpu():
    module = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64)).cuda().eval()
    compiled = torch.compile(module, backend="pliant", dynamic=True)
    with torch.no_grad():
        # The second starts at an address that is aligned only to its elements.
        for x in (torch.randn(5, 32, device="cuda"), torch.randn(7 * 32 + 1, device="cuda")[1:].view(7, 32)):
            torch.testing.assert_close(compiled(x), module(x), rtol=1e-4, atol=1e-5)
