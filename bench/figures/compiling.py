from collections.abc import Iterator
from math import prod
from pathlib import Path

import onnx

from bench.figures.lab import Figure, Lab


def weight_bytes(source: Path) -> int:
    graph = onnx.load(source, load_external_data=False).graph
    constants = [attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t")]
    tensors = [*graph.initializer, *constants]
    return sum(prod(t.dims) * onnx.helper.tensor_dtype_to_np_dtype(t.data_type).itemsize for t in tensors)


def cost(lab: Lab) -> Iterator[Figure]:
    """Compile time and peak memory, and the artifact's size, which may be 2.5x the weights plus 1 MB."""
    for name in lab.models:
        compiled, weights = lab.compiled(name), weight_bytes(lab.source(name)) / 1e6
        yield Figure(
            f"{name}, time", compiled.seconds, " s", most=20, detail=f"peak {compiled.peak_bytes / 1e6:.0f} MB"
        )
        size = compiled.path.stat().st_size / 1e6
        yield Figure(f"{name}, size", size, " MB", most=2.5 * weights + 1, detail=f"{size / weights:.2f}x the weights")
