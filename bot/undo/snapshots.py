"""One folder's snapshots: a copy of its files as last seen, and of what each run replaced or removed.

A run opens a `Watch` before it acts and closes it afterwards. Both compare the folder with the index, and
what differs is put down to the watches that were open. With none open, it was changed from outside.
"""

import fcntl
import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import orjson

from bot.config.config import Config
from bot.host.disk import disks_of
from bot.sessions.reach import SAVED_FOLDERS, real
from bot.undo import scanning
from bot.undo.objects import Objects
from storage.sqlite import snapshot_index
from storage.sqlite.snapshot_index import Change, Index, Version

MAX_FOLDER_BYTES = 1_000_000_000
SMALL_FILE_BYTES = 100_000  # such files are kept even past `MAX_FOLDER_BYTES`
MAX_SINGLE_PATHS = 1000  # more are quicker to find by a full scan
UNLISTED = "unlisted"  # the stamp of a folder whose files are not known


@dataclass(eq=False, slots=True)
class Watch:
    """A run's notice that it may change these paths or, without any, the whole folder.

    It is a file that stays locked while its process lives, so other processes see it, also after a crash.
    """

    run_id: str
    conversation: str
    paths: Collection[str] | None = None
    name: str = field(default_factory=lambda: uuid4().hex)
    is_abandoned: bool = False
    lock: BinaryIO | None = None

    def release(self) -> None:
        if self.lock:
            self.lock.close()


class Snapshots:
    """A folder's store while this thread has it to itself. Get one from `locked`."""

    def __init__(self, config: Config, folder: Path, repository: Path, index: Index) -> None:
        self.folder = folder
        self.index = index
        self.objects = Objects(repository)
        self._watches = repository / "watches"
        self._reserve_mb = config.tools.exec.disk_reserve_mb
        agent_dirs = (agent.agent_dir for agent in config.agents_by_id.values())
        own = map(real, (config.state_dir, config.path, *config.sources.stamps, *agent_dirs))
        self._excluded = {str(it.relative_to(folder)) for it in own if it.is_relative_to(folder)}

    def checkpoint(self, now: float, opening: Sequence[Watch] = (), closing: Sequence[Watch] = ()) -> None:
        watches = self.watches()
        closing = [*closing, *(watch for watch in watches if watch.is_abandoned)]
        paths = {path for watch in (*opening, *closing) for path in watch.paths or ()}
        is_full = len(paths) > MAX_SINGLE_PATHS or any(it.paths is None for it in (*opening, *closing))
        self._record(now, self._compare(None if is_full else paths, paths), watches)
        self.objects.flush()
        self.index.commit()
        for watch in opening:
            watch.lock = (self._watches / watch.name).open("xb", buffering=0)
            fcntl.flock(watch.lock, fcntl.LOCK_EX)
            listed = None if watch.paths is None else [os.fsencode(it).hex() for it in watch.paths]
            watch.lock.write(orjson.dumps([watch.run_id, watch.conversation, listed]))
        for watch in closing:
            (self._watches / watch.name).unlink(missing_ok=True)
            watch.release()

    def watches(self) -> list[Watch]:
        found = []
        for file in self._watches.iterdir():
            with file.open("rb") as stream:
                try:
                    run_id, conversation, listed = orjson.loads(stream.read())
                except orjson.JSONDecodeError:  # its run never got to act
                    file.unlink()
                    continue
                paths = None if listed is None else [os.fsdecode(bytes.fromhex(it)) for it in listed]
                found.append(watch := Watch(run_id, conversation, paths, file.name))
                with suppress(BlockingIOError):
                    fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    watch.is_abandoned = True
        return found

    def changes(self, run_id: str) -> dict[str, Change]:
        return {
            path: it for path, it in self.index.changes(run_id).items() if not is_same(it.before, it.after)
        }

    def count(self, run_id: str) -> int:
        """How many paths a run changed, not counting what git rewrites when it is only asked something."""
        changes = self.changes(run_id)
        paths = [path for path, it in changes.items() if not is_git_cache(self.folder / path, it)]
        return sum(not is_about_folder(changes[path]) for path in paths) or len(paths)

    def room_on_disk(self, path: Path) -> int:
        """How many bytes can be written there before the disk is down to its reserve."""
        return min((disk.room for disk in disks_of([path], self._reserve_mb)), default=sys.maxsize)

    def _compare(self, only: Collection[str] | None, named: Collection[str]) -> dict[str, Change]:
        """Brings the index up to date, and returns what has changed."""
        if only is None:
            known, scan = self.index.files(), scanning.scan_all(self.folder, self._excluded)
            was_unlisted = self.index.unlisted()
            self.index.set_unlisted(scan.unlisted)
        else:
            known = {path: version for path in only if (version := self.index.file(path))}
            scan, was_unlisted = scanning.scan_some(self.folder, only), set()
        differing: dict[str, Version | None] = dict(self._keep(known, scan.found, named))
        gone = known.keys() - scan.found.keys()
        differing |= {path: None for path in gone if not is_below(path, scan.unlisted)}
        changes = {}
        for path, after in differing.items():
            self.index.set_file(path, after)
            if (before := known.get(path)) and path in was_unlisted:
                before = before._replace(stamp=UNLISTED)
            # What turns up in a folder that could not be listed may have been there all along.
            if not is_same(before, after) and (before or not is_below(path, was_unlisted)):
                changes[path] = Change(before, after)
        return changes

    def _keep(
        self, known: Mapping[str, Version], found: Mapping[str, Version], named: Collection[str]
    ) -> Iterator[tuple[str, Version]]:
        """Copies what is new or changed, smallest first, and gives the versions that the index lacks."""
        room, wanted = MAX_FOLDER_BYTES, []
        for path, version in found.items():
            old = known.get(path)
            if old and old[:3] == version[:3] and not old.is_fresh and (old.blob or old.is_folder):
                room -= old.size
            else:
                wanted.append((path, version))
        free = self.room_on_disk(self._watches) // 2 if wanted else 0  # the command needs room too
        for path, version in sorted(wanted, key=lambda it: it[1].size):
            old, size = known.get(path), version.size
            is_allowed = size <= max(room, SMALL_FILE_BYTES) or path in named
            if not version.is_folder and is_allowed and size <= min(free, scanning.MAX_FILE_BYTES):
                version = scanning.keep(self.folder / path, version, self.objects)
                room, free = room - size, free - size - 4096
            if not old or old[:3] != version[:3] or (version.blob and version != old):
                yield path, version

    def _record(self, now: float, changes: Mapping[str, Change], watches: Sequence[Watch]) -> None:
        by_path = defaultdict(list)
        for watch in watches:
            for path in watch.paths or ():
                by_path[path].append(watch)
        commands = [watch for watch in watches if watch.paths is None]
        for path, (before, after, _) in changes.items():
            authors = {watch.run_id: watch for watch in by_path.get(path) or commands}
            # The bot adds anybody's files there at any time, also while a command runs.
            may_be_saved = not before and path not in by_path and path.partition("/")[0] in SAVED_FOLDERS
            for watch in authors.values():
                change = Change(before, after, len(authors) > 1 or watch.is_abandoned or may_be_saved)
                if earlier := self.index.change(watch.run_id, path):
                    is_shared = change.is_shared or earlier.is_shared or not is_same(earlier.after, before)
                    change = Change(earlier.before, after, is_shared)
                self.index.set_change(watch.run_id, watch.conversation, now, path, change)


def is_same(one: Version | None, other: Version | None) -> bool:
    if not (one and other):
        return one is other
    if one.mode != other.mode:
        return False
    return one.is_folder or (one.blob == other.blob if one.blob and other.blob else one[:3] == other[:3])


def is_about_folder(change: Change) -> bool:
    return all(version.is_folder for version in (change.before, change.after) if version)


def is_git_cache(path: Path, change: Change) -> bool:
    """A refreshed index or a new object. Neither takes anything away."""
    if path.match(".git/index"):
        return bool(change.before and change.after)
    return not change.before and "/.git/objects/" in str(path)


def is_below(path: str, tops: Collection[str]) -> bool:
    while tops and path:
        if (path := path.rpartition("/")[0]) in tops:
            return True
    return False


def repository_of(config: Config, folder: Path) -> Path:
    return config.state_dir / "snapshots" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]


def all_folders(config: Config) -> list[Path]:
    """Those that have snapshots."""
    found = []
    for file in config.state_dir.glob("snapshots/*/folder"):
        with suppress(FileNotFoundError):
            found.append(Path(os.fsdecode(file.read_bytes())))
    return found


@contextmanager
def exclusive(repository: Path) -> Iterator[None]:
    """The lock is beside the repository, so it also covers removing that."""
    repository.parent.mkdir(mode=0o700, exist_ok=True)
    with repository.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def locked(config: Config, folder: Path) -> Iterator[Snapshots]:
    with exclusive(repository := repository_of(config, folder)):
        if not (repository / "folder").exists():
            repository.mkdir(mode=0o700, exist_ok=True)
            (repository / "watches").mkdir(exist_ok=True)
            Objects(repository).create()
            (draft := repository / "folder.new").write_bytes(os.fsencode(folder))
            draft.rename(repository / "folder")
        with snapshot_index.opened(repository / "index.sqlite3") as index:
            yield Snapshots(config, folder, repository, index)
