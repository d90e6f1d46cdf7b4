"""The survey's rows: which files, called how, and what counts as the same answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pliant
from bench.engines import Run, relative_error
from bench.models import callers
from bench.models.files import MODEL
from bench.workloads import Array


@dataclass(frozen=True)
class Agreement:
    what: str
    tolerance: float
    """The relative error that it may have."""
    view: Callable[[Array], Array] = np.asarray
    """What is compared of each output."""

    def describe(self, error: float) -> str:
        return f"{self.what} {f'{error:.0e}' if error else 'equal'}"

    def error(self, outputs: list[Any], expected: list[Any]) -> float:
        return relative_error(*([self.view(_as_array(output)) for output in each] for each in (outputs, expected)))


def _as_array(output: Any) -> Array:
    return np.array([[row[label] for label in sorted(row)] for row in output]) if isinstance(output, list) else output


def _centred(logits: Array) -> Array:
    """Adding one number to them all changes no probability."""
    return np.asarray(logits - logits.mean())


def _spectrogram(sound: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 512)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def _mean_spectrum(sound: Array) -> Array:
    return np.asarray(_spectrogram(sound).mean(0))


TOKENS, VALUES = Agreement("tokens", 0), Agreement("values", 1e-4)
# docs/models.md says why each of these must be so loose.
WAVEFORM, ROUNDED = Agreement("waveform", 1e-3), Agreement("values", 0.1)
FIRST_LOGITS = Agreement("first logits", 0.4, _centred)
SPECTROGRAM, MEAN_SPECTRUM = Agreement("spectrogram", 0.4, _spectrogram), Agreement("spectrum", 0.4, _mean_spectrum)


@dataclass(frozen=True)
class Row:
    model: str
    """The folder's name."""
    use: str
    caller: Callable[[Path], callers.Call]
    agreement: Agreement = VALUES
    files: tuple[str, ...] = (MODEL,)
    least_speedup: float = 1
    needs: tuple[str, ...] = ()
    """Other folders that the caller reads."""

    def open(self, root: Path, uses_pliant: bool) -> Run:
        """Libraries keep the class of session that they saw when imported, so one process serves one engine."""
        import onnxruntime

        if uses_pliant:
            onnxruntime.InferenceSession = pliant.InferenceSession
            onnxruntime.SessionOptions = pliant.SessionOptions
        call = self.caller(root / self.model)
        return lambda _: call()


def _generating(model: str, caller: Callable[..., callers.Call], needs: tuple[str, ...] = ()) -> list[Row]:
    forms = {"merged": ["decoder_model_merged.onnx"], "split": ["decoder_model.onnx", "decoder_with_past_model.onnx"]}
    return [
        Row(
            model,
            f"Optimum, {form}, {search}",
            partial(caller, merged=form == "merged", beams=beams),
            TOKENS,
            ("encoder_model.onnx", *decoders),
            needs=needs,
        )
        for form, decoders in forms.items()
        for search, beams in (("greedy", 1), ("4 beams", 4))
    ]


def _embedding(model: str, agreement: Agreement, count: int = 8) -> Row:
    return Row(model, f"fastembed, batch {count}", partial(callers.embed, count=count), agreement)


def _recurrent(model: str, batch: int) -> Row:
    return Row(model, f"Session, batch {batch}", partial(callers.run_recurrent, batch=batch))


def _classical(model: str, rows: int = 1000, least_speedup: float = 1) -> Row:
    return Row(model, f"Session, batch {rows}", partial(callers.classify_rows, rows=rows), least_speedup=least_speedup)


ROWS = [
    *_generating("t5_small", callers.translate),
    *_generating("whisper_tiny", callers.transcribe, needs=("speech",)),
    Row("smollm2", "Optimum, greedy", callers.complete, TOKENS),
    Row("smollm2_int8", "Optimum, greedy", partial(callers.complete, gives="logits"), FIRST_LOGITS),
    Row("smollm2_genai_int4", "Session, greedy", callers.complete_as_genai, FIRST_LOGITS),
    _embedding("minilm", VALUES, 1),
    *(_embedding(model, VALUES) for model in ("minilm", "minilm_o2", "minilm_q4", "minilm_bnb4")),
    *(_embedding(model, ROUNDED) for model in ("minilm_quantized", "minilm_uint8", "minilm_o2_int8")),
    Row("kokoro", "Session", callers.speak_as_kokoro, SPECTROGRAM),
    Row("kokoro_quantized", "Session", callers.speak_as_kokoro, MEAN_SPECTRUM),
    Row("piper", "Piper", callers.speak_as_piper, WAVEFORM),
    Row("resnet50", "Optimum", callers.classify_image),
    *(Row(model, "Optimum", callers.classify_image, ROUNDED) for model in ("resnet50_qdq", "resnet50_qlinear")),
    Row("vit", "Optimum", callers.classify_image),
    *(_recurrent("lstm", batch) for batch in (1, 8, 64)),
    _recurrent("gru", 8),
    *map(_classical, ("logistic", "svm", "perceptron")),
    _classical("forest", least_speedup=2),
    _classical("forest", rows=1),
    *map(_classical, ("lightgbm", "xgboost")),
]
