"""A real process is stopped or killed, and no result is lost or doubled."""

import asyncio
import random
import signal
import sqlite3
from contextlib import closing

import pytest

from storage.location import FILE_NAME
from tests.harness import SEND, open_world, say, spawn, together

CITIES = ("Oslo", "Lima", "Pune", "Kobe")


def script_survey(model, name, begun, **delivery):
    visits = together(*(spawn(f"Visit {city} {name}") for city in CITIES))
    model.script(f"Survey {name}", visits, say(begun))
    for city in CITIES:
        model.script(f"Visit {city} {name}", say(f"Seen {city} {name}", **delivery))
    return [f"Relayed: Seen {city} {name}" for city in CITIES]


async def assert_posted_once(world, expected):
    def lines():
        return sorted(line for post in world.discord.replies() for line in post.text.splitlines())

    await world.discord.until(lambda: set(expected) <= set(lines()), "every result")
    assert await world.bot.stop() == 0
    assert lines() == sorted(expected)


@pytest.mark.proof
async def test_four_children_survive_a_sigterm_and_then_a_sigkill(world):
    expected = ["Begun A", *script_survey(world.model, "A", "Begun A", gate=(gate := asyncio.Event()))]
    world.bot.entry_point = "tests.gateway.hurried:main"
    await world.bot.start()
    world.discord.mention("Survey A")
    await world.discord.wait_for_post("Begun A")

    for times, end in enumerate((world.bot.stop, world.bot.kill), 1):
        for city in CITIES:
            await world.model.until(lambda: len(world.model.requests_for(f"Visit {city} A")) == times)  # noqa: B023
        assert await end() in (0, -signal.SIGKILL)
        await world.bot.start()
    gate.set()

    await assert_posted_once(world, expected)
    listed = (await world.bot.run("tasks", "list", "--json")).json()["tasks"]
    assert [(task["status"], task["deliveryStatus"]) for task in listed] == [("succeeded", "delivered")] * 4
    assert "Traceback" not in world.bot.log


@pytest.mark.proof
async def test_a_kill_between_discord_taking_a_post_and_answering_doubles_nothing(world):
    world.discord.nonce_window = 0
    world.model.fallback = say("\n\n".join(parts := [letter * 80 for letter in "aaab"]))
    world.discord.faults.after(SEND, world.bot.kill, skip=1)
    await world.bot.start({"channels": {"discord": {"textChunkLimit": 100}}})
    world.discord.mention("Hi")
    await world.bot.wait_for_exit()
    await world.bot.start()

    await assert_posted_once(world, parts)


@pytest.mark.proof
async def test_kills_at_random_moments_lose_and_double_nothing(world):
    moments, expected = random.Random(2), []
    world.discord.nonce_window = 0
    await world.bot.start()
    for name in "ABC":  # a fourth crash in a row may rightly end a run for good
        # The agent says nothing meanwhile, since quick results would take the place of that reply.
        expected += script_survey(world.model, name, "NO_REPLY", chunks=3, seconds=0.03)
        world.discord.mention(f"Survey {name}", world.discord.add_text_channel(name))
        await world.model.wait_for(f"Survey {name}")
        await asyncio.sleep(moments.uniform(0, 0.12))
        await world.bot.restart()

    await assert_posted_once(world, expected)


@pytest.mark.proof
async def test_a_locked_store_cannot_hold_up_a_sigterm():
    async with open_world("tests.gateway.impatient:main") as world:
        world.model.script("Hi", say("Hello", gate=(gate := asyncio.Event())))
        await world.bot.start()
        world.discord.mention("Hi")
        await world.model.wait_for("Hi")
        with closing(sqlite3.connect(world.bot.state_dir / FILE_NAME)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert await world.bot.stop() == 128 + signal.SIGTERM

        gate.set()
        await world.bot.start()
        assert await world.discord.wait_for_post("Hello")
