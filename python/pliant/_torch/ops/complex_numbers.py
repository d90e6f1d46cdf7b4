"""Complex numbers, whose `Value` is that of `view_as_real`: it has a last axis with the two parts."""

import math
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value, op
from pliant._torch.ops.table import COMPLEX_DECOMPOSITIONS, COMPLEX_RULES, rules

aten = torch.ops.aten
_LINEAR = """_unsafe_view cat.default flip index.Tensor index_select permute repeat roll select.int
select_scatter slice.Tensor slice_scatter split.Tensor split_with_sizes squeeze stack t transpose.int unbind.int unfold
unsqueeze view.default mean.default mean.dim neg sum.default sum.dim_IntList"""


def _parts(z: Any) -> tuple[Any, Any]:
    if not torch.is_tensor(z):
        return (z.real, z.imag) if isinstance(z, complex) else (z, 0)
    return torch.view_as_real(z.resolve_conj()).unbind(-1) if z.is_complex() else (z, torch.zeros_like(z))


def _joined(real: Any, imaginary: Any) -> torch.Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def _on_each_part(target: Any, *arguments: Any) -> Any:
    """Integer tensors are indices, and stay as they are."""

    def part(number: int, x: Any) -> Any:
        return _parts(x)[number] if torch.is_tensor(x) and (x.is_complex() or x.is_floating_point()) else x

    return tree_map(_joined, *(target(*tree_map(partial(part, number), arguments)) for number in (0, 1)))


def _product(multiply: Any, a: Any, b: Any) -> torch.Tensor:
    (p, q), (r, s) = _parts(a), _parts(b)
    return _joined(multiply(p, r) - multiply(q, s), multiply(p, s) + multiply(q, r))


def _sum(sign: int, a: Any, b: Any, alpha: Any) -> torch.Tensor:
    (p, q), (r, s) = _parts(a), _parts(b if alpha == 1 else b * alpha)
    return _joined(p + sign * r, q + sign * s)


def _quotient(a: Any, b: Any) -> torch.Tensor:
    """No square of the divisor is formed, since that could overflow."""
    (p, q), (r, s) = _parts(a), _parts(b)
    size = torch.hypot(r, s) if torch.is_tensor(b) else abs(b)
    r, s = r / size, s / size
    return _joined((p * r + q * s) / size, (q * r - p * s) / size)


def _polar(size: torch.Tensor, angle: torch.Tensor) -> torch.Tensor:
    return _joined(size * angle.cos(), size * angle.sin())


def _pad(z: torch.Tensor, amounts: Any, fill: Any) -> torch.Tensor:
    return _joined(*(aten.constant_pad_nd(x, amounts, part) for x, part in zip(_parts(z), _parts(fill), strict=True)))


def _convert(g: Graph, out: torch.Tensor, x: Value) -> Value:
    if not out.is_complex():
        raise UnsupportedError(f"from complex numbers to {out.dtype}")
    return x if x.is_complex else op("Pad", x.unsqueeze(-1), [0, 1], None, [-1])


def _transformed(z: Value, axes: list[int], is_forward: bool, sizes: Any) -> Value:
    """Without any scaling, which ONNX's inverse has."""
    for axis in axes:
        z = op("DFT", z, None, z.graph.number(axis, torch.int64), inverse=int(not is_forward))
        z = z if is_forward else z * sizes[axis]
    return z


def _normalized(z: Value, normalization: int, axes: list[int], sizes: Any) -> Value:
    count = z.graph.number(math.prod(sizes[axis] for axis in axes), z.dtype)
    return (z, z / op("Sqrt", count), z / count)[normalization]


def _complex_to_complex(g: Graph, out: Any, z: Value, axes: list[int], normalization: int, is_forward: bool) -> Value:
    return _normalized(_transformed(z, axes, is_forward, out.shape), normalization, axes, out.shape)


def _real_to_complex(g: Graph, out: Any, x: Value, axes: list[int], normalization: int, is_halved: bool) -> Value:
    z = op("DFT", x.unsqueeze(-1), None, g.number(axes[-1], torch.int64), onesided=int(is_halved))
    return _normalized(_transformed(z, axes[:-1], True, x.shape), normalization, axes, x.shape)


def _complex_to_real(g: Graph, out: Any, z: Value, axes: list[int], normalization: int, length: Any) -> Value:
    z, last = _transformed(z, axes[:-1], False, out.shape), [g.number(x, torch.int64) for x in (length, axes[-1])]
    return _normalized(op("DFT", z, *last, inverse=1, onesided=1).squeeze(-1) * length, normalization, axes, out.shape)


rules(
    {
        "alias clone detach lift_fresh_copy view_as_complex view_as_real": lambda g, out, x: x,
        "_to_copy": _convert,
        "_fft_c2c": _complex_to_complex,
        "_fft_r2c": _real_to_complex,
        "_fft_c2r": _complex_to_real,
    },
    COMPLEX_RULES,
)
rules(
    {
        **{name: partial(_on_each_part, getattr(aten, name.partition(".")[0])) for name in _LINEAR.split()},
        "expand": lambda z, sizes, _: _on_each_part(aten.expand, z, sizes),
        "complex": _joined,
        "polar": _polar,
        "_conj conj_physical _conj_physical": lambda z: _joined(_parts(z)[0], -_parts(z)[1]),
        "abs": lambda z: torch.hypot(*_parts(z)),
        "angle": lambda z: torch.atan2(*_parts(z)[::-1]),
        "exp": lambda z: _polar(_parts(z)[0].exp(), _parts(z)[1]),
        "add": partial(_sum, 1),
        "sub": partial(_sum, -1),
        "mul": partial(_product, lambda a, b: a * b),
        "mm.default bmm.default": partial(_product, torch.matmul),
        "div.Tensor div.Scalar": _quotient,
        "constant_pad_nd": _pad,
    },
    COMPLEX_DECOMPOSITIONS,
)
