"""The elementwise functions as compiled, against higher precision. Transcendental.h states the bounds."""

import math

import numpy as np
import pytest

import pliant
from graph_ir import Program, interpret

FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

# The reference, then the largest error in f32 and in f64, in units in the last place.
UNARY = {
    "exp": (np.exp, 2.1, 1),
    "log": (np.log, 1, 1),
    "tanh": (np.tanh, 2.6, 3),
    "erf": (lambda x: np.vectorize(math.erf)(x.astype(float)), 2, 2.5 + 1),  # math.erf is itself only a double.
    "sin": (np.sin, 0.6, 2.5),
    "cos": (np.cos, 0.6, 2.5),
    "sqrt": (np.sqrt, 0.5, 0.5),
    "neg": (np.negative, 0, 0),
    "abs": (np.abs, 0, 0),
    "floor": (np.floor, 0, 0),
    "ceil": (np.ceil, 0, 0),
    "round": (np.rint, 0, 0),
}
BINARY = {"pow": (np.power, 0.6, 1.5), "rem": (np.fmod, 0, 0), "div": (np.divide, 0.5, 0.5)}


@pytest.fixture(params=["cpu", "cpu:x86-64-v3"])
def run(request, tmp_path):
    def compile_and_run(program, outputs, *arrays):
        model = pliant.compile(program.write(tmp_path, outputs), target=request.param)
        return list(model.run(program.feed(arrays)).values())

    with np.errstate(all="ignore"):
        yield compile_and_run


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 64, 100, -1, -2, -3, -7, info.min, info.min + 1, info.max - 1, info.max]
        return np.array([value for value in values if value >= info.min], dtype)
    info = np.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, 1 - info.epsneg, 1 + info.eps, 1 / info.eps + 1, info.max]
    values = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 88.7, 104, 709.7, 745, 1e9, *limits, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


def all_pairs(values):
    return [axis.ravel() for axis in np.meshgrid(values, values)]


def any_floats(random, dtype, count):
    return np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)


def assert_within(ulps, actual, exact, name, *operands):
    rounded = exact.astype(actual.dtype)
    below_largest = np.nextafter(np.finfo(actual.dtype).max, 0)
    error = np.abs(actual - exact) / np.spacing(np.minimum(np.abs(rounded), below_largest))
    right = np.where(np.isfinite(rounded), error <= ulps, actual == rounded) & (
        np.signbit(actual) == np.signbit(rounded)
    )
    wrong = np.flatnonzero(~np.where(np.isnan(rounded), np.isnan(actual), right))[:5]
    assert wrong.size == 0, f"{name} of {[x[wrong] for x in operands]} is {actual[wrong]}, not {exact[wrong]}"


@pytest.mark.parametrize("dtype", FLOATS)
def test_unary_functions_meet_their_bounds(run, dtype):
    random = np.random.default_rng(0)
    overflow = np.log(np.finfo(dtype).max)
    sweeps = [
        special_values(dtype),
        np.linspace(-7, 7, 100_001),
        np.linspace(-1.3 * overflow, 1.1 * overflow, 30_001),
        np.geomspace(1e-9, 1e16, 30_001),
        np.arange(-5000, 5000) * (np.pi / 2),
        any_floats(random, dtype, 30_000),
    ]
    x = np.concatenate(sweeps, dtype=dtype)
    program = Program()
    operand = program.input(dtype, ["n"])
    results = run(program, [program.map(name, operand) for name in UNARY], x)

    for (name, (reference, *bounds)), actual in zip(UNARY.items(), results, strict=True):
        assert_within(bounds[FLOATS.index(dtype)], actual, reference(x.astype(np.longdouble)), name, x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_binary_functions_meet_their_bounds(run, dtype):
    random = np.random.default_rng(1)
    bases = random.uniform(0, 3, 20_000)
    sweeps = [
        all_pairs(special_values(dtype)),
        [bases, random.uniform(-1.2, 1.1, bases.size) * np.log(np.finfo(dtype).max) / np.log(bases)],
        [-bases, random.integers(-40, 40, bases.size)],
        [any_floats(random, dtype, 20_000), any_floats(random, dtype, 20_000)],
    ]
    x, y = (np.concatenate(column, dtype=dtype) for column in zip(*sweeps, strict=True))
    program = Program()
    operands = [program.input(dtype, ["n"]) for _ in range(2)]
    results = run(program, [program.map(name, *operands) for name in BINARY], x, y)

    for (name, (reference, *bounds)), actual in zip(BINARY.items(), results, strict=True):
        exact = reference(x.astype(np.longdouble), y.astype(np.longdouble))
        assert_within(bounds[FLOATS.index(dtype)], actual, exact, name, x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_values_are_exact(run, dtype):
    program = Program()
    x = program.input(dtype, ["n"])
    lowest = np.finfo(dtype).min
    exp, tanh, erf, cos = run(
        program,
        [program.map(name, x) for name in ("exp", "tanh", "erf", "cos")],
        np.array([0, -1e4, lowest, -np.inf], dtype),
    )
    assert exp.tolist() == [1, 0, 0, 0]
    assert tanh.tolist() == erf.tolist() == [0, -1, -1, -1]
    assert cos[0] == 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_extrema_and_comparisons_treat_nan_as_numpy_does(run, dtype):
    functions = {"min": np.minimum, "max": np.maximum, "equal": np.equal, "less": np.less, "lessequal": np.less_equal}
    x, y = all_pairs(special_values(dtype))
    program = Program()
    left, right = program.input(dtype, ["n"]), program.input(dtype, ["n"])
    others = [(right, y), *((program.full(left, number), number) for number in (0, np.nan))]
    cases = {}
    for name, reference in functions.items():
        for other, values in others:
            cases[program.map(name, left, other)] = reference(x, values)
            cases[program.map(name, other, left)] = reference(values, x)
    for (tensor, expected), actual in zip(cases.items(), run(program, list(cases), x, y), strict=True):
        np.testing.assert_array_equal(actual, expected, tensor.definition)


@pytest.mark.parametrize("dtype", FLOATS)
def test_constant_exponents(run, dtype):
    x = np.concatenate([special_values(dtype), np.linspace(-9, 9, 1001)], dtype=dtype)
    exponents = [2, 3, -1, 0]
    program = Program()
    base = program.input(dtype, ["n"])
    results = run(program, [program.map("pow", base, program.full(base, exponent)) for exponent in exponents], x)
    for exponent, actual in zip(exponents, results, strict=True):
        assert_within(1.5, actual, np.power(x.astype(np.longdouble), np.longdouble(exponent)), f"power {exponent}", x)


def truncated_quotient(x, y):
    return 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


ON_INTEGERS = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": truncated_quotient,
    "rem": lambda x, y: 0 if y == 0 else x - y * truncated_quotient(x, y),
    "pow": lambda x, y: pow(x, abs(y), 2**64) if y >= 0 or abs(x) == 1 else 0,
    "min": min,
    "max": max,
    "and": lambda x, y: x & y,
    "or": lambda x, y: x | y,
    "xor": lambda x, y: x ^ y,
    "equal": lambda x, y: x == y,
    "less": lambda x, y: x < y,
    "lessequal": lambda x, y: x <= y,
}


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


def assert_both_give(cases, run, program, folder, *arrays):
    """The interpreter folds constants, so it has to agree with the kernels in the corners too."""
    compiled = run(program, list(cases), *arrays)
    interpreted = interpret(program.write(folder, list(cases)), arrays)
    for (tensor, expected), *results in zip(cases.items(), compiled, interpreted, strict=True):
        for who, actual in zip(("compiled", "interpreted"), results, strict=True):
            np.testing.assert_array_equal(actual, expected, f"{who}: {tensor.definition}", strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "int64", "uint8", "uint64"])
def test_integers_wrap_and_never_trap(run, dtype, tmp_path):
    x, y = all_pairs(special_values(dtype))
    program = Program()
    left, right = program.input(dtype, ["n"]), program.input(dtype, ["n"])
    cases = {}
    for name, reference in ON_INTEGERS.items():
        if dtype != "bool" or name not in ("add", "sub", "mul", "div", "rem", "pow"):
            tensor = program.map(name, left, right)
            cases[tensor] = wrapped(map(reference, x.tolist(), y.tolist()), tensor.dtype)
    if dtype != "bool":
        cases[program.map("neg", left)] = wrapped((-number for number in x.tolist()), dtype)
        cases[program.map("abs", left)] = wrapped(map(abs, x.tolist()), dtype)
    assert_both_give(cases, run, program, tmp_path, x, y)


def cast(x, dtype):
    if x.dtype.kind != "f" or dtype not in INTEGERS:
        return x.astype(dtype)
    info = np.iinfo(dtype)
    return np.array([0 if math.isnan(v) else int(min(max(v, info.min), info.max)) for v in x.tolist()], dtype)


@pytest.mark.parametrize("source", [*FLOATS, "bool", "int8", "int64", "uint32", "uint64"])
def test_casts_saturate_floats_and_wrap_integers(run, source, tmp_path):
    x = special_values(source)
    if source in FLOATS:
        edges = np.array([sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)], source)
        x = np.concatenate([x, edges, np.nextafter(edges, 0), edges - 1])
    program = Program()
    operand = program.input(source, ["n"])
    cases = {program.map("cast", operand, dtype=dtype): cast(x, dtype) for dtype in [*FLOATS, *INTEGERS, "bool"]}
    assert_both_give(cases, run, program, tmp_path, x)
