"""Getting to Discord, and staying there."""

import asyncio

from bot.channels.discord import watchdog
from storage import facts
from storage.store import Store
from tests.harness import SYNC_COMMANDS


async def synced(scene):
    name = f"discord commands of {scene.discord.bot.id}"
    await scene.bot.until(lambda tx: facts.recall(tx, name) not in (None, "older"))
    return name


async def test_commands_are_synced_only_when_they_changed(scene):
    await scene.bot.start()
    name = await synced(scene)
    await scene.bot.stop()
    await scene.bot.start()
    await scene.bot.stop()
    assert len(scene.discord.calls(SYNC_COMMANDS)) == 1

    async with Store(scene.bot.store, "tests") as store:
        await store.write(facts.remember, name, "older")
    await scene.bot.start()
    await synced(scene)
    assert len(scene.discord.calls(SYNC_COMMANDS)) == 2


async def test_commands_are_offered_only_where_the_bot_can_post(scene):
    await scene.bot.start()

    for command in (await scene.discord.wait_for_call(SYNC_COMMANDS)).body:
        assert (command["contexts"], command["integration_types"]) == ([0, 1], [0])


async def test_chat_works_while_the_sync_is_rate_limited(scene):
    scene.discord.faults.refuse(SYNC_COMMANDS, 429)
    scene.discord.faults.hold(SYNC_COMMANDS, gate := asyncio.Event())
    await scene.bot.start()
    scene.discord.mention("Hi")
    await scene.discord.wait_for_post("OK.")
    assert not scene.discord.commands

    gate.set()
    await synced(scene)
    assert {"subagents", "stop"} <= scene.discord.commands[None].keys()


async def test_what_is_said_while_the_socket_is_down_is_answered_once(scene):
    await scene.bot.start()
    await scene.drain()
    async with scene.discord.gateway.outage():
        scene.discord.mention("Hi")
    await scene.drain()

    assert [post.text for post in scene.discord.posts()] == ["OK."]
    assert scene.discord.gateway.identifies == 1


async def test_a_resume_that_stalls_is_made_again(scene, monkeypatch):
    monkeypatch.setattr(watchdog, "FIRST_PATIENCE", 0.1)
    await scene.bot.start()
    await scene.drain()
    scene.discord.gateway.resumes_to_ignore = 1
    await scene.discord.gateway.drop()
    scene.discord.mention("Hi")
    await scene.drain()

    assert [post.text for post in scene.discord.posts()] == ["OK."]
    assert scene.discord.gateway.identifies == 1


async def test_a_discord_that_is_unreachable_at_the_start_is_waited_for(scene, logged):
    scene.discord.faults.lose_response("GET /users/@me", times=2)  # aiohttp itself repeats a GET once
    await scene.bot.start()
    scene.discord.mention("Hi")

    assert await scene.discord.wait_for_post("OK.")
    assert any(line.startswith("Discord cannot be reached") for line in logged)
