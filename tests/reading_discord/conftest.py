import pytest

from bot.channels.discord import history


@pytest.fixture(autouse=True)
def _unpaced(monkeypatch):
    monkeypatch.setattr(history, "REQUESTS_PER_SECOND", 10_000)
