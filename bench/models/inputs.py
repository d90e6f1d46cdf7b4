"""What the survey's models are given."""

import numpy as np

from bench.workloads import Array, noise

SENTENCE = "The old lighthouse keeper climbed the stairs every evening to light the lamp for the passing ships."
PHONEMES = "ðə ʃˈɪps kˈAm hˈOm æt nˈIt."  # noqa: RUF001
"""Kokoro's spelling of "The ships came home at night." """
FEATURES = 128


def sentences(count: int) -> list[str]:
    """Of 10 to 40 words."""
    random = np.random.default_rng(0)
    return [" ".join(random.choice(SENTENCE.split(), random.integers(10, 41))) for _ in range(count)]


def series(steps: int, batch: int) -> Array:
    return noise(steps, batch, FEATURES)


def digits() -> tuple[Array, Array]:
    """1,797 rows of 64 features, and their ten classes."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return x.astype(np.float32), y
