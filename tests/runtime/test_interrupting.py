"""Work that is under way really ends when it is stopped, killed or out of time."""

import asyncio

import pytest

from bot.core.arguments import Arguments
from bot.tools.tool import OutsideTool
from storage import mail, runs
from tests.harness import call, say, spawn, together


async def start_endless_child(scene, **arguments):
    scene.model.script("Plan the trip", spawn("Find flights", **arguments), say("Started."))
    scene.model.script("Find flights", say("Never", gate=asyncio.Event()))
    await scene.bot.start()
    scene.discord.mention("Plan the trip")
    await scene.discord.wait_for_post("Started.")
    return await scene.model.wait_for("Find flights")


async def test_stop_during_tools_with_a_message_queued_leaves_nothing_to_run(scene):
    begun, cancelled = [], []

    async def dig(caller, arguments: Arguments):
        """Dig for ever."""
        begun.append(caller.session.key)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(caller.session.key)

    scene.bot.tools["dig"] = OutsideTool(dig)
    scene.model.script("Dig", together(call("dig"), call("dig"), call("dig")))
    await scene.bot.start({"tools": {"profile": "full"}})
    scene.discord.mention("Dig")
    await scene.eventually(lambda: begun)
    scene.discord.mention("And then rest")
    await scene.bot.until(lambda tx: mail.unread(tx, begun[0]))
    await (await scene.discord.slash("stop")).reply("1 waiting message")
    await scene.eventually(lambda: cancelled == begun)
    await scene.bot.settle()

    assert (len(scene.model.requests), cancelled) == (1, begun)


async def test_kill_closes_the_model_connection(scene):
    working = await start_endless_child(scene)
    await scene.discord.slash("subagents kill", target="last")
    await scene.model.until(lambda: working.hung_up)
    await scene.bot.settle()

    assert len(scene.model.requests) == 3


@pytest.mark.parametrize("clock_jumps", [False, True])
async def test_a_timeout_fires_by_its_own_timer(scene, clock_jumps):
    await start_endless_child(scene, runTimeoutSeconds=100)
    if clock_jumps:
        await scene.bot.skip(101)
        await scene.bot.until(lambda tx: not runs.all_live(tx))
    scene.model.script("Now hurry", spawn("Find flights", label="hurried", runTimeoutSeconds=0.1), say("OK."))
    scene.discord.mention("Now hurry")

    await scene.model.wait_for_input('label: "hurried", status: timed out')
