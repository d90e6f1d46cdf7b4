"""Quantises a model of the zoo with ONNX Runtime's own tools: python -m bench.quantize FOLDER NAME_KIND"""

import sys
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.workloads import WORKLOADS, Feed, model_file


class Calibration:
    """One batch of four."""

    def __init__(self, name: str) -> None:
        self.feeds = iter([WORKLOADS[name].feed(4)])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize(source: Path, kind: str, result: Path) -> None:
    """For `qdq`, the source must be named after its workload, whose inputs give the scales.

    `qdq7` has weights of 7 bits, as ONNX Runtime advises where its kernels for AVX2 would saturate.
    """
    model, partial = onnx.load(source), result.with_suffix(".partial.onnx")
    # The quantisers infer shapes again, and stop at any that differs from the exporter's.
    del model.graph.value_info[:]
    if kind == "int8":
        quantization.quantize_dynamic(model, partial)
    elif kind in ("qdq", "qdq7"):
        sample, unsigned = Calibration(source.stem), quantization.QuantType.QUInt8
        quantization.quantize_static(
            model, partial, sample, per_channel=True, reduce_range=kind == "qdq7", activation_type=unsigned
        )
    else:
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        onnx.save(quantizer.model.model, partial)
    partial.replace(result)


if __name__ == "__main__":
    folder, (name, kind) = Path(sys.argv[1]), sys.argv[2].rsplit("_", 1)
    quantize(model_file(folder, name), kind, folder / f"{name}_{kind}.onnx")
