"""Exports a model of the zoo in 16 bits, as PyTorch's users do: python -m bench.halve FOLDER NAME_f16|NAME_bf16"""

import sys
from pathlib import Path

import torch

from bench.export import MODELS, build, write

if __name__ == "__main__":
    source, kind = sys.argv[2].rsplit("_", 1)
    model = build(source).to({"f16": torch.float16, "bf16": torch.bfloat16}[kind])
    write(model, *MODELS[source][1:], Path(sys.argv[1]) / f"{sys.argv[2]}.onnx")
