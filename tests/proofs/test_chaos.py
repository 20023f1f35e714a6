"""The gateway is killed over and over under load, while Discord and the model fail too.

`CHAOS_KILLS` says how often. `CHAOS_SEED` picks the work and the faults, but not their timing.
"""

import asyncio
import os
import random
import signal
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil
import pytest

from storage.runs import all_live
from storage.tables import Run, Task
from storage.transaction import rows_of
from tests.harness import CREATE_THREAD, EDIT, SEND, NeverHappened, eventually, open_world
from tests.harness.config import merged
from tests.proofs import crowd, invariants
from tests.proofs.forking import ForkedBot
from tests.proofs.mishaps import Mishaps

pytestmark = pytest.mark.proof

KILLS, SEED = int(os.environ.get("CHAOS_KILLS", "20")), int(os.environ.get("CHAOS_SEED", "1"))
CHANNELS = 30
# What it leaves running, in its own process group and in another, would outlast the test.
COMMAND = "sleep 3600 & timeout 3600 sleep 3600 & echo {} >> tally; sleep 0.2"
IMPATIENT = {"models": {"providers": {"scripted": {"timeoutSeconds": 3}}}}
TURN_FAILED = ("The bot crashed each time", "scripted/main")


class Chaos:
    def __init__(self, world):
        self.discord, self.model, self.bot = world.discord, world.model, world.bot
        self.dice = random.Random(SEED)
        self.crowd = crowd.Crowd(self.discord)
        self.mishaps = Mishaps(self.discord, random.Random(SEED))
        self.channels = [self.discord.add_text_channel(f"room-{number}") for number in range(CHANNELS)]
        self.kills = Counter()
        self._victim = None
        worker = crowd.Worker(slow_seconds=0.4, command=COMMAND)
        world.model.override = lambda request: self.mishaps.spoil(worker(request))

    def ask(self):
        self.crowd.ask(self.dice.choice(crowd.KINDS), self.dice.choice(self.channels))

    async def live_and_die(self):
        dice = self.dice
        self.ask()  # while it is down
        self.mishaps.lay_for_discord()
        if dice.random() < 0.5:
            self.mishaps.expire_nonces()
        if dice.random() < 0.1:
            await self.bot.launch()
            await asyncio.sleep(dice.uniform(0, 0.1))
            await self.kill("while starting")
            return
        await self.bot.start()
        # Few other moments are as dangerous, and chance alone would seldom pick it.
        kill_at_once = partial(self.kill, "between a write to Discord and its answer")
        write, skip = dice.choice([SEND, SEND, EDIT, CREATE_THREAD]), dice.randrange(6)
        trap = self.discord.faults.after(write, kill_at_once, skip=skip, times=dice.random() < 0.5)
        for _ in range(dice.randint(1, 5)):
            self.ask()
            if dice.random() < 0.05:
                await self.mishaps.drop_socket()
            await self.let_work(requests=dice.randrange(40), seconds=dice.uniform(0.1, 0.7))
        trap.lift()
        await self.kill("at work")

    async def let_work(self, requests, seconds):
        """Until it has made so many requests, so that a fast machine is not killed only at rest."""
        calls, asked = self.discord.traffic.calls, self.model.requests
        enough = len(calls) + len(asked) + requests
        with suppress(NeverHappened):
            await eventually(
                lambda: len(calls) + len(asked) >= enough or not self.bot.running, within=seconds
            )

    async def kill(self, when):
        if self._victim != self.bot.pid:
            self._victim = self.bot.pid
            self.kills[when] += 1
            assert self.bot.running, f"It has ended by itself.\n{self.bot.report()}"
            os.kill(self.bot.pid, signal.SIGKILL)
        await self.bot.exited()

    def unexplained(self, numbers, *, excused=()):
        """Those of which nobody was told that they, or the work above them, had failed."""
        failed = {*self.crowd.excused(), *excused}
        return {it for it in numbers if not any(f"{it}.".startswith(f"{above}.") for above in failed)}

    def missing(self):
        return self.crowd.expected() - self.crowd.shown().keys()

    def in_failed_turns(self):
        """The messages after which their channel was told that a turn had failed."""
        notices = [post for text in TURN_FAILED for post in self.discord.posts(text)]
        last = {post.channel: post.id for post in sorted(notices, key=lambda post: post.id)}
        return [number for number, it in self.crowd.asked.items() if it.id < last.get(it.channel, 0)]


def strays(bot):
    """The processes, other than the gateway, that work in its folders."""
    return [
        it
        for it in psutil.process_iter(["cwd", "cmdline", "status"])
        if (it.info["cwd"] or "").startswith(str(bot.home)) and it.pid != bot.pid
    ]


async def rest(world):
    """What never comes to rest is counted afterwards."""
    with suppress(NeverHappened):
        await eventually(lambda: not invariants.read(world, all_live), within=120)
        await invariants.come_to_rest(world, within=60)


async def test_nothing_is_lost_doubled_stuck_or_left_running_after_any_number_of_kills(capsys):
    async with open_world(bot_type=ForkedBot) as world:
        bot, chaos = world.bot, Chaos(world)
        await bot.start(merged(crowd.CONFIG, IMPATIENT))  # it reads nothing from before this
        await bot.stop()
        for _ in range(KILLS):
            await chaos.live_and_die()
        chaos.mishaps.end()
        await bot.start()
        await rest(world)
        unanswered = chaos.unexplained(chaos.missing(), excused=chaos.in_failed_turns())
        # What a failed turn had read is still in its history, so the next turn must bring that out too.
        for channel in chaos.channels:
            chaos.crowd.ask("chat", channel)
        await rest(world)
        with suppress(NeverHappened):
            await eventually(lambda: not strays(bot))

        tasks, runs = invariants.read(world, lambda tx: (tx.all(rows_of(Task)), tx.all(rows_of(Run))))
        shown, missing = chaos.crowd.shown(), chaos.missing()
        ran = Counter(it for tally in bot.state_dir.rglob("tally") for it in tally.read_text().split())
        failed = [task.label.removeprefix("work ") for task in tasks if task.status in ("failed", "lost")]
        wrong = {
            "lost": unanswered | chaos.unexplained(missing),
            "doubled": [it for it, times in (*shown.items(), *ran.items()) if times > 1],
            "stuck": invariants.read(world, lambda tx: invariants.unfinished(tx, world.discord)),
            "stray processes": strays(bot),
            "failed in silence": chaos.unexplained(failed),
        }
        figures = {
            "seed": SEED,
            "kills": dict(chaos.kills),
            "messages": len(chaos.crowd.asked),
            "tasks": dict(Counter(task.status for task in tasks)),
            "chat turns": dict(Counter(run.state for run in runs if not run.task_id)),
            "results whose answer failed": sum(task.delivery == "failed" for task in tasks),
            "commands run": dict(Counter(chaos.crowd.work[it] for it in ran)),
            "marks shown": len(shown),
            "marks missing after a reported failure": len(missing - wrong["lost"]),
            **chaos.mishaps.counts(),
            **{name: len(found) for name, found in wrong.items()},
        }
        with capsys.disabled():
            print("", *(f"{name}: {figure}" for name, figure in figures.items()), sep="\n")
        for stray in wrong["stray processes"]:
            stray.kill()
        assert not any(wrong.values()), str(wrong)
        assert "Traceback" not in bot.log
        invariants.check(world, reported={f"work {number}" for number in chaos.crowd.excused()})
