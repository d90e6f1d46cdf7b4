"""What a caller may ask of one sequence."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from pliant._errors import Error, UsageError


def token_list(what: str, value: Any, error: type[Error]) -> list[int]:
    try:
        array = np.asarray(list(value) if isinstance(value, set | frozenset) else value)
    except ValueError:
        array = np.asarray(None)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise error(f"{what} must be a list of token numbers, not {value!r:.60}")
    if array.size and not 0 <= array.min() <= array.max() < 2**31:
        raise error(f"{what} holds {array.min() if array.min() < 0 else array.max()}, which is no token's number")
    return list(array.tolist())


_Rule = tuple[type, Callable[[Any], bool], str]
_COUNT: _Rule = Integral, lambda x: x >= 0, "an integer of 0 or more"
_POSITIVE: _Rule = Integral, lambda x: x > 0, "a positive integer"
_AMOUNT: _Rule = Real, lambda x: 0 <= x < math.inf, "a number of 0 or more"
_RULES: dict[str, _Rule] = {
    "max_new_tokens": _COUNT,
    "temperature": _AMOUNT,
    "top_k": _POSITIVE,
    "top_p": (Real, lambda x: 0 < x <= 1, "above 0 and at most 1"),
    "repetition_penalty": (Real, lambda x: 1e-6 <= x <= 1e6, "between 1e-6 and 1e6"),
    "seed": _COUNT,
    "num_beams": (Integral, lambda x: 0 < x <= 1024, "an integer from 1 to 1024"),
    "length_penalty": (Real, lambda x: abs(x) <= 16, "between -16 and 16"),
    "timeout": _AMOUNT,
}


@dataclass(frozen=True)
class Settings:
    """docs/generation.md describes each."""

    max_new_tokens: int | None = None
    stop: tuple[int, ...] | None = None
    start: tuple[int, ...] | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    seed: int | None = None
    num_beams: int = 1
    length_penalty: float = 1.0
    timeout: float | None = None

    @property
    def samples(self) -> bool:
        return bool(self.top_k or self.top_p) if self.temperature is None else self.temperature > 0

    def changed(self, given: Mapping[str, Any]) -> "Settings":
        """Checks what the caller has given. None stands for the default."""
        settings = replace(self, **{name: _checked(name, value) for name, value in given.items()})
        if settings.num_beams > 1 and settings.samples:
            raise UsageError("beams are not sampled, so num_beams goes with no temperature, top_k or top_p")
        return settings


def _checked(name: str, value: Any) -> Any:
    defaults = {field.name: field.default for field in fields(Settings)}
    if name not in defaults:
        raise UsageError(f"there is no setting '{name}'; there are {', '.join(defaults)}")
    if value is None:
        return defaults[name]
    if name not in _RULES:
        return tuple(token_list(name, value, UsageError))
    kind, holds, wording = _RULES[name]
    number: Any = value
    if not isinstance(value, kind) or not holds(value):
        raise UsageError(f"{name} is {value!r}, but must be {wording}")
    return int(number) if kind is Integral else float(number)
