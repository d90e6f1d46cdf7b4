"""From a row of logits to a token."""

import math
from collections.abc import Sequence

import numpy as np

from pliant._binding import Array
from pliant._errors import InputError
from pliant._generation.settings import Settings

_GROUPS = 512


def adjust(scores: Array, banned: Array, penalty: float, text: Sequence[int]) -> None:
    """Rules out the banned tokens, and makes those of the text less likely, in place."""
    if penalty != 1:
        seen = np.array(text)
        seen = seen[seen < scores.size]
        scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)
    if banned.size:
        scores[banned] = -np.inf


def likeliest(scores: Array) -> int:
    token = int(scores.argmax())
    if not math.isfinite(scores.item(token)):
        raise InputError(f"the model gives this sequence a logit of {scores[token]}, so no token can be chosen")
    return token


def highest(scores: Array, count: int) -> Array:
    """The indices of so many, from the highest down. Among equals the earlier comes first."""
    if count <= _GROUPS <= scores.size:
        # So many groups each hold a score as high as this bound, which leaves few to sort.
        peaks = scores[: scores.size // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(0)
        candidates = np.flatnonzero(scores >= np.partition(peaks, -count)[-count])
    else:
        candidates = np.arange(scores.size)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


def log_chances(logits: Array) -> Array:
    shifted: Array = logits - logits[likeliest(logits)]
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def sample(scores: Array, settings: Settings, position: int) -> int:
    """The draw depends only on the seed and the position, so neither other sequences nor guesses change it."""
    peak = scores[likeliest(scores)]
    tokens = highest(scores, settings.top_k) if settings.top_k else np.arange(scores.size)
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp((scores[tokens] - peak).astype(np.float64) / (settings.temperature or 1))
    if settings.top_p and settings.top_p < 1:
        kept = _nucleus(weights, settings.top_p)
        tokens, weights = tokens[kept], weights[kept]
    sums = weights.cumsum()
    draw = 1 - np.random.default_rng([position, settings.seed or 0]).random()
    return int(tokens[sums.searchsorted(draw * sums[-1])])


def _nucleus(weights: Array, share: float) -> Array:
    """The indices of the fewest weights that make up this share of all."""
    needed = share * weights.sum()
    # Weights below this bound are together too light to be needed, and are most of a vocabulary.
    heavy = np.flatnonzero(weights >= (1 - share) * weights.sum() / weights.size)
    order = heavy[np.argsort(-weights[heavy], kind="stable")]
    return order[: weights[order].cumsum().searchsorted(needed) + 1]
