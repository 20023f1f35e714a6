import pytest

from tests.harness.newcomer import Newcomer


@pytest.fixture
def newcomer(tmp_path, discord_server, model_server, monkeypatch, capsys):
    return Newcomer(tmp_path, model_server, monkeypatch, capsys)
