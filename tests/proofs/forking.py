"""A bot that starts in a fraction of a second, as a fork of a process that has imported everything."""

import asyncio
import multiprocessing
from importlib import import_module

from tests.harness.bot_process import BotProcess

LAUNCHER = "tests.proofs.launcher"

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([LAUNCHER])


class ForkedBot(BotProcess):
    sabotage = None

    async def launch(self, overrides=None):
        if overrides:
            self.configure(overrides)
        self._gateway = _Fork(
            self._discord.url, self.home, self.state_dir, self.config, self.env, self.log_path, self.sabotage
        )
        self._started.append(self._gateway)

    async def exited(self):
        return await self._gateway.wait()


class _Fork:
    """As much of asyncio's Process as `BotProcess` uses."""

    def __init__(self, *arguments):
        self._process = _forks.Process(target=_run, args=arguments)
        self._process.start()
        self._ended = asyncio.Event()
        self.pid, self.returncode = self._process.pid, None
        asyncio.get_running_loop().add_reader(self._process.sentinel, self._reap)

    async def wait(self):
        await self._ended.wait()
        return self.returncode

    def _reap(self):
        asyncio.get_running_loop().remove_reader(self._process.sentinel)
        self._process.join()
        self.returncode = self._process.exitcode
        self._process.close()
        self._ended.set()


def _run(*arguments):
    import_module(LAUNCHER).run(*arguments)
