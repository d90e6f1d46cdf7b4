"""Operators that work element by element, with PyTorch's promotion of types."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from pliant._torch.graph import Graph, floor_divide
from pliant._torch.onnx_graph import UnsupportedError, Value, onnx_type, op, where
from pliant._torch.ops.table import Table, computed_in, rule, rules
from pliant._torch.sizes import SYMBOLIC


def _operands(g: Graph, arguments: Any, dtype: torch.dtype) -> list[Any]:
    return [
        g.number(x, dtype).to(dtype) if isinstance(x, (Value, int, float, complex, *SYMBOLIC)) else x for x in arguments
    ]


def _arithmetic(function: Callable[..., Value], g: Graph, out: torch.Tensor, *arguments: Any) -> Value:
    if out.dtype == torch.bool:
        arguments = tuple(_operands(g, arguments, torch.bool))
    return function(*_operands(g, arguments, computed_in(out.dtype)))


def _comparison(function: Callable[..., Value], g: Graph, out: torch.Tensor, *arguments: Any) -> Value:
    kind = torch._prims_common.ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    fakes = [x.fake if isinstance(x, Value) else x for x in arguments]
    common = torch._prims_common.elementwise_dtypes(*fakes, type_promotion_kind=kind)[1]
    return function(*(x.to(computed_in(common)) for x in _operands(g, arguments, common)))


def _logic(function: Callable[..., Value], g: Graph, out: torch.Tensor, *arguments: Any) -> Value:
    return function(*_operands(g, arguments, torch.bool))


def _is_float(x: Value) -> bool:
    return bool(x.dtype.is_floating_point)


def _on_floats(kind: str, x: Value) -> Value:
    """Integers stay as they are."""
    return op(kind, x) if _is_float(x) else x


def times(x: Value, factor: Any) -> Value:
    factor = x.graph.number(factor, x.dtype)
    return x if factor.constant == 1 else x * factor


def is_nan(x: Value) -> Value:
    return op("IsNaN", x) if _is_float(x) else x < x


def _has_sign(x: Value) -> Value:
    """Also for -0 and NaN."""
    if not _is_float(x):
        return x < 0
    bits = torch.int32 if x.dtype == torch.float32 else torch.int64
    return x.graph.node("BitCast", [x], [bits], to=onnx_type(bits))[0] < 0


def _copy_sign(x: Value, sign: Value) -> Value:
    return where(_has_sign(sign), -abs(x), abs(x))


def _truncate(x: Value) -> Value:
    return where(x < 0, op("Ceil", x), op("Floor", x)) if _is_float(x) else x


def _divisor(x: Value) -> Value:
    if not _is_float(x) and not x.constant:
        x.graph.require(~x.equals(0), RuntimeError, "ZeroDivisionError")
    return x


def _divide(a: Value, b: Value, rounding: str | None = None) -> Value:
    if rounding != "floor":
        return _truncate(a / _divisor(b)) if rounding else a / b
    if not _is_float(a):
        return floor_divide(a, _divisor(b))
    # The floor of a rounded quotient can be one too high, so the remainder is taken off first.
    rest = op("Mod", a, b, fmod=1)
    whole = op("Round", (a - rest) / b) - (~rest.equals(0) & ((rest < 0) ^ (b < 0))).to(a.dtype)
    return where(b.equals(0), a / b, where(whole.equals(0), _copy_sign(whole, a / b), whole))


def _remainder(a: Value, b: Value) -> Value:
    """A remainder of 0 keeps the dividend's sign."""
    rest = op("Mod", a, _divisor(b), fmod=1)
    return where(~rest.equals(0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def _power(x: Value, exponent: Value) -> Value:
    if not _is_float(x):
        return op("Pow", x, exponent)
    simple: dict[Any, Callable[[], Value]] = {
        1: lambda: x,
        2: lambda: x * x,
        3: lambda: x * x * x,
        0.5: lambda: op("Sqrt", x),
        -0.5: lambda: 1 / op("Sqrt", x),
        -1: lambda: 1 / x,
        -2: lambda: 1 / (x * x),
    }
    return simple.get(exponent.constant, lambda: op("Pow", x, exponent))()


def _logarithm(base: int, x: Value) -> Value:
    """Exact at the powers of the base, which programs round down."""
    wide = x.to(torch.float64)
    result = op("Log", wide) / math.log(base)
    whole = op("Round", result)
    return where(op("Pow", base, whole).equals(wide), whole, result) if x.dtype == torch.float64 else result


def _angle(y: Value, x: Value) -> Value:
    ratio = where(abs(y).equals(abs(x)), (~y.equals(0)).to(y.dtype), abs(y) / abs(x))
    acute = op("Atan", ratio)
    return _copy_sign(where(_has_sign(x), math.pi - acute, acute), y)


def _hypotenuse(a: Value, b: Value) -> Value:
    """No square overflows or vanishes."""
    most, least = op("Max", abs(a), abs(b)), op("Min", abs(a), abs(b))
    ratio = where(most.equals(0), 0, least / most)
    return where(op("IsInf", a) | op("IsInf", b), math.inf, most * op("Sqrt", 1 + ratio * ratio))


def _scaled_erfc(x: Value) -> Value:
    """exp(x*x) * erfc(x) for x from 1.5 on, by Laplace's continued fraction."""
    rest = x
    for term in range(24 if x.dtype == torch.float32 else 96, 0, -1):
        rest = x + term / 2 / rest
    return 1 / math.sqrt(math.pi) / rest


def _erfc(x: Value) -> Value:
    return where(x < 1.5, 1 - op("Erf", x), op("Exp", -x * x) * _scaled_erfc(x))


def _clamp(x: Value, least: Value | None, most: Value | None) -> Value:
    x = x if least is None else op("Max", x, least)
    return x if most is None else op("Min", x, most)


def _round(x: Value, decimals: Value) -> Value:
    scale: float = 10.0 ** abs(decimals.constant)
    return op("Round", x * scale) / scale if decimals.constant >= 0 else op("Round", x / scale) * scale


def _gelu(x: Value, approximate: str) -> Value:
    return op("Gelu", x, approximate=approximate)


def _ignoring_nan(kind: str, a: Value, b: Value) -> Value:
    return where(is_nan(a), b, where(is_nan(b), a, op(kind, a, b)))


_SAME_NAMES = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Reciprocal Sigmoid Sin Sinh Sqrt Tan Tanh"
)
_ARITHMETIC: Table = {
    **{name.lower(): partial(op, name) for name in _SAME_NAMES.split()},
    "add": lambda a, b, alpha: a + times(b, alpha),
    "sub": lambda a, b, alpha: a - times(b, alpha),
    "rsub": lambda a, b, alpha: b - times(a, alpha),
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": partial(_divide, rounding="floor"),
    "remainder": _remainder,
    "fmod": lambda a, b: op("Mod", a, _divisor(b), fmod=1),
    "pow": _power,
    "neg _neg_view": operator.neg,
    "sign sgn": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "copysign": _copy_sign,
    "floor": partial(_on_floats, "Floor"),
    "ceil": partial(_on_floats, "Ceil"),
    "round.default": partial(_on_floats, "Round"),
    "round.decimals": _round,
    "trunc": _truncate,
    "frac": lambda x: x - _truncate(x),
    "rsqrt": lambda x: 1 / op("Sqrt", x),
    "exp2": lambda x: op("Pow", 2, x),
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "atan2": _angle,
    "angle": lambda x: where(is_nan(x), x, _has_sign(x).to(x.dtype) * math.pi),
    "hypot": _hypotenuse,
    "erfc": _erfc,
    "special_erfcx": lambda x: where(x < 1.5, op("Exp", x * x) * (1 - op("Erf", x)), _scaled_erfc(x)),
    "maximum": partial(op, "Max"),
    "minimum": partial(op, "Min"),
    "fmax": partial(_ignoring_nan, "Max"),
    "fmin": partial(_ignoring_nan, "Min"),
    "clamp hardtanh": _clamp,
    "clamp_min": partial(op, "Max"),
    "clamp_max": partial(op, "Min"),
    "relu": partial(op, "Relu"),
    "leaky_relu _prelu_kernel": lambda x, slope: where(x > 0, x, x * slope),
    "gelu": _gelu,
    "silu": lambda x: x * op("Sigmoid", x),
    "bitwise_and": partial(op, "BitwiseAnd"),
    "bitwise_or": partial(op, "BitwiseOr"),
    "bitwise_xor": partial(op, "BitwiseXor"),
    "bitwise_left_shift __lshift__": partial(op, "BitShift", direction="LEFT"),
    "bitwise_right_shift __rshift__": partial(op, "BitShift", direction="RIGHT"),
}
_COMPARISONS: Table = {
    "eq": Value.equals,
    "ne": lambda a, b: ~a.equals(b),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "isnan": is_nan,
    "isinf": lambda x: op("IsInf", x) if _is_float(x) else x < x,
    "signbit": _has_sign,
}
_LOGIC: Table = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
for _promoted, _functions in ((_arithmetic, _ARITHMETIC), (_comparison, _COMPARISONS), (_logic, _LOGIC)):
    rules({names: partial(_promoted, function) for names, function in _functions.items()})


def convert(x: Value, dtype: torch.dtype) -> Value:
    """A float that a narrow integer cannot hold wraps, where ONNX's cast would saturate."""
    wraps = _is_float(x) and not dtype.is_floating_point and dtype != torch.bool and dtype.itemsize < 4
    return (x.to(torch.int32) if wraps else x).to(dtype)


@rule("where.self")
def _where(g: Graph, out: torch.Tensor, condition: Value, a: Any, b: Any) -> Value:
    return where(condition.to(torch.bool), *_operands(g, (a, b), out.dtype))


@rule("view.dtype")
def _same_bits(g: Graph, out: torch.Tensor, x: Value) -> Value:
    if x.dtype.itemsize != out.itemsize:
        raise UnsupportedError("between types of different sizes")
    return g.node("BitCast", [x], [out.dtype], to=onnx_type(out.dtype))[0]


rules(
    {
        "_to_copy prims.convert_element_type": lambda g, out, x: convert(x, out.dtype),
        "bitwise_not": lambda g, out, x: ~x if x.dtype == torch.bool else op("BitwiseNot", x),
        "masked_fill": lambda g, out, x, mask, fill: _where(g, out, mask, fill, x),
    }
)
