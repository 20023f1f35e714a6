import pytest

from bot.config.loading import config_from, load_config
from bot.core.errors import ConfigError

KEYED = {"ANTHROPIC_API_KEY": "anthropic-key-from-env"}


@pytest.fixture
def build(tmp_path):
    def build(data, environ=KEYED):
        return config_from(data, state_dir=tmp_path / "state", environ={"HOME": str(tmp_path), **environ})

    return build


@pytest.fixture
def refusal(build):
    def refusal(data, environ=KEYED):
        with pytest.raises(ConfigError) as caught:
            build(data, environ)
        return str(caught.value)

    return refusal


@pytest.fixture
def load(tmp_path):
    def load(content, environ=KEYED):
        file = tmp_path / "config.json5"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(file, {"HOME": str(tmp_path), **environ})

    return load
