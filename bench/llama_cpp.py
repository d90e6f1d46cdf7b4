"""Times llama.cpp's `llama-bench`, which must be on the PATH, on SmolLM2 in f32, to set beside `bench.decoding`.

That program feeds random tokens and checks no answer, so the file has no vocabulary and its heads are not reordered.
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import transformers as hf

from bench import table


def write_gguf(path: Path) -> None:
    model = hf.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").float()
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def best_milliseconds(model: Path, threads: int, *flags: str) -> float:
    """With flash attention or without, whichever is quicker."""
    command = ["llama-bench", "-m", str(model), "-t", str(threads), "-fa", "0,1", "-r", "3", "-o", "json", *flags]
    return float(min(test["avg_ns"] for test in json.loads(subprocess.check_output(command))) * 1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", type=int, default=896, metavar="TOKENS")
    parser.add_argument("--steps", type=int, default=128, metavar="N")
    arguments = parser.parse_args()
    prompt, steps = str(arguments.prompt), str(arguments.steps)
    with TemporaryDirectory() as folder:
        write_gguf(model := Path(folder) / "model.gguf")
        print("| Threads | Prompt, last logits only | Step |\n| ---: | ---: | ---: |")
        for threads in (1, 2):
            whole = best_milliseconds(model, threads, "-p", prompt, "-n", "0")
            step = best_milliseconds(model, threads, "-p", "0", "-n", steps, "-d", prompt) / arguments.steps
            print(f"| {threads} | {whole:.4g} ms | {step:.4g} ms |", flush=True)
    print(f"\n{table.machine()}.")


if __name__ == "__main__":
    main()
