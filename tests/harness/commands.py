"""Shorthands for tests that run commands."""

import asyncio
import fcntl

import pytest

from bot.host import sandbox

_why_no_sandbox = asyncio.run(sandbox.try_out())

needs_sandbox = pytest.mark.skipif(bool(_why_no_sandbox), reason=str(_why_no_sandbox))

# Holds a lock for as long as it lives, which shows from outside any namespace.
LINGER = """perl -e 'open L, ">lock"; flock L, 2; open B, ">began"; sleep 60'"""


def lingers(folder):
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
