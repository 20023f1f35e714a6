import pytest

from tests.turns.scripts import Script


@pytest.fixture(params=["gateway", "embedded"])
async def script(request, scene):
    """Runs `threadwright agent` on each transport in turn, inside this process."""
    return await Script(scene, request.param).start()


@pytest.fixture
async def remote(scene):
    return await Script(scene, "gateway").start()


@pytest.fixture
async def local(scene):
    return await Script(scene, "embedded").start()
