import pytest

from storage.store import Store


@pytest.fixture
async def store(tmp_path):
    async with Store(tmp_path / "state") as store:
        yield store
