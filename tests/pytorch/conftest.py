import pytest
import torch

import pliant
from pliant._torch import compiled


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """The models that Pliant has compiled so far."""
    torch.compiler.reset()
    torch.manual_seed(0)
    made = []
    monkeypatch.setattr(compiled, "compile", lambda *a, **k: made.append(pliant.compile(*a, **k)) or made[-1])
    with torch.no_grad():
        yield made
