"""A program in a process group of its own, which ends with the program, when told to, or with the bot."""

import asyncio
import math
import os
import selectors
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple

from bot.host.environment import clean_environment
from bot.host.killing import kill_all, new_mark, reap_orphans
from bot.host.output import Output

MOST_PRINTED_BYTES = 64 * 1024**2
_MAX_WAIT_SECONDS = 86_400  # `poll` takes no endless number
_LAST_WORDS_SECONDS = 0.5

# This shell leads the group, and its stdin is a socket to the bot: the lifeline. However the bot ends, the
# lifeline closes, and the watchdog kills the session's other groups (`timeout` makes one), all that bears the
# program's mark, and then its own group. The program's exit code comes back over the lifeline.
# Being the parent also suits bubblewrap, which would otherwise die with the thread that started it.
_LEADER = """
exec 3<&0 <"$1"; mark=$2; shift 2
trap '' HUP INT TERM
(
  read _ <&3; kill -TERM 0
  for pid in $(command -p pgrep -s $$); do [ $pid = $$ ] || kill -KILL -$pid; done
  for look in 1 2 3; do
    for stat in $(cd /proc && command -p grep -l " $mark " [0-9]*/stat); do kill -KILL ${stat%/*}; done
  done
  kill -KILL 0
) >/dev/null 2>&1 &
trap : HUP INT TERM
(ulimit -S -m $((mark / 1024)) 2>/dev/null; exec "$@" 3<&-)
echo $? >&3
"""

Sink = Callable[[bytes], object]
Cut = Literal["timeout", "output", "killed", "unsafe", "disk", "audience"]
Ending = int | Cut  # the exit code, or why the program was cut off
# Entered on the program's thread before it starts, and left when all of it has ended. It may `cut` the
# program, and gives the words that go before the program's own.
Guard = Callable[["Process"], AbstractContextManager[Sequence[str]]]


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = math.inf
    printed_bytes: float = MOST_PRINTED_BYTES
    guards: Sequence[Guard] = ()


class Process:
    """A thread starts it, reads it and reaps it, so neither a slow start nor a flood reaches the event loop.

    `stdout` and `stderr` are called on that thread. Without `stderr`, both streams go to `stdout`, in order.
    A `stdout` that is a file is handed over to the program, which writes to it directly.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        environment: Mapping[str, str],
        limits: Limits,
        stdout: Sink | IO[bytes],
        stderr: Sink | None = None,
        takes_input: bool = False,
    ) -> None:
        self._limits = limits
        self.mark = new_mark()
        self._cut: Cut | None = None
        self._lifeline, far_end = socket.socketpair()
        self.stdin: IO[bytes] | None
        self.stdin, far_stdin = _pipe() if takes_input else (None, None)
        sink, far_stdout = (stdout, None) if callable(stdout) else (None, stdout)

        def start(guards: ExitStack) -> subprocess.Popen[bytes]:
            with far_end, far_stdin or ExitStack(), far_stdout or ExitStack():
                prefix = [word for guard in limits.guards for word in guards.enter_context(guard(self))]
                passed = [far_stdin.fileno()] if far_stdin else []
                stdin = f"/dev/fd/{passed[0]}" if passed else os.devnull
                return subprocess.Popen(
                    ["/bin/sh", "-c", _LEADER, "sh", stdin, str(self.mark), *prefix, *argv],
                    stdin=far_end.fileno(),
                    stdout=far_stdout or subprocess.PIPE,
                    stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
                    pass_fds=passed,
                    cwd=cwd,
                    env=environment,
                    start_new_session=True,
                )

        self._ending = _on_own_thread(lambda: self._supervise(start, sink, stderr))
        self._ending.add_done_callback(lambda _: self._let_go())

    @property
    def ending(self) -> Ending | None:
        """None while it runs. Raises OSError if it could not be started."""
        return self._ending.result() if self.has_ended else None

    @property
    def has_ended(self) -> bool:
        return self._ending.done()

    async def wait(self) -> Ending:
        return await asyncio.shield(self._ending)

    def feed(self, data: bytes) -> int:
        """How many of the bytes its input had room for."""
        with suppress(BrokenPipeError, ValueError):  # either end has been closed
            return (self.stdin and self.stdin.write(data)) or 0
        return 0

    def end_input(self) -> None:
        if self.stdin:
            self.stdin.close()

    def cut(self, why: Cut) -> None:
        """Has it killed at once, from any thread."""
        self._cut = self._cut or why
        with suppress(OSError):  # it has ended already
            self._lifeline.shutdown(socket.SHUT_RDWR)  # wakes the watchdog too, which is quicker

    async def close(self) -> None:
        """Ends all that is left of it."""
        with suppress(OSError):  # it has ended already
            self._lifeline.shutdown(socket.SHUT_RD)  # wakes our thread, which finds more than the watchdog
        with suppress(OSError):
            await self.wait()

    def _let_go(self) -> None:
        self._lifeline.close()
        self.end_input()

    def _supervise(
        self, start: Callable[[ExitStack], subprocess.Popen[bytes]], out: Sink | None, err: Sink | None
    ) -> Ending:
        with ExitStack() as guards, start(guards) as leader, selectors.PollSelector() as streams:
            try:
                for stream, sink in ((leader.stdout, out), (leader.stderr, err)):
                    if stream:
                        streams.register(stream, selectors.EVENT_READ, sink)
                ending = self._follow(streams)
            finally:
                groups = kill_all(leader.pid, self.mark)
            _drain(streams)
        reap_orphans(groups)
        return ending

    def _follow(self, streams: selectors.BaseSelector) -> Ending:
        deadline = time.monotonic() + self._limits.seconds
        printed = 0
        streams.register(self._lifeline, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            for key, _ in streams.select(min(left, _MAX_WAIT_SECONDS)):
                if key.fileobj is self._lifeline:
                    code = self._lifeline.recv(16)
                    return self._cut or (int(code) if code else "killed")
                printed += _pass_on(streams, key)
            if printed > self._limits.printed_bytes:
                return "output"
        return "timeout"


def _on_own_thread(work: Callable[[], Ending]) -> asyncio.Future[Ending]:
    """A pool's thread would be held for as long as the program runs, and waited for when the bot exits."""
    outcome: Future[Ending] = Future()

    def carry_out() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=carry_out, daemon=True).start()
    return asyncio.wrap_future(outcome)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    """Our end, which never blocks, and the program's."""
    theirs, ours = os.pipe()
    os.set_blocking(ours, False)
    return os.fdopen(ours, "wb", buffering=0), os.fdopen(theirs, "rb", buffering=0)


def _pass_on(streams: selectors.BaseSelector, key: selectors.SelectorKey) -> int:
    if key.data and (piece := os.read(key.fd, 65536)):
        key.data(piece)
        return len(piece)
    streams.unregister(key.fileobj)
    return 0


def _drain(streams: selectors.BaseSelector) -> None:
    """The pipes close when the last process has gone, unless one got away with them."""
    deadline = time.monotonic() + _LAST_WORDS_SECONDS
    while streams.get_map() and (left := deadline - time.monotonic()) > 0:
        for key, _ in streams.select(left):
            _pass_on(streams, key)


class Finished(NamedTuple):
    ending: Ending
    stdout: str
    stderr: str


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    seconds: float,
    variables: Mapping[str, str] | None = None,
    into: IO[bytes] | None = None,
    kept_bytes: int = 65536,
    printed_bytes: int = MOST_PRINTED_BYTES,
    guards: Sequence[Guard] = (),
) -> Finished:
    """Runs it to its end, in a clean environment plus `variables`. With `into`, stdout goes to that file."""
    stdout, stderr = Output(kept_bytes), Output(kept_bytes)
    process = Process(
        argv,
        cwd=cwd,
        environment=clean_environment() | dict(variables or {}),
        limits=Limits(seconds, printed_bytes, guards),
        stdout=(into or stdout).write,
        stderr=stderr.write,
    )
    try:
        return Finished(await process.wait(), stdout.take(), stderr.take())
    finally:
        await process.close()
