"""Products, norms and attention, each in the form that Pliant has fast kernels for."""

import math
from typing import Any

import torch
from torch.nn import functional

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value, op
from pliant._torch.ops.elementwise import times
from pliant._torch.ops.reductions import variance_and_mean
from pliant._torch.ops.table import decomposition, rule, rules
from pliant._torch.sizes import is_known


@rule("mm.default bmm.default mv dot vdot _int_mm")
def _product(g: Graph, out: torch.Tensor, a: Value, b: Value) -> Value:
    return a.to(out.dtype) @ b.to(out.dtype)


@rule("addmm.default baddbmm.default addmv")
def _add_product(g: Graph, out: torch.Tensor, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    product = times(a @ b, alpha)
    return product if beta == 0 else product + times(bias, beta)


@decomposition("addbmm")
def _add_products(bias: torch.Tensor, a: torch.Tensor, b: torch.Tensor, beta: Any, alpha: Any) -> torch.Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposition("_cdist_forward")
def _distances(a: torch.Tensor, b: torch.Tensor, p: float, mode: Any) -> torch.Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


def _or_filled(g: Graph, x: Value, parameter: Value | None, shape: list[Any], number: int) -> Value:
    return g.full(shape, number, x.dtype) if parameter is None else parameter.to(x.dtype)


def _statistics(g: Graph, outs: Any, x: Value, axes: list[int], epsilon: float) -> list[Value]:
    """A norm's other results: the mean, and the inverse of the deviation."""
    variance, mean = variance_and_mean(g, None, x, axes, 0, False)
    return [each.reshape(list(outs[1].shape)) for each in (mean, 1 / op("Sqrt", variance + epsilon))]


@rule("native_layer_norm")
def _layer_norm(g: Graph, outs: Any, x: Value, shape: list[Any], scale: Any, bias: Any, epsilon: float) -> list[Value]:
    parameters = _or_filled(g, x, scale, shape, 1), bias and bias.to(x.dtype)
    dtypes = [x.dtype, *[torch.float64 if x.dtype == torch.float64 else torch.float32] * 2]
    stash = {"stash_type": 11} if x.dtype == torch.float64 else {}
    return g.node("LayerNormalization", [x, *parameters], dtypes, axis=-len(shape), epsilon=float(epsilon), **stash)


@rule("native_group_norm")
def _group_norm(g: Graph, outs: Any, x: Value, scale: Any, bias: Any, *numbers: Any) -> list[Value]:
    batch, channels, area, groups, epsilon = numbers
    parameters = _or_filled(g, x, scale, [channels], 1), _or_filled(g, x, bias, [channels], 0)
    y = op("GroupNormalization", x, *parameters, num_groups=int(groups), epsilon=float(epsilon))
    shape = [batch, groups, channels // groups * area]
    grouped = g.describe(x.reshape(shape), x.fake.new_empty(shape))
    return [y, *_statistics(g, outs, grouped, [2], epsilon)]


@rule("_native_batch_norm_legit_no_training _batch_norm_no_update")
def _batch_norm(
    g: Graph, outs: Any, x: Value, scale: Any, bias: Any, mean: Value, variance: Value, momentum: Any, epsilon: float
) -> list[Value]:
    parameters = scale or g.full(mean.shape, 1, mean.dtype), bias or g.full(mean.shape, 0, mean.dtype)
    y = op("BatchNormalization", x, *parameters, mean, variance, epsilon=float(epsilon))
    return [y, *(g.full(out.shape, 0, out.dtype) for out in outs[1:])]


def _attention(
    g: Graph, q: Value, k: Value, v: Value, mask: Any, dropout: Any, is_causal: bool, scale: Any
) -> list[Value]:
    if dropout != 0:
        raise UnsupportedError("with dropout")
    if mask and not is_known(mask.shape[-1] == k.shape[-2]):
        mask = mask.expand([k.shape[-2]])
    if isinstance(scale, torch.SymFloat) or (scale is not None and q.dtype == torch.float64):
        q, scale = q * scale, 1
    scaling = {} if scale is None else {"scale": float(scale)}
    return [op("Attention", q, k, v, mask, is_causal=int(is_causal), **scaling)]


rules(
    {
        "_scaled_dot_product_flash_attention_for_cpu": lambda g, outs, q, k, v, dropout, is_causal, mask, scale: (
            _attention(g, q, k, v, mask, dropout, is_causal, scale)
        ),
        "_scaled_dot_product_flash_attention.default": lambda g, outs, q, k, v, dropout, is_causal, debugs, scale: (
            _attention(g, q, k, v, None, dropout, is_causal, scale)
        ),
        "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": (
            lambda g, outs, q, k, v, mask, logs, dropout, is_causal, *rest: _attention(
                g, q, k, v, mask, dropout, is_causal, rest[-1]
            )
        ),
        "_linalg_det": lambda g, outs, x: [op("Det", x)],
    }
)


@rule("mkldnn_rnn_layer")
def _lstm(g: Graph, outs: Any, x: Value, *rest: Any) -> list[Value]:
    """One direction of one layer. PyTorch's gates are input, forget, cell and output."""
    weights, biases, states, is_reversed, width, has_biases = rest[:2], rest[2:4], rest[4:6], rest[6], rest[9], rest[11]

    def gates(parameter: Value) -> Value:
        return parameter.reshape([4, -1]).take([0, 3, 1, 2], 0).reshape([1, *parameter.shape])

    bias = op("Concat", *map(gates, biases), axis=1) if has_biases else None
    operands = [x, *map(gates, weights), bias, None, *(state.reshape([1, x.shape[1], width]) for state in states)]
    direction = "reverse" if is_reversed else "forward"
    results = g.node("LSTM", operands, [x.dtype] * 3, direction=direction, hidden_size=int(width))
    return [result.reshape(list(out.shape)) for result, out in zip(results, outs, strict=False)]


@decomposition("_native_multi_head_attention")
def _multi_head_attention(q: Any, k: Any, v: Any, width: int, heads: int, *rest: Any) -> tuple[Any, Any]:
    """The fast path of `nn.MultiheadAttention`. A row that attends nothing is NaN there."""
    in_weight, in_bias, out_weight, out_bias, mask, needs_weights, averages, mask_kind = rest
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((q, k, v), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_kind == 1 and mask.dim() == 2 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    y = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return y, None if not needs_weights else weights.mean(1) if averages else weights


@decomposition("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """The fast path of `nn.TransformerEncoderLayer`."""
    projections, (uses_gelu, norms_first, epsilon), (mask, mask_kind) = rest[:4], rest[4:7], rest[15:]

    def attend(x: Any) -> Any:
        return _multi_head_attention(x, x, x, width, heads, *projections, mask, False, False, mask_kind)[0]

    def feed_forward(x: Any) -> Any:
        hidden = (functional.gelu if uses_gelu else functional.relu)(functional.linear(x, *rest[11:13]))
        return functional.linear(hidden, *rest[13:15])

    for layer, parameters in ((attend, rest[7:9]), (feed_forward, rest[9:11])):
        if norms_first:
            x = x + layer(functional.layer_norm(x, [width], *parameters, epsilon))
        else:
            x = functional.layer_norm(x + layer(x), [width], *parameters, epsilon)
    return x
