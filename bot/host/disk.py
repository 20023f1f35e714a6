"""Keeps a reserve of disk space free, so that no command, file tool or upload can stop the store."""

import errno
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bot.config.config import Config
from bot.core.errors import UserError
from bot.host.killing import bytes_written
from bot.host.processes import Process
from storage.supervision import keep_running

MB = 1024**2
MAX_RESERVE_SHARE = 0.25  # of a small disk
MAX_SPARE_BYTES = 32 * MB
RESERVE_KEY = "tools.exec.diskReserveMb"

_BYTES_PER_INODE = 64 * 1024  # so that running out of inodes counts too
_FASTEST_BYTES_PER_SECOND = 2000 * MB
_MIN_PAUSE, _MAX_PAUSE = 0.05, 2.0
_NOTABLE_BYTES = MB


@dataclass(frozen=True, slots=True)
class Disk:
    """A file system, and how much of it must stay free."""

    folder: Path
    device: int
    reserve: int

    @property
    def free(self) -> int:
        try:
            status = os.statvfs(self.folder)
        except OSError:
            return sys.maxsize
        free = status.f_bavail * status.f_frsize
        return min(free, status.f_favail * _BYTES_PER_INODE) if status.f_files else free

    @property
    def room(self) -> int:
        return max(0, self.free - self.reserve)


def disks_of(paths: Iterable[Path], reserve_mb: int) -> list[Disk]:
    """Those that have a reserve, each once. The paths need not exist."""
    disks = {}
    for path in paths:
        folder = next(filter(Path.exists, (path, *path.parents))).resolve()
        device = folder.stat().st_dev
        # Its top folder is one that a command cannot remove.
        folder = next(it for it in (*reversed(folder.parents), folder) if it.stat().st_dev == device)
        status = os.statvfs(folder)
        reserve = min(reserve_mb * MB, int(status.f_blocks * status.f_frsize * MAX_RESERVE_SHARE))
        disks[device] = Disk(folder, device, reserve)
    return [disk for disk in disks.values() if disk.reserve]


def require_room(path: Path, size: int, reserve_mb: int) -> None:
    """Raises unless the file may get that size. It may always shrink."""
    with suppress(FileNotFoundError):
        size -= path.lstat().st_size
    if any(size > disk.room for disk in disks_of([path.parent], reserve_mb)):
        raise UserError(
            f"Nothing was written: the disk is down to its reserve ({RESERVE_KEY}). Remove files."
        )


def require_room_to_save(config: Config, folder: Path, size: int) -> None:
    """For what the bot saves by itself. Raises as a full disk would, which its callers are ready for."""
    if any(size >= disk.room for disk in disks_of([folder], config.tools.exec.disk_reserve_mb)):
        raise OSError(errno.ENOSPC, f"The disk is down to its reserve ({RESERVE_KEY})")


@dataclass(slots=True)
class _Command:
    floors: dict[Disk, int]  # below which it is killed, even if it is not seen to write
    written: int = 0  # at the last look


class DiskMonitor:
    """One thread for all commands. It looks more often the less room there is, and not while none runs.

    Below the reserve, those that have written since the last look are killed. Space can also be taken without
    a write, so each is killed once half is gone of the reserve, or of the less that it started with.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._commands: dict[Process, _Command] = {}
        self._levels: dict[Disk, int] = {}  # what was free at the last look for writers
        self._thread: threading.Thread | None = None
        self._spare: tuple[Disk, IO[bytes]] | None = None

    @contextmanager
    def watching(self, process: Process, disks: Iterable[Disk], state_dir: Path) -> Iterator[None]:
        command = _Command({disk: min(disk.reserve, disk.free) // 2 for disk in disks})
        with self._changed:
            self._keep_spare(command.floors, state_dir)
            self._commands[process] = command
            if not self._thread:
                self._thread = threading.Thread(
                    target=keep_running, args=("disk monitor", self._watch), name="disk", daemon=True
                )
                self._thread.start()
            self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                del self._commands[process]
                if self._spare and self._spare[0].free < self._spare[0].reserve // 2:
                    self._release_spare()

    async def close(self) -> None:
        with self._changed:
            self._release_spare()

    def _keep_spare(self, disks: Iterable[Disk], state_dir: Path) -> None:
        """A file without a name, which makes room for the store if a command fills the disk between looks."""
        if self._spare or not hasattr(os, "posix_fallocate"):
            return
        with suppress(OSError):
            for disk in disks:
                size = min(MAX_SPARE_BYTES, disk.reserve // 4)
                if disk.device == state_dir.stat().st_dev and disk.room > size:
                    self._spare = disk, tempfile.TemporaryFile(dir=state_dir)  # noqa: SIM115
                    os.posix_fallocate(self._spare[1].fileno(), 0, size)

    def _release_spare(self) -> None:
        if self._spare:
            self._spare[1].close()
            self._spare = None

    def _watch(self) -> None:
        with self._changed:
            while self._commands:
                disks = {disk for command in self._commands.values() for disk in command.floors}
                room = min(map(self._check, disks), default=sys.maxsize)
                self._changed.wait(min(max(room / _FASTEST_BYTES_PER_SECOND, _MIN_PAUSE), _MAX_PAUSE))
            self._thread = None

    def _check(self, disk: Disk) -> int:
        """Returns the room above its reserve."""
        free, level = disk.free, self._levels.get(disk, sys.maxsize)
        if free >= disk.reserve:
            self._levels.pop(disk, None)
            return free - disk.reserve
        # Finding the writers reads all of /proc, which a disk that merely stays low must not cost.
        has_dropped = free <= level - _NOTABLE_BYTES
        written: Mapping[int, int] = bytes_written() if has_dropped else {}
        self._levels[disk] = free if has_dropped else max(level, free)
        for process, command in self._commands.items():
            if disk in command.floors:
                before, command.written = command.written, written.get(process.mark, command.written)
                if free < command.floors[disk] or command.written - before >= _NOTABLE_BYTES // 2:
                    process.cut("disk")
        return 0
