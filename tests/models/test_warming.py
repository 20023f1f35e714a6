"""Siblings that share much wait until the first has filled Anthropic's cache."""

import asyncio

import pytest

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models import warming
from bot.models.client import Models
from bot.models.interface import Request
from tests.harness import fail, say
from tests.harness.model.dialects import speaking

LARGE = "Rules. " * 3000


@pytest.fixture
async def ask(model_server, tmp_path):
    document = speaking("anthropic-messages", model_server) | {
        "agents": {"defaults": {"model": "scripted/m"}}
    }
    models = Models(config_from(document, state_dir=tmp_path))

    def ask(task, system=LARGE, requester="parent"):
        request = Request(system, [Input(task, "task")], cache_key=requester)
        return asyncio.create_task(models.ask("scripted/m", lambda _: request, agent_id="main"))

    yield ask
    await models.close()


@pytest.mark.parametrize("outcome", ["answers", "is refused", "is killed"])
async def test_only_siblings_with_much_in_common_wait_for_the_first(model_server, ask, outcome):
    gate = asyncio.Event()
    model_server.script("First", fail(400, gate=gate) if outcome == "is refused" else say("Hi", gate=gate))
    first = ask("First")
    await model_server.wait_for("First")
    sibling = ask("Sibling")
    await asyncio.gather(ask("Small", system="Rules."), ask("Cousin", requester="another"))
    assert "Sibling" not in [request.latest for request in model_server.requests]

    first.cancel() if outcome == "is killed" else gate.set()
    async with asyncio.timeout(warming.MOST_SECONDS / 2):
        assert (await sibling).reply.text == "OK."
    await asyncio.gather(first, return_exceptions=True)


async def test_a_silent_first_holds_its_siblings_up_only_so_long(model_server, ask, monkeypatch):
    monkeypatch.setattr(warming, "MOST_SECONDS", 0)
    model_server.script("First", say("Hi", gate=(gate := asyncio.Event())))
    first = ask("First")
    await model_server.wait_for("First")
    assert (await ask("Sibling")).reply.text == "OK."
    gate.set()
    await first
