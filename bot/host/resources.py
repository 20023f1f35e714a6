"""What one command may take of the machine, and what it is told when that was too little."""

import os
import re
import resource
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.config.schema.exec import Exec
from bot.core.holdings import Holdings
from bot.host.cgroups import Cgroup, Cgroups
from bot.host.disk import MB, RESERVE_KEY, DiskMonitor, disks_of
from bot.host.processes import Ending, Process

NICENESS = 10

# Its arguments: the files by which it joins a cgroup, `--`, and the program.
_SCRIPT = """
while [ "$1" != -- ]; do echo 0 >"$1" || exit 126; shift; done; shift
{{ echo 1000 >/proc/self/oom_score_adj; {ulimits}; }} 2>/dev/null
nice=$(command -pv nice) && set -- "$nice" -n {niceness} "$@"
exec "$@"
"""
# An rlimit only makes a call fail, so all that shows it is what programs then print.
_NO_MEMORY = re.compile(r"(?i)memory ?error|out of memory|cannot allocate|bad_alloc|allocation failed")
_NO_PROCESS = re.compile(r"(?i)can(not|'t) (fork|start new thread)|Resource temporarily unavailable|EAGAIN")
_TOO_LARGE = re.compile(r"(?i)File too large|File size limit exceeded")


def memory_mb(settings: Exec) -> int:
    """0 is no limit."""
    if settings.max_memory_mb is not None:
        return settings.max_memory_mb
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 // MB


class Resources:
    """The limits of one command. Make it on the event loop, and use `applied` as its `Process`'s guard."""

    def __init__(self, holdings: Holdings, settings: Exec, state_dir: Path, folders: Iterable[Path]) -> None:
        """`folders` are those in which it may write."""
        self._cgroups, self._monitor = holdings.shared(Cgroups), holdings.shared(DiskMonitor)
        self._settings, self._state_dir, self._folders = settings, state_dir, tuple(folders)
        self._memory_mb = memory_mb(settings)
        self._file_bytes = settings.max_file_mb * MB or sys.maxsize
        self._room = sys.maxsize
        self._counted: tuple[bool, bool] | None = None  # whether a cgroup ran out of memory, and of processes

    @contextmanager
    def applied(self, process: Process) -> Iterator[Sequence[str]]:
        disks = disks_of(self._folders, self._settings.disk_reserve_mb)
        with (
            self._monitor.watching(process, disks, self._state_dir),
            self._cgroups.for_command(self._memory_mb * MB, self._settings.max_processes) as cgroup,
        ):
            self._room = min((disk.room for disk in disks), default=sys.maxsize)
            script = _SCRIPT.format(ulimits="; ".join(self._ulimits(cgroup)) or ":", niceness=NICENESS)
            yield ["/bin/sh", "-c", script, "sh", *map(str, cgroup.entrances if cgroup else ()), "--"]
            if cgroup:
                self._counted = cgroup.ran_out_of_memory(), cgroup.ran_out_of_processes()

    def limits_reached(self, ending: Ending, output: str) -> Iterator[str]:
        """A sentence for each limit that the command has run into, or by its last words seems to have."""
        complaint = "" if ending == 0 else output[-2000:]
        no_memory, no_process = self._counted or (_NO_MEMORY.search(complaint), _NO_PROCESS.search(complaint))
        if no_memory and self._memory_mb:
            yield f"It ran out of memory. The limit is {self._memory_mb} MB (tools.exec.maxMemoryMb)."
        if no_process and (most := self._settings.max_processes):
            yield f"It ran out of processes and threads. The limit is {most} (tools.exec.maxProcesses)."
        is_too_large = ending == 128 + signal.SIGXFSZ or _TOO_LARGE.search(output[-2000:])
        if ending == "disk" or (is_too_large and self._room < self._file_bytes):
            yield f"The disk is down to its reserve ({RESERVE_KEY}). Remove files: `rm` still runs."
        elif is_too_large and (most := self._settings.max_file_mb):
            yield f"A file grew too large. The limit is {most} MB (tools.exec.maxFileMb)."

    def _ulimits(self, cgroup: Cgroup | None) -> Iterator[str]:
        # No one file can pass the reserve, however fast it is written. Below the reserve, none can grow.
        if (size := min(self._file_bytes, self._room)) < sys.maxsize:
            yield f"ulimit -f {_within(resource.RLIMIT_FSIZE, size) // 512}"
        if cgroup:
            return
        # Not RLIMIT_AS: Node, Go and Java reserve far more addresses than they use.
        if self._memory_mb:
            yield f"ulimit -d {_within(resource.RLIMIT_DATA, self._memory_mb * MB) // 1024}"
        # This counts all of the user's threads, also those that a container does not show.
        if self._settings.max_processes and (running := _threads_on_the_machine()):
            count = _within(resource.RLIMIT_NPROC, running + self._settings.max_processes)
            yield f"ulimit -u {count} || ulimit -p {count}"  # bash's letter, then dash's


def _within(kind: int, wanted: int) -> int:
    """A lower limit that the bot has itself stays."""
    present, _ = resource.getrlimit(kind)
    return wanted if present == resource.RLIM_INFINITY else min(wanted, present)


def _threads_on_the_machine() -> int | None:
    with suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    return None
