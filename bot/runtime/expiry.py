"""Removes the files whose records retention has removed."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from loguru import logger

from bot.config.config import Config
from bot.core.entries import Reply, decode
from bot.models import images
from bot.sessions import saved_files as files
from bot.undo import forgetting
from storage import erasure, retention, saved_files
from storage.store import Store
from storage.tables import SavedFile
from storage.transaction import Transaction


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
            if not ((image := _image_of(file)) and (image in in_use or _is_fresh(config, image, cutoff))):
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
