"""A person asks, the agent delegates, and the result comes back."""

import asyncio

from tests.harness import say, spawn


async def test_the_agent_stays_responsive_and_retells_the_result(scene):
    finish = asyncio.Event()
    scene.model.script("Plan the trip", spawn("Find flights"), say("Started."))
    scene.model.script("Find flights", say("Two flights found", gate=finish))
    scene.model.script("Still there?", say("Yes."))
    await scene.bot.start()

    scene.discord.mention("Plan the trip")
    await scene.discord.wait_for_post("Started.")
    scene.discord.mention("Still there?")
    await scene.discord.wait_for_post("Yes.")
    finish.set()
    await scene.bot.settle()

    assert [post.text for post in scene.discord.posts()] == ["Started.", "Yes.", "Relayed: Two flights found"]
    assert [(task.status, task.delivery) for task in await scene.bot.tasks()] == [("succeeded", "delivered")]
