"""llama.cpp as a rival: its build for this machine, its files, and decoding through its C API."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.workloads import Array

GGUF = "model.gguf"
PACKAGE = "llama-cpp-python"
RIVALS = {"int8": "Q8_0", "int4": "Q4_0"}
"""For each of Pliant's precisions, llama.cpp's that it is raced against."""
LONGEST = 1024
"""The most positions of one sequence."""


def build(folder: Path) -> None:
    """Leaves the Python binding, with only the library under it. Ready-made builds lack the newer instructions."""
    with TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", PACKAGE, PACKAGE, "-d", scratch]
        subprocess.run(pip, check=True)
        shutil.unpack_archive(next(Path(scratch).glob("*.tar.gz")), scratch)
        source, binary = next(Path(scratch).glob("*/")), Path(scratch, "build")
        flags = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"]
        flags += [f"-DLLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TOOLS", "TESTS", "EXAMPLES", "SERVER", "APP")]
        subprocess.run(["cmake", "-S", source / "vendor/llama.cpp", "-B", binary, "-G", "Ninja", *flags], check=True)
        subprocess.run(["cmake", "--build", binary, "--target", "llama"], check=True)
        shutil.copytree(source / "llama_cpp", folder / "llama_cpp")
        shutil.copytree(binary / "bin", folder / "llama_cpp/lib", symlinks=True)


def library(root: Path) -> Any:
    """The binding that `build` left in the folder of models."""
    sys.path.insert(0, str(root / "llama_cpp"))
    import llama_cpp

    llama_cpp.llama_backend_init()
    llama_cpp._logger.set_verbose(False)
    return llama_cpp


def write_gguf(repository: str, folder: Path) -> None:
    """A Llama in f32. It is given tokens and not text, so it has no vocabulary."""
    import gguf
    import transformers as hf

    model = hf.AutoModelForCausalLM.from_pretrained(repository).float()
    config, writer = model.config, gguf.GGUFWriter(folder / GGUF, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_theta)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        weight = tensor.detach().numpy()
        if "q_proj" in name or "k_proj" in name:
            # transformers rotates the two halves of a head against each other, and llama.cpp neighbouring channels.
            weight = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.reshape(tensor.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source: Path, kind: str, folder: Path) -> None:
    """As `llama-quantize` does by default."""
    api = library(folder.parent)
    settings = api.llama_model_quantize_default_params()
    settings.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if api.llama_model_quantize(bytes(source / GGUF), bytes(folder / GGUF), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp cannot quantise {source} to {kind}")


class Llama:
    """Keeps llama.cpp's defaults, among them a cache of f16 and weights repacked for this CPU."""

    def __init__(self, folder: Path, threads: int, sequences: int = 1, flash: bool = False) -> None:
        self.api = api = library(folder.parent)
        model = api.llama_model_load_from_file(bytes(folder / GGUF), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_threads = settings.n_threads_batch = threads
        settings.n_seq_max, settings.n_ctx, settings.flash_attn_type = sequences, sequences * LONGEST, int(flash)
        self.context = api.llama_init_from_model(model, settings)
        self.batch = api.llama_batch_init(LONGEST, 0, 1)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def logits(self, tokens: Array) -> Array:
        """Of every position of one text."""
        return self._decode(tokens[None].tolist(), 0, len(tokens)).copy()

    def generate(self, prompts: list[list[int]], count: int) -> list[list[int]]:
        """Greedily, from prompts of one length."""
        steps = [self._decode(prompts, 0, 1).argmax(1)]
        for start in range(len(prompts[0]), len(prompts[0]) + count - 1):
            steps.append(self._decode(steps[-1][:, None].tolist(), start, 1).argmax(1))
        return list(np.transpose(steps).tolist())

    def _decode(self, rows: list[list[int]], start: int, last: int) -> Array:
        api, batch = self.api, self.batch
        if start == 0:
            api.llama_memory_clear(api.llama_get_memory(self.context), False)
        batch.n_tokens = 0
        for sequence, row in enumerate(rows):
            for offset, token in enumerate(row):
                i = batch.n_tokens
                batch.token[i], batch.pos[i], batch.logits[i] = token, start + offset, offset >= len(row) - last
                batch.n_seq_id[i], batch.seq_id[i][0], batch.n_tokens = 1, sequence, i + 1
        if status := api.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(api.llama_get_logits(self.context), (len(rows) * last, self.vocabulary))
