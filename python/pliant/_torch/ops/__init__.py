"""The operators that Pliant takes from PyTorch. Importing a family's module fills in its part of the tables."""

from pliant._torch.ops import (
    complex_numbers,
    control,
    elementwise,
    indexing,
    layers,
    layout,
    random,
    reductions,
    windows,
)
from pliant._torch.ops.table import look_up

__all__ = [
    "complex_numbers",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "layout",
    "look_up",
    "random",
    "reductions",
    "windows",
]
