"""Random numbers, which PyTorch's generator draws before the model runs, just as it would in eager PyTorch."""

from functools import partial
from typing import Any

import torch

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value
from pliant._torch.ops.table import decomposition, rule
from pliant._torch.sizes import Call, formula, is_known

aten = torch.ops.aten


def _draw(fill: str, skipped: int, g: Graph, out: torch.Tensor, *arguments: Any) -> Value:
    """Calls the method `fill` of a new tensor. The `skipped` first arguments, and any list, give only its shape."""
    parameters = [each for each in arguments[skipped:] if not isinstance(each, list | tuple)]
    parameters = parameters[:-1] if parameters and parameters[-1] is None else parameters
    numbers = [*out.shape, *out.stride(), *parameters]
    if g.is_nested or not g.is_known_at_call(*numbers) or any(isinstance(each, Value) for each in parameters):
        raise UnsupportedError("where what it draws depends on data")
    layout, given = formula([out.shape, out.stride()]), formula(parameters)
    key, options = object(), {"dtype": out.dtype, "device": out.device}

    def draw(call: Call) -> None:
        call.tensors[key] = tensor = torch.empty_strided(*layout(call), **options)
        if fill == "randperm":
            torch.randperm(len(tensor), out=tensor)
        else:
            getattr(tensor, fill)(*given(call))

    g.steps.append(draw)
    return g.feed(out, lambda call: call.tensors[key])


def _fill(method: str, g: Graph, out: torch.Tensor, x: Value, *parameters: Any) -> Value:
    """For an operator that stands for a change in place, where the layout of `x` decides which element gets what."""
    return _draw(method, 0, g, out if any(is_known(stride == 0) for stride in x.fake.stride()) else x.fake, *parameters)


rule("rand.default rand_like.default")(partial(_draw, "uniform_", 1))
rule("randn.default randn_like.default")(partial(_draw, "normal_", 1))
rule("normal_functional")(partial(_fill, "normal_"))
rule("normal.float_float")(partial(_draw, "normal_", 0))
rule("randint.default randint.low")(partial(_draw, "random_", 0))
rule("randint_like.default randint_like.low_dtype")(partial(_draw, "random_", 1))
rule("randperm.default")(partial(_draw, "randperm", 1))
for _name in ("bernoulli.p", "cauchy", "exponential", "geometric", "log_normal", "random", "uniform"):
    rule(_name)(partial(_fill, f"{_name.removesuffix('.p')}_"))


def _uniform_in_order(like: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.rand_like(like, dtype=torch.float64 if dtype == torch.float64 else torch.float32)


@decomposition("bernoulli.Tensor")
def _bernoulli(like: torch.Tensor, p: torch.Tensor, generator: None) -> torch.Tensor:
    torch._assert_async(((p >= 0) & (p <= 1)).all(), "a probability must be from 0 to 1")
    return (_uniform_in_order(like, p.dtype) < p).to(like.dtype)


@decomposition("bernoulli.default")
def _bernoulli_of(p: torch.Tensor, generator: None) -> torch.Tensor:
    return _bernoulli(p.new_empty(p.shape), p, generator)


@decomposition("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")
def _normal(mean: Any, deviation: Any, generator: None) -> torch.Tensor:
    like = mean + deviation
    if not torch.is_tensor(deviation):
        return aten.normal_functional(like.new_empty(like.shape), 0, deviation) + mean
    torch._assert_async((deviation >= 0).all(), "normal expects all elements of std >= 0.0")
    return torch.randn_like(like.new_empty(like.shape)) * deviation + mean


@decomposition("native_dropout")
def _dropout(x: torch.Tensor, p: float, is_training: bool | None) -> tuple[torch.Tensor, torch.Tensor]:
    if is_training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(torch.empty_like(x), 1 - p) if p != 1 else torch.zeros_like(x)
    return x * (kept / (1 - p) if p != 1 else kept), kept.bool()


@decomposition("rrelu_with_noise_functional")
def _random_slope(x: torch.Tensor, noise: torch.Tensor, least: Any, most: Any, is_training: bool, _: None) -> Any:
    if is_training:
        raise UnsupportedError("in training, where the number of draws depends on data")
    return torch.nn.functional.leaky_relu(x, (least + most) / 2), noise.clone()


@decomposition("multinomial")
def _multinomial(p: torch.Tensor, count: Any, replaces: bool, generator: None) -> torch.Tensor:
    is_valid = ((p >= 0) & p.isfinite()).all() & (p.sum(-1) > 0).all()
    torch._assert_async(is_valid, "probability tensor contains either `inf`, `nan` or element < 0, or sums to 0")
    if replaces and count != 1:
        totals = p.cumsum(-1)
        draws = torch.rand(*p.shape[:-1], count, dtype=torch.float64, device=p.device)
        return torch.searchsorted((totals / totals[..., -1:]).double(), draws)
    # The winners of a race with exponential times.
    speeds = p / aten.exponential(torch.empty_like(p))
    return speeds.argmax(-1, True) if count == 1 else speeds.topk(count).indices
