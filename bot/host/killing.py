"""Ending all that a session's leader has started. Without Linux's /proc, only its group can be found."""

import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_MOST_LOOKS = 10  # what `sudo` started cannot be killed, and may go on forking


def kill_all(leader: int) -> None:
    """The leader must not have been reaped yet, or its number might be another's by now.

    The bot may die at any line. So nothing is paused for a steadier look, and the watchdog's group goes last.
    """
    killed: set[int] = set()
    for _ in range(_MOST_LOOKS):
        found = _offspring(leader) - killed
        for pid in found - {leader}:
            _kill_group(pid)  # `timeout` makes one of its own
        _kill_group(leader)
        if not found:  # none was forked during the last look
            return
        for pid in found:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed |= found


def reap_orphans(group: int) -> None:
    """They are ours when the bot is the first process of a container."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)


def _kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _offspring(leader: int) -> set[int]:
    """The members of its session, and all their descendants."""
    members, children = [], defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has just ended
            _state, parent, _group, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(pid := int(folder.name))
            if int(session) == leader:
                members.append(pid)
    for pid in members:
        members += children.pop(pid, [])
    return set(members)
