"""A stop lets the calls in flight finish, and begins no others."""

import asyncio
import os
import signal

import pytest

from bot.core.arguments import Arguments
from bot.gateway.serving import FINISH_SECONDS
from bot.tools.tool import OutsideTool
from tests.harness import call, say, spawn, together
from tests.harness.acting import ask, hold, slash
from tests.harness.progress import delegate


async def begin_stop(scene):
    """Returns the task that waits for the runs, in the gateway and in its worker if it has one."""
    parts = filter(None, (scene.bot.services, scene.bot.worker))
    draining = asyncio.gather(*(it.shutdown.drain(FINISH_SECONDS) for it in parts))
    await asyncio.sleep(0)
    return draining


async def restart(scene):
    await scene.bot.stop()
    await scene.bot.start()
    await scene.bot.settle()


async def test_a_reply_in_flight_is_posted_and_a_new_message_waits_for_the_next_start(scene):
    await scene.bot.start()
    await ask(scene, say("Finished", gate=(gate := asyncio.Event())))
    draining = await begin_stop(scene)
    scene.discord.mention("Later", other := scene.discord.add_text_channel("other"))
    await slash(scene, "status")
    gate.set()
    await draining
    await scene.bot.stop()

    assert [post.text for post in scene.discord.posts()] == ["Finished"]
    assert len(scene.model.requests) == 1
    await scene.bot.start()
    assert await scene.discord.wait_for_post(channel=other)


async def test_the_tool_calls_of_a_reply_in_flight_are_made_after_the_next_start(scene):
    async def mark(caller, arguments: Arguments):
        marks.append(caller)
        return "Marked"

    marks, gate = [], asyncio.Event()
    scene.bot.tools["mark"] = OutsideTool(mark)
    scene.model.script("Go", together(call("mark"), gate=gate), say("Done"))
    await scene.bot.start()
    scene.discord.mention("Go")
    await scene.model.wait_for("Go")
    draining = await begin_stop(scene)
    gate.set()
    await draining
    assert not marks
    await restart(scene)

    assert len(marks) == 1
    assert [request.tool_results for request in scene.model.requests] == [[], ["Marked"]]


async def test_a_sub_agents_result_is_stored_and_retold_after_the_next_start(scene):
    gate = hold(scene, "Dig", "Gold")
    await scene.bot.start()
    await delegate(scene, spawn("Dig"))
    await scene.model.wait_for("Dig")
    draining = await begin_stop(scene)
    gate.set()
    await draining
    assert [task.status for task in await scene.bot.tasks()] == ["succeeded"]
    assert not scene.discord.posts("Relayed")
    await restart(scene)

    assert len(scene.model.requests_for("Dig")) == len(scene.discord.posts("Relayed: Gold")) == 1


@pytest.mark.proof
async def test_sigterm_lets_a_command_finish_and_a_second_one_does_not_wait(world):
    bot, wait = world.bot, "touch began; until [ -e go ]; do sleep 0.02; done; echo ended"

    async def signalled(times):
        os.kill(bot.pid, signal.SIGTERM)
        await world.eventually(lambda: bot.log.count("Stopping: waiting") == times)

    world.model.script("Go", call("exec", {"command": wait}), say("Never", gate=asyncio.Event()))
    await bot.start(
        {"agents": {"defaults": {"sandbox": {"mode": "off"}}}, "tools": {"exec": {"mode": "full"}}}
    )
    world.discord.mention("Go")
    await world.eventually((bot.workspace / "began").exists)
    await signalled(1)
    (bot.workspace / "go").touch()
    assert await bot.wait_for_exit() == 0
    assert len(world.model.requests) == 1

    await bot.start()
    assert "ended" in (await world.model.wait_for("Go", 1)).tool_results[0]
    await signalled(2)
    assert await bot.stop() == 128 + signal.SIGTERM
