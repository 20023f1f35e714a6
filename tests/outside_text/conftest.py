from contextlib import AsyncExitStack

import pytest

from tests.outside_text.acting import Day, open_site


@pytest.fixture
async def day(scene):
    """The scene with four sites on loopback, of which `engine` is the search provider."""
    async with AsyncExitStack() as stack:
        yield Day(scene, *[await stack.enter_async_context(open_site()) for _ in range(4)])
