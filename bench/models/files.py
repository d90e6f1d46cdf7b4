"""Downloads or makes the survey's files, each kind in a folder of its own: python -m bench.models.files FOLDER NAME ...

The tools keep their default settings, except where a name says otherwise.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.generation import llama
from bench.models import inputs

Maker = Callable[[Path], None]
"""Fills an empty folder, which lies beside the others."""

MODEL = "model.onnx"
MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
T5, WHISPER, GPT2 = "google-t5/t5-small", "openai/whisper-tiny", "openai-community/gpt2"
TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def download(repository: str, model: str, others: tuple[str, ...], folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, model), folder / MODEL)
    for path in others:
        shutil.copyfile(hf_hub_download(repository, path), folder / Path(path).name)


def export(repository: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repository, folder, task, do_validation=False)


def build_for_genai(repository: str, precision: str, folder: Path) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    flags = ["-m", repository, "-o", str(folder), "-p", precision, "-e", "cpu", "-c", HF_HUB_CACHE]
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *flags, "--extra_options", "hf_token=false"]
    # The builder needs a newer transformers than Optimum allows, which the Makefile installs here.
    subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{sys.prefix}/genai"}, check=True)


def convert_for_ctranslate2(repository: str, folder: Path) -> None:
    """Its converter takes only a bare BERT, so a classifier's last layer is kept beside that."""
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    head = {}
    if AutoConfig.from_pretrained(repository).architectures != ["BertModel"]:
        head = AutoModelForSequenceClassification.from_pretrained(repository).classifier.state_dict()
    np.savez(folder / "head.npz", **head)
    with TemporaryDirectory() as bare:
        for kind in AutoModel, AutoTokenizer:
            kind.from_pretrained(repository).save_pretrained(bare)
        TransformersConverter(bare).convert(str(folder / "encoder"))


def convert_whole_for_ctranslate2(repository: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(repository).convert(str(folder), force=True)


def quantize_for_llama_cpp(kind: str, folder: Path) -> None:
    make(folder.parent, "llama_cpp")
    llama.quantize(make(folder.parent, "smollm2_gguf"), kind, folder)


def derive(name: str, tool: Callable[[Path, Path], None], folder: Path) -> None:
    """Applies a tool to another folder's model. The tokenizer and the configuration stay as they are."""
    source = make(folder.parent, name)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.onnx*"), dirs_exist_ok=True)
    tool(source / MODEL, folder / MODEL)


def quantize_dynamically(source: Path, target: Path, weights: str = "QInt8") -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # Shape inference does not see through the optimiser's fused operators.
    quantize_dynamic(source, target, weight_type=QuantType[weights], extra_options={"DefaultTensorType": 1})


def quantize_statically(source: Path, target: Path, form: str) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    from bench.quantize import Calibration

    settings = {"quant_format": QuantFormat[form], "per_channel": True, "activation_type": QuantType.QUInt8}
    quantize_static(source, target, Calibration("resnet50"), **settings)


def quantize_in_blocks(source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The quantiser raises the number of the opset without converting the operators.
    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    tool = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    tool.process()
    tool.model.save_model_to_file(str(target))


def quantize_as_bitsandbytes(source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    tool = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, block_size=64)
    tool.process()
    tool.model.save_model_to_file(str(target))


def optimize(source: Path, target: Path, level: str) -> None:
    from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer

    settings = AutoOptimizationConfig.with_optimization_level(level)
    ORTOptimizer.from_pretrained(source.parent, [source.name]).optimize(settings, target.parent, file_suffix=None)


def speak(folder: Path) -> None:
    """A recording for Whisper to transcribe, at its rate of 16 kHz."""
    from scipy.signal import resample_poly

    from bench.models.callers import piper_voice

    voice = piper_voice(make(folder.parent, "piper"))
    sound = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(inputs.SENTENCE)])
    np.save(folder / "speech.npy", resample_poly(sound, 16000, voice.config.sample_rate))


def extract_features(folder: Path) -> None:
    from transformers import AutoFeatureExtractor

    sound = np.load(make(folder.parent, "speech") / "speech.npy")
    features = AutoFeatureExtractor.from_pretrained(WHISPER)(sound, sampling_rate=16000).input_features[0]
    np.save(folder / "features.npy", features)


def export_recurrent(kind: str, folder: Path, **sizes: object) -> None:
    """With seeded weights."""
    import torch

    torch.manual_seed(0)
    layers, example = getattr(torch.nn, kind)(inputs.FEATURES, **sizes), torch.from_numpy(inputs.series(2, 3))
    axes = {"x": {0: "steps", 1: "batch"}}
    torch.onnx.export(layers, (example,), folder / MODEL, input_names=["x"], dynamic_axes=axes, dynamo=False)


def fit(name: str, folder: Path) -> None:
    """Trains on scikit-learn's handwritten digits."""
    import onnx
    from onnxmltools import convert_lightgbm, convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx

    x, y = inputs.digits()
    estimator = _estimators()[name].fit(x, y)
    if converter := {"lightgbm": convert_lightgbm, "xgboost": convert_xgboost}.get(name):
        model = converter(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    else:
        model = to_onnx(estimator, x[:1])
    onnx.save(model, folder / MODEL)


def fit_on_text(folder: Path) -> None:
    """Learns to tell clusters of the paragraphs of Python's reference apart, from the counts of their words."""
    import onnx
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn import cluster, neural_network
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    texts, words = inputs.paragraphs(300), TfidfVectorizer()
    topics = cluster.KMeans(10, random_state=0).fit_predict(words.fit_transform(texts))
    pipeline = make_pipeline(words, neural_network.MLPClassifier(random_state=0)).fit(texts, topics)
    ports = [("X", StringTensorType([None]))]
    onnx.save(to_onnx(pipeline, initial_types=ports, options={id(words): {"locale": "C"}}), folder / MODEL)


def _estimators() -> dict[str, Any]:
    from lightgbm import LGBMClassifier
    from sklearn import decomposition, ensemble, impute, linear_model, neural_network, preprocessing, svm
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    scaler = preprocessing.StandardScaler()
    return {
        "logistic": make_pipeline(impute.SimpleImputer(), scaler, linear_model.LogisticRegression()),
        "svm": make_pipeline(scaler, decomposition.PCA(32, random_state=0), svm.SVC(probability=True, random_state=0)),
        "perceptron": make_pipeline(scaler, neural_network.MLPClassifier(random_state=0)),
        "forest": ensemble.RandomForestClassifier(500, random_state=0),
        "lightgbm": LGBMClassifier(verbose=-1),
        "xgboost": XGBClassifier(),
    }


MAKERS: dict[str, Maker] = {
    "t5_small": partial(export, T5, "text2text-generation-with-past"),
    "whisper_tiny": partial(export, WHISPER, "automatic-speech-recognition-with-past"),
    "speech": speak,
    "speech_features": extract_features,
    "smollm2": partial(export, SMOLLM2, "text-generation-with-past"),
    "smollm2_int8": partial(derive, "smollm2", quantize_dynamically),
    "smollm2_genai_int4": partial(build_for_genai, SMOLLM2, "int4"),
    "smollm2_q4": partial(derive, "smollm2", quantize_in_blocks),
    "llama_cpp": llama.build,
    "smollm2_gguf": partial(llama.write_gguf, SMOLLM2),
    "smollm2_gguf_q8_0": partial(quantize_for_llama_cpp, "Q8_0"),
    "smollm2_gguf_q4_0": partial(quantize_for_llama_cpp, "Q4_0"),
    "gpt2": partial(export, GPT2, "text-generation-with-past"),
    "t5_small_ctranslate2": partial(convert_whole_for_ctranslate2, T5),
    "whisper_tiny_ctranslate2": partial(convert_whole_for_ctranslate2, WHISPER),
    "minilm": partial(download, MINILM, "onnx/model.onnx", TOKENIZER),
    "minilm_quantized": partial(download, MINILM, "onnx/model_quantized.onnx", TOKENIZER),
    "minilm_uint8": partial(derive, "minilm", partial(quantize_dynamically, weights="QUInt8")),
    "minilm_o2": partial(derive, "minilm", partial(optimize, level="O2")),
    "minilm_o2_int8": partial(derive, "minilm_o2", quantize_dynamically),
    "minilm_q4": partial(derive, "minilm", quantize_in_blocks),
    "minilm_bnb4": partial(derive, "minilm", quantize_as_bitsandbytes),
    "minilm_ctranslate2": partial(convert_for_ctranslate2, "sentence-transformers/all-MiniLM-L6-v2"),
    "bert": partial(export, "google-bert/bert-base-uncased", "feature-extraction"),
    "reranker": partial(export, RERANKER, "text-classification"),
    "reranker_ctranslate2": partial(convert_for_ctranslate2, RERANKER),
    "kokoro": partial(download, KOKORO, "onnx/model.onnx", ("tokenizer.json",)),
    "kokoro_quantized": partial(download, KOKORO, "onnx/model_quantized.onnx", ("tokenizer.json",)),
    "piper": partial(download, "rhasspy/piper-voices", VOICE, (f"{VOICE}.json",)),
    "resnet50": partial(export, "microsoft/resnet-50", "image-classification"),
    "resnet50_qdq": partial(derive, "resnet50", partial(quantize_statically, form="QDQ")),
    "resnet50_qlinear": partial(derive, "resnet50", partial(quantize_statically, form="QOperator")),
    "vit": partial(export, "google/vit-base-patch16-224", "image-classification"),
    "lstm": partial(export_recurrent, "LSTM", hidden_size=256, num_layers=2),
    "gru": partial(export_recurrent, "GRU", hidden_size=128, num_layers=2, bidirectional=True),
    **{name: partial(fit, name) for name in ("logistic", "svm", "perceptron", "forest", "lightgbm", "xgboost")},
    "topics": fit_on_text,
}


def make(root: Path, name: str, maker: Maker | None = None) -> Path:
    """The folder of that name, which appears only once it is complete. By default its maker is the table's."""
    folder = root / name
    if not folder.exists():
        print(f"making {folder}", file=sys.stderr)
        root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=root) as unfinished:
            (maker or MAKERS[name])(Path(unfinished))
            Path(unfinished).rename(folder)
    return folder


if __name__ == "__main__":
    for each in sys.argv[2:]:
        make(Path(sys.argv[1]), each)
