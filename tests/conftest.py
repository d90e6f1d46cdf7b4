import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's compile cache."""
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
