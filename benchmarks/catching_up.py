"""Starting again in a large server, where a few places have news."""

import asyncio
import bisect
import time

from benchmarks.timing import LONG_WAIT, PAUSE, start_warm, time_answer, with_worst
from bot.core.routes import Route
from storage import bindings, sessions, trees
from storage.database import exclusively
from storage.owners import GATEWAY
from storage.tables import Origin
from tests.harness import HISTORY, say
from tests.harness.postgres import storage_settings, store_in

CHANNELS, BINDINGS = 500, 5000
ACTIVE_THREADS = 1000  # about as many as Discord keeps before it archives some
WITH_NEWS = 50  # of each: channels, active threads and archived threads
ROUND_TRIP = 0.03
QUIET_SECONDS = 2


async def catch_up(world):
    discord, model = world.discord, world.model
    channels = [discord.add_text_channel(f"channel-{n}") for n in range(CHANNELS)]
    threads = [discord.start_thread(f"thread-{n}", channels[n % CHANNELS]) for n in range(BINDINGS)]
    for thread in threads[ACTIVE_THREADS:]:
        discord.archive(thread)
    discord.limit_writes()
    discord.limit_requests()
    model.script("Missed", say("Caught up.", seconds=0.5))
    model.script("Live", say("At once."))
    await start_warm(world, storage_settings(world.bot.state_dir))
    await world.bot.stop()
    with exclusively(store_in(world.bot.state_dir)) as tx:
        for thread in threads:
            _bind(tx, discord, thread)
    for place in (*channels[:WITH_NEWS], *threads[:WITH_NEWS], *threads[-WITH_NEWS:]):
        discord.mention("Missed", place)
    for thread in threads[-WITH_NEWS:]:
        discord.archive(thread)
    discord.faults.delay("GET /channels/*", ROUND_TRIP, times=float("inf"))

    began, earlier = time.monotonic(), len(discord.calls())
    await world.bot.start()
    await time_answer(world, "Live", "At once.", discord.general)
    yield f"Restart to first answer, with {BINDINGS:,} bindings", f"{time.monotonic() - began:.2f} s"
    answers, acknowledgements = [], []
    for channel in channels[-10:]:
        answers.append(await time_answer(world, "Live", "At once.", channel))
        interaction = await discord.slash("agents", channel)
        acknowledgements.append(interaction.acknowledged_at - interaction.at)
        await asyncio.sleep(PAUSE)
    yield "Meanwhile, a live answer", with_worst(answers)
    yield "Meanwhile, acknowledging a command", with_worst(acknowledgements)
    last = (await discord.wait_for_posts(3 * WITH_NEWS, "Caught up.", within=5 * LONG_WAIT))[-1]
    yield f"All {3 * WITH_NEWS} missed messages answered", f"{last.at - began:.1f} s"
    await world.eventually(
        lambda: time.monotonic() - discord.traffic.calls[-1].at > QUIET_SECONDS, within=5 * LONG_WAIT
    )
    calls = [it for it in discord.calls()[earlier:] if "token" not in it.params]  # interactions are exempt
    times, histories = [it.at for it in calls], sum(it.matches(HISTORY) for it in calls)
    yield "The last request", f"{times[-1] - began:.1f} s"
    yield "Requests, and those for a history", f"{len(calls):,}, {histories}"
    busiest = max(bisect.bisect_left(times, at + 1) - index for index, at in enumerate(times))
    yield "Most in one second, and refused with 429", f"{busiest}, {sum(it.status == 429 for it in calls)}"
    yield "The bot's CPU", f"{world.bot.cpu_seconds:.1f} s"


def _bind(tx, discord, thread):
    channel = Route("discord", "default", str(thread.parent.id), kind="channel", guild=str(discord.guild_id))
    route = channel.thread(str(thread.id))
    trees.plant(tx, route.place)
    origin = Origin(
        tree_id=route.place, asker=f"discord:{discord.owner.id}", route=route.encode(), owner=GATEWAY
    )
    session = sessions.create(tx, f"agent:main:bound:{thread.id}", "main", last_route=route.encode())
    binding = bindings.create(tx, session.key, origin, bindings.Limits(7 * 86_400, 0), for_one_task=False)
    bindings.settle_in(tx, binding, route.encode(), route.place)


WORKLOADS = (catch_up,)
