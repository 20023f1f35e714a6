"""`session.reset`."""

import time

import pytest

from tests.harness import say, spawn
from tests.harness.acting import ask, hold

HOUR = 3600


async def remembers_after(scene, seconds, channel=None):
    scene.model.script("The word is quince", say("Noted"))
    scene.discord.mention("The word is quince", channel or scene.discord.general)
    await scene.discord.wait_for_post("Noted", channel)
    await scene.bot.settle()
    await scene.bot.skip(seconds)
    return await remembers(scene, "quince", channel)


async def remembers(scene, word, channel=None):
    request = await ask(scene, say("NO_REPLY"), channel=channel)
    return word in str(request.messages)


def starting(**session):
    return {"session": session, "channels": {"discord": {"historyLimit": 0}}}


@pytest.mark.parametrize(
    ("session", "hours", "is_kept"),
    [
        ({}, 72, True),
        ({"reset": {"mode": "idle", "idleMinutes": 120}}, 1.9, True),
        ({"reset": {"mode": "idle", "idleMinutes": 120}}, 2.1, False),
        ({"reset": {"idleMinutes": 1}, "resetByType": {"group": {"mode": "none"}}}, 72, True),
        ({"resetByType": {"dm": {"mode": "idle"}, "thread": {"mode": "idle"}}}, 72, True),
        ({"resetByType": {"group": {"mode": "idle"}}}, 1.1, False),
    ],
)
async def test_a_conversation_starts_afresh_only_when_it_is_stale(scene, session, hours, is_kept):
    await scene.bot.start(starting(**session))
    assert await remembers_after(scene, hours * HOUR) == is_kept


@pytest.mark.parametrize(("hours", "is_kept"), [(2, True), (8, False)])
async def test_a_daily_reset_comes_at_its_hour(scene, hours, is_kept):
    await scene.bot.start(starting(reset={"atHour": (time.localtime().tm_hour + 5) % 24}))
    assert await remembers_after(scene, hours * HOUR) == is_kept


async def test_a_conversation_with_a_sub_agent_at_work_is_kept(scene):
    await scene.bot.start(starting(reset={"mode": "idle", "idleMinutes": 1}))
    hold(scene, "Count quinces")
    await ask(scene, spawn("Count quinces"), say("Started"))
    await scene.discord.wait_for_post("Started")
    await scene.bot.skip(120)
    assert await remembers(scene, "quinces")
