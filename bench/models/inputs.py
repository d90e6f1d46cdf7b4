"""What the survey's models are given."""

from pydoc_data.topics import topics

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


def paragraphs(count: int) -> list[str]:
    """Drawn from the prose of Python's language reference, which comes with Python."""
    blocks = (block for text in topics.values() for block in text.split("\n\n"))
    prose = {" ".join(block.split()) for block in blocks if block[:1].isupper() and block.endswith(".")}
    return [str(text) for text in np.random.default_rng(0).choice(sorted(prose), count, replace=False)]


def series(steps: int, batch: int) -> Array:
    return noise(steps, batch, FEATURES)


def digits() -> tuple[Array, Array]:
    """1,797 rows of 64 features, and their ten classes."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return x.astype(np.float32), y
