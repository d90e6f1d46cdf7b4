"""torch.compile(backend="pliant"), held against eager PyTorch."""

import copy

import pytest
import torch
from torch import nn

import pliant
from manual import ROOT, run_examples
from pliant import _torch


@pytest.fixture
def compiles(monkeypatch):
    """The models that Pliant has compiled so far."""
    torch.compiler.reset()
    made = []
    monkeypatch.setattr(_torch, "compile", lambda *a, **k: made.append(pliant.compile(*a, **k)) or made[-1])
    with torch.no_grad():
        yield made


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.scale = nn.LayerNorm(32), nn.Linear(32, 96), 0.5
        self.register_buffer("positions", torch.randn(64, 32))

    def forward(self, x):
        x = x + self.positions[: x.shape[1]]
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return {"y": x + self.scale * mixed.transpose(1, 2).flatten(2), "rows": x.shape[0] * x.shape[1]}


def assert_close(compiled, module, *inputs):
    torch.testing.assert_close(compiled(*inputs), module(*inputs), rtol=1e-4, atol=1e-5)


def test_one_compile_serves_all_shapes(compiles):
    compiled = torch.compile(module := Block().eval(), backend="pliant", dynamic=True)
    for shape in ((2, 7), (5, 5), (3, 40)):
        assert_close(compiled, module, torch.randn(*shape, 32))
    (model,) = compiles
    assert len(model.inspect()["inputs"]) == 1


def test_a_cnn_in_either_layout(compiles):
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)
    compiled = torch.compile(module := nn.Sequential(*layers).eval(), backend="pliant", dynamic=True)
    for shape in ((2, 3, 20, 24), (4, 3, 33, 17)):
        assert_close(compiled, module, torch.randn(shape))
    assert len(compiles) == 1
    assert_close(compiled, module, torch.randn(2, 3, 20, 24).to(memory_format=torch.channels_last))


def test_other_weights_and_numbers_are_noticed(compiles):
    compiled, x = torch.compile(module := Block().eval(), backend="pliant", dynamic=True), torch.randn(2, 7, 32)
    assert_close(compiled, module, x)
    module.load_state_dict(Block().state_dict())
    assert_close(compiled, module, x)
    module.qkv.weight.data.mul_(0.5)
    assert_close(compiled, module, x)
    module.scale = 3.0
    assert_close(compiled, module, x)
    twin = copy.deepcopy(module)
    twin.positions.add_(1)
    assert_close(torch.compile(twin, backend="pliant", dynamic=True), twin, x)


def test_functions_types_and_options(compiles):
    def function(x, y, times):
        return x.t() * times, y.sum(0), (x > 0).any()

    compiled = torch.compile(function, backend="pliant", dynamic=True, options={"target": "cpu:x86-64-v3"})
    for times in (2, 7):
        assert_close(compiled, function, torch.randn(3, 4), torch.ones(5, 2, dtype=torch.bfloat16), times)
    assert compiles[0].target == "cpu:x86-64-v3"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.add_(1) * 2, "changes .* in place"),
        (lambda x: torch.linalg.eigvalsh(x) + 1, "cannot export this graph"),
        (nn.BatchNorm1d(3), "changes .* in place"),
    ],
)
def test_a_graph_that_it_cannot_take_is_reported(function, message, compiles):
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(pliant.CompileError, match=message):
        torch.compile(function, backend="pliant")(torch.randn(3, 3))


def test_no_gradient_is_silently_left_out(compiles):
    with torch.enable_grad():
        y = torch.compile(module := nn.Linear(4, 4), backend="pliant")(torch.randn(2, 4))
        with pytest.raises(pliant.UsageError, match="for inference"):
            (y.sum() + module.bias.sum()).backward()


def test_the_manuals_example(tmp_path):
    assert "[100, 10]" in run_examples(ROOT / "docs/pytorch.md", tmp_path)
