"""Starting and chatting, with a model that answers at once."""

import asyncio

from benchmarks.timing import PAUSE, mib, ms, start_warm, time_answer, time_restarts
from tests.harness import say


async def restart(world):
    times, _ = await time_restarts(world)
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


WORKLOADS = (restart, reply)
