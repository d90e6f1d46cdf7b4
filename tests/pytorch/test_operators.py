"""Operators at values that PyTorch's own samples leave out. `make torch-operators` runs those samples."""

import math

import pytest
import torch
import torchvision
from eager import assert_as_in_eager, compile
from torch.nn import functional

SIZES = [0, 1e-30, 1e-8, 1e-3, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 8, 9, 30, 110, 1000, 1e20, math.inf]
SPECIAL = torch.tensor([*SIZES, *(-float(size) for size in SIZES), math.nan])
UNARY = """acos acosh angle asin asinh atan atanh ceil cosh erf erfc exp exp2 expm1 floor frac log log10 log1p log2
logit neg reciprocal round rsqrt sigmoid sign signbit sinh sqrt tanh trunc"""
ACTIVATIONS = "celu elu hardshrink hardsigmoid hardtanh leaky_relu logsigmoid relu selu softplus softshrink"
BINARY = "atan2 copysign div floor_divide fmax fmin fmod hypot logaddexp maximum minimum pow remainder xlogy"


def assert_each_as_in_eager(functions, *inputs, **tolerances):
    def every(*inputs):
        return {name: function(*inputs) for name, function in functions.items()}

    got, expected, faults = compile(every)(*inputs), every(*inputs), []
    for name in functions:
        is_right = torch.isclose(got[name], expected[name], equal_nan=True, **tolerances)
        if got[name].dtype != expected[name].dtype or not is_right.all():
            where = [x[~is_right][:4].tolist() for x in torch.broadcast_tensors(*inputs, got[name], expected[name])]
            faults.append(f"{name}: the inputs, the result and eager's are {where}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 2e-5), (torch.float64, 1e-12)])
def test_floats_keep_their_relative_accuracy(dtype, rtol):
    unary = {name: getattr(torch, name) for name in UNARY.split()}
    unary |= {name: getattr(functional, name) for name in ACTIVATIONS.split()}
    assert_each_as_in_eager(unary, x := SPECIAL.to(dtype), rtol=rtol, atol=1e-37)
    binary = {name: getattr(torch, name) for name in BINARY.split()}
    x = x[(x.abs() != 1e-30)]  # Where a quotient overflows, eager's remainder is NaN.
    assert_each_as_in_eager(binary, x[:, None], x, rtol=rtol, atol=1e-37)


def test_powers_of_a_base_are_exact():
    functions = {
        "log2": lambda n: torch.log2(2.0**n),
        "exp2": torch.exp2,
        "log10": lambda n: torch.log10(10.0 ** (n % 10)),
    }
    assert_each_as_in_eager(functions, torch.arange(-30.0, 31), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64])
def test_integers(dtype):
    names = "add bitwise_xor div floor_divide fmod lt maximum mul remainder sub"
    functions = {name: getattr(torch, name) for name in names.split()}
    functions |= {
        "truncated": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        "scalars": lambda a, b: (-a.abs() * 3 + 100) // 7 + (b >> 2) + ~a + a**2 + b.sign(),
        "promoted": lambda a, b: a * 0.5 + (b > 2.5),
        "booleans": lambda a, b: ((a > 0) + (b > 3)) * (a < 100) ^ (b == 1),
        "sums": lambda a, b: a.sum() + b.cumsum(0) + (a > 0).sum(),
        "wrapped": lambda a, b: (a * 2.5).to(torch.uint8) + b,
    }
    values = torch.tensor([-127, -8, -7, -1, 1, 2, 3, 7, 127]).to(dtype)
    assert_each_as_in_eager(functions, values[:, None], values, rtol=1e-6, atol=0)


def test_operators_with_no_twin_in_onnx():
    def function(x, groups):
        return [
            *(x[0, 0].scatter_reduce(0, groups, x[1, 0], how, include_self=False) for how in ("mean", "prod", "amax")),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=2),
            functional.adaptive_max_pool2d(x, (3, 4), return_indices=True),
            functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
            functional.pad(x, (-1, 2, 2, -1), mode="reflect"),
            torch.searchsorted(x[0, 0].sort().values, x[1, 0]),
            x.median(-1),
            x.unfold(2, 3, 2).var(-1),
            x.diagonal(1, 2, 3) + 0,
        ]

    compiled = compile(function, dynamic=True)
    for shape in ((2, 3, 7, 9), (4, 2, 10, 13)):
        assert_as_in_eager(compiled, function, torch.randn(shape), torch.randint(3, (5, shape[3])))


def test_complex_numbers():
    def function(x, turns):
        rotated = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns[: x.shape[1] // 2]
        spectrum = torch.stft(x, 8, window=torch.hann_window(8), return_complex=True)
        filtered = torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(x.flip(0)).conj() / (2 + 1j), x.shape[1])
        return torch.view_as_real(rotated).flatten(1), rotated, spectrum.abs(), filtered, turns[1:]

    compiled, turns = compile(function), torch.polar(torch.ones(20), torch.randn(20))
    assert_as_in_eager(compiled, function, torch.randn(3, 24), turns, atol=1e-4)


def test_torchvisions_detection_operators():
    def function(image, boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.3)
        return kept, torchvision.ops.roi_align(image, [boxes[kept]], (2, 3), 0.7, aligned=True)

    corners = torch.rand(20, 2) * 8
    boxes = torch.cat([corners, corners + 1 + torch.rand(20, 2) * 5], 1)
    assert_as_in_eager(compile(function), function, torch.randn(1, 3, 9, 11), boxes, torch.rand(20))
