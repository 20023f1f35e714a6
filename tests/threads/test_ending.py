"""How bindings end, and that no result goes down with one."""

import asyncio

import pytest

from tests.harness import SEND, say
from tests.harness.acting import hold, slash, subagent_defaults
from tests.threads.acting import (
    CLOSING,
    OPENING,
    TASK,
    accepted,
    bound,
    is_archived,
    places_of,
    reaches_child,
    settings,
    start_bound,
    until_unbound,
)

HOUR = 3600


def shut(discord, thread, how):
    if how == "deleted":
        discord.delete_channel(thread)
    else:
        discord.archive(thread, locked=True)


async def test_a_typed_unfocus_makes_the_thread_ordinary_and_resume_undoes_it_after_a_restart(scene):
    await scene.bot.start()
    thread = await bound(scene)
    scene.discord.say("/unfocus", thread)
    note = await scene.discord.wait_for_post(f"{CLOSING} `#1` **flights**: **owner** used `/unfocus`", thread)
    assert not await reaches_child(scene, thread)
    assert len(scene.model.requests) == 1
    scene.discord.mention("Who is there?", thread)
    seen = (await scene.model.wait_for_input("Who is there?")).text
    assert (TASK in seen, "/unfocus" in seen) == (False, False)
    await scene.bot.stop()
    await scene.bot.start()
    await (await scene.discord.click(note, "Resume", by=scene.discord.member)).reply("Only the person")
    await (await scene.discord.click(note, "Resume")).reply("again")

    assert await reaches_child(scene, thread)


async def test_talk_puts_off_the_idle_limit_but_not_the_time_limit(scene):
    await scene.bot.start(settings(idleHours=0.5, maxAgeHours=1))
    thread = await bound(scene)
    assert "after 30 minutes of quiet, 1 hour after it began" in scene.discord.posts(OPENING)[0].text
    for _ in range(2):
        await scene.bot.skip(0.4 * HOUR)
        assert await reaches_child(scene, thread)
    await scene.bot.skip(0.21 * HOUR)

    await scene.discord.wait_for_post("its time limit of 1 hour is up", thread)


async def test_a_binding_is_not_idle_during_a_run(scene):
    gate = hold(scene, TASK)
    await scene.bot.start()
    thread = await start_bound(scene)
    await scene.bot.skip(25 * HOUR)
    gate.set()
    await scene.discord.wait_for_post("Finished", thread)
    await scene.bot.skip(23.9 * HOUR)
    await scene.bot.settle()
    assert not scene.discord.posts(CLOSING)
    await scene.bot.skip(0.2 * HOUR)

    await scene.discord.wait_for_post("it was quiet for 1 day", thread)


@pytest.mark.parametrize(("limit", "left"), [("idle", -60), ("max-age", -60), ("max-age", 0.4)])
async def test_a_limit_fires_by_itself_after_a_restart(scene, limit, left):
    await scene.bot.start()
    thread = await bound(scene)
    await slash(scene, f"session {limit}", thread, duration="1h30m")
    await scene.bot.stop()
    await scene.bot.skip(1.5 * HOUR - left)
    await scene.bot.start()

    assert "1 hour 30 minutes" in (await scene.discord.wait_for_post(CLOSING, thread)).text


async def test_limits_are_shown_set_and_turned_off(scene):
    await scene.bot.start()
    thread = await bound(scene)
    assert "is 1 day" in await slash(scene, "session idle", thread)
    assert "is off" in await slash(scene, "session max-age", thread)
    assert "not a length of time" in await slash(scene, "session idle", thread, duration="soon")
    assert "No sub-agent is bound" in await slash(scene, "session idle")
    assert "off" in await scene.discord.autocomplete("session idle", thread, duration="o")
    scene.discord.say("/session max-age 20 days", thread)
    await scene.discord.wait_for_post("time limit to 20 days", thread)
    await slash(scene, "session idle", thread, duration="off")
    await scene.discord.wait_for_post("**owner** turned the idle limit off", thread)
    await scene.bot.skip(240 * HOUR)

    assert await reaches_child(scene, thread)


async def test_a_child_is_archived_only_once_it_is_no_longer_bound(scene):
    await scene.bot.start(subagent_defaults(archiveAfterMinutes=1))
    thread = await bound(scene)
    (task,) = await scene.bot.tasks()
    await scene.bot.skip(HOUR)
    assert not await is_archived(scene, task)
    await slash(scene, "unfocus", thread)
    await scene.bot.skip(61)

    assert await is_archived(scene, task)


async def test_a_thread_that_discord_archives_stays_bound_also_across_a_restart(scene):
    await scene.bot.start()
    scene.discord.archive(thread := await bound(scene))
    await scene.drain()
    await scene.bot.stop()
    await scene.bot.start()
    await scene.discord.wait_for_call(f"GET /channels/{thread.id}")

    assert await reaches_child(scene, thread)


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize("how", ["deleted", "locked"])
async def test_deleting_or_locking_a_thread_ends_its_binding(scene, how, while_down):
    await scene.bot.start()
    thread = await bound(scene)
    if while_down:
        await scene.bot.stop()
    shut(scene.discord, thread, how)
    if while_down:
        await scene.bot.start()
    await until_unbound(scene)

    assert "unbound" in await slash(scene, "agents")


async def test_deleting_a_channel_ends_the_bindings_of_its_threads(scene):
    channel = scene.discord.add_text_channel("trips")
    await scene.bot.start()
    await bound(scene, channel)
    scene.discord.delete_channel(channel)

    await until_unbound(scene)


@pytest.mark.parametrize("moment", ["at work", "being posted"])
@pytest.mark.parametrize("how", ["deleted", "locked"])
async def test_a_result_whose_thread_is_gone_is_read_once_and_retold(scene, how, moment):
    gate = hold(scene, TASK)
    scene.discord.faults.hold(SEND, posting := asyncio.Event(), containing="Finished")
    await scene.bot.start()
    thread = await start_bound(scene)
    if moment == "being posted":
        gate.set()
        await scene.discord.wait_for_call(SEND, containing="Finished")
    shut(scene.discord, thread, how)
    await until_unbound(scene)
    gate.set()
    posting.set()
    await scene.bot.settle()

    assert [(it.channel, it.text) for it in scene.discord.posts("Finished")] == [
        (thread.parent, "Relayed: Finished")
    ]
    assert scene.model.requests[-1].text.count("Finished") == 1


async def test_follow_ups_that_are_queued_when_the_binding_ends_are_still_answered(scene):
    gate = hold(scene, TASK)
    scene.model.script("And trains?", say("One train"))
    await scene.bot.start()
    thread = await start_bound(scene)
    scene.discord.say("And trains?", thread, by=scene.discord.member)
    await accepted(scene)
    await slash(scene, "unfocus", thread)
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "Finished") == places_of(scene, "Relayed: Finished") == [thread.parent]
    assert places_of(scene, "One train") == places_of(scene, "Relayed: One train") == [thread]


async def test_turning_bindings_off_ends_those_that_exist(scene):
    await scene.bot.start()
    thread = await bound(scene)
    await scene.bot.stop()
    await scene.bot.start(settings(enabled=False))

    await scene.discord.wait_for_post("has been turned off", thread)
    assert "threadBindings.enabled" in await slash(scene, "focus", thread, target="flights")
