"""Transcribes a WAV file with Whisper. The file is cut every 30 seconds, and the pieces share their steps."""

import argparse
import json
import sys
import wave
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import pliant


def read_sound(path: str, rate: int) -> np.ndarray:
    """One channel, at this many samples a second."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise wave.Error(f"its samples have {8 * file.getsampwidth()} bits")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16).reshape(-1, file.getnchannels())
        count = len(samples) * rate // file.getframerate()
    if not count:
        return np.zeros(0)
    # Cutting the spectrum short, or extending it with zeros, changes the rate.
    return np.fft.irfft(np.fft.rfft(samples.mean(1) / 2**15), count) * count / len(samples)


def mel_filters(bands: int, window: int, rate: int) -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels) and logarithmic above."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(rate / 2 / 1000) / growth, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    hertz = np.fft.rfftfreq(window, 1 / rate)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners])


def spectrogram(sound: np.ndarray, config: dict) -> np.ndarray:
    """The logarithm of each mel band's power over time, scaled as Whisper was trained on it."""
    window = config["n_fft"]
    padded = np.pad(np.pad(sound, (0, config["n_samples"] - len(sound))), window // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[:: config["hop_length"]][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(config["feature_size"], window, config["sampling_rate"]) @ power.T, 1e-10))
    return np.maximum(levels, levels.max() - 8) / 4 + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Whisper, as Optimum exports it")
    parser.add_argument("file", help="a WAV file with samples of 16 bits")
    parser.add_argument("--beams", type=int, default=1)
    arguments = parser.parse_args()
    config = json.loads((arguments.folder / "preprocessor_config.json").read_bytes())
    try:
        sound, length = read_sound(arguments.file, config["sampling_rate"]), config["n_samples"]
    except (EOFError, OSError, ValueError, wave.Error) as error:
        sys.exit(f"cannot read {arguments.file} as a WAV file of 16 bits: {error}")
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
    generator = pliant.Generator(arguments.folder, max_sequences=8)
    pieces = (spectrogram(sound[start : start + length], config) for start in range(0, len(sound), length))
    for stream in [generator.stream(piece, num_beams=arguments.beams) for piece in pieces]:
        print(tokenizer.decode(list(stream)).strip(), flush=True)


if __name__ == "__main__":
    main()
