"""What people see: replies, typing, and the answers to commands."""

import asyncio
import threading

import pytest

from bot.commands import desk
from bot.commands.catalogue import COMMANDS
from tests.harness import ALWAYS, SEND, fail, say, spawn
from tests.harness.progress import Typing


async def test_a_long_reply_is_split_whole_and_pings_nobody(scene):
    discord = scene.discord
    line = f"@everyone {discord.member.mention} {discord.add_role('staff').mention} " + "word " * 40
    reply = "\n\n".join([line.strip()] * 20)
    scene.model.fallback = say(reply)
    await scene.bot.start()
    discord.mention("Hi")
    await scene.drain()

    assert len(posts := discord.posts()) == 3
    assert "\n\n".join(post.text for post in posts) == reply
    assert not any(post.pinged for post in posts)


@pytest.mark.parametrize("ending", ["reply", "silence", "failure", "stop"])
async def test_typing_shows_during_a_run_and_ends_with_it(scene, monkeypatch, ending):
    typing = Typing(scene, monkeypatch)
    discord, gate = scene.discord, asyncio.Event()
    steps = {"silence": say("NO_REPLY", gate=gate), "failure": fail(400, gate=gate)}
    scene.model.script("Hi", steps.get(ending, say("Hello", gate=gate)))
    await scene.bot.start()
    discord.mention("Hi")
    await discord.until(lambda: len(discord.general.typing) > 1)
    await (await discord.slash("stop")).reply() if ending == "stop" else gate.set()
    await scene.bot.settle()

    assert not await typing.goes_on_in(discord.general)


async def test_a_command_is_acknowledged_while_the_store_is_busy_and_answered_afterwards(scene):
    await scene.bot.start()
    await scene.drain()
    release = threading.Event()
    scene.bot.services.store.write(lambda tx: release.wait())
    try:
        interaction = await scene.discord.slash("subagents spawn", task="Look", label="@everyone")
        assert interaction.original.loading
        assert await scene.discord.autocomplete("subagents spawn", model="cheap")
    finally:
        release.set()

    answer = await interaction.reply()
    (task,) = await scene.bot.tasks()
    assert f"`#{task.number}`" in answer.text
    assert answer.ephemeral
    assert not answer.pinged


async def test_autocomplete_answers_in_time_while_the_store_cannot_be_read(scene, monkeypatch):
    monkeypatch.setattr(desk, "SUGGESTING_SECONDS", 0.01)
    await scene.bot.start()
    await scene.drain()
    release, reading = threading.Event(), threading.Event()
    stuck = asyncio.create_task(scene.bot.services.store.read(lambda tx: (reading.set(), release.wait())))
    try:
        await asyncio.to_thread(reading.wait)
        assert await scene.discord.autocomplete("subagents spawn", model="cheap") == {}
    finally:
        release.set()
        await stuck


async def test_every_command_is_acknowledged_while_rest_and_the_model_both_hang(scene):
    scene.model.fallback = say("Never", gate=asyncio.Event())
    await scene.bot.start()
    await scene.drain()
    scene.discord.faults.hold("* /channels/*", rest_answers := asyncio.Event(), times=ALWAYS)
    scene.discord.mention("Hi")
    await scene.model.wait_for_input("Hi")

    for name, command in sorted(COMMANDS.items(), key=lambda it: it[0] in ("stop", "new")):
        values = {option.name: option.type(1) for option in command.options if option.required}
        assert (await scene.discord.slash(name, **values)).response_type  # within Discord's 3 s
    rest_answers.set()


async def test_a_command_is_answered_while_rest_is_rate_limited_and_the_model_hangs(monkeypatch, scene):
    scene.model.script("Plan", spawn("Look"), say("Started"))
    scene.model.script("Look", say("Found", gate=asyncio.Event()))
    monkeypatch.setattr("bot.runtime.sender.DRAIN_SECONDS", 0)
    await scene.bot.start()
    await scene.drain()
    scene.discord.faults.refuse(SEND, 429, retry_after=60, is_global=True, times=ALWAYS)
    scene.discord.mention("Plan")
    await scene.discord.wait_for_call(SEND)

    assert await (await scene.discord.slash("subagents list")).reply("Look")
    assert await (await scene.discord.slash("stop")).reply()
    assert [task.status for task in await scene.bot.tasks()] == ["cancelled"]
