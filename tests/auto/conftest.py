import pytest

from labeldist.auto import costs


@pytest.fixture(autouse=True)
def _small_allowance(monkeypatch):
    """Small data would get 1.5 s for each fit, which mostly buys more trees."""
    monkeypatch.setattr(costs, "_LEAST_ALLOWANCE", 0.4)
