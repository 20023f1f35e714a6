"""Small tools that the workloads share."""

import statistics
import time

from tests.harness import say

LONG_WAIT = 120
PAUSE = 0.2  # between samples: people do not write back to back, so caches are cold


def ms(*seconds):
    """The median."""
    return f"{statistics.median(seconds) * 1e3:.0f} ms"


def with_worst(times):
    return f"{ms(*times)} (worst {ms(max(times))})"


def mib(size):
    return f"{size / 2**20:.0f} MiB"


def subagents(budget=None, **settings):
    return {"agents": {"defaults": {"subagents": settings, "budget": budget or {}}}}


async def time_answer(world, question, answer, channel):
    began = time.monotonic()
    world.discord.mention(question, channel)
    return (await world.discord.wait_for_post(answer, channel, within=LONG_WAIT)).at - began


async def start_warm(world, overrides=None):
    """Starts the bot and has it answer once, so that what follows does not time its imports."""
    world.model.script("Are you up?", say("Up."))
    await world.bot.start(overrides)
    await time_answer(world, "Are you up?", "Up.", world.discord.add_text_channel("lobby"))


async def time_restarts(world):
    """The seconds to a first answer after each of five crashes, and the CPU seconds that each took."""
    await start_warm(world)
    times, cpu = [], []
    for _ in range(5):
        await world.bot.kill()
        began = time.monotonic()
        await start_warm(world)
        times.append(time.monotonic() - began)
        cpu.append(world.bot.cpu_seconds)
    return times, cpu
