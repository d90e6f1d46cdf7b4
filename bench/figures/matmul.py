from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import pliant
from bench.figures.lab import Figure, Lab, pliant_bench

# Weights of 512 MiB, which no cache holds.
UNCACHED = (8192, 16384)


@dataclass(frozen=True)
class Product:
    """An m x k matrix times a k x n one. Every size of an activation is dynamic, unless a weight fixes it."""

    form: str
    m: int
    k: int
    n: int
    batch: int = 1
    weights: bool = True
    transposed: str = ""
    """Which of the operands "a" and "b" are stored transposed."""

    def sizes(self) -> dict[str, int]:
        return {"batch": self.batch, "m": self.m, **({} if self.weights else {"k": self.k, "n": self.n})}

    def model(self) -> onnx.ModelProto:
        k: int | str = self.k if self.weights else "k"
        shapes: dict[str, list[int | str]] = {"a": ["batch", "m", k]}
        initializers = []
        if self.weights:
            values = np.random.default_rng(0).random((self.k, self.n), np.float32)
            initializers.append(numpy_helper.from_array(values, "b"))
        else:
            shapes["b"] = ["batch", k, "n"]
        nodes = []
        for name in self.transposed:
            shapes[name][1:] = shapes[name][:0:-1]
            nodes.append(helper.make_node("Transpose", [name], [f"{name}t"], perm=[0, 2, 1]))
        nodes.append(helper.make_node("MatMul", [f"{x}t" if x in self.transposed else x for x in "ab"], ["y"]))
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 3)
        graph = helper.make_graph(nodes, "product", inputs, [output], initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


PRODUCTS = [
    Product("square", 2048, 2048, 2048),
    Product("wide", 1024, 768, 3072),
    Product("deep", 1024, 3072, 768),
    Product("odd", 1021, 1031, 1019),
    Product("transposed", 1024, 1024, 1024, transposed="a"),
    Product("batched", 127, 1024, 1024, batch=8),
    Product("activations", 1024, 1024, 1024, weights=False),
    Product("activations, odd", 1021, 1031, 1019, weights=False),
    Product("activations, transposed", 1024, 1024, 1024, weights=False, transposed="b"),
    Product("activations, batched", 512, 512, 512, batch=8, weights=False),
    Product("one row", 1, *UNCACHED),
]


def shares_of_the_limits(lab: Lab) -> Iterator[Figure]:
    """The share of the FMA peak, or for one row of memory bandwidth, measured in turns; each side at its best."""
    path = lab.scratch / "product.pliant"
    for product in PRODUCTS:
        pliant.compile(product.model(), **lab.options).save(path)
        dims = (product.batch, product.m, product.k, product.n)
        for threads in lab.threads:
            flags = ("--profile", f"--threads={threads}", f"--seconds={lab.turns * 0.2}")
            report = pliant_bench(path, product.sizes(), *flags)
            # The work is counted here, so that the figure does not rest on the compiler's own account of it.
            seconds, roofline = sum(kernel["min_ms"] for kernel in report["kernels"]) / 1e3, report["roofline"]
            if product.m == 1:
                work, limit, unit, least = 4 * product.k * product.n, roofline["bytes_per_second"], "GB/s", 85
            else:
                work, limit, unit = 2 * prod(dims), roofline["flops_per_second"], "GFLOP/s"
                least = 92 if roofline["vector_bits"] == 512 else 80
            label = f"{product.form} {'x'.join(map(str, dims))}, {threads}t"
            detail = f"{work / seconds / 1e9:.1f} of {limit / 1e9:.1f} {unit}"
            # A limit that a kernel beats was measured wrongly.
            yield Figure(label, 100 * work / seconds / limit, "%", least=least, most=100, detail=detail)
