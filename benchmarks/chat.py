"""Starting and chatting, with a model that answers at once."""

import asyncio
import itertools
import time

from benchmarks.timing import mib, ms, start_warm, time_answer
from tests.harness import say

PAUSE = 0.2  # between samples: people do not write back to back, so caches are cold


async def restart(world):
    await start_warm(world)
    times = []
    for _ in range(5):
        await world.bot.kill()
        began = time.monotonic()
        await start_warm(world)
        times.append(time.monotonic() - began)
    yield "Restart to first answer", ms(*times)
    yield "Memory, idle", mib(world.bot.rss_bytes)


async def reply(world):
    await start_warm(world)
    world.model.script("Hello", say("Hi."))
    times = []
    for _ in range(15):
        await asyncio.sleep(PAUSE)
        times.append(await time_answer(world, "Hello", "Hi.", world.discord.add_text_channel("chat")))
    yield "Chat reply", ms(*times)
    yield "Chat prompt", f"{world.model.requests[-1].size / 1e3:.1f} KB"


async def long_conversation(world):
    await start_warm(world)
    numbers, times = itertools.count(), []
    world.model.override = lambda _: say(f"Answer {next(numbers)}.")
    for turn in range(1000):
        times.append(await time_answer(world, "And then?", f"Answer {turn}.", world.discord.general))
    yield "Chat reply in a conversation of 1,000 turns", ms(*times[-20:])


WORKLOADS = (restart, reply, long_conversation)
