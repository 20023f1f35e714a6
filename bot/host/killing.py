"""Ending all that a session's leader has started. Without Linux's /proc, only its group can be found."""

import os
import secrets
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from io import FileIO
from typing import NamedTuple

GRACE_SECONDS = 0.3
_MOST_LOOKS = 10  # what `sudo` started cannot be killed, and may go on forking


class _Seen(NamedTuple):
    pid: int
    is_dead: bool
    parent: int
    group: int
    session: int
    mark: int


def new_mark() -> int:
    """A value for `ulimit -m`, in bytes, by which a program's daemons are known.

    Linux enforces no such limit, but hands it down and shows it in /proc. A variable would not do: `env -i`
    drops it, ssh and nginx write their titles over it, ssh-agent hides it, and it can be sent to a stranger.
    """
    return (2**51 + secrets.randbits(51)) * 1024


def kill_all(leader: int, mark: int | None = None) -> set[int]:
    """The leader must not have been reaped yet, or its number might be another's. Returns the groups.

    The bot may die at any line. So nothing is paused for a steadier look, and the watchdog's group goes last.
    """
    groups, daemons = _offspring(leader, mark)
    if daemons:
        _ask_to_end(daemons)
        groups, _ = _offspring(leader, mark)
    killed = {leader}
    for _ in range(_MOST_LOOKS):
        _signal((*groups - killed, leader), signal.SIGKILL)
        killed |= groups
        groups, _ = _offspring(leader, mark)
        if groups <= killed:  # none was made during the last look
            break
    return killed


def reap_orphans(groups: Iterable[int]) -> None:
    """They are ours when the bot is the first process of a container."""
    for group in groups:
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-group, 0)


def bytes_written() -> Counter[int]:
    """By mark, what the processes that bear it have written, with the children that they have reaped."""
    written: Counter[int] = Counter()
    for it in _everyone():
        with suppress(OSError, IndexError), FileIO(f"/proc/{it.pid}/io") as io:
            written[it.mark] += int(io.read(4096).partition(b"wchar:")[2].split()[0])
    return written


def _ask_to_end(daemons: Collection[_Seen]) -> None:
    """So that they can remove their locks and sockets, as git's upkeep after a commit must."""
    _signal({it.group for it in daemons}, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    for daemon in daemons:
        while (seen := _look_at(daemon.pid)) and not seen.is_dead and time.monotonic() < deadline:
            time.sleep(0.005)


def _signal(groups: Iterable[int], number: signal.Signals) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _offspring(leader: int, mark: int | None) -> tuple[set[int], set[_Seen]]:
    """The groups of all that it started, and its daemons: those that only the mark still ties to it.

    No stranger can be in such a group, since a process can only join one of the session that it was born in.
    """
    everyone = _everyone()
    children = defaultdict(list)
    for it in everyone:
        children[it.parent].append(it)
    family = [it for it in everyone if it.session == leader]
    for it in family:
        family += children.pop(it.pid, [])
    daemons = {it for it in everyone if it.mark == mark}.difference(family)
    return {it.group for it in (*family, *daemons)}, daemons


def _everyone() -> list[_Seen]:
    """One that has gone since it was listed may have forked first, so the list is read again."""
    seen: dict[int, _Seen | None] = {}
    with suppress(FileNotFoundError):
        for _ in range(_MOST_LOOKS):
            listed = {int(it.name) for it in os.scandir("/proc") if it.name.isdigit()}
            if not (new := listed - seen.keys()):
                break
            seen |= {pid: _look_at(pid) for pid in new}
    return [it for it in seen.values() if it]


def _look_at(pid: int) -> _Seen | None:
    try:
        with FileIO(f"/proc/{pid}/stat") as stat:
            state, parent, group, session, *rest = stat.read(4096).rpartition(b")")[2].split()
    except (OSError, ValueError):  # it has just ended
        return None
    return _Seen(pid, state == b"Z", int(parent), int(group), int(session), mark=int(rest[18]))
