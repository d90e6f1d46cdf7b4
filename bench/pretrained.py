"""Exports pretrained models from the Hugging Face Hub, with dynamic shapes."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers as hf
from torch import Tensor, nn

from bench.export import ANY_IMAGE, ANY_TEXT, Axes, parse_arguments, write
from bench.networks import Outputs
from bench.workloads import Feed, cached_text, image, photo, transcription, translation, waveform


class CachedDecoder(nn.Module):
    """Takes the tokens, the mask, and each layer's past keys and values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        cache = hf.DynamicCache()
        for layer, (keys, values) in enumerate(zip(inputs[2::2], inputs[3::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids=inputs[0], attention_mask=inputs[1], past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Detector(nn.Module):
    """DETR from a uint8 photo to the boxes that pass a threshold and non-maximum suppression."""

    def __init__(self) -> None:
        super().__init__()
        self.model = detr()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        pixels, threshold = inputs
        normalized = (pixels.float() / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        result = self.model(pixel_values=normalized.permute(2, 0, 1)[None])
        scores, labels = result.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = torchvision.ops.box_convert(result.pred_boxes[0], "cxcywh", "xyxy")
        likely = scores > threshold
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = torchvision.ops.nms(boxes, scores, 0.5)
        return boxes[kept], scores[kept], labels[kept]


def detr() -> nn.Module:
    return hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")


def plain(kind: Any, repository: str, example: Feed, *outputs: str, **settings: Any) -> Callable[[], nn.Module]:
    # With the fused attention, T5 takes a view that PyTorch cannot export.
    attention = "eager" if "t5" in repository else None
    return lambda: Outputs(
        kind.from_pretrained(repository, attn_implementation=attention), list(example), list(outputs), **settings
    )


_GPT, _T5, _WHISPER = cached_text(2, 5, 7), translation(2, 9, 4), transcription(2, 4)
_TARGET: Axes = {"decoder_input_ids": {0: "batch", 1: "target"}}
_SMOL = cached_text(2, 5, 7, layers=30, heads=3)


def decoder(repository: str, example: Feed) -> tuple[Callable[[], nn.Module], Feed, Axes]:
    cache: Axes = {name: {0: "batch", 2: "past"} for name in example}
    return (
        lambda: CachedDecoder(hf.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)),
        example,
        cache | {"input_ids": {0: "batch", 1: "seq"}, "attention_mask": {0: "batch", 1: "total"}},
    )


MODELS: dict[str, tuple[Callable[[], nn.Module], Feed, Axes]] = {
    "distilgpt2": decoder("distilbert/distilgpt2", _GPT),
    "smollm2": decoder("HuggingFaceTB/SmolLM2-135M-Instruct", _SMOL),
    "t5_small": (
        plain(hf.T5ForConditionalGeneration, "google-t5/t5-small", _T5, "logits", use_cache=False),
        _T5,
        ANY_TEXT | _TARGET,
    ),
    "whisper_tiny": (
        plain(hf.WhisperForConditionalGeneration, "openai/whisper-tiny", _WHISPER, "logits", use_cache=False),
        _WHISPER,
        {"input_features": {0: "batch"}} | _TARGET,
    ),
    "detr_resnet50": (
        lambda: Outputs(detr(), ["pixel_values"], ["logits", "pred_boxes"]),
        image(2, 320, 352),
        ANY_IMAGE,
    ),
    "dinov2_small": (
        plain(hf.Dinov2Model, "facebook/dinov2-small", image(1), "last_hidden_state"),
        image(2, 224, 280),
        ANY_IMAGE,
    ),
    "wav2vec2_base": (
        plain(hf.Wav2Vec2ForCTC, "facebook/wav2vec2-base-960h", waveform(1, 1), "logits"),
        waveform(2, 16000),
        {"input_values": {0: "batch", 1: "samples"}},
    ),
    "detector": (Detector, photo(320, 352, 0), {"pixels": {0: "height", 1: "width"}, "threshold": {}}),
}


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, list(MODELS))
    for model_name in arguments.models:
        make, example, axes = MODELS[model_name]
        write(make().eval(), example, axes, arguments.folder / f"{model_name}.onnx", legacy=arguments.legacy)
