"""A cgroup for each command, below the bot's own. It limits all of the command's processes together."""

import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from secrets import token_hex

from loguru import logger

CONTROLLERS = ("memory", "pids")
TOTAL_PROCESSES_FACTOR = 4  # all commands together get this many times the processes of one

_PREFIX = "threadwright-"  # and the id of the process that made it
_BOT = "threadwright.bot"
_REMOVAL_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Cgroup:
    """Version 1 has a folder for each controller. In version 2 they are the same."""

    memory: Path
    pids: Path

    @property
    def is_v2(self) -> bool:
        return (self.memory / "cgroup.controllers").exists()

    @property
    def folders(self) -> set[Path]:
        return {self.memory, self.pids}

    @property
    def entrances(self) -> list[Path]:
        """A process joins by writing 0 to these. `tasks` is quicker, as it takes no global lock."""
        return [folder / ("cgroup.procs" if self.is_v2 else "tasks") for folder in self.folders]

    def child(self, name: str) -> "Cgroup":
        return Cgroup(self.memory / name, self.pids / name)

    def make(self) -> None:
        for folder in self.folders:
            folder.mkdir(exist_ok=True)

    def control_children(self, sign: str = "+") -> None:
        if self.is_v2:
            (self.memory / "cgroup.subtree_control").write_text(" ".join(sign + it for it in CONTROLLERS))

    def limit_processes(self, count: int) -> None:
        (self.pids / "pids.max").write_text(str(count or "max"))

    def limit_memory(self, size: int) -> None:
        """Swap does not add to it, where the kernel counts swap."""
        (self.memory / ("memory.max" if self.is_v2 else "memory.limit_in_bytes")).write_text(str(size))
        swap, allowed = ("memory.swap.max", 0) if self.is_v2 else ("memory.memsw.limit_in_bytes", size)
        if (self.memory / swap).exists():
            (self.memory / swap).write_text(str(allowed))

    def ran_out_of_memory(self) -> bool:
        return _has_counted(
            self.memory / ("memory.events" if self.is_v2 else "memory.oom_control"), "oom_kill"
        )

    def ran_out_of_processes(self) -> bool:
        return _has_counted(self.pids / "pids.events", "max")


class Cgroups:
    """Those of one bot. Nothing is made before the first command."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._name = f"{_PREFIX}{os.getpid()}-{token_hex(4)}"
        self._parent: Cgroup | None = None
        self._left: Cgroup | None = None  # the one that the bot has moved out of
        self._is_tried = False

    @contextmanager
    def for_command(self, memory_bytes: int, processes: int) -> Iterator[Cgroup | None]:
        """None if there is none to be had. 0 is no limit. It blocks, so call it on a thread."""
        with self._lock:
            if not self._is_tried:
                self._is_tried, self._parent = True, self._make_parent()
        if not (parent := self._parent):
            yield None
            return
        cgroup = parent.child(token_hex(4))
        try:
            yield cgroup if _set_up(parent, cgroup, memory_bytes, processes) else None
        finally:
            for folder in cgroup.folders:
                _remove(folder)

    async def close(self) -> None:
        with self._lock:
            parent, self._parent, self._is_tried = self._parent, None, True
        for folder in parent.folders if parent else ():
            _remove(folder)
        if left := self._left:
            with suppress(OSError):
                left.control_children("-")
                _move_all(left.memory / _BOT, left.memory)
                (left.memory / _BOT).rmdir()

    def _make_parent(self) -> Cgroup | None:
        if not (own := available(os.getpid())):
            return None
        try:
            for folder in own.folders:
                _remove_abandoned(folder)
            if own.is_v2 and _must_be_empty(own.memory):
                self._left = own
                own.child(_BOT).make()
                _move_all(own.memory, own.memory / _BOT)
            own.control_children()
            (parent := own.child(self._name)).make()
            parent.control_children()
        except OSError as error:
            logger.warning("Commands get rlimits, as no cgroup can be made in {}: {}.", own.memory, error)
            return None
        return parent


def available(pid: int) -> Cgroup | None:
    """The cgroup of the bot with that process id, if it may make others there. This changes nothing."""
    try:
        own = find(*(Path(f"/proc/{pid}/{name}").read_text() for name in ("cgroup", "mountinfo")))
        if not own or not all(os.access(folder, os.W_OK) for folder in own.folders):
            return None
        if not own.is_v2:
            return own
        if (folder := own.memory).name == _BOT:  # it has moved there itself
            return Cgroup(folder.parent, folder.parent)
        if not set(CONTROLLERS) <= set((folder / "cgroup.controllers").read_text().split()):
            return None
        # A terminal's cgroup can be written too, but its other processes are not ours to move.
        is_shared = _must_be_empty(folder) and not all(_descends(it, pid) for it in _processes(folder))
    except (OSError, ValueError):
        return None
    return None if is_shared else own


def find(memberships: str, mountinfo: str) -> Cgroup | None:
    """A process's cgroup, from those two of its files in /proc. Version 2 names no controller there."""
    lines = (line.split(":", 2) for line in memberships.splitlines())
    paths = {name: PurePath(path) for _, names, path in lines for name in names.split(",")}
    memory, pids = (_folder(it if it in paths else "", paths, mountinfo) for it in CONTROLLERS)
    return Cgroup(memory, pids) if memory and pids else None


def _folder(controller: str, paths: Mapping[str, PurePath], mountinfo: str) -> Path | None:
    for line in mountinfo.splitlines():
        _, _, _, root, point, *_, kind, _, options = line.split(" ")
        has_it = kind == "cgroup" and controller in options.split(",") if controller else kind == "cgroup2"
        if (
            has_it
            and (path := paths.get(controller))
            and path.is_relative_to(root)
            and ".." not in path.parts
        ):
            return Path(point, path.relative_to(root))
    return None


def _set_up(parent: Cgroup, cgroup: Cgroup, memory_bytes: int, processes: int) -> bool:
    try:
        cgroup.make()
        parent.limit_processes(processes * TOTAL_PROCESSES_FACTOR)
        cgroup.limit_processes(processes)
        if memory_bytes:
            cgroup.limit_memory(memory_bytes)
    except OSError as error:
        logger.warning("A command gets rlimits, as its cgroup cannot be set up: {}.", error)
        return False
    return True


def _must_be_empty(folder: Path) -> bool:
    """In version 2, only the root, which has no type, can both hold processes and limit its children."""
    return (folder / "cgroup.type").exists()


def _processes(folder: Path) -> list[int]:
    return [int(pid) for pid in (folder / "cgroup.procs").read_text().split()]


def _descends(pid: int, ancestor: int) -> bool:
    try:
        while pid not in (0, ancestor):
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except (FileNotFoundError, ProcessLookupError):  # it has just ended
        return True
    return bool(pid)


def _move_all(source: Path, target: Path) -> None:
    for pid in _processes(source):
        with suppress(ProcessLookupError):
            (target / "cgroup.procs").write_text(str(pid))


def _has_counted(file: Path, event: str) -> bool:
    with suppress(OSError):
        return bool(re.search(rf"^{event} [1-9]", file.read_text(), re.MULTILINE))
    return False


def _remove_abandoned(own: Path) -> None:
    """Those of a bot that was killed. One in use cannot be removed, so a wrong guess does no harm."""
    for parent in own.glob(f"{_PREFIX}[0-9]*-*"):
        if not Path("/proc", parent.name.split("-")[1]).exists():
            with suppress(OSError):
                for folder in (*filter(Path.is_dir, parent.iterdir()), parent):
                    folder.rmdir()


def _remove(folder: Path) -> None:
    """Kills what is still in it, such as a daemon that has hidden where it came from."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    with suppress(OSError):  # it is gone, or holds what `sudo` started
        for child in filter(Path.is_dir, folder.iterdir()):
            _remove(child)
        while (pids := _processes(folder)) and time.monotonic() < deadline:
            for pid in filter(None, pids):  # 0 stands for one in another namespace
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.002)
        folder.rmdir()
