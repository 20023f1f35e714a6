import pytest

from storage.store import Store
from tests.harness.postgres import store_in


@pytest.fixture
async def store(tmp_path):
    async with Store(store_in(tmp_path / "state"), "tests") as store:
        yield store
