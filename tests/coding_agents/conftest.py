import pytest

from tests.coding_agents.acting import Toy


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)
