"""Sub-agents: one, a thousand, and a tree of them."""

import asyncio
import time

from benchmarks.stalls import Stalls
from benchmarks.timing import LONG_WAIT, mib, ms, start_warm, subagents, time_answer
from tests.harness import call, say, spawn, together

WIDE_TREE = subagents(
    maxSpawnDepth=2, maxChildrenPerAgent=20, maxConcurrent=400, budget={"tasksPerTree": 500}
)


async def one_task(world):
    work_seconds, times = 0.3, []
    world.model.script("Delegate", spawn("Work"), say("Started."))
    world.model.script("Work", say("Finished.", seconds=work_seconds))
    await start_warm(world)
    for _ in range(7):
        earlier, channel = len(world.model.requests), world.discord.add_text_channel("work")
        times.append(await time_answer(world, "Delegate", "Relayed: Finished.", channel) - work_seconds)
    yield "Delegation overhead", ms(*times)
    yield "Delegation prompts", f"{sum(it.size for it in world.model.requests[earlier:]) / 1e3:.1f} KB"


async def fan_out(world, tasks=1000):
    """Each channel asks for five sub-agents, and each of those streams 50 chunks over 2 s."""
    world.model.script("Delegate", together(*[spawn("Work")] * 5), say("Started."))
    world.model.script("Work", say("word " * 120, chunks=50, seconds=2))
    lanes = {"maxConcurrent": tasks, "subagents": {"maxConcurrent": tasks}}
    stalls = Stalls(world.bot)
    await start_warm(world, {"agents": {"defaults": lanes}})
    channels = [world.discord.add_text_channel("work") for _ in range(tasks // 5)]
    stalls.longest()
    began, cpu, peak = time.monotonic(), world.bot.cpu_seconds, 0
    for channel in channels:
        world.discord.mention("Delegate", channel)
    async with asyncio.timeout(LONG_WAIT):
        while sum(post.text.count("Relayed") for post in world.discord.posts("Relayed")) < tasks:
            peak = max(peak, world.bot.rss_bytes)
            await asyncio.sleep(0.1)
    yield f"{tasks:,} sub-agents of 2 s each: last result", ms(world.discord.posts()[-1].at - began)
    yield f"{tasks:,} sub-agents: CPU per task", f"{(world.bot.cpu_seconds - cpu) / tasks * 1e3:.1f} ms"
    yield f"{tasks:,} sub-agents: peak memory", mib(peak)
    yield f"{tasks:,} sub-agents: longest stall of the event loop", stalls.longest()


def small_fan_out(world):
    return fan_out(world, tasks=100)


async def tree(world):
    _script_tree(world, say("Leaf done."))
    await start_warm(world, WIDE_TREE)
    yield "Tree of 20 x 20 tasks, instant model", ms(await time_answer(world, "Plan", "All done.", None))


async def kill_tree(world):
    _script_tree(world, say("Never said.", gate=asyncio.Event()))
    await start_warm(world, WIDE_TREE)
    world.discord.mention("Plan")
    await world.model.until(lambda: len(world.model.requests_for("Leaf")) == 400, within=LONG_WAIT)
    began = time.monotonic()
    await world.discord.slash("subagents kill", target="all")
    await world.model.until(lambda: world.model.concurrency == 0)
    yield "Killing that tree, until its 400 model connections are closed", ms(time.monotonic() - began)


def _script_tree(world, leaf):
    wait = call("sessions_yield", {"waitFor": "all"})
    world.model.script("Plan", together(*[spawn("Branch")] * 20, wait), say("All done."), relays=False)
    world.model.script("Branch", together(*[spawn("Leaf")] * 20, wait), say("Done."), relays=False)
    world.model.script("Leaf", leaf)


WORKLOADS = (one_task, small_fan_out, fan_out, tree, kill_tree)
