"""Grows a graph step by step. Each proposed step is tried on ONNX Runtime at every set of sizes, and kept if it works.

Every value also has two twins with opposite rounding noise. A step whose result depends on that noise, such as the
floor of an inexact 2, has no one right answer, and is dropped.
"""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_text import reference_session

RUNS = 4
MOST_ELEMENTS = 60_000
# ONNX Runtime clamps their argument, so a result of 0 or 1 is no sign that it is exact.
SATURATING = {"Erf", "Sigmoid", "Tanh"}


class UnfitError(Exception):
    """A proposal does not suit the values at hand."""


@dataclass
class Value:
    name: str
    arrays: list
    """One for each run, then as many for each twin."""

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """For each axis, its size in each run."""
        return list(zip(*(array.shape for array in self.arrays[:RUNS]), strict=True))


@dataclass
class Step:
    nodes: list
    constants: list
    reads: list
    results: list


def port(value, dimensions):
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), dimensions)


def model_of(steps, outputs, opset, dimensions_of):
    """The values that no step makes are the inputs. Also gives those."""
    made = {value.name for step in steps for value in step.results}
    inputs = list({value.name: value for step in steps for value in step.reads if value.name not in made}.values())
    graph = helper.make_graph(
        [node for step in steps for node in step.nodes],
        "random",
        [port(value, dimensions_of(value)) for value in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [constant for step in steps for constant in step.constants],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), inputs


def agree(got, expected, tolerance):
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(got, expected)
    return np.allclose(got, expected, tolerance, tolerance * max(np.abs(expected).mean() if expected.size else 0, 0.1))


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice([13, 17, 18, 21, 21])
        self.sizes = [self.new_size() for _ in range(4)]
        self.values, self.steps, self.declared = [], [], {}
        self.names = 0

    def new_size(self):
        choices = self.random.choice([[0, 1, 2, 3, 5], [1, 1, 2, 4], [1, 2, 3, 6, 7], [1, 8, 15, 16, 17, 33]])
        return tuple(self.random.choice(choices) for _ in range(RUNS))

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def one_of(self, *options):
        return self.random.choice(options)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def data(self, shape, dtype):
        """Small multiples of 1/4, whose sums and products are exact."""
        dtype = np.dtype(dtype)
        whole = self.numbers.integers(-8 if dtype.kind in "fi" else 0, 2 if dtype.kind == "b" else 9, shape)
        return np.asarray(whole / 4 if dtype.kind == "f" else whole).astype(dtype)

    def any_size(self):
        return self.one_of(*self.sizes) if self.chance(0.6) else (self.one_of(1, 2, 3, 4, 8, 16, 24),) * RUNS

    def input(self, shape=None, dtype=np.float32):
        """`shape` holds numbers, or a size for each run."""
        if shape is None:
            shape = [self.any_size() for _ in range(self.one_of(0, 1, 2, 2, 3, 3, 4))]
        shape = [(size,) * RUNS if isinstance(size, int) else size for size in shape]
        if max(np.prod([size[run] for size in shape]) for run in range(RUNS)) > MOST_ELEMENTS:
            raise UnfitError
        value = Value(self.name(), [self.data([size[run] for size in shape], dtype) for run in range(RUNS)] * 3)
        self.declared[value.name] = [None if self.chance(0.1) else self.dimension(size) for size in shape]
        self.reads.append(value)
        return value

    @staticmethod
    def dimension(size):
        return size[0] if len(set(size)) == 1 else "d" + "_".join(map(str, size))

    def dimensions_of(self, value):
        return self.declared.get(value.name) or [self.dimension(size) for size in value.shape]

    def constant(self, values, dtype=np.int64):
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), self.name()))
        return self.constants[-1].name

    def weight(self, shape, dtype=np.float32):
        """A constant if its sizes allow."""
        fixed = [size if isinstance(size, int) else self.dimension(size) for size in shape]
        if any(isinstance(size, str) for size in fixed):
            return self.input(shape, dtype)
        return self.constant(self.data(fixed, dtype), dtype)

    def pick(self, kinds="fiub", ranks=range(7), fits=lambda value: True):
        """Most often a recent value, so that there are chains to fuse."""
        fitting = [v for v in self.values if v.dtype.kind in kinds and v.rank in ranks and fits(v)]
        if not fitting or self.chance(0.05):
            if min(ranks) >= 5:
                raise UnfitError
            dtype = {"f": self.one_of(*"ffffd"), "i": self.one_of(*"lli"), "u": "B", "b": "?"}[
                kinds[0] if self.chance(0.8) else self.one_of(*kinds)
            ]
            value = self.input(
                [self.any_size() for _ in range(self.one_of(*(rank for rank in ranks if rank < 5)))], dtype
            )
            if not fits(value):
                raise UnfitError
            return value
        self.reads.append(fitting[-1] if self.chance(0.6) else self.one_of(*fitting))
        return self.reads[-1]

    def partner(self, x, dtype=None):
        """Something that broadcasts with `x`, often in one run and not in the next."""
        dtype = np.dtype(dtype or x.dtype)

        def fits(y):
            pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
            return y.dtype == dtype and all(a == b or 1 in (a, b) for p, q in pairs for a, b in zip(p, q, strict=True))

        if self.chance() and any(map(fits, self.values)):
            return self.pick(dtype.kind, fits=fits)
        shape = [self.one_of(size, size, 1, tuple(self.one_of(n, 1) for n in size)) for size in x.shape]
        return self.weight(shape[self.random.randint(0, x.rank) :], dtype)

    def axis(self, x):
        return self.random.randrange(-x.rank, x.rank)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(
            helper.make_node(kind, [getattr(x, "name", x) for x in inputs], names, names[0], **attributes)
        )
        return names[0] if outputs == 1 else names

    def subgraph(self, inputs, body):
        """`inputs` are (dtype, rank). `body` takes their names and gives those of its outputs."""
        outer, self.nodes = self.nodes, []
        ports = [
            helper.make_tensor_value_info(self.name(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [None] * rank)
            for dtype, rank in inputs
        ]
        outputs = [self.op("Identity", output) for output in body(*(each.name for each in ports))]
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(nodes, self.name(), ports, [onnx.ValueInfoProto(name=name) for name in outputs])

    def attempt(self, proposal):
        self.nodes, self.constants, self.reads = [], [], []
        try:
            names = proposal(self)
            step = Step(self.nodes, self.constants, self.reads, [])
            step.results = self.evaluate(step, [names] if isinstance(names, str) else names)
        except UnfitError:
            return
        self.steps.append(step)
        self.values += [
            value for value in step.reads if all(value is not known for known in self.values)
        ] + step.results

    def evaluate(self, step, names):
        model, inputs = model_of([step], names, self.opset, lambda value: [None] * value.rank)
        try:
            session = reference_session(model)
            runs = [session.run(None, {value.name: value.arrays[run] for value in inputs}) for run in range(3 * RUNS)]
        except Exception as error:
            raise UnfitError from error
        results = [Value(name, list(arrays)) for name, arrays in zip(names, zip(*runs, strict=True), strict=True)]
        saturates = any(node.op_type in SATURATING for node in step.nodes)
        for value in results:
            for run in range(RUNS):
                self.add_noise(value, run, saturates and value.dtype.kind == "f")
        return results

    def add_noise(self, value, run, saturates):
        exact = value.arrays[run]
        if (
            exact.ndim != value.rank
            or exact.ndim > 6
            or exact.size > MOST_ELEMENTS
            or not np.all(np.abs(exact.astype(float)) < 1e4)
        ):
            raise UnfitError
        is_exact = np.array_equal(exact.astype(float) * 256, np.round(exact.astype(float) * 256))
        is_exact &= not saturates or exact.size == 0
        noise = (
            0
            if is_exact
            else 2e-6 * self.numbers.choice([-1, 1], exact.shape) * (np.abs(exact) + np.abs(exact).mean() + 0.1)
        )
        for sign, twin in ((1, run + RUNS), (-1, run + 2 * RUNS)):
            if not agree(value.arrays[twin], exact, 1e-4):
                raise UnfitError
            if not is_exact:
                value.arrays[twin] = np.asarray(value.arrays[twin] + sign * noise, exact.dtype)
