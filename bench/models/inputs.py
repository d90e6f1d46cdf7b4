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


def photographs(count: int, seed: int) -> list[Array]:
    """Random crops of the photographs in scikit-image and scikit-learn, scaled as ImageNet's models take them."""
    from PIL import Image
    from skimage import data
    from sklearn.datasets import load_sample_images

    whole = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), data.stereo_motorcycle()[0]]
    whole += load_sample_images().images
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    random, crops = np.random.default_rng(seed), []
    for number in range(count):
        photograph = whole[number % len(whole)]
        side = int(min(photograph.shape[:2]) * random.uniform(0.3, 1))
        top, left = (random.integers(size - side + 1) for size in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + side, left : left + side]).resize((224, 224))
        crops.append(((np.asarray(crop, np.float32) / 255 - mean) / deviation).transpose(2, 0, 1)[None].copy())
    return crops


def series(steps: int, batch: int) -> Array:
    return noise(steps, batch, FEATURES)


def digits() -> tuple[Array, Array]:
    """1,797 rows of 64 features, and their ten classes."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return x.astype(np.float32), y
