"""Small random programs with symbolic shapes, together with inputs for a few runs of each.

A program need only be valid at the sizes of its own runs, as if the importer's checks had passed. Inputs are small
whole numbers, so most results are exact in f32; for the rest, a bound on the rounding error is carried along.
"""

import math
import operator
import random
from dataclasses import dataclass, replace

import numpy as np

from graph_ir import Program, Tensor, dims

RUNS = 4
FIXED_SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 32, 33, 64, 65]
RUN_SIZES = [0, 1, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 70, 130]
MOST_ELEMENTS = 150_000
LARGEST_INPUT = 3
EPSILON = 2.0**-22


@dataclass(frozen=True)
class Size:
    """A Dim's text, and its value in each run."""

    text: str
    values: tuple[int, ...]

    def __str__(self):
        return self.text

    @property
    def fixed(self):
        return self.text.removeprefix("-").isdigit()

    def combine(self, form, function, other):
        other = size_of(other)
        values = tuple(map(function, self.values, other.values))
        return size_of(values[0]) if self.fixed and other.fixed else Size(form.format(self, other), values)

    @property
    def bracketed(self):
        """A Dim's syntax has no brackets, but a call serves as well."""
        return Size(f"floordiv({self}, 1)", self.values) if " + " in self.text or " - " in self.text else self

    def __add__(self, other):
        if isinstance(other, int) and other <= 0:
            return self - -other
        return self.combine("{} + {}", operator.add, other)

    def __sub__(self, other):
        return self if other == 0 else self.combine("{} - {}", operator.sub, size_of(other).bracketed)

    def __mul__(self, other):
        return (
            size_of(other) if self == ONE else self.bracketed.combine("{}*{}", operator.mul, size_of(other).bracketed)
        )

    def __floordiv__(self, other):
        return self if other == 1 else self.combine("floordiv({}, {})", operator.floordiv, other)

    def at_least(self, other):
        return self.combine("max({}, {})", max, other)


def size_of(size):
    return size if isinstance(size, Size) else Size(str(size), (size,) * RUNS)


ONE = size_of(1)


def count_of(shape):
    return math.prod(shape, start=ONE)


def with_axis(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@dataclass(frozen=True)
class Value:
    """A tensor, with bounds on the size of its elements and on their rounding error."""

    tensor: Tensor
    bound: float = LARGEST_INPUT
    error: float = 0

    def __str__(self):
        return str(self.tensor)

    @property
    def shape(self):
        return tuple(map(size_of, self.tensor.shape))

    @property
    def dtype(self):
        return self.tensor.dtype


class UnsuitableError(Exception):
    """The step that was drawn does not apply to its operand."""


def require(condition):
    if not condition:
        raise UnsuitableError


def rounded(tensor, bound, error):
    """Whole numbers stay exact; anything else gains a rounding."""
    return Value(tensor, bound, error + EPSILON * bound if error else 0)


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.program = Program()
        self.symbols = []
        for _ in range(3):
            self.symbol([self.random.choice(RUN_SIZES) for _ in range(RUNS)])
        self.values = []

        dtype = self.random.choice(["float32"] * 9 + ["float64", "int32", "int64"])
        steps = self.random.randint(2, 9)
        while len(self.values) < steps:
            self.attempt_step(dtype)
        self.outputs = [self.values[-1], *self.random.sample(self.values[:-1], self.random.choice([0, 0, 1]))]
        for symbol in self.symbols:
            if not any(symbol in x.shape for x in self.program.inputs):
                self.program.input(dtype, [symbol])

    def inputs(self, run):
        return [self.array(x.dtype, [size_of(size).values[run] for size in x.shape]) for x in self.program.inputs]

    def attempt_step(self, dtype):
        mark = len(self.program.tensors), len(self.symbols)
        try:
            if self.values:
                x = self.values[-1] if self.chance(0.8) else self.random.choice(self.values)
            else:
                channels = size_of(self.random.choice(FIXED_SIZES)) if self.chance(0.5) else self.size()
                x = self.operand(
                    dtype, [*(self.size() for _ in range(self.random.choice([0, 1, 2, 2, 3, 3]))), channels]
                )
            result = self.random.choice(self.STEPS)(self, x)
            require(result.bound <= 2**20 and result.error <= 0.01 and len(result.shape) <= 5)
            require(all(len(size.text) < 400 for size in result.shape))
            for tensor in self.program.tensors[mark[0] :]:
                self.require_small(tensor.shape)
            self.values.append(result)
        except UnsuitableError:
            del self.program.tensors[mark[0] :], self.symbols[mark[1] :]

    # What the steps are made from.

    def chance(self, probability):
        return self.random.random() < probability

    def symbol(self, values):
        self.symbols.append(Size(f"s{len(self.symbols)}", tuple(values)))
        return self.symbols[-1]

    def size(self):
        return self.random.choice(self.symbols) if self.chance(0.5) else size_of(self.random.choice(FIXED_SIZES))

    def axis(self, x):
        require(x.shape)
        return self.random.randrange(len(x.shape))

    def array(self, dtype, shape):
        return self.numbers.integers(-LARGEST_INPUT, LARGEST_INPUT + 1, shape).astype(dtype)

    @staticmethod
    def require_small(shape):
        require(max(count_of(shape).values) <= MOST_ELEMENTS)

    def operand(self, dtype, shape, constant=0.3):
        """A new constant or input. Neither can have a formula for a size, so those are sliced from a longer axis."""
        if all(size.fixed for size in shape) and self.chance(constant):
            self.require_small(shape)
            return Value(self.program.constant(self.array(dtype, [size.values[0] for size in shape])))
        whole = [size if size in self.symbols else size_of(max(size.values)) for size in shape]
        x = Value(self.program.input(dtype, whole))
        if whole == list(shape):
            return x
        return self.view(x, f"slice {x} from {dims([0] * len(shape))} by {dims([1] * len(shape))}", shape)

    def partner(self, x):
        """An earlier value like `x`, which makes a diamond, or else a new one that may need broadcasting."""
        alike = [value for value in self.values if (value.shape, value.dtype) == (x.shape, x.dtype)]
        if alike and self.chance(0.5):
            return self.random.choice(alike)
        shape = [ONE if self.chance(0.35) else size for size in x.shape]
        if shape and self.chance(0.25):
            axis = self.axis(x)
            shape[axis] = self.symbol([self.random.choice([1, size]) for size in x.shape[axis].values])
        return self.expanded(self.operand(x.dtype, shape), x.shape)

    def view(self, x, text, shape, *others):
        return replace(x, tensor=self.program.op(text, [x.tensor, *others], shape))

    def expanded(self, x, shape):
        return x if x.shape == tuple(shape) else self.view(x, f"broadcast {x}", shape)

    def reshaped(self, x, shape):
        return self.view(x, f"reshape {x}", shape)

    def clipped(self, x, limit):
        tensor = self.program.map("max", x.tensor, self.program.full(x.tensor, -limit))
        return Value(self.program.map("min", tensor, self.program.full(tensor, limit)), limit, x.error)

    def combined(self, x, form, shape, count, may_be_empty):
        """The op `form`, with a random combiner, over at most `count` elements."""
        combiner = self.random.choice(["sum", "sum", "max", "min", "product"])
        if combiner == "product":
            require(x.error == 0)
            x = self.clipped(x, 1)
        result = self.view(x, form.format(f"{combiner} {x}"), shape)
        if combiner == "sum":
            return rounded(result.tensor, x.bound * count, (x.error + EPSILON * x.bound) * count if x.error else 0)
        return self.clipped(result, math.ceil(x.bound) + 1) if may_be_empty else result

    def sliding(self, sizes):
        """Draws a window for each size, and gives the lists of taps, strides, dilations, padding and result sizes."""
        axes = []
        for size in sizes:
            taps, stride, dilation = (self.random.choice(c) for c in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2]))
            reach = (taps - 1) * dilation
            low, high = self.random.choice([(0, 0), (reach // 2, reach // 2), (reach, 0), (0, 1), (2, 1)])
            axes.append((taps, stride, dilation, low, ((size + (low + high - reach - 1)) // stride + 1).at_least(0)))
        return [list(column) for column in zip(*axes, strict=True)]

    # The steps.

    def unary(self, x):
        name = self.random.choice(["neg", "abs", "relu", "tanh", "erf", "sin", "exp"])
        if name == "relu":
            return replace(x, tensor=self.program.map("max", x.tensor, self.program.full(x.tensor, 0)))
        if name in ("neg", "abs"):
            return replace(x, tensor=self.program.map(name, x.tensor))
        require(x.dtype.kind == "f")
        if name == "exp":
            return rounded(self.program.map(name, self.clipped(x, 1).tensor), 3, 3 * x.error + EPSILON)
        return rounded(self.program.map(name, x.tensor), 1, 2 * x.error + EPSILON)

    def binary(self, x):
        x, y = self.random.sample([x, self.partner(x)], 2)
        name = self.random.choice(["add", "add", "sub", "mul", "min", "max"])
        tensor = self.program.map(name, x.tensor, y.tensor)
        if name == "mul":
            return rounded(tensor, x.bound * y.bound, x.bound * y.error + y.bound * x.error)
        return rounded(tensor, x.bound + y.bound, x.error + y.error)

    def undecided(self, x):
        """Either side may turn out to be the one that expands."""
        axis = self.axis(x)
        size = x.shape[axis]
        other = self.symbol([self.random.choice([0, 5, 17] if n == 1 else [1, n]) for n in size.values])
        common = size.combine("broadcast({}, {})", lambda a, b: b if a == 1 else a, other)
        shape = with_axis(x.shape, axis, common)
        y = self.expanded(self.operand(x.dtype, with_axis(x.shape, axis, other)), shape)
        return rounded(self.program.map("add", self.expanded(x, shape).tensor, y.tensor), x.bound + y.bound, x.error)

    def select(self, x):
        y, z = self.partner(x), self.partner(x)
        require(x.error == y.error == 0)
        mask = self.program.map(self.random.choice(["less", "lessequal", "equal"]), x.tensor, y.tensor)
        if self.chance(0.3):
            mask = self.program.map(self.random.choice(["and", "or", "xor"]), mask, self.operand(bool, x.shape).tensor)
        if self.chance(0.3):
            return Value(self.program.map("cast", mask, dtype=x.dtype), 1)
        return Value(self.program.map("select", mask, x.tensor, z.tensor), max(x.bound, z.bound), z.error)

    def cast(self, x):
        require(x.error == 0)
        if self.chance(0.4):
            narrow = self.program.map("cast", x.tensor, dtype=self.random.choice(["int8", "uint8", "bool"]))
            x = self.random.choice([self.transpose, self.slice, self.reshape])(Value(narrow, 255))
        dtype = self.random.choice(["float32", "float32", "float64", "int32", "int64"])
        return replace(x, tensor=self.program.map("cast", x.tensor, dtype=dtype))

    def iota(self, x):
        axis = self.axis(x)
        if self.chance(0.3):
            size = self.size()
            y = self.expanded(Value(self.program.op(f"dims {dims([size])}", [], [1] * len(x.shape), x.dtype)), x.shape)
        else:
            size, y = x.shape[axis], Value(self.program.op(f"iota {axis}", [], x.shape, x.dtype))
        return rounded(self.program.map("add", x.tensor, y.tensor), x.bound + max(size.values), x.error)

    def transpose(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.view(x, f"transpose {x} {order}", [x.shape[axis] for axis in order])

    def reshape(self, x):
        axis, shape = self.axis(x), x.shape
        forms = [
            (*shape[:axis], count_of(shape[axis : axis + 2]), *shape[axis + 2 :]),
            self.random.sample(shape, len(shape)),
            with_axis(shape, axis, ONE, shape[axis]),
            [size for size in shape if size != ONE],
        ]
        for factor in (2, 3, 4, 8, 16):
            if all(size % factor == 0 for size in shape[axis].values):
                forms.append(with_axis(shape, axis, *self.random.sample([shape[axis] // factor, size_of(factor)], 2)))
        return self.reshaped(x, self.random.choice(forms))

    def broadcast(self, x):
        axis = self.random.randint(0, len(x.shape))
        x = self.reshaped(x, (*x.shape[:axis], ONE, *x.shape[axis:]))
        return self.expanded(x, with_axis(x.shape, axis, self.size()))

    def slice(self, x):
        starts, steps, shape = [0] * len(x.shape), [1] * len(x.shape), list(x.shape)
        for axis in sorted({self.axis(x), self.axis(x)}):
            size, step = shape[axis], self.random.choice([1, 1, 1, 2, 3, -1, -2])
            skipped = self.random.choice([size_of(0), ONE, size_of(3), size // 2])
            starts[axis], steps[axis] = skipped if step > 0 else size - skipped - 1, step
            shape[axis] = ((size - skipped + (abs(step) - 1 - self.random.choice([0, 0, 2]))) // abs(step)).at_least(0)
        return self.view(x, f"slice {x} from {dims(starts)} by {dims(steps)}", shape)

    def pad(self, x):
        low, shape = [0] * len(x.shape), list(x.shape)
        for axis in sorted({self.axis(x), self.axis(x)}):
            low[axis] = self.random.choice([0, 1, 2, -1, 16, self.size()])
            shape[axis] = (shape[axis] + low[axis] + self.random.choice([0, 1, 3, -1])).at_least(0)
        fill = self.operand(x.dtype, [], constant=0.8)
        return replace(self.view(x, f"pad {x}, {fill} low {dims(low)}", shape, fill.tensor), bound=x.bound + fill.bound)

    def concat(self, x):
        axis, parts = self.axis(x), [x]
        for _ in range(self.random.randint(1, 2)):
            shape = with_axis(x.shape, axis, self.size())
            parts.append(self.partner(x) if self.chance(0.4) else self.operand(x.dtype, shape))
        self.random.shuffle(parts)
        shape = with_axis(x.shape, axis, sum((part.shape[axis] for part in parts[1:]), parts[0].shape[axis]))
        text = f"concat {', '.join(map(str, parts))} along {axis}"
        tensor = self.program.op(text, [part.tensor for part in parts], shape)
        return Value(tensor, max(part.bound for part in parts), max(part.error for part in parts))

    def gather(self, x):
        axis = self.axis(x)
        require(min(x.shape[axis].values) > 0)
        inserted = [self.size() for _ in range(self.random.randint(0, 2))]
        shape, dtype = with_axis(x.shape, axis, *inserted), self.random.choice(["int32", "int64"])
        own = shape if self.chance(0.3) else with_axis([ONE] * len(x.shape), axis, *inserted)
        raw = self.operand(dtype, own).tensor
        spread = self.program.map("mul", raw, self.program.full(raw, 11))
        limit = self.program.broadcast(self.program.op(f"dims {dims([x.shape[axis]])}", [], [1] * len(own), dtype), own)
        index = self.expanded(Value(self.program.map("rem", spread, limit)), shape)
        sources = [*range(axis), -1, *range(axis + len(inserted), len(shape))]
        return self.view(x, f"gather {x}[{index}] {sources}", shape, index.tensor)

    def reduce(self, x):
        axes = sorted({self.axis(x) for _ in range(self.random.randint(1, 3))})
        counts = count_of(x.shape[axis] for axis in axes).values
        shape = [ONE if axis in axes else size for axis, size in enumerate(x.shape)]
        result = self.combined(x, f"reduce {{}} {axes}", shape, max(counts), min(counts) == 0)
        if self.chance(0.5):
            return result
        centred = self.program.map("sub", x.tensor, self.expanded(result, x.shape).tensor)
        return rounded(centred, x.bound + result.bound, x.error + result.error)

    def softmax(self, x):
        require(x.dtype.kind == "f")
        axis = len(x.shape) - 1 if x.shape and self.chance(0.6) else self.axis(x)

        def along_axis(combiner, tensor):
            reduced = self.program.op(f"reduce {combiner} {tensor} [{axis}]", [tensor], with_axis(x.shape, axis, ONE))
            return self.program.broadcast(reduced, x.shape)

        weights = self.program.map("exp", self.program.map("sub", x.tensor, along_axis("max", x.tensor)))
        error = 4 * x.error + EPSILON * (4 + max(x.shape[axis].values))
        return Value(self.program.map("div", weights, along_axis("sum", weights)), 1, error)

    def window(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        taps, strides, dilations, low, shape = columns = [*([n] * len(x.shape) for n in (1, 1, 1, 0)), list(x.shape)]
        for column, drawn in zip(columns, self.sliding([x.shape[axis] for axis in axes]), strict=True):
            for axis, entry in zip(axes, drawn, strict=True):
                column[axis] = entry
        form = f"window {{}} sizes {taps} strides {strides} dilations {dilations} low {dims(low)}"
        return self.combined(x, form, shape, math.prod(taps), may_be_empty=True)

    def scan(self, x):
        axis = self.axis(x)
        return self.combined(x, f"scan {{}} along {axis}", x.shape, max(x.shape[axis].values), may_be_empty=False)

    def matmul(self, x):
        require(len(x.shape) >= 2)
        *batch, rows, columns = x.shape
        on_left, last = self.chance(0.8), len(x.shape) - 1
        matrix = [columns, self.size()] if on_left else [self.size(), rows]
        if self.chance(0.15):
            y = self.view(x, f"transpose {x} {[*range(last - 1), last, last - 1]}", [*batch, columns, rows])
        elif self.chance(0.3):
            y = self.operand(x.dtype, [*batch, *matrix[::-1]])
            y = self.view(y, f"transpose {y} {[*range(last - 1), last, last - 1]}", [*batch, *matrix])
        else:
            own = [ONE] * len(batch) if self.chance(0.6) else batch
            y = self.expanded(self.operand(x.dtype, [*own, *matrix], constant=0.8), [*batch, *matrix])
        lhs, rhs = (x, y) if on_left else (y, x)
        tensor = self.program.op(f"matmul {lhs}, {rhs}", [lhs.tensor, rhs.tensor], [*lhs.shape[:-1], rhs.shape[-1]])
        depth = max(lhs.shape[-1].values)
        return rounded(tensor, depth * x.bound * y.bound, 2 * depth * (x.bound * y.error + y.bound * x.error))

    def conv(self, x):
        require(len(x.shape) >= 3 and x.shape[-1].fixed and x.shape[-1].values[0] > 0 and x.dtype.kind == "f")
        channels = x.shape[-1].values[0]
        groups = self.random.choice([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
        outputs = groups * self.random.choice([1, 1, 1, 2] if groups == channels > 1 else FIXED_SIZES)
        taps, strides, dilations, low, image = self.sliding(x.shape[1:-1])
        depth = math.prod(taps) * channels // groups
        self.require_small([x.shape[0], *image, outputs, 1 + depth // 100])
        weights = self.operand(x.dtype, [*map(size_of, [*taps, channels // groups, outputs])], constant=0.8)
        text = f"conv {x}, {weights} strides {strides} dilations {dilations} low {dims(low)} groups {groups}"
        tensor = self.program.op(text, [x.tensor, weights.tensor], [x.shape[0], *image, outputs])
        return rounded(tensor, depth * x.bound * weights.bound, 2 * depth * x.error * weights.bound)

    STEPS = (
        *(conv,) * 5,
        *(unary, binary, matmul) * 3,
        *(transpose, reshape, reduce) * 2,
        *(undecided, select, cast, iota, broadcast, slice, pad, concat, gather, softmax, window, scan),
    )
