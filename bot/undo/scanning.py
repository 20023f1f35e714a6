"""Looks at a folder in which commands may be at work. It follows no link, and runs nothing."""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bot.sessions import folders
from bot.undo.objects import Objects
from storage.sqlite.snapshot_index import Version

MAX_FILES = 200_000
MAX_FILE_BYTES = 50_000_000
FRESH_SECONDS = 2  # the coarsest clock of a file system

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Scan(NamedTuple):
    """What was found, by relative path and without contents."""

    found: dict[str, Version]
    unlisted: set[str]  # folders that are unreadable, or past `MAX_FILES`; "" is the folder itself


def scan_all(folder: Path, excluded: Collection[str]) -> Scan:
    """Level by level, so that it is the deepest folders that miss the limit."""
    scan = Scan({}, set())
    try:
        with folders.entered(folder) as top:
            waiting = deque([("", os.fstat(top).st_ino)])
    except (FileNotFoundError, NotADirectoryError):
        return scan
    while waiting:
        above, inode = waiting.popleft()
        if (listing := _list(folder / above, inode, MAX_FILES - len(scan.found))) is None:
            scan.unlisted.add(above)
        for name, status in listing or ():
            path = f"{above}/{name}" if above else name
            if path not in excluded and (version := _version(status)):
                scan.found[path] = version
                if stat.S_ISDIR(status.st_mode):
                    waiting.append((path, status.st_ino))
    return scan


def scan_some(folder: Path, paths: Iterable[str]) -> Scan:
    scan = Scan({}, set())
    for path in paths:
        try:
            with folders.entered((full := folder / path).parent) as parent:
                if version := _version(os.lstat(full.name, dir_fd=parent)):
                    scan.found[path] = version
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            scan.unlisted.add(path.rpartition("/")[0])
    return scan


def keep(path: Path, version: Version, objects: Objects) -> Version:
    """Stores the content of a file or the target of a link. What cannot be stored stays without a blob."""
    with suppress(OSError):
        is_fresh = time.time_ns() - int(version.stamp.rpartition(" ")[2]) < FRESH_SECONDS * 10**9
        if stat.S_ISLNK(version.mode):
            with folders.entered(path.parent) as parent:
                data = os.readlink(os.fsencode(path.name), dir_fd=parent)
        else:
            with folders.opened(path) as stream:
                data = stream.read(version.size + 1)
        if len(data) <= version.size:  # or it is being written, and the next scan will take it
            return version._replace(blob=objects.add(data), is_fresh=is_fresh)
    return version


def _list(folder: Path, inode: int, room: int) -> list[tuple[str, os.stat_result]] | None:
    try:
        descriptor = os.open(folder, _FOLDER)
    except OSError:
        return None
    try:
        if os.fstat(descriptor).st_ino != inode:  # a link has been swapped in further up
            return None
        with os.scandir(descriptor) as entries:
            names = [entry.name for entry in islice(entries, room + 1)]
        return None if len(names) > room else list(_statuses(descriptor, names))
    except OSError:
        return None
    finally:
        os.close(descriptor)


def _statuses(folder: int, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        try:
            if not name.startswith(folders.DRAFT_PREFIX):
                yield name, os.lstat(name, dir_fd=folder)
        except FileNotFoundError:  # `suppress` would cost as much as the call
            continue


def _version(status: os.stat_result) -> Version | None:
    if (kind := stat.S_IFMT(status.st_mode)) not in _KINDS:
        return None
    mode = kind | status.st_mode & 0o777
    if kind == stat.S_IFDIR:
        return Version(mode)
    return Version(mode, status.st_size, f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}")
