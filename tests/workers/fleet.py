"""Gateways and workers as real processes, on one PostgreSQL database."""

import asyncio
import signal
from itertools import count
from subprocess import DEVNULL, STDOUT

import psycopg

from tests.harness import call, say, together
from tests.harness.config import merged
from tests.harness.waiting import PATIENCE, eventually, section

LEASE_SECONDS = 2
PASSWORD = "open-sesame-4711"  # the server asks for none
ON_HOST = {"agents": {"defaults": {"sandbox": {"mode": "off"}}}, "tools": {"exec": {"mode": "full"}}}


def sh(command):
    return call("exec", {"command": command})


class Member:
    def __init__(self, bot, process, log_path):
        self._bot, self.process, self.log_path = bot, process, log_path

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def freeze(self):
        self._bot.signal(self.process, signal.SIGSTOP)

    def wake(self):
        self._bot.signal(self.process, signal.SIGCONT)

    async def kill(self):
        self._bot.signal(self.process, signal.SIGKILL)
        await self.process.wait()

    async def stop(self):
        """Returns the exit code, which is not 0 if it has run into its own deadline."""
        self._bot.signal(self.process, signal.SIGTERM)
        return await asyncio.wait_for(self.process.wait(), PATIENCE)


class Fleet:
    def __init__(self, world, server):
        self.discord, self.model, self.bot, self.server = world.discord, world.model, world.bot, server
        self.url = server.new_database()
        self.members, self._numbers = [], count()
        url = self.url.replace("tests@", f"tests:{PASSWORD}@")
        self.bot.configure(merged(ON_HOST, {"storage": {"url": url, "leaseSeconds": LEASE_SECONDS}}))
        self.bot.report = self._logs

    def lengthen_lease(self):
        """For a test in which none may be taken for dead, however slow it is."""
        self.bot.configure({"storage": {"leaseSeconds": 10}})

    async def launch(self, *arguments):
        log_path = self.bot.home / f"{arguments[0]}-{next(self._numbers)}.log"
        with log_path.open("ab") as log:
            process = await self.bot.spawn(*arguments, stdin=DEVNULL, stdout=log, stderr=STDOUT)
        self.members.append(member := Member(self.bot, process, log_path))
        return member

    async def gateway(self):
        return await self.logs(await self.launch("gateway"), "Connected to Discord")

    async def standby(self):
        return await self.logs(await self.launch("gateway"), "Standing by")

    async def worker(self, concurrency=100):
        return await self.logs(await self.launch("worker", f"--concurrency={concurrency}"), "Commands:")

    async def pair(self):
        """A gateway and a worker."""
        worker = await self.launch("worker")
        return await self.gateway(), await self.logs(worker, "Commands:")

    async def logs(self, member, text):
        await self.until(lambda: text in member.log, f"{text!r} in {member.log_path.name}", within=60)
        return member

    async def until(self, probe, what="the condition", within=PATIENCE):
        return await eventually(probe, what, within=within, report=self.discord.changes.report)

    def delegate(self, *spawns, channel=None):
        self.model.script(
            cue := f"Delegate {len(self.discord.messages)}.", together(*spawns), say("NO_REPLY")
        )
        self.discord.mention(cue, channel)

    def column(self, query):
        return [value for (value,) in self.server.execute(query, self.url)]

    async def settle(self, within=PATIENCE):
        """Until no run is live, all is posted and no job is left."""
        busy = """
            SELECT 1 FROM runs WHERE ended_at IS NULL UNION SELECT 1 FROM outbox WHERE settled_at IS NULL
            UNION SELECT 1 FROM procrastinate_jobs
        """
        with psycopg.connect(self.url, autocommit=True) as connection:
            await self.until(lambda: not connection.execute(busy).fetchone(), "all to be done", within)

    async def posted_once(self, text):
        await self.discord.wait_for_post(text)
        await self.settle()
        assert len(self.discord.posts(text)) == 1

    def _logs(self):
        return "".join(section(it.log_path.name, it.log.splitlines(), keep=40) for it in self.members)
