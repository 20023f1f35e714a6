"""Starts, watches and stops the process of one `local/…` model."""

import asyncio
import json
import re
import secrets
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from subprocess import PIPE
from typing import Any

from loguru import logger

from bot.models.failures import Failure
from bot.models.local import Unavailable, require_installed

_COMMAND = (sys.executable, "-P", "-m", "bot.models.local_process")  # -P: no imports from the current folder
_SECONDS_TO_DIE = 2  # its connections close a moment before its end is known
_OUT_OF_MEMORY = r"failed to allocate|unable to allocate|cannot allocate|out of memory|bad_alloc|MemoryError"
_USE_LESS_MEMORY = "close other programs, lower its contextWindow, or choose a smaller model"


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    key: str = field(repr=False)
    window: int


class LocalServer:
    """One life of the process, from its download to its end. Whoever needs it after that makes another."""

    def __init__(self, ref: str, window: int) -> None:
        self._ref = ref
        self._last_words: deque[str] = deque(maxlen=20)
        self._ready: asyncio.Future[Endpoint] = asyncio.get_running_loop().create_future()
        self._life = asyncio.create_task(self._live(window), context=Context())  # it serves many runs

    @property
    def has_ended(self) -> bool:
        return self._life.done()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[Endpoint]:
        """Waits until it is ready. If its end is what breaks a request in the block, the failure says so."""
        # Unlike `await`, `wait` cancels nothing when one of those who wait gives up.
        either: list[asyncio.Future[Any]] = [self._ready, self._life]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self.has_ended:
            raise self._failure()
        try:
            yield self._ready.result()
        except Failure as failure:
            if failure.kind in ("dropped", "unreachable"):
                await asyncio.wait([self._life], timeout=_SECONDS_TO_DIE)
            if self.has_ended:
                raise self._failure() from None
            raise

    async def close(self) -> None:
        self._life.cancel()
        await asyncio.wait([self._life])

    def _failure(self) -> Failure:
        why = self._life.result()
        return Failure("not_running", why.problem, advice=why.advice)

    async def _live(self, window: int) -> Unavailable:
        """Returns why it ended."""
        try:
            require_installed(self._ref)
            logger.info("Starting {}. A model that is not here yet is downloaded first.", self._ref)
            return self._explain(await self._run(window))
        except Unavailable as error:
            return error
        except OSError as error:
            return Unavailable(f"{self._ref} could not be started ({error.strerror})", _USE_LESS_MEMORY)

    async def _run(self, window: int) -> int:
        key = secrets.token_urlsafe(32)
        # In a session of its own, the Ctrl-C that stops a turn does not reach it.
        process = await asyncio.create_subprocess_exec(
            *_COMMAND, stdin=PIPE, stdout=PIPE, start_new_session=True, limit=1 << 24
        )
        assert process.stdin
        assert process.stdout
        try:
            # Other users can read a command line, but not a pipe.
            process.stdin.write(json.dumps({"ref": self._ref, "key": key, "window": window}).encode() + b"\n")
            async for line in process.stdout:
                self._hear(line.decode(errors="replace").strip(), key)
        finally:
            process.stdin.close()  # which ends it
            exit_code = await process.wait()
        return exit_code

    def _hear(self, line: str, key: str) -> None:
        if self._ready.done() or not line.startswith(('{"url": ', '{"problem": ')):
            self._last_words.append(line)
        elif "url" in (report := json.loads(line)):
            self._ready.set_result(Endpoint(f"{report['url']}/v1", key, report["window"]))
            logger.info("{} is ready, with a window of {} tokens.", self._ref, report["window"])
        else:
            raise Unavailable(**report)

    def _explain(self, exit_code: int) -> Unavailable:
        words = "\n".join(filter(None, self._last_words))
        logger.warning("The server of {} ended with code {}.\n{}", self._ref, exit_code, words)
        if re.search(_OUT_OF_MEMORY, words, re.IGNORECASE):
            return Unavailable(f"{self._ref} ran out of memory", _USE_LESS_MEMORY)
        if exit_code == -signal.SIGKILL:
            return Unavailable(f"{self._ref} was killed, probably for lack of memory", _USE_LESS_MEMORY)
        if self._ready.done():
            return Unavailable(f"{self._ref} crashed", "ask again to restart it, or choose another model")
        return Unavailable(
            f"{self._ref} could not be loaded", "check that it is a complete GGUF file of a chat model"
        )
