from collections.abc import Iterator
from functools import partial

import numpy as np
import onnx

from bench.figures.lab import Figure, Lab, compile_file, in_fresh_process

LAYERS = {
    "transformer": """
        n{i} = LayerNormalization(x{i}, b{i}, b{i})
        q{i} = MatMul(n{i}, w{i})
        k{i} = Transpose<perm = [0, 2, 1]>(n{i})
        s{i} = MatMul(q{i}, k{i})
        p{i} = Softmax(s{i})
        a{i} = MatMul(p{i}, n{i})
        shape{i} = Shape(x{i})
        r{i} = Reshape(a{i}, shape{i})
        x{next} = Add(x{i}, r{i})
    """,
    "convolutional": """
        c{i} = Conv<pads = [1, 1]>(x{i}, f{i}, b{i})
        r{i} = Relu(c{i})
        x{next} = Add(x{i}, r{i})
    """,
    "elementwise": """
        t{i} = Tanh(x{i})
        m{i} = Mul(t{i}, b{i})
        x{next} = Add(x{i}, m{i})
    """,
}


def stack(layer: str, depth: int) -> onnx.ModelProto:
    body = "".join(layer.format(i=i, next=i + 1) for i in range(depth))
    shape = "batch, 32, n" if "Conv" in layer else "batch, n, 32"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g (float[{shape}] x0) => (x{depth}) {{{body}}}'
    )
    numbers = np.random.default_rng(0)
    for i in range(depth):
        for name, sizes in (("b", (32,)), ("w", (32, 32)), ("f", (32, 32, 3))):
            if f"{name}{{i}}" in layer:
                model.graph.initializer.append(
                    onnx.numpy_helper.from_array(numbers.random(sizes, np.float32), f"{name}{i}")
                )
    return model


def ten_times_the_layers(lab: Lab) -> Iterator[Figure]:
    """Compile time and peak memory with 3,000 layers, over those with 300."""
    source = lab.scratch / "deep.onnx"
    for name, layer in LAYERS.items():
        costs = []
        for depth in (300, 3000):
            onnx.save(stack(layer, depth), source)
            costs.append(in_fresh_process(partial(compile_file, source, lab.scratch / "deep.pliant", lab.options)))
        few, many = costs
        yield Figure(f"{name}, time", many.seconds / few.seconds, "x", most=12, detail=f"{many.seconds:.1f} s")
        yield Figure(
            f"{name}, memory", many.peak_bytes / few.peak_bytes, "x", most=12, detail=f"{many.peak_bytes / 1e6:.0f} MB"
        )
