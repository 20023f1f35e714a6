"""The bot as an operator runs it: a process with its own home, config and log."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import psutil

from storage.location import Location
from tests.harness.config import merged
from tests.harness.waiting import PATIENCE, NeverHappened, eventually, section

ENTRY_POINT = "bot.cli.main:main"
LAUNCHER = Path(__file__).with_name("launcher.py")
PROJECT_ROOT = Path(__file__).parents[2]
START_PATIENCE = 60.0


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)


class BotProcess:
    def __init__(self, home, discord, config, entry_point=ENTRY_POINT):
        self.home = home
        self.state_dir = home / ".threadwright"
        self.workspace = self.state_dir / "workspace"
        self.config_path = self.state_dir / "config.json5"
        self.log_path = home / "gateway.log"
        self.store = Location(self.state_dir)
        self.config = config
        # Nothing else is inherited, so a developer's real keys and proxies never reach the bot.
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(PROJECT_ROOT),
            "PYTHONUNBUFFERED": "1",
            "THREADWRIGHT_STATE_DIR": str(self.state_dir),
            "THREADWRIGHT_CONFIG": str(self.config_path),
        }
        self.wrapper = []  # a program that each command is run through
        self._discord = discord
        self.entry_point = entry_point
        self._gateway = None
        self._started = []
        self._descendants = set()
        self.state_dir.mkdir(mode=0o700)
        self.log_path.touch()
        self.configure({})

    def configure(self, overrides):
        """Merge `overrides` into the config file, in one step because a running bot watches it."""
        self.config = merged(self.config, overrides)
        draft = self.home / "config.draft"
        draft.write_text(json.dumps(self.config, indent=2))
        draft.chmod(0o600)
        draft.replace(self.config_path)

    # The gateway

    async def launch(self, overrides=None):
        """Start the gateway without waiting for it, as when it is expected to exit."""
        assert not self.running, "The bot is already running"
        if overrides:
            self.configure(overrides)
        with self.log_path.open("ab") as log:
            self._gateway = await self.spawn("gateway", stdin=DEVNULL, stdout=log, stderr=STDOUT)

    async def start(self, overrides=None):
        """Start the gateway, and return once Discord has accepted its IDENTIFY."""
        gateway, changes = self._discord.gateway, self._discord.changes
        earlier = set(gateway.sessions)
        await self.launch(overrides)

        def identified():
            return set(gateway.sessions) - earlier

        exited = asyncio.create_task(self._gateway.wait())
        exited.add_done_callback(lambda _: changes.notify())
        try:
            await changes.until(lambda: identified() or exited.done(), "the bot to identify", START_PATIENCE)
        finally:
            exited.cancel()
            await asyncio.wait([exited])
        if not identified():
            raise NeverHappened(f"The bot exited with {self.exit_code} while starting.\n\n{self.report()}")

    async def kill(self):
        """SIGKILL the gateway alone. What it started lives on, as after a real crash."""
        return await self._end(signal.SIGKILL)

    async def stop(self):
        """SIGTERM the gateway, and return its exit code."""
        return await self._end(signal.SIGTERM)

    async def restart(self, overrides=None):
        """Crash, unless already stopped, and start again on the same state."""
        await self.kill()
        await self.start(overrides)

    async def wait_for_exit(self, *, within=PATIENCE):
        try:
            return await asyncio.wait_for(self._gateway.wait(), within)
        except TimeoutError:
            raise NeverHappened(f"Waited {within:g} s for the bot to exit.\n\n{self.report()}") from None

    async def _end(self, signal_number):
        self.signal(self._gateway, signal_number)
        code = await self.wait_for_exit(within=30 + PATIENCE)  # a stop lets calls finish first
        gateway = self._discord.gateway
        await self._discord.until(lambda: not gateway.connected, "Discord to notice that the bot is gone")
        return code

    # Other commands

    async def run(self, *arguments, stdin="", within=START_PATIENCE):
        """Run `threadwright ARGUMENTS` on the same state, to its end."""
        process = await self.spawn(*arguments)
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(stdin.encode()), within)
        except TimeoutError:
            raise NeverHappened(f"Waited {within:g} s for {arguments} to end.\n\n{self.report()}") from None
        return Finished(process.returncode, stdout.decode(), stderr.decode())

    async def spawn(self, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE):
        """Start `threadwright ARGUMENTS` and return its asyncio process."""
        # -P keeps the launcher's folder off sys.path, where our `discord` package would hide discord.py.
        launcher = [sys.executable, "-P", LAUNCHER, self._discord.url, self.entry_point]
        command = [*self.wrapper, *launcher, *arguments]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=stdin, stdout=stdout, stderr=stderr, env=self.env, cwd=self.home
        )
        self._started.append(process)
        return process

    async def close(self):
        """End every process that was started, and the descendants that they were seen to have."""
        for process in self._started:
            self.signal(process, signal.SIGKILL)
        for descendant in self._descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()  # psutil refuses if the id has since gone to another process
        for process in self._started:
            await process.wait()

    def signal(self, process, signal_number):
        """Its descendants are noted first, for `close` to end."""
        if process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                target = psutil.Process(process.pid)
                self._descendants.update(target.children(recursive=True))
                target.send_signal(signal_number)

    # Observing

    @property
    def running(self):
        return self._gateway is not None and self._gateway.returncode is None

    @property
    def pid(self):
        return self._gateway.pid

    @property
    def exit_code(self):
        return self._gateway and self._gateway.returncode

    @property
    def cpu_seconds(self):
        times = psutil.Process(self.pid).cpu_times()
        return times.user + times.system

    @property
    def rss_bytes(self):
        return psutil.Process(self.pid).memory_info().rss

    @property
    def log(self):
        """The gateway's stdout and stderr, over all its starts."""
        return self.log_path.read_text(errors="replace")

    async def wait_for_log(self, text, *, within=PATIENCE):
        await eventually(lambda: text in self.log, f"{text!r} in the log", within=within, report=self.report)

    def report(self):
        state = "running" if self.running else f"exit code {self.exit_code}"
        return section(f"Bot log ({state})", self.log.splitlines())
