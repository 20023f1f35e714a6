import asyncio

import pytest

from bot.cli.chat import conversation
from bot.cli.chat.conversation import Conversation
from bot.cli.chat.link import linked
from bot.cli.chat.markup import as_plain_text
from tests.harness.waiting import PATIENCE, POLL_SECONDS


class Terminal:
    """The client with a list for a display. It looks only when the test asks it to."""

    def __init__(self, client):
        self.client = client
        self.shown = []
        self.files = []

    async def show(self, note):
        self.shown += filter(None, [as_plain_text(note.text)])
        self.files += note.files

    async def enter(self, line):
        await self.show(await self.client.enter(line))

    async def look(self):
        return await self.client.catch_up(self.show)

    async def until(self, probe):
        async with asyncio.timeout(PATIENCE):
            while True:
                if probe(view := await self.look()):
                    return view
                await asyncio.sleep(POLL_SECONDS)

    async def sees(self, text):
        await self.until(lambda _: any(text in each for each in self.shown))


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(conversation, "BUSY_PAUSE", 0.005)
    monkeypatch.setattr(conversation, "IDLE_PAUSE", 0.01)


@pytest.fixture
async def open_terminal(scene):
    await scene.bot.start()

    async def open_one(agent=None, session_key=None):
        async with linked(scene.bot.state_dir, None) as link:
            assert not link.is_embedded
            return Terminal(await Conversation.open(link, agent, session_key))

    return open_one
