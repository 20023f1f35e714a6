"""Long histories, messages, replies and runs, through each model API."""

import asyncio
import itertools
import time
from functools import partial

import psutil

from benchmarks.stalls import Stalls
from benchmarks.timing import LONG_WAIT, mib, ms, start_warm, time_answer, time_restarts
from bot.core.entries import Input, Reply
from bot.sessions import history
from storage import sessions
from storage.store import Store
from tests.harness import call, open_world, say, spawn
from tests.harness.model.dialects import APIS, speaking
from tests.harness.terminal import on_a_terminal

TURNS, STEPS, SAMPLES = 2000, 100, 7
# Each with its maker's model, so that prices are looked up as they are for most people.
MODELS = dict(zip(APIS, ("gpt-5.4", "gpt-5.4", "claude-sonnet-4-6"), strict=True))
_TURN = ("agent", "--agent", "main", "-m", "Hi")
_PARAGRAPH = "A sentence with **bold** words, `code` and a [link](https://example.org/page). " * 4
_SECTION = f"## Heading\n\n{_PARAGRAPH}\n\n- One item\n- Another\n\n```python\nprint('Hello')\n```\n\n"
LONG_REPLY = f"The start.\n\n{_SECTION * (60_000 // len(_SECTION))}"


def _through_each_api(measure):
    async def workload(_):
        for api in APIS:
            async with open_world() as world:
                world.bot.configure(speaking(api, world.model))
                models = {"providers": {"scripted": {"models": [{"id": MODELS[api]}]}}}
                defaults = {"model": f"scripted/{MODELS[api]}", "budget": {"modelCallsPerRun": 2 * STEPS}}
                world.bot.configure({"models": models, "agents": {"defaults": defaults}})
                async for figure, value in measure(world):
                    yield f"{figure} ({api})", value

    workload.__name__ = measure.__name__
    return workload


async def _start_metered(world):
    """Returns a function that gives the time, the gateway's CPU time and the longest stall of an act."""
    stalls = Stalls(world.bot)
    await start_warm(world)

    async def measured(act, times=1):
        await asyncio.sleep(1)  # what came before is copied and indexed
        stalls.longest()
        before = world.bot.cpu_seconds
        seconds = [await act() for _ in range(times)]
        cpu = (world.bot.cpu_seconds - before) / times
        await asyncio.sleep(1)  # that can stall too
        return f"{ms(*seconds)}, CPU {ms(cpu)}, stall {stalls.longest()}"

    return measured


async def _timed_command(world, *arguments, stdin=""):
    began = time.monotonic()
    finished = await world.bot.run(*arguments, stdin=stdin)
    assert finished.code == 0, finished.stderr
    return time.monotonic() - began


async def api_start(world):
    times, cpu = await time_restarts(world)
    yield "Restart to first answer", f"{ms(*times)}, CPU {ms(*cpu)}"
    yield "Memory, idle", mib(world.bot.rss_bytes)
    turn = partial(_timed_command, world, *_TURN)
    yield "Turn through the gateway", ms(*[await turn("--no-fallback") for _ in range(5)])
    await world.bot.stop()
    ended = psutil.Process().cpu_times
    before = sum(ended()[2:4])
    times = [await turn("--local") for _ in range(5)]
    yield "Embedded turn", f"{ms(*times)}, CPU {ms((sum(ended()[2:4]) - before) / 5)}"


async def long_session(world):
    discord, numbers = world.discord, itertools.count()

    async def answered(*steps):
        cue = f"Question {next(numbers)}."
        world.model.script(cue, *steps, say(answer := f"Answer to {cue}"))
        return await time_answer(world, cue, answer, discord.general)

    async def forked():
        world.model.script(task := f"Task {next(numbers)}.", say(f"Did {task}"))
        began = time.monotonic()
        await answered(spawn(task, context="fork"))
        return (await discord.wait_for_post(f"Relayed: Did {task}", within=LONG_WAIT)).at - began

    async def compacted():
        return await time_answer(world, "/compact", "has been summarised", discord.general)

    measured = await _start_metered(world)
    yield "A plain reply", await measured(answered, 3 * SAMPLES)
    await world.bot.stop()
    async with Store(world.bot.store, "benchmark") as store:
        await store.write(_lengthen, f"agent:main:discord:channel:{discord.general.id}")
    await start_warm(world)
    yield f"A reply after {TURNS:,} turns", await measured(answered, SAMPLES)
    assert len(world.model.requests[-1].messages) > 2 * TURNS
    yield "A fork of that session, until its result is retold", await measured(forked, 3)
    yield "Compacting that session", await measured(compacted)


def _lengthen(tx, key):
    turns = (
        (Input(f"[Owner, 12:00] What about number {turn}?"), Reply(f"Number {turn} is fine. " * 5))
        for turn in range(TURNS)
    )
    history.append(tx, sessions.get(tx, key).id, *itertools.chain.from_iterable(turns))


async def long_message(world):
    measured = await _start_metered(world)
    await _timed_command(world, *_TURN, "--no-fallback")  # to warm up
    arguments = ("agent", "--no-fallback", "--message-file", "-", "--session-key")
    for name, line in (("ASCII", _SECTION), ("other scripts", "Größe, размер, 大きさ. [1] <b>\n")):
        message = line * (4 * 2**20 // len(line.encode()))
        send = partial(_timed_command, world, *arguments, name.split()[0], stdin=message)
        yield f"A 4 MiB message in {name}", await measured(send)


async def long_reply(world):
    """Ten characters to a chunk, over about six seconds. The time is from the model's last chunk."""
    world.model.script("Write", say(LONG_REPLY, chunks=6000, seconds=6))
    measured = await _start_metered(world)

    async def until(is_shown):
        await world.eventually(is_shown, within=LONG_WAIT)
        return max(0, time.monotonic() - world.model.requests[-1].ended_at)

    async def to_discord():
        world.discord.mention("Write")
        return await until(lambda: any(post.files for post in world.discord.posts()))

    async def to_terminal():
        screen.press("Write\r")
        await world.model.until(
            lambda: [it.ended_at for it in world.model.requests_for("Write")[1:] if it.ended_at],
            within=LONG_WAIT,
        )
        drafted = len(screen.raw)  # drafts show only the end by now
        return await until(lambda: b"The start." in screen.raw[drafted:])

    yield "60,000 characters streamed to Discord", await measured(to_discord)
    async with on_a_terminal(world, "chat") as screen:
        await screen.sees("❯")
        used = psutil.Process(screen.process.pid).cpu_times
        before = sum(used()[:2])
        yield "The same to a terminal", await measured(to_terminal)
        yield "The terminal's own CPU", ms(sum(used()[:2]) - before)


async def long_run(world):
    measured = await _start_metered(world)
    world.bot.workspace.mkdir(exist_ok=True)
    for step in range(STEPS):
        (world.bot.workspace / f"{step}.txt").write_text(f"File {step}. {_SECTION * 5}")
    reads = [call("read", {"path": f"{step}.txt"}, reasoning="Next. " * 50) for step in range(STEPS)]
    world.model.script("Read them all", *reads, say("All read."))
    run = partial(time_answer, world, "Read them all", "All read.", world.discord.general)
    yield f"A run of {STEPS} tool calls", await measured(run)


WORKLOADS = tuple(map(_through_each_api, (api_start, long_session, long_message, long_reply, long_run)))
