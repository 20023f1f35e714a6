"""Retention: removes old records with their files, and the files of deleted messages."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.core.entries import Reply, decode
from bot.models import images
from bot.runtime.services import Services
from bot.sessions import saved_files as files
from bot.undo import forgetting
from storage import erasure, retention, saved_files
from storage.store import Store
from storage.tables import SavedFile
from storage.topics import Topic
from storage.transaction import Transaction

RETENTION_INTERVAL_SECONDS = 3600  # each pass reads all the old tasks and trees that have to stay


class Retention:
    """Removes what is older than `session.retentionDays`, whenever the cutoff has moved by an hour."""

    def __init__(self) -> None:
        self._last_cutoff = float("-inf")

    async def run(self, services: Services) -> None:
        store, days = services.store, services.config.session.retention_days
        cutoff = store.clock() - days * 86_400
        if days and abs(cutoff - self._last_cutoff) >= RETENTION_INTERVAL_SECONDS:
            while await store.write(retention.forget_before, cutoff):
                pass
            await remove_expired(store, services.config, cutoff)
            self._last_cutoff = cutoff


class ErasedFileRemover:
    """Removes a deleted message's files right after the commit that lists them, or at the next start."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._background = Background()
        self._has_work = asyncio.Event()

    def start(self) -> None:
        self._subscription = self._services.store.subscribe(
            Topic.ERASED_FILES, lambda tx: saved_files.expired(tx, 0), self._notice
        )
        self._background.keep_running("file remover", self._keep_removing)

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    def _notice(self, erased: Sequence[SavedFile]) -> None:
        if erased:
            self._has_work.set()

    async def _keep_removing(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            with logger.catch(message="Removing the files of a deleted message failed"):
                await remove_expired(self._services.store, self._services.config, 0)


async def remove_expired(store: Store, config: Config, cutoff: float) -> None:
    expired, in_use = await store.read(_look, cutoff)
    for start in range(0, len(expired), retention.ROWS_AT_ONCE):
        batch = expired[start : start + retention.ROWS_AT_ONCE]
        await store.write(saved_files.forget, await asyncio.to_thread(_remove, config, batch, in_use, cutoff))


def remove_expired_now(tx: Transaction, config: Config, cutoff: float) -> None:
    """For a command, which has the store to itself."""
    saved_files.forget(tx, _remove(config, *_look(tx, cutoff), cutoff))


def _look(tx: Transaction, cutoff: float) -> tuple[Sequence[SavedFile], set[str]]:
    """With the images that are still in use: a copy is named for its content, so several may share it."""
    expired = saved_files.expired(tx, cutoff)
    if not any(map(_image_of, expired)):
        return expired, set()
    entries = (
        it for it in map(decode, erasure.other_entries_with_images(tx, "")) if not isinstance(it, Reply)
    )
    return expired, {name for it in (*entries, *erasure.all_unread(tx)) for name in it.images or ()}


def _remove(config: Config, expired: Iterable[SavedFile], in_use: set[str], cutoff: float) -> list[SavedFile]:
    """Returns those that are dealt with. The others are tried again next time."""
    done = []
    for file in expired:
        try:
            image, is_erased = _image_of(file), file.created_at == saved_files.ERASED_AT
            if not (image and (image in in_use or (not is_erased and _is_fresh(config, image, cutoff)))):
                files.remove(config, [file])
            done.append(file)
        except OSError as error:
            logger.warning("{} has expired, but cannot be removed: {}", file.name, error)
    forgetting.forget_paths(config, filter(None, (files.path_of(config, it) for it in done if it.audience)))
    return done


def _image_of(file: SavedFile) -> str:
    folder, _, name = file.name.partition("/")
    return name if folder == retention.IMAGES and not file.audience else ""


def _is_fresh(config: Config, image: str, cutoff: float) -> bool:
    """It has been saved again, perhaps for a message that is not stored yet."""
    with suppress(FileNotFoundError):
        return images.file_of(config.state_dir, image).stat().st_mtime > cutoff
    return False
