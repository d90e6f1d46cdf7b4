"""The models that are raced, and the inputs and shapes that each is raced at."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Shape = tuple[int, ...]

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Workload:
    feed: Callable[..., Feed]
    shapes: list[Shape]
    repository: str | None = None
    """Where a pretrained model is on the Hugging Face Hub. The others are exported with seeded weights."""


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def image(batch: int, side: int = 224) -> Feed:
    return {"pixel_values": noise(batch, 3, side, side)}


def features(batch: int) -> Feed:
    return {"input": noise(batch, 64)}


def speech(batch: int, frames: int) -> Feed:
    return {"input_features": noise(batch, 80, frames)}


def text(batch: int, length: int) -> Feed:
    """Every row after the first ends in padding, as in a real batch."""
    rng = np.random.default_rng(0)
    used = np.concatenate([[length], rng.integers(length // 2 + 1, length + 1, batch - 1)])
    return {
        "input_ids": rng.integers(0, 1000, (batch, length)),
        "attention_mask": (np.arange(length) < used[:, None]).astype(np.int64),
    }


def typed_text(batch: int, length: int) -> Feed:
    return {**text(batch, length), "token_type_ids": np.zeros((batch, length), np.int64)}


def decoding(length: int, past: int) -> Feed:
    rng = np.random.default_rng(0)
    cache = {
        f"past_key_values.{layer}.{part}": rng.standard_normal((1, 3, past, 64), np.float32)
        for layer in range(30)
        for part in ("key", "value")
    }
    return {"input_ids": rng.integers(0, 1000, (1, length)), **cache}


SETS = {
    "zoo": {
        "resnet18": Workload(image, [(1, 224), (4, 160)]),
        "resnet50": Workload(image, [(1, 224), (4, 160)]),
        "mobilenet_v2": Workload(image, [(1, 224), (8, 224)]),
        "vit_small": Workload(image, [(1, 224)]),
        "minilm": Workload(text, [(1, 9), (1, 37), (8, 128), (1, 512)]),
        "bert_base": Workload(text, [(1, 16), (1, 128)]),
        "llama_135m": Workload(decoding, [(64, 0), (1, 300)]),
        "mlp": Workload(features, [(1,), (256,)]),
    },
    # These show whether what was tuned on the zoo carries over.
    "others": {
        "demo": Workload(typed_text, [(1, 12), (6, 48)], repository="Xenova/all-MiniLM-L6-v2"),
        "whisper_encoder": Workload(speech, [(1, 3000), (2, 500)]),
        "gpt2": Workload(text, [(1, 20), (2, 96)]),
        "convnext_tiny": Workload(image, [(1, 224), (2, 160)]),
    },
}
WORKLOADS = {name: workload for members in SETS.values() for name, workload in members.items()}


def model_file(folder: Path, name: str) -> Path:
    """The model's ONNX file, which is first made if the folder lacks it."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    print(f"making {path}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    if repository := WORKLOADS[name].repository:
        from huggingface_hub import hf_hub_download

        partial = path.with_suffix(".partial")
        shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), partial)
        partial.replace(path)
    else:
        # In a process of its own, so that PyTorch's threads and memory are gone before anything is timed.
        command = [sys.executable, "-m", "bench.export", str(folder.absolute()), name]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return path
