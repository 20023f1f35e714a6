"""What it costs that a run's changes can be undone."""

import asyncio
import random
import time
from contextlib import contextmanager

from benchmarks.stalls import Stalls
from benchmarks.timing import LONG_WAIT, mib, ms, start_warm, time_answer
from bot.undo.scanning import FRESH_SECONDS
from tests.harness import call, say, spawn, together

AGENTS = 100


def _fill(folder, count):
    dice = random.Random(1)
    for number in range(count):
        (path := folder / f"src/{number // 500}/{number // 20}/{number}.txt").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(dice.randbytes(1000).hex())


async def _snapshots(world, count):
    """Files of 2 kB. Each time is that of a whole reply."""
    await asyncio.to_thread(_fill, world.bot.workspace, count)
    await asyncio.sleep(FRESH_SECONDS)
    stalls, figures = Stalls(world.bot), []
    await start_warm(
        world, {"agents": {"defaults": {"maxConcurrent": AGENTS, "subagents": {"maxConcurrent": AGENTS}}}}
    )
    stalls.longest()

    @contextmanager
    def timed(what):
        began, cpu = time.monotonic(), world.bot.cpu_seconds
        yield
        took = f"{ms(time.monotonic() - began)} ({ms(world.bot.cpu_seconds - cpu)} of CPU)"
        figures.append((f"{count:,} files: {what}", took))

    async def reply(what, step):
        world.model.script(cue := f"Request {len(figures)}.", step, say(answer := f"Answer {len(figures)}."))
        with timed(what):
            await time_answer(world, cue, answer, None)

    async def fan_out(what, step_of):
        names = [f"{len(figures)}-{number}." for number in range(AGENTS)]
        for name in names:
            world.model.script(f"Job {name}", step_of(name), say(f"Made {name}"))
        for name, five in zip(names[::5], zip(*[iter(names)] * 5, strict=True), strict=True):
            world.model.script(
                f"Delegate {name}", together(*(spawn(f"Job {it}") for it in five)), say("On it.")
            )
        made = f"Made {len(figures)}-"
        with timed(what):
            for name in names[::5]:
                world.discord.mention(f"Delegate {name}", world.discord.add_text_channel("work"))
            async with asyncio.timeout(LONG_WAIT):
                while sum(post.text.count(made) for post in world.discord.posts("Relayed")) < AGENTS:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    await reply("the first command", call("exec", {"command": "true"}))
    await reply("a later command", call("exec", {"command": "true"}))
    await reply("a write", call("write", {"path": "one", "content": "text"}))
    await fan_out(f"{AGENTS} sub-agents that only list a folder", lambda _: call("read", {"path": "src"}))
    await fan_out(f"{AGENTS} sub-agents that write", lambda it: call("write", {"path": it, "content": it}))
    await fan_out(
        f"{AGENTS} sub-agents that run a command", lambda it: call("exec", {"command": f"touch {it}"})
    )
    await reply("a command that removes them all", call("exec", {"command": "rm -r src"}))
    with timed("undoing that"):
        await time_answer(world, "/undo", "Brought back", None)
    for figure in figures:
        yield figure
    yield f"{count:,} files: memory afterwards", mib(world.bot.rss_bytes)
    yield f"{count:,} files: longest stall of the event loop", stalls.longest()


def small_folder(world):
    return _snapshots(world, 100)


def large_folder(world):
    return _snapshots(world, 50_000)


WORKLOADS = (small_folder, large_folder)
