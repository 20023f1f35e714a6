"""Plays a scenario with one crash in it, and then again for every other point at which it can crash."""

import asyncio
import shutil
import signal
from collections import Counter, deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from storage import outbox
from storage.database import snapshot
from storage.location import FILE_NAME, Location
from tests.harness import NeverHappened, World, loopback_discord, scripted_model
from tests.harness.config import default_config
from tests.harness.waiting import section
from tests.proofs import invariants
from tests.proofs.forking import ForkedBot
from tests.proofs.points import Fuse

NEVER = ("", 0)
PATIENCE = 60
AT_ONCE = 4  # a trial spends much of its time waiting


class Outcome(NamedTuple):
    passed: list[str]  # the points, up to the crash
    crashed: bool
    had_nonce_in_doubt: bool


@dataclass(repr=False)
class Trial(World):
    crash_at: tuple[str, int]
    forgets_nonces: bool
    has_nonce_in_doubt: bool = False

    def __post_init__(self):
        self.fuse = Fuse(self.bot.home)
        self.crashed = asyncio.Event()
        self._restarted = asyncio.Event()
        self._tasks = []

    async def begin(self, overrides=None, *, while_starting=False):
        """Start the bot, and count points from when it has started, or from before that."""
        if while_starting:
            self.fuse.light(self.crash_at)
            with suppress(NeverHappened):  # it may crash before it has logged in
                await self.bot.start(overrides)
            self.meanwhile(self._restart_after_crash())
        else:
            await self.bot.start(overrides)
            await self.discord.until(lambda: self.discord.commands, "the commands to be registered")
            self.arm()

    def arm(self):
        self.fuse.light(self.crash_at)
        self.meanwhile(self._restart_after_crash())

    def meanwhile(self, work):
        self._tasks.append(asyncio.create_task(work))

    def gate(self, opens_when):
        """For a step of the model that waits until Discord shows something."""

        async def open_in_time():
            await self.discord.until(opens_when, "a gate to open", within=PATIENCE)
            gate.set()

        gate = asyncio.Event()
        self.meanwhile(open_in_time())
        return gate

    async def running(self):
        if not self.bot.running or self.crashed.is_set():
            await self._wait_for_restart()

    async def rest(self):
        """Even a crash after the very last commit is followed by a restart, which must do no harm."""
        await self._come_to_rest()
        if not self.fuse.put_out():
            await self._wait_for_restart()
            await self._come_to_rest()
        assert self.bot.running, "The bot has ended by itself"
        assert "Traceback" not in self.bot.log, "The bot has logged a bug"

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.bot.close()

    async def stored(self, probe, what):
        """Wait for a truthy `probe(tx)`. A look costs as much as a commit, so it looks only after a lull."""
        stamp, quiet_polls = None, 0

        def look():
            nonlocal stamp, quiet_polls
            earlier, stamp = stamp, _stamp_of(self.bot.state_dir / f"{FILE_NAME}-wal")
            quiet_polls = quiet_polls + 1 if stamp == earlier else 0
            # More than once, since a commit can be read only a while after it was written.
            return self.bot.running and quiet_polls % 10 == 1 and invariants.read(self, probe)

        await self.eventually(look, what, within=PATIENCE)

    async def _come_to_rest(self):
        with suppress(NeverHappened):
            return await self.stored(lambda tx: not invariants.unfinished(tx, self.discord), "rest")
        return await invariants.come_to_rest(self, within=0)  # which says what is left

    async def _wait_for_restart(self):
        await self.discord.until(self._restarted.is_set, "the restart", within=PATIENCE)

    async def _restart_after_crash(self):
        if await self.bot.exited() != -signal.SIGKILL:
            return
        self.crashed.set()
        await self.discord.until(lambda: not self.discord.gateway.connected, "Discord to miss the bot")
        self.has_nonce_in_doubt = any(post.nonce in self.discord.nonces for post in self._unconfirmed())
        if self.forgets_nonces:
            self.discord.forget_nonces()
        await self.bot.start()
        self._restarted.set()
        self.discord.changes.notify()

    def _unconfirmed(self):
        """Looks at a copy, since it is for the bot to open the store as the crash left it."""
        if not self.discord.nonces:
            return []
        (copy := self.bot.home / "copy").mkdir()
        for file in self.bot.state_dir.glob(f"{FILE_NAME}*"):
            shutil.copy(file, copy)
        with snapshot(Location(copy)) as tx:
            return outbox.all_pending(tx)


def _stamp_of(path):
    with suppress(FileNotFoundError):
        return (status := path.stat()).st_mtime_ns, status.st_size
    return ()


@asynccontextmanager
async def _open_trial(crash_at, forgets_nonces):
    async with loopback_discord() as discord, scripted_model() as model:
        with TemporaryDirectory(prefix="threadwright-") as home:
            bot = ForkedBot(Path(home), discord, default_config(discord, model))
            trial = Trial(discord, model, bot, crash_at, forgets_nonces)
            discord.changes.report = model.changes.report = trial.report
            try:
                yield trial
            finally:
                await trial.close()


async def play(scenario, crash_at=NEVER, *, forgets_nonces=True, sabotage=None):
    async with _open_trial(crash_at, forgets_nonces) as trial:
        trial.bot.sabotage = sabotage
        try:
            await scenario(trial)
        except AssertionError as error:
            error.add_note(f"In {scenario.__name__}, with {crash_at=} and {forgets_nonces=}:")
            error.add_note(section("Points", trial.fuse.passed()))
            if not isinstance(error, NeverHappened):
                error.add_note(trial.report())
            raise
        return Outcome(trial.fuse.passed(), trial.crashed.is_set(), trial.has_nonce_in_doubt)


async def crash_everywhere(scenario, *, sabotage=None):
    """Returns how each crash went, by its point and whether Discord then forgot its nonces.

    Scheduling changes the order of the points, so each is known by its name and its turn among its kind.
    It also changes how commits are grouped, so those are taken until a run has no more.
    """
    counted = Counter((await play(scenario, sabotage=sabotage)).passed)
    points = deque((name, turn) for name, times in counted.items() for turn in range(1, times + 1))
    crashes = {}

    async def take_points():
        while points:
            name, turn = point = points.popleft()
            for forgets in (True, False):
                outcome = await play(scenario, point, forgets_nonces=forgets, sabotage=sabotage)
                if outcome.crashed:
                    crashes[point, forgets] = outcome
                if not outcome.had_nonce_in_doubt:  # then what Discord remembers makes no difference
                    break
            if name.endswith("commit") and turn >= counted[name] and (point, True) in crashes:
                points.append((name, turn + 1))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(AT_ONCE):
                group.create_task(take_points())
    except* AssertionError as failures:
        raise failures.exceptions[0] from None
    return crashes
