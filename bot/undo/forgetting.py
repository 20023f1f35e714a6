"""Takes copies out of the snapshots: when they are old, and when what they copy is erased."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from loguru import logger

from bot.config.config import Config
from bot.sessions.reach import real
from bot.undo import snapshots
from storage import folder_changes, seen_files
from storage.errors import StoreError
from storage.folder_changes import KEPT_SECONDS
from storage.sqlite.snapshot_index import Index
from storage.store import Store
from storage.transaction import Transaction

EXPIRY_INTERVAL_SECONDS = 86_400


def forget_paths(config: Config, paths: Iterable[Path]) -> None:
    """Removes every copy of these files or folders. They must be gone, or a scan copies them again."""
    erased = [real(path.parent) / path.name for path in paths]
    for folder in snapshots.all_folders(config) if erased else ():
        if any(map(folder.is_relative_to, erased)):
            _remove(config, folder)
        elif inside := [str(it.relative_to(folder)) for it in erased if it.is_relative_to(folder)]:
            _prune(config, folder, partial(Index.forget_paths, tops=inside))


def forget_conversation(config: Config, root_key: str) -> None:
    """Removes what its runs replaced or deleted, so they can no longer be undone."""
    for folder in snapshots.all_folders(config):
        _prune(config, folder, partial(Index.forget_conversation, root_key=root_key))


async def expire(config: Config, store: Store) -> None:
    """Does its work once a day, whichever process asks."""
    now, mark = store.clock(), config.state_dir / "snapshots" / "expired"
    if not mark.exists() or abs(now - mark.stat().st_mtime) >= EXPIRY_INTERVAL_SECONDS:
        in_use = await store.write(_expire_rows)
        await asyncio.to_thread(_expire_files, config, in_use, now - KEPT_SECONDS)
        mark.parent.mkdir(mode=0o700, exist_ok=True)
        mark.touch(0o600)
        os.utime(mark, (now, now))


def _expire_rows(tx: Transaction) -> set[str]:
    folder_changes.expire(tx)
    seen_files.expire(tx, tx.now - KEPT_SECONDS)
    return folder_changes.folders(tx)


def _expire_files(config: Config, in_use: set[str], cutoff: float) -> None:
    for folder in snapshots.all_folders(config):
        try:
            with snapshots.locked(config, folder) as store:
                store.index.forget_before(cutoff)
                store.index.commit()
                if str(folder) in in_use or store.watches() or store.index.has_changes():
                    store.objects.keep_only(store.index.blobs())
                else:
                    _delete(snapshots.repository_of(config, folder))
        except (OSError, StoreError) as error:
            logger.warning("The old snapshots of {} cannot be removed: {}", folder, error)


def _prune(config: Config, folder: Path, forget: Callable[[Index], object]) -> None:
    with snapshots.locked(config, folder) as store:
        forget(store.index)
        store.index.commit()
        # Also if the index had nothing: a version that it no longer names may still have its object.
        store.objects.keep_only(store.index.blobs())


def _remove(config: Config, folder: Path) -> None:
    with snapshots.exclusive(repository := snapshots.repository_of(config, folder)):
        _delete(repository)


def _delete(repository: Path) -> None:
    """The index goes first and the name last, so a crash leaves nothing lost or dangling."""
    (repository / "index.sqlite3").unlink(missing_ok=True)
    for objects in repository.glob("objects/*"):
        shutil.rmtree(objects)
    if repository.exists():
        shutil.rmtree(repository)
