"""Takes back one run's changes in one folder, and leaves alone what others have done since."""

import errno
import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal
from uuid import uuid4

from bot.core.errors import UserError
from bot.host.disk import RESERVE_KEY
from bot.sessions import folders
from bot.undo.objects import Objects
from bot.undo.snapshots import UNLISTED, Snapshots, Watch, is_about_folder, is_git_cache, is_same
from storage.sqlite.snapshot_index import Change, Version

Fate = Literal["restored", "removed", "changed", "shared", "not_kept", "unlisted", "denied", "failed"]

_DONE = ("restored", "removed")


def take_back(
    store: Snapshots,
    run_id: str,
    undo: Watch,
    now: float,
    *,
    may_change: Callable[[Path], bool],
    pinned: Collection[Path],
    force: bool,
    preview: bool,
) -> dict[str, Fate]:
    """What became of each path. The undo is recorded as a run is, so it can be taken back in turn."""
    store.checkpoint(now)  # finds what a command did before a crash
    if any(watch.run_id == run_id for watch in store.watches()):
        raise UserError("A command of that run is still at work. Stop it or wait for it, then undo.")
    undo.paths = changes = store.changes(run_id)
    store.checkpoint(now, opening=[undo])
    try:
        present = {path: store.index.file(path) for path in changes}
        fates: dict[str, Fate] = {
            path: _judge(change, present[path], force=force) if may_change(store.folder / path) else "denied"
            for path, change in changes.items()
            if not is_same(change.before, present[path])
        }
        _keep_repositories_whole(store.folder, fates, changes)
        if not preview:
            wanted = {path: changes[path].before for path, fate in fates.items() if fate in _DONE}
            if sum(it.size for it in wanted.values() if it) > store.room_on_disk(store.folder):
                raise UserError(
                    f"The undo would take the disk below its reserve ({RESERVE_KEY}). Remove files."
                )
            fates |= dict.fromkeys(_apply(store, wanted, present, pinned), "failed")
    finally:
        try:
            store.checkpoint(now, closing=[undo])
        finally:
            undo.release()
    # A folder is worth a word only if its own files have none.
    parents = {path.rpartition("/")[0] for path in fates}
    told = {
        path: it for path, it in fates.items() if path not in parents or not is_about_folder(changes[path])
    }
    return told | dict.fromkeys(store.index.unlisted(), "unlisted")


def _judge(change: Change, present: Version | None, *, force: bool) -> Fate:
    before = change.before
    if before and (before.stamp == UNLISTED or not (before.blob or before.is_folder)):
        return "not_kept"
    is_own = is_same(change.after, present)
    if not (force or is_own):
        return "changed"
    if present and not present.is_folder:
        if change.is_shared and not force:
            return "shared"
        # This undo could not be undone, so even force takes only what is the run's alone.
        if not present.blob and not (force and is_own and not change.is_shared):
            return "not_kept"
    return "restored" if before else "removed"


def _keep_repositories_whole(folder: Path, fates: dict[str, Fate], changes: Mapping[str, Change]) -> None:
    """Half an undo would break a repository, so its refs go back together and its objects stay."""
    tops = {path: "".join(it[:2]) for path in fates if (it := f"/{path}".partition("/.git/"))[1]}
    blocked = {
        top
        for path, top in tops.items()
        if fates[path] not in _DONE and not is_git_cache(folder / path, changes[path])
    }
    for path in [path for path, fate in fates.items() if fate in _DONE]:
        top, change = tops.get(path), changes[path]
        if top in blocked and change.after:
            fates[path] = "changed"
    for path in [path for path, fate in fates.items() if fate == "removed"]:
        goes_too = path in tops and fates.get(f"{tops[path]}HEAD"[1:]) == "removed"
        if is_git_cache(folder / path, changes[path]) and not goes_too:
            del fates[path]


def _apply(
    store: Snapshots,
    wanted: Mapping[str, Version | None],
    present: Mapping[str, Version | None],
    pinned: Collection[Path],
) -> set[str]:
    """Returns the paths that could not be put back."""
    failed: set[str] = set()

    def attempt(path: str, action: Callable[..., None], *arguments: object) -> None:
        try:
            if path not in failed:
                action(store.folder / path, *arguments)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY or wanted[path]:  # a new folder stays for others' files
                failed.add(path)

    store.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in sorted(wanted, reverse=True):
        before, now = wanted[path], present[path]
        if now and not (before and before.is_folder == now.is_folder):
            attempt(path, _remove, now, pinned)
    returning = sorted((path, version) for path, version in wanted.items() if version)
    for path, version in returning:
        attempt(path, _put, version, store.objects, pinned)
    for path, version in reversed(returning):  # last, since a folder may be read-only
        if version.is_folder:
            attempt(path, _set_mode, version.mode)
    return failed


def _remove(path: Path, present: Version, pinned: Collection[Path]) -> None:
    if path in pinned and stat.S_ISREG(present.mode):
        folders.overwrite_file(path, b"")
        return
    with folders.entered(path.parent) as parent:
        (os.rmdir if present.is_folder else os.unlink)(path.name, dir_fd=parent)


def _put(path: Path, version: Version, objects: Objects, pinned: Collection[Path]) -> None:
    if version.is_folder:
        with folders.entered(path, making=True):
            return
    data = objects.read(version.blob)
    if path in pinned and stat.S_ISREG(version.mode) and not path.is_symlink():
        folders.overwrite_file(path, data)
        return
    # Not synced file by file: both versions stay in the snapshots.
    with folders.entered(path.parent, making=True) as parent:
        draft = f"{folders.DRAFT_PREFIX}{uuid4().hex}"
        try:
            if stat.S_ISLNK(version.mode):
                os.symlink(data, draft, dir_fd=parent)
            else:
                descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
                with os.fdopen(descriptor, "wb") as stream:
                    stream.write(data)
                    os.fchmod(descriptor, stat.S_IMODE(version.mode))
            os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
            raise


def _set_mode(path: Path, mode: int) -> None:
    with folders.entered(path) as here:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=here)
    try:
        os.fchmod(descriptor, stat.S_IMODE(mode))
    finally:
        os.close(descriptor)
