"""Ending all that a session's leader has started. Without Linux's /proc, only its group can be found."""

import os
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def kill_all(leader: int) -> None:
    """The leader must not have been reaped yet, or its number might be another's by now."""
    _send(os.killpg, leader, signal.SIGSTOP)  # so that none forks or is orphaned while we look
    # `timeout` makes a group of its own.
    strays = _offspring(leader)
    _send(os.killpg, leader, signal.SIGKILL)
    for pid in strays:
        _send(os.killpg, pid, signal.SIGKILL)
        _send(os.kill, pid, signal.SIGKILL)


def reap_orphans(group: int) -> None:
    """They are ours when the bot is the first process of a container."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)


def _send(sender: Callable[[int, int], None], target: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        sender(target, signal_number)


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
