"""One gateway carries out `SOAK_TASKS` tasks, for ever new people in ever new places, and does not grow."""

import os
from itertools import cycle

import aiohttp
import pytest

from bot.gateway.address import HOST, look_up
from tests.harness.config import merged
from tests.proofs import crowd

pytestmark = pytest.mark.proof

TASKS = int(os.environ.get("SOAK_TASKS", "900"))
# Whatever the number of tasks: room for pools of connections and threads, and for caches that still fill.
ALLOWED_GROWTH = {
    "resident_bytes": 12 * 2**20,
    "memory_blocks": 100_000,  # garbage that awaits collection comes to 70,000
    "open_files": 150,  # idle connections, as many as the busiest moment so far has needed
    "threads": 4,
    "asyncio_tasks": 20,
}
KINDS = (*crowd.KINDS, "swarm", "swarm", "swarm")
ASKS_IN_A_ROUND = len(KINDS) * (2 if TASKS < 5000 else 8)
SOON_FORGOTTEN = {
    "agents": {"defaults": {"subagents": {"archiveAfterMinutes": 0.02}}},
    "session": {"threadBindings": {"idleHours": 0.0003}},
}


async def metrics(bot):
    address = look_up(bot.state_dir)
    headers = {"Authorization": f"Bearer {address.token}"}
    async with aiohttp.request("GET", f"http://{HOST}:{address.port}/metrics", headers=headers) as response:
        lines = [line.rsplit(" ", 1) for line in (await response.text()).splitlines() if line[0] != "#"]
    return {name.removeprefix("threadwright_"): int(float(value)) for name, value in lines}


async def play_round(world, people, rooms):
    """Returns the number of tasks. The servers then forget the round, so that they stay quick."""
    discord = world.discord
    for kind, room, index in zip(cycle(KINDS), cycle(rooms), range(ASKS_IN_A_ROUND)):
        place = room if index < len(rooms) else discord.start_thread("Topic", room)
        newcomer = None if kind in ("command", "commands", "regret") else discord.add_user("visitor")
        people.ask(kind, place, by=newcomer)
    expected, threads = people.expected(), [*people.work.values()].count("threaded")

    def is_done():
        return people.shown().keys() >= expected and not any("Stop" in it.buttons for it in discord.posts())

    await world.eventually(
        lambda: sum("no longer go to" in it.content for it in discord.messages) == threads,
        "the bindings to end",
        within=600,
    )
    await world.eventually(is_done, "the round to end", within=600)
    assert people.shown() == dict.fromkeys(expected, 1)
    tasks = len(people.work) - len(people.asked)
    for thread in discord.threads():
        discord.archive(thread)
        del discord.channels[thread.id]
    assert not world.model.rejected
    for record in (people.work, people.asked, discord.messages, discord.traffic.calls, world.model.requests):
        record.clear()
    return tasks


async def test_memory_files_threads_and_coroutines_stay_flat(world, capsys):
    discord, bot = world.discord, world.bot
    world.model.override = crowd.Worker(slow_seconds=2.2, command="echo {}")
    rooms = [discord.add_text_channel(f"room-{number}") for number in range(9)]
    everyone = {"channels": {"discord": {"guilds": {str(discord.guild_id): {"users": ["*"]}}}}}
    await bot.start(merged(merged(crowd.CONFIG, SOON_FORGOTTEN), everyone))
    people, done, samples = crowd.Crowd(discord), 0, []
    with capsys.disabled():
        print("\ntasks", *ALLOWED_GROWTH, "cpu_seconds")
        while done < TASKS:
            done += await play_round(world, people, rooms)
            samples.append(now := await metrics(bot))
            print(done, *(now[name] for name in (*ALLOWED_GROWTH, "cpu_seconds_total")), flush=True)
    # The first quarter is warm-up. The lowest sample is the one with the least garbage in it.
    quarter = max(len(samples) // 4, 2)
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    for name, allowed in ALLOWED_GROWTH.items():
        assert min(it[name] for it in late) - min(it[name] for it in early) <= allowed, name
    assert "Traceback" not in bot.log
    assert len([*bot.state_dir.glob("agents/*/sessions/*.deleted.*")]) > done * 0.7, "Too few were archived"
