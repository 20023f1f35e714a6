"""Every result is posted once, whatever happens to the processes. `CHAOS_SEED` picks other mishaps."""

import asyncio
import os
import random
import re
from collections import Counter
from functools import partial

import pytest

from bot.core.background import Background
from tests.harness import say, spawn
from tests.harness.acting import subagent_defaults
from tests.workers.fleet import LEASE_SECONDS, sh

pytestmark = pytest.mark.only_postgres

CONVERSATIONS, TASKS_EACH = 60, 5
TASKS = CONVERSATIONS * TASKS_EACH
MISHAPS = [("kill", "worker"), ("freeze", "worker"), ("kill", "gateway"), ("freeze", "gateway")] * 2
LEADING = ("Connected to Discord", "Standing by", "Starting over")


class Havoc:
    def __init__(self, fleet, dice):
        self._fleet, self._dice = fleet, dice
        self._frozen = set()
        self.background = Background()

    async def strike(self, mishap, role):
        fleet = self._fleet
        if role == "server":
            await asyncio.to_thread(fleet.server.crash)
            await asyncio.sleep(self._dice.uniform(0, LEASE_SECONDS))
            await asyncio.to_thread(fleet.server.start)
            return
        victim = self._dice.choice(await fleet.until(lambda: self._at_work(role), f"a {role}", within=60))
        if mishap == "kill":
            await victim.kill()
            await fleet.launch(role)
        else:
            victim.freeze()
            self._frozen.add(victim)
            self.background.start(self._thaw(victim, self._dice.uniform(0.5, 2.5) * LEASE_SECONDS))

    async def _thaw(self, victim, seconds):
        await asyncio.sleep(seconds)
        victim.wake()
        self._frozen.remove(victim)

    def _at_work(self, role):
        sign = "Working on" if role == "worker" else LEADING[0]
        return [
            member
            for member in self._fleet.members
            if member.process.returncode is None
            and member not in self._frozen
            and re.findall("|".join([sign, *LEADING]), member.log)[-1:] == [sign]
        ]


def _spawned(model):
    return len({it.cue for it in model.requests if it.step == 1 and it.cue.startswith("Delegate")})


async def test_every_result_is_posted_once_through_kills_freezes_and_a_crash(fragile_fleet, record_property):
    fleet, dice = fragile_fleet, random.Random(int(os.environ.get("CHAOS_SEED", "1")))
    discord, model = fleet.discord, fleet.model
    fleet.bot.configure(subagent_defaults(maxConcurrent=30))
    channels = [discord.add_text_channel(f"room-{number}") for number in range(CONVERSATIONS)]
    await fleet.gateway()
    await asyncio.gather(fleet.standby(), *(fleet.worker() for _ in range(3)))
    mishaps = dice.sample([*MISHAPS, ("crash", "server")], len(MISHAPS) + 1)
    # Each mishap lets its share of the tasks end, so that none finds the work done on a fast machine.
    gates = [asyncio.Event() for _ in mishaps]
    arrivals, seconds = {}, [dice.random() for _ in range(TASKS)]

    def answer(number, request):
        share = arrivals.setdefault(number, len(arrivals)) * len(gates) // TASKS
        return say(f"<result {number}>", seconds=seconds[number], gate=gates[share])

    for number in range(TASKS):
        model.script(f"Task {number}.", sh(f"echo {number} >> tally"), partial(answer, number))
    for first, channel in zip(range(0, TASKS, TASKS_EACH), channels, strict=True):
        fleet.delegate(*(spawn(f"Task {first + n}.") for n in range(TASKS_EACH)), channel=channel)
    await fleet.until(lambda: _spawned(model) == CONVERSATIONS, "all tasks to be accepted", within=60)

    havoc = Havoc(fleet, dice)
    try:
        for share, (gate, mishap) in enumerate(zip(gates, mishaps, strict=True)):
            gate.set()
            due = (share + 1) * TASKS // len(gates)
            await fleet.until(lambda due=due: len(arrivals) >= due, f"{due} tasks to be under way", within=40)
            await asyncio.sleep(dice.random())
            await havoc.strike(*mishap)
    finally:
        await havoc.background.close(grace_seconds=3 * LEASE_SECONDS)
    await fleet.settle(within=60)

    posted = Counter(re.findall(r"Relayed: <result (\d+)>", "\n".join(it.text for it in discord.posts())))
    commands = Counter((fleet.bot.workspace / "tally").read_text().split())
    record_property("commands run", len(commands))
    record_property("model calls cut off", sum(request.hung_up for request in model.requests))
    assert Counter(fleet.column("SELECT status FROM tasks")) == {"succeeded": TASKS}
    assert posted == {str(number): 1 for number in range(TASKS)}
    assert set(commands.values()) == {1}
