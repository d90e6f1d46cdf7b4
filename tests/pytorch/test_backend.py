"""torch.compile(backend="pliant") on whole models, and what it refuses."""

import pytest
import torch
from eager import assert_as_in_eager, compile, input_count
from torch import nn

import pliant
from manual import ROOT, run_examples


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(32), nn.Linear(32, 96)
        self.register_buffer("positions", torch.randn(64, 32))

    def forward(self, x):
        x = x + self.positions[: x.shape[1]]
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return {"y": x + 0.5 * mixed.transpose(1, 2).flatten(2), "rows": x.shape[0] * x.shape[1]}


def test_one_compile_serves_all_shapes(compiles):
    compiled = compile(module := Block().eval(), dynamic=True)
    for shape in ((2, 7), (5, 5), (3, 40)):
        assert_as_in_eager(compiled, module, torch.randn(*shape, 32))
    (model,) = compiles
    assert input_count(model) == 1


def test_weights_are_quantised(compiles):
    module, x = Block().eval(), torch.randn(2, 7, 32)
    got = torch.compile(module, backend="pliant", options={"precision": "int8", "calibrate": [(x,)]})(x)["y"]
    (model,) = compiles
    assert [layer["precision"] for layer in model.inspect()["quantization"]["layers"]] == ["int8"]
    assert 1e-5 < (got - module(x)["y"]).norm() / got.norm() < 0.01


def test_padding_is_skipped(compiles):
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval()

    def classify(x, is_padding):
        return layer(layer(x, src_key_padding_mask=is_padding), src_key_padding_mask=is_padding)[:, 0]

    is_padding = torch.arange(9) >= torch.tensor([[9], [2], [5]])
    assert_as_in_eager(compile(classify, dynamic=True), classify, torch.randn(3, 9, 32), is_padding)
    (model,) = compiles
    assert model.inspect()["padding"][0]["skipped_in"]


def test_a_cnn_in_either_layout(compiles):
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(4)
    compiled = compile(module := nn.Sequential(*layers).eval(), dynamic=True)
    for shape in ((2, 3, 20, 24), (4, 3, 33, 17), (2, 3, 16, 64)):
        assert_as_in_eager(compiled, module, torch.randn(shape))
    assert len(compiles) == 1
    assert_as_in_eager(compiled, module, torch.randn(2, 3, 20, 24).to(memory_format=torch.channels_last))


def test_pytorchs_fused_encoder_layer():
    module = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    padding = torch.arange(5) >= torch.tensor([[5], [2], [3]])
    assert_as_in_eager(compile(module), module, torch.randn(3, 5, 16), None, padding)


def test_functions_types_and_options(compiles):
    def function(x, y, times):
        return x.t() * times, y.sum(0), (x > 0).any()

    compiled = compile(function, dynamic=True, options={"target": "cpu:x86-64-v3"})
    for times in (2, 7, -3, 2**50):
        assert_as_in_eager(compiled, function, torch.randn(3, 4), torch.ones(5, 2, dtype=torch.bfloat16), times)
    (model,) = compiles
    assert model.target == "cpu:x86-64-v3"


def test_a_python_float_is_an_input(compiles):
    def function(x, t):
        return (x / t).softmax(-1), x.abs() ** t, x.clamp(max=t), x.masked_fill(x < 0, 1 / t), t - x

    compiled = compile(function)
    for step in range(12):
        assert_as_in_eager(compiled, function, torch.randn(3, 4), 0.3 + step / 10)
    assert len(compiles) == 2  # Dynamo takes the first value for a constant.


def test_autocast():
    compiled = compile(module := nn.Linear(16, 16))
    with torch.autocast("cpu"):
        assert_as_in_eager(compiled, module, torch.randn(3, 16), rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.linalg.eigvalsh(x) + 1, "aten._linalg_eigh"),
        (lambda x: x.lgamma(), "aten.lgamma"),
        (lambda x: torch.poisson(x.abs()), "aten.poisson"),
        (lambda x: torch.complex(x, x).tan(), "aten.tan.default on complex numbers"),
        (lambda x: x.to("meta") + 1, "all on the CPU"),
    ],
)
def test_a_graph_that_it_cannot_take_is_reported(function, message):
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(pliant.CompileError, match=message):
        compile(function, fullgraph=False)(torch.randn(3, 3))


def test_results_need_gradients_as_in_eager_and_none_is_silently_left_out(compiles):
    module = nn.Linear(4, 4)

    def function(x):
        with torch.no_grad():
            frozen = module(x)
        return module(x), module(x).detach(), frozen, x + 1, torch.floor_divide(module(x), 2).detach()

    with torch.enable_grad():
        results = compile(function)(x := torch.randn(2, 4))
        assert [y.requires_grad for y in results] == [y.requires_grad for y in function(x)]
        with pytest.raises(pliant.UsageError, match="for inference"):
            (results[0].sum() + module.bias.sum()).backward()
    assert input_count(compiles[0]) == 1


def test_the_manuals_example(tmp_path):
    assert "[100, 10]" in run_examples(ROOT / "docs/pytorch.md", tmp_path)
