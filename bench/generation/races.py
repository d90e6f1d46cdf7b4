"""Speed beside llama.cpp, CTranslate2 and onnxruntime-genai, and with guessed tokens beside without."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bench.generation import rivals
from bench.generation.lab import (
    Generate,
    Lab,
    Opener,
    Result,
    bandwidth,
    on_pliant,
    print_header,
    print_row,
    step_bytes,
)
from bench.generation.llama import RIVALS
from bench.models import inputs
from bench.workloads import Array

OURS, RIVAL = "Pliant", "rival"
PROMPT, STEPS = 512, 48
LEAST_SHARE_OF_BANDWIDTH = 0.9
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}"
QUOTED = (
    f"{inputs.SENTENCE} He kept a log of the weather, and wrote down the name of each vessel that he could make out "
    "through his glass. In winter the supply boat came only once a month, so he grew potatoes behind the tower and "
    "mended his own boots. When the light was finally automated, he moved to the village and took up painting."
)


def against_llama_cpp(lab: Lab) -> Iterator[str]:
    """llama.cpp runs with flash attention and without, and the quicker counts."""
    text = np.array(lab.prose("smollm2", PROMPT))
    # Each has a title, its prompts, its steps and the least speed-up.
    alone = [(f"Prompt of {PROMPT}", text[None], 1, 2.0), ("Step", text[None, :1], STEPS, 1.5)]
    together = [("Step for eight", np.unique(text)[-8:, None], STEPS // 2, 2.0)]
    print_header("SmolLM2", "Work", "Threads", "Pliant (ms)", "llama.cpp (ms)", "Speed-up", "Share of bandwidth")
    for precision, threads, tasks in product(lab.among(*RIVALS), lab.threads, (alone, together)):
        folder, options = lab.folder(f"smollm2_gguf_{RIVALS[precision].lower()}"), lab.options_at(precision)
        engines: dict[str, Opener] = {OURS: partial(on_pliant, lab.folder("smollm2"), threads, options, stop=[])}
        for flash in False, True:
            engines[f"flash {flash}"] = partial(rivals.llama_cpp, folder, threads, len(tasks[0][1]), flash)
        results = lab.race(engines, [(prompts, count) for _, prompts, count, _ in tasks])
        for (title, prompts, count, least), result in zip(tasks, results, strict=True):
            ours = result.pop(OURS)
            theirs, share = min(result.values(), key=ours.speedup_over), 0.0
            if prompts.size == 1:
                moved = step_bytes(lab.folder("smollm2"), options, count // 2)
                share = moved * count / (ours.milliseconds / 1e3) / bandwidth(threads)
            label = f"{precision} against {RIVALS[precision]}"
            print_row(label, title, threads, *_cells(ours, theirs, count), f"{share:.0%}" if share else "")
            if ours.speedup_over(theirs) < least and share < LEAST_SHARE_OF_BANDWIDTH:
                yield f"{label}, {title}, threads: {threads}: under {least}x"


def with_guesses(lab: Lab) -> Iterator[str]:
    """The time is that of the whole call, prompt included."""
    # So small a model follows the instruction only once its answer has been begun for it.
    quote = CHAT.format(f"Repeat this text exactly.\n\n{QUOTED}", "The old lighthouse")
    tasks = {"Quoting the prompt": (quote, 1.5), "A new text": (CHAT.format("Why is the sky blue?", ""), 0.95)}
    prompts = [(np.array([lab.encode("smollm2", text)]), 72) for text, _ in tasks.values()]
    print_header("SmolLM2", "Task", "Threads", "Guessing (ms)", "Without (ms)", "Speed-up")
    for precision, threads in product(lab.among(*RIVALS), lab.threads):
        options = {name: lab.options_at(precision) | {"guess": name == OURS} for name in (OURS, RIVAL)}
        engines = {name: partial(on_pliant, lab.folder("smollm2"), threads, each) for name, each in options.items()}
        for (title, (_, least)), result in zip(tasks.items(), lab.race(engines, prompts), strict=True):
            print_row(precision, title, threads, *_cells(result[OURS], result[RIVAL]))
            if result[OURS].tokens != result[RIVAL].tokens:
                yield f"{precision}, {title}: guessing changes the tokens"
            if result[OURS].speedup_over(result[RIVAL]) < least:
                yield f"{precision}, {title}, threads: {threads}: under {least}x"


def against_ctranslate2(lab: Lab) -> Iterator[str]:
    """From the encoder's input to the stop token. Both are told Whisper's language."""
    start = lab.encode("whisper_tiny", "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>", marks=False)
    sentence = np.array([lab.encode("t5_small", f"translate English to German: {inputs.SENTENCE}")])
    models: dict[str, tuple[Callable[..., Generate], Array, dict[str, Any]]] = {
        "t5_small": (rivals.t5_on_ctranslate2, sentence, {}),
        "whisper_tiny": (rivals.whisper_on_ctranslate2, lab.speech()[None], {"start": start}),
    }
    print_header("Model", "Beams", "Threads", "Pliant (ms)", "CTranslate2 (ms)", "Speed-up", "Tokens of each")
    for name, precision, threads, beams in product(models, lab.among(*rivals.COMPUTE_TYPES), lab.threads, (1, 4)):
        open_rival, prompts, settings = models[name]
        options = lab.options_at(precision)
        engines = {
            OURS: partial(on_pliant, lab.folder(name), threads, options, num_beams=beams, **settings),
            RIVAL: partial(open_rival, lab.folder(f"{name}_ctranslate2"), threads, precision, beams, **settings),
        }
        ours, theirs = lab.race(engines, [(prompts, 100)])[0].values()
        counts = f"{len(ours.tokens[0])}, {len(theirs.tokens[0])}"
        print_row(f"{name}, {precision}", beams, threads, *_cells(ours, theirs), counts)
        if ours.speedup_over(theirs) < 1.3:
            yield f"{name}, {precision}, beams: {beams}, threads: {threads}: under 1.3x"


def against_genai(lab: Lab) -> Iterator[str]:
    """Both run the one file that its builder has made."""
    folder, text = lab.folder("smollm2_genai_int4"), np.array([lab.prose("smollm2", PROMPT)])
    tasks = {
        f"Prompt of {PROMPT}": (text, 1),
        f"{STEPS} steps": (text[:, :1], STEPS),
        "Prompt of 64, and 64 steps": (text[:, :64], 64),
    }
    print_header("onnxruntime-genai's int4 build", "Threads", "Pliant (ms)", "onnxruntime-genai (ms)", "Speed-up")
    for threads in lab.threads:
        engines = {
            OURS: partial(on_pliant, folder, threads, {}, stop=[]),
            RIVAL: partial(rivals.genai, folder, threads),
        }
        for title, result in zip(tasks, lab.race(engines, list(tasks.values())), strict=True):
            print_row(title, threads, *_cells(result[OURS], result[RIVAL]))
            if result[OURS].speedup_over(result[RIVAL]) < 1.5:
                yield f"{title}, threads: {threads}: under 1.5x"


def _cells(ours: Result, theirs: Result, steps: int = 1) -> list[str]:
    return [*(f"{each.milliseconds / steps:.4g}" for each in (ours, theirs)), f"{ours.speedup_over(theirs):.2f}x"]
