"""Accepting messages, and the sessions that they go to."""

import asyncio

import pytest

from tests.harness import say


async def test_an_event_that_comes_again_is_answered_once_even_after_a_restart(scene):
    await scene.bot.start()
    messages = [scene.discord.mention("Hi"), scene.discord.mention("/tools")]
    for message in messages:
        scene.discord.redeliver(message)
    await scene.discord.wait_for_posts(2)
    await scene.bot.stop()
    await scene.bot.start()
    for message in messages:
        scene.discord.redeliver(message)
    await scene.drain()

    assert len(scene.discord.posts()) == 2
    assert len(scene.model.requests) == 1


@pytest.mark.parametrize(("settings", "shared"), [({}, False), ({"session": {"dmScope": "main"}}, True)])
async def test_each_person_has_a_dm_session_of_their_own_unless_told_otherwise(scene, settings, shared):
    await scene.bot.start(settings)
    for person, text in [(scene.discord.owner, "My diary"), (scene.discord.member, "And you?")]:
        scene.discord.say_in_dm(text, by=person)
        await scene.discord.wait_for_post(channel=scene.discord.dm(person))

    assert ("My diary" in scene.model.requests[-1].text) == shared


async def test_a_channel_is_one_session_and_its_thread_is_another(scene):
    discord = scene.discord
    await scene.bot.start()
    for text, place, person in [
        ("First", None, discord.owner),
        ("Second", None, discord.member),
        ("Third", discord.start_thread("topic"), discord.owner),
    ]:
        discord.mention(text, place, by=person)
        await scene.drain()

    _, second, third = scene.model.requests
    assert "First" in second.text
    assert second.latest.startswith(f"[From user:{discord.member.id}, member] member (")
    assert second.latest.endswith("): Second")
    assert "First" not in third.text


async def test_a_flood_is_cut_off_with_one_notice_and_others_are_still_heard(scene):
    scene.model.script("Begin", say("Begun", gate=(gate := asyncio.Event())))
    await scene.bot.start({"messages": {"queue": {"cap": 3}}})
    scene.discord.mention("Begin")
    await scene.model.wait_for("Begin")
    for number in range(6):
        scene.discord.mention(f"Flood {number}")
    scene.discord.mention("Me too", by=scene.discord.member)
    await scene.discord.wait_for_post("I take no more")
    gate.set()
    await scene.drain()

    read = scene.model.requests[-1].text
    assert [number for number in range(6) if f"Flood {number}" in read] == [0, 1, 2]
    assert "Me too" in read
    assert len(scene.discord.posts("I take no more")) == 1
