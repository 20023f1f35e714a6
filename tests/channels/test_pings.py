"""The runtime pings whoever has waited for over a minute, once."""

import asyncio

import pytest

from storage.tasks import all_unfinished
from tests.harness import fail, say, spawn
from tests.harness.acting import ask, hold
from tests.harness.progress import delegate, halting, hurry


def pings(scene):
    return [(post.text.split("\n")[1], post.pinged) for post in scene.discord.posts() if post.pinged]


@pytest.mark.parametrize(("seconds", "pinged"), [(45, False), (61, True)])
async def test_the_asker_alone_is_pinged_and_only_for_the_last_result_of_long_work(scene, seconds, pinged):
    discord = scene.discord
    last_words = f"Ask {discord.owner.mention}"
    first, last = hold(scene, "First", "One"), hold(scene, "Last", last_words)
    await scene.bot.start()
    await delegate(scene, spawn("First"), spawn("Last"), words="Started.", by=discord.member)
    await discord.wait_for_post("Started.")
    await scene.bot.skip(seconds)
    first.set()
    await discord.wait_for_post("Relayed: One")
    last.set()
    await scene.bot.settle()

    assert pings(scene) == [(f"Relayed: {last_words}", {discord.member})] * pinged


async def test_results_that_end_close_together_ping_once(scene):
    first, last, written = hold(scene, "First"), hold(scene, "Last"), asyncio.Event()
    scene.model.on_results = say("A result.", gate=written)
    await scene.bot.start()
    await delegate(scene, spawn("First"), spawn("Last"), words="Started.")
    await scene.discord.wait_for_post("Started.")
    await scene.bot.skip(61)
    first.set()
    await scene.model.wait_for_input("Finished")
    last.set()
    await scene.bot.until(lambda tx: not all_unfinished(tx))
    written.set()
    await scene.bot.settle()

    assert len(scene.discord.posts("A result.")) == 2
    assert len(pings(scene)) == 1


async def test_a_streamed_reply_that_must_ping_is_posted_anew_since_an_edit_notifies_nobody(
    scene, monkeypatch
):
    hurry(monkeypatch)
    await scene.bot.start()
    await ask(scene, reply := halting("Slow ", "work."))
    await scene.discord.wait_for_post("Slow")
    await scene.bot.skip(61)
    reply.midway.set()
    await scene.bot.settle()

    assert [post.versions for post in scene.discord.posts()] == [
        [f"{scene.discord.owner.mention}\nSlow work."]
    ]
    assert pings(scene) == [("Slow work.", {scene.discord.owner})]


async def test_long_work_that_fails_pings_too(scene):
    await scene.bot.start()
    await ask(scene, fail(400, gate=(gate := asyncio.Event())))
    await scene.bot.skip(61)
    gate.set()
    await scene.bot.settle()

    assert len(pings(scene)) == 1


async def test_a_limit_that_stops_a_hand_over_pings_once(scene):
    gate = hold(scene, "Dig")
    await scene.bot.start({"agents": {"defaults": {"budget": {"modelCallsPerTree": 3}}}})
    await delegate(scene, spawn("Dig"), words="Started.")
    await scene.discord.wait_for_post("Started.")
    await scene.model.wait_for("Dig")
    await scene.bot.skip(61)
    gate.set()
    await scene.bot.settle()

    assert scene.discord.posts("could not write my answer")
    assert len(pings(scene)) == 1
