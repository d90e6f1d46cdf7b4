"""What an exporter's folder holds: the model's files, and the tokens that start and stop a text."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pliant._errors import UsageError

# In order of preference.
_DECODERS = ("model", "decoder_model_merged", "decoder_with_past_model")
_LENGTHS = ("context_length", "max_target_positions", "max_position_embeddings", "n_positions")


@dataclass(frozen=True)
class Conventions:
    stop: tuple[int, ...] = ()
    start: tuple[int, ...] = ()
    """An encoder-decoder's first tokens."""
    languages: tuple[int, ...] = ()
    """If there are any, the likeliest goes after the first token of `start`."""
    banned: tuple[int, ...] = ()
    banned_first: tuple[int, ...] = ()
    """Only as the first new token."""
    max_length: int = 4096
    depends_on_length: bool = False
    """Whether positions are encoded by the length that a run reaches, which no short trial shows."""


def find_decoder(path: str | os.PathLike[str]) -> Path:
    """The file itself, or the decoder in a folder."""
    path = Path(path).absolute()
    if not path.is_dir():
        return path
    names = [f"{stem}{suffix}" for suffix in (".onnx", ".pliant") for stem in _DECODERS]
    decoder = _read(path / "genai_config.json").get("model", {}).get("decoder", {})
    for name in [decoder["filename"]] if "filename" in decoder else names:
        for folder in path, path / "onnx":
            if (folder / name).is_file():
                return folder / name
    wanted = decoder.get("filename") or ", ".join(names[: len(_DECODERS)])
    raise UsageError(f"{path} holds no decoder ({wanted}); if it has another name, give the file itself")


def find_beside(decoder: Path | None, stem: str) -> Path:
    """Another file of the same export. That of `decoder_model_merged_q4.onnx` also ends in `_q4.onnx`."""
    if decoder is None:
        raise UsageError(f"this decoder needs its {stem} too, so give the path of their folder")
    ending = re.fullmatch(r"decoder(?:_with_past)?_model(?:_merged)?(.*)", decoder.name)
    path = decoder.with_name(stem + (ending[1] if ending else decoder.suffix))
    if not path.is_file():
        raise UsageError(f"{decoder} needs {path.name} beside it")
    return path


def is_split(decoder: Path | None) -> bool:
    """Whether it runs only on a cache that another file has begun."""
    return decoder is not None and decoder.name.startswith("decoder_with_past_model")


def read_conventions(decoder: Path | None) -> Conventions:
    if decoder is None:
        return Conventions()
    # The Hub's repositories keep the models one level below the rest.
    folder = decoder.parent.parent if decoder.parent.name == "onnx" else decoder.parent
    try:
        config: dict[str, Any] = {}
        own = _read(folder / "config.json")
        parts = own.get("text_config") or {}, own, _read(folder / "generation_config.json")
        for part in *parts, _read(folder / "genai_config.json").get("model", {}):
            config |= {name: value for name, value in part.items() if value is not None}
        return _conventions(config)
    except (AttributeError, KeyError, TypeError) as error:
        raise UsageError(f"the configuration in {folder} is not as exporters write it: {error!r}") from None


def _conventions(config: Mapping[str, Any]) -> Conventions:
    def tokens(name: str) -> tuple[int, ...]:
        return _numbers(name, config.get(name, []))

    start, languages = _first_tokens(config)
    words = [_numbers("bad_words_ids", each) for each in config.get("bad_words_ids", [])]
    bad = tuple(word[0] for word in words if len(word) == 1 and word[0] not in tokens("eos_token_id"))
    # T5 has a nominal number of positions, but they are relative and have no end.
    lengths = [] if "relative_attention_num_buckets" in config else [n for name in _LENGTHS for n in tokens(name)]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return Conventions(
        stop=tokens("eos_token_id"),
        start=start,
        languages=languages,
        banned=tokens("suppress_tokens") + bad,
        banned_first=tokens("begin_suppress_tokens"),
        max_length=next(filter(None, lengths), Conventions.max_length),
        depends_on_length=rope.get("rope_type", rope.get("type")) in ("longrope", "su", "dynamic"),
    )


def _first_tokens(config: Mapping[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """An encoder-decoder's, and the languages of which one is yet to be chosen."""
    start, forced, last = (
        _numbers(name, config.get(name, []))
        for name in ("decoder_start_token_id", "forced_bos_token_id", "no_timestamps_token_id")
    )
    languages = config.get("lang_to_id", {}) if config.get("is_multilingual", True) else {}
    if not languages:
        listed = [token for _, token in config.get("forced_decoder_ids", []) if token not in (None, *last)]
        return start + (_numbers("forced_decoder_ids", listed) or forced) + last, ()
    task = _numbers("task_to_id", config["task_to_id"][config.get("task", "transcribe")])
    code = str(config.get("language")).strip("<|>")
    if named := _numbers("lang_to_id", languages.get(f"<|{code}|>", [])):
        return start + named + task + last, ()
    return start + forced + task + last, _numbers("lang_to_id", list(languages.values()))


def _numbers(name: str, value: Any) -> tuple[int, ...]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, int) for each in values):
        raise TypeError(f"{name} is {value!r}, but must hold integers")
    # Some configurations say -1 for "none".
    return tuple(each for each in values if each >= 0)


def _read(path: Path) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} does not hold a JSON object")
    return content
