"""Starting, chatting and commands, with a model that answers at once."""

import asyncio
import itertools
import time

from benchmarks.timing import mib, ms, start_warm, subagents, time_answer
from tests.harness import say, spawn, together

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


async def commands(world):
    discord, never = world.discord, asyncio.Event()
    world.model.script("Fill up", together(*[spawn("Hold on")] * 20), say("Started."))
    world.model.script("Hold on", say("Never said.", gate=never))
    await start_warm(world, subagents(maxChildrenPerAgent=20, maxConcurrent=500))
    for channel in [discord.general, *(discord.add_text_channel("work") for _ in range(24))]:
        await time_answer(world, "Fill up", "Started.", channel)
    await world.model.until(lambda: world.model.concurrency == 500)

    async def typed(command):
        known = len(discord.posts("", discord.general))
        discord.mention(command)
        await discord.wait_for_posts(known + 1, "", discord.general)

    actions = {
        "`/subagents list`": lambda: discord.slash("subagents list"),
        "`/subagents list`, typed": lambda: typed("/subagents list"),
        "`/subagents log`": lambda: discord.slash("subagents log", target="1"),
        "`/subagents steer`": lambda: discord.slash("subagents steer", target="1", message="Hurry"),
        "`/status`": lambda: discord.slash("status"),
        "Autocomplete": lambda: discord.autocomplete("subagents info", target="ho"),
        "`threadwright tasks list --json`": lambda: world.bot.run("tasks", "list", "--json"),
    }
    for name, act in actions.items():
        times = []
        for _ in range(7):
            await asyncio.sleep(PAUSE)
            began = time.monotonic()
            await act()
            times.append(time.monotonic() - began)
        yield f"{name}, while 500 tasks run", f"{ms(*times)} (worst {ms(max(times))})"


WORKLOADS = (restart, reply, long_conversation, commands)
